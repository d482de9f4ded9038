"""The admin's limits file: what a job may ask for, and each namespace's quota and share."""

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

from paddle_core import compute_resources, documents, job_rules, names, quantities, schemas
from paddle_core.compute_resources import Amounts
from paddle_core.job_rules import JobRule
from paddle_core.priorities import Priority
from paddle_core.problems import FieldPath, InputError, Problem


@dataclass(frozen=True)
class JobLimits:
    images: tuple[str, ...]
    trainers: int
    pservers: int
    # The most for one pod. `pod.others` is job.resources, so what it lacks may not be requested.
    pod: Amounts
    run_seconds: int
    node_selectors: tuple[str, ...]
    tolerations: tuple[str, ...]
    # The image of a job that names none. It is empty if the admin has not set one.
    default_image: str = ""
    # The default's rules, then the namespace's own. `job_review` applies them.
    rules: tuple[JobRule, ...] = ()
    max_priority: Priority = Priority.NORMAL
    # The longest grace period.
    grace_seconds: int = 600
    # The namespaces whose homes a job may read.
    mounts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Quota:
    amounts: Amounts
    pods: int
    jobs: int
    secrets: int
    # The most bytes that the home may hold.
    storage: int
    # The caps of quota.resources, with the zeros that `amounts.others` drops. Any other resource has no cap.
    resources: Mapping[str, int] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Share:
    """A namespace's part of a busy cluster."""

    weight: float = 1
    # As the admin wrote it, so it may be more than the quota. An amount of 0 is no guarantee.
    guaranteed: Amounts = field(default_factory=Amounts)


@dataclass(frozen=True)
class NamespaceLimits:
    job: JobLimits
    quota: Quota
    share: Share = Share()

    @property
    def capped_guarantee(self) -> Amounts:
        """The quota stays the hard cap, so the part of a guarantee that is above it does not count."""
        written, caps = self.share.guaranteed, self.quota.amounts
        others = {
            name: min(amount, self.quota.resources.get(name, amount)) for name, amount in written.others
        }
        return Amounts(
            min(written.millicores, caps.millicores),
            min(written.memory, caps.memory),
            min(written.gpus, caps.gpus),
            compute_resources.sort_others(others),
        )


@dataclass(frozen=True)
class Limits:
    default: NamespaceLimits
    namespaces: Mapping[str, NamespaceLimits]

    def of(self, namespace: str) -> NamespaceLimits:
        return self.namespaces.get(namespace, self.default)

    @functools.cached_property
    def mounted_homes(self) -> frozenset[str]:
        """The names in every `job.mounts`."""
        return frozenset().union(*(own.job.mounts for own in (self.default, *self.namespaces.values())))

    def guaranteed_to_others(self, namespace: str) -> frozenset[str]:
        """The resources of which the default, or another namespace, has a guarantee."""
        others = (own for name, own in self.namespaces.items() if name != namespace)
        return frozenset().union(*(own.share.guaranteed.names for own in (self.default, *others)))


@functools.cache
def shipped_text() -> str:
    """The limits.yaml of this release, which supplies every value that the admin's file leaves out."""
    return resources.files("paddle_policies").joinpath("limits.yaml").read_text("utf-8")


def parse(text: str) -> Limits:
    """Parse limits.yaml, or raise an InputError with every problem and its line."""
    parsed = documents.read_yaml(text.encode())
    if len(parsed) != 1:
        raise InputError(Problem((), f"must hold one YAML document, not {len(parsed)}", 1, 1))
    value = schemas.without_nulls(parsed[0].value)
    problems = schemas.check("limits", value)
    if isinstance(value, dict) and len(problems) < schemas.MAX_PROBLEMS:
        problems += _check_values(schemas.pruned(value, {problem.path for problem in problems}))
    rules: dict[FieldPath, tuple[JobRule, ...]] = {}
    if not problems:
        # The rules are read with their nulls, since a schema that lost a keyword would let jobs through.
        rules, problems = job_rules.read(_list_sections(parsed[0].value))
    if problems:
        located = map(parsed[0].locate, problems[: schemas.MAX_PROBLEMS])
        raise InputError(*sorted(located, key=lambda problem: (problem.line, problem.column)))
    shipped = documents.read_yaml(shipped_text().encode())[0].value["default"]
    default, common = value.get("default", {}), rules.get(("default",), ())
    return Limits(
        _merge_sections(shipped, default, rules=common),
        {
            name: _merge_sections(shipped, default, own, rules=common + rules.get(("namespaces", name), ()))
            for name, own in value.get("namespaces", {}).items()
        },
    )


def matches(text: str, patterns: Iterable[str]) -> bool:
    """Whether one of the admin's patterns, in which only * is special, is the whole of `text`."""
    return any(_match(text, *pattern.split("*")) for pattern in patterns)


def _match(text: str, first: str, *others: str) -> bool:
    """Match in one pass. A regular expression would backtrack for minutes on `*/*/*/*:*` and a long name."""
    if not others:
        return text == first
    *middle, last = others
    position = len(first)
    for piece in middle:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece)
    return text.startswith(first) and text[position:].endswith(last)


def _is_zero(value: str | float) -> bool:
    try:
        return quantities.parse(value) == 0
    except ValueError:
        return False


def _storage_fault(value: str | float) -> str | None:
    try:
        amount = quantities.parse(value)
    except ValueError as error:
        return str(error)
    # A smaller figure has lost its unit, or has "m" for "Mi".
    if amount and not 1024 <= amount < 2**63:
        return 'must be 0, or from "1Ki" to "7Ei"; give it a unit, as in "100Gi"'
    return None


def _resource_fault(part: str, name: str, value: str | float) -> str | None:
    """Say what is wrong with an entry of a part's `resources`, if anything is."""
    if not compute_resources.is_other(name):
        key = "gpus" if name in (compute_resources.GPU, compute_resources.OLD_GPU) else name
        return f"has a key of its own; set {'quota' if name == 'pods' else part}.{key}"
    if fault := compute_resources.name_fault(name):
        return fault
    if _is_zero(value):
        return None
    if fault := compute_resources.amount_fault(name, value):
        return fault
    return 'must be at most "7Ei"' if quantities.parse(value) > 7 * 2**60 else None


def _list_sections(value: dict[str, Any]) -> dict[FieldPath, Any]:
    sections: dict[FieldPath, Any] = {("default",): value.get("default") or {}}
    for name, section in (value.get("namespaces") or {}).items():
        sections["namespaces", name] = section or {}
    return sections


def _check_values(value: dict[str, Any]) -> Iterable[Problem]:
    for name in value.get("namespaces", {}):
        if fault := names.account_name_fault(name):
            yield Problem(("namespaces", name), fault)
    for path, section in _list_sections(value).items():
        parts: dict[tuple[str, ...], Any] = {(part,): section.get(part, {}) for part in ("job", "quota")}
        parts["share", "guaranteed"] = section.get("share", {}).get("guaranteed", {})
        for part, values in parts.items():
            for key in ("cpu", "memory"):
                # 0 is how an admin stops a namespace from starting anything.
                if not _is_zero(values.get(key, 0)) and (
                    fault := compute_resources.amount_fault(key, values[key])
                ):
                    yield Problem((*path, *part, key), fault)
            for name, amount in values.get("resources", {}).items():
                if fault := _resource_fault(".".join(part), name, amount):
                    yield Problem((*path, *part, "resources", name), fault)
        if fault := _storage_fault(section.get("quota", {}).get("storage", 0)):
            yield Problem((*path, "quota", "storage"), fault)
        for index, selector in enumerate(section.get("job", {}).get("nodeSelectors", [])):
            if isinstance(selector, str) and selector != "*" and "=" not in selector:
                yield Problem((*path, "job", "nodeSelectors", index), "must be KEY=VALUE or KEY=*")
        for index, name in enumerate(section.get("job", {}).get("mounts", [])):
            if isinstance(name, str) and (fault := names.account_name_fault(name)):
                yield Problem((*path, "job", "mounts", index), fault)


def _merge_sections(*sections: dict[str, Any], rules: tuple[JobRule, ...]) -> NamespaceLimits:
    """Merge the sections, in which a later one overrides an earlier one."""
    job, quota = (
        {key: value for section in sections for key, value in section.get(part, {}).items()}
        for part in ("job", "quota")
    )
    pod_resources, quota_resources = (_merge_resources(sections, part) for part in ("job", "quota"))
    return NamespaceLimits(
        JobLimits(
            images=tuple(job["images"]),
            trainers=job["trainers"],
            pservers=job["pservers"],
            pod=_read_amounts(job, pod_resources),
            run_seconds=job["runSeconds"],
            node_selectors=tuple(job["nodeSelectors"]),
            tolerations=tuple(job["tolerations"]),
            default_image=job.get("defaultImage", ""),
            rules=rules,
            max_priority=Priority.parse(job["maxPriority"]),
            grace_seconds=int(job["graceSeconds"]),
            mounts=tuple(dict.fromkeys(job["mounts"])),
        ),
        Quota(
            _read_amounts(quota, quota_resources),
            quota["pods"],
            quota["jobs"],
            quota["secrets"],
            math.ceil(quantities.parse(quota["storage"])),
            quota_resources,
        ),
        _merge_shares([section.get("share", {}) for section in sections]),
    )


def _merge_shares(shares: list[dict[str, Any]]) -> Share:
    """Merge `guaranteed` resource by resource. A namespace drops one of the default's with 0."""
    weights = [share["weight"] for share in shares if "weight" in share]
    guaranteed = {key: value for share in shares for key, value in share.get("guaranteed", {}).items()}
    return Share(weights[-1], _read_amounts(guaranteed, _merge_resources(shares, "guaranteed")))


def _merge_resources(sections: Iterable[dict[str, Any]], part: str) -> dict[str, int]:
    """Merge `resources` name by name, so that a namespace keeps the default's other entries."""
    merged = {
        name: math.ceil(quantities.parse(value))
        for section in sections
        for name, value in section.get(part, {}).get("resources", {}).items()
    }
    return dict(sorted(merged.items()))


def _read_amounts(values: dict[str, Any], others: Mapping[str, int]) -> Amounts:
    rest = Amounts(gpus=values.get("gpus", 0), others=compute_resources.sort_others(others))
    return Amounts.read({key: values[key] for key in ("cpu", "memory") if key in values}, rest)
