"""The admin's own rules for jobs: reading `job.rules` from the limits file. `job_review` applies them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from paddle_core.problems import FieldPath, InputError, Problem
from paddle_core.schemas import MAX_PROBLEMS, Schema

Action = Literal["deny", "warn"]

# This bounds the work for one job.
MAX_SUBSCHEMAS_IN_LIST = 2000
# This bounds the time to read the file. A schema that several namespaces repeat counts once.
MAX_SUBSCHEMAS_IN_FILE = 5000
# A faulty schema may take as long to check as a whole list of good ones.
_MAX_FAULTY_SCHEMAS = 5


@dataclass(frozen=True)
class JobRule:
    message: str
    action: Action
    # The schema as JSON text, by which two rules are compared.
    source: str
    compiled: Schema = field(compare=False, repr=False)


def read(sections: Mapping[FieldPath, Any]) -> tuple[dict[FieldPath, tuple[JobRule, ...]], list[Problem]]:
    """Compile the rules of each section of a limits file that has passed its schema. The default is first."""
    rules: dict[FieldPath, tuple[JobRule, ...]] = {}
    reader = _Reader()
    for path, section in sections.items():
        if (entries := (section.get("job") or {}).get("rules")) is None:
            continue
        if not entries and rules.get(("default",)):
            message = (
                "an empty list does not lift the default's rules, since a namespace's rules are added to"
                " them; remove it, and exempt the namespace in each rule by its metadata.namespace"
            )
            reader.problems.append(Problem((*path, "job", "rules"), message))
        rules[path] = reader.read_list(entries, (*path, "job", "rules"))
        if reader.has_stopped:
            break
    return rules, reader.problems[:MAX_PROBLEMS]


class _Reader:
    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.has_stopped = False
        self._sources: set[str] = set()
        self._size = 0
        self._faulty_schemas = 0

    def read_list(self, entries: list[dict[str, Any]], path: FieldPath) -> tuple[JobRule, ...]:
        # RE2 is imported only for limits that have rules.
        from paddle_core import rule_schemas

        rules, size = [], 0
        for index, entry in enumerate(entries):
            message = " ".join(entry["message"].split())
            if not (message and message.isprintable()):
                self.problems.append(Problem((*path, index, "message"), "must be text that can be printed"))
            source = json.dumps(entry["schema"], separators=(",", ":"), ensure_ascii=False)
            try:
                compiled = rule_schemas.compile_schema(source)
            except InputError as error:
                self.problems += (
                    Problem((*path, index, "schema", *fault.path), fault.message) for fault in error.problems
                )
                self._faulty_schemas += 1
                self.has_stopped = self._faulty_schemas >= _MAX_FAULTY_SCHEMAS
            else:
                rules.append(JobRule(message, entry.get("action") or "deny", source, compiled.schema))
                size += compiled.size
                self._size += 0 if source in self._sources else compiled.size
                self._sources.add(source)
                self._require_at_most(size, MAX_SUBSCHEMAS_IN_LIST, "list", (*path, index))
                self._require_at_most(self._size, MAX_SUBSCHEMAS_IN_FILE, "file", (*path, index))
            if self.has_stopped:
                break
        return tuple(rules)

    def _require_at_most(self, size: int, most: int, whole: str, path: FieldPath) -> None:
        if size > most:
            message = f"with this rule, the rules of the {whole} have more than {most:,} subschemas"
            self.problems.append(Problem(path, message))
            self.has_stopped = True
