"""The form for a waiting job's resources: its fields, and the merge patch that they stand for. No I/O.

A field's name is its path in the manifest, so that a fault of admission is shown at its field.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from paddle_core import compute_resources
from paddle_core.kube.api import Object
from paddle_core.problems import Problem

_NOUNS = {"cpu": "CPUs", "memory": "Memory", compute_resources.GPU: "GPUs"}
_COUNTS = {
    "trainer": {"min-instance": "Trainers", "max-instance": "Up to"},
    "pserver": {"min-instance": "Parameter servers", "max-instance": "Up to"},
}
_SIDES = {"requests": "requested", "limits": "at most"}


@dataclass(frozen=True)
class Field:
    # The path under `spec`.
    path: tuple[str, ...]
    label: str
    # The stored value, or empty where the job gives none.
    value: str

    @property
    def name(self) -> str:
        return Problem(("spec", *self.path), "").field


def build_rows(spec: Object) -> dict[str, list[list[Field]]]:
    """Lay out the fields of each role that the job has. Requests and limits appear as the job gives them."""
    return {role: list(_build_role(role, spec[role])) for role in _COUNTS if role in spec}


def list_fields(spec: Object) -> list[Field]:
    return [field for rows in build_rows(spec).values() for row in rows for field in row]


def to_patch(fields: Sequence[Field], form: Mapping[str, str]) -> Object:
    """Build a merge patch of the spec from the fields that were changed. An emptied field is removed."""
    patch: Object = {}
    for field in fields:
        if (typed := form.get(field.name, field.value).strip()) != field.value:
            parent = patch
            for step in field.path[:-1]:
                parent = parent.setdefault(step, {})
            is_number = typed.isascii() and typed.isdigit() and len(typed) < 16
            parent[field.path[-1]] = int(typed) if is_number else typed or None
    return patch


def _build_role(role: str, written: Object) -> Iterator[list[Field]]:
    # Parameter servers are not elastic, so their maximum is shown only to keep it in step.
    yield [
        Field((role, key), label, str(written.get(key, "")))
        for key, label in _COUNTS[role].items()
        if key in written or key == "min-instance" or role == "trainer"
    ]
    resources = written.get("resources", {})
    sides = [side for side in _SIDES if resources.get(side)] or ["limits"]
    usual = _NOUNS if role == "trainer" else ("cpu", "memory")
    for side in sides:
        amounts, suffix = resources.get(side, {}), _SIDES[side] if len(sides) > 1 else "each"
        yield [
            Field(
                (role, "resources", side, name),
                f"{_NOUNS.get(name, name)} {suffix}",
                str(amounts.get(name, "")),
            )
            for name in dict.fromkeys([*usual, *amounts])
        ]
