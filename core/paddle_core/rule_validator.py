"""Finds the fields of a value that fail a schema from `rule_schemas`, in a bounded number of steps. No I/O.

The bound counts steps and not time, so every replica gives a job the same answer.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import jsonschema
from jsonschema import ValidationError

from paddle_core.problems import FieldPath
from paddle_core.schemas import Schema

# A step is about the work of one keyword on one small value.
MAX_STEPS = 100_000
# RE2's worst case is to run each instruction of a pattern for each character.
_MATCHING_PER_STEP = 2000
# These turn entries of a list or mapping, and characters of jsonschema's messages, into steps.
_ENTRIES_PER_STEP = 10
_CHARACTERS_PER_STEP = 1000

_Errors = Iterator[ValidationError]
_Keyword = Callable[[Any, Any, Any, Schema], Iterable[ValidationError] | None]


class OutOfStepsError(Exception):
    """The budget ended before the check did."""


@dataclass
class Budget:
    steps: int = MAX_STEPS

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise OutOfStepsError


@dataclass(frozen=True)
class Failure:
    path: FieldPath
    # The place in the schema of the keyword that failed.
    keyword: FieldPath


# jsonschema has no way to pass an argument to its keywords.
_budget: ContextVar[Budget] = ContextVar("budget")


def find_failures(schema: Schema, value: Any, budget: Budget) -> list[Failure]:
    """List every failure, or raise OutOfStepsError."""
    token = _budget.set(budget)
    try:
        return [
            Failure(_locate(error), tuple(error.absolute_schema_path))
            for error in _Validator(schema).iter_errors(value)
        ]
    finally:
        _budget.reset(token)


def _locate(error: ValidationError) -> FieldPath:
    """Find the narrowest field that the error is about. jsonschema stops at an `anyOf` or a `not`."""
    if error.context:
        columns = zip(*map(_locate, error.context), strict=False)
        return tuple(steps[0] for steps in itertools.takewhile(lambda steps: len(set(steps)) == 1, columns))
    path: FieldPath = tuple(error.absolute_path)
    forbidden: Any = error.validator_value if error.validator == "not" else {}
    while forbidden.keys() <= {"properties", "required", "type"}:
        fields = forbidden.get("properties", {})
        if len(names := {*fields, *forbidden.get("required", ())}) != 1:
            break
        (name,) = names
        path, forbidden = (*path, name), fields.get(name, {})
    return path


def _search(program: Any, text: str) -> bool:
    data = text.encode()
    _budget.get().spend(1 + len(data) * program.programsize // _MATCHING_PER_STEP)
    return program.search(data) is not None


def _fields(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


# The next three keywords replace jsonschema's, which use Python's backtracking `re`.


def _pattern(validator: Any, program: Any, value: Any, schema: Schema) -> _Errors:
    if isinstance(value, str) and not _search(program, value):
        yield ValidationError("does not match")


def _pattern_properties(validator: Any, patterns: dict[Any, Schema], value: Any, schema: Schema) -> _Errors:
    for program, subschema in patterns.items():
        for name, item in _fields(value).items():
            if _search(program, name):
                yield from validator.descend(item, subschema, path=name, schema_path=program.pattern)


def _additional_properties(validator: Any, subschema: Schema, value: Any, schema: Schema) -> _Errors:
    named, patterns = schema.get("properties", {}), schema.get("patternProperties", {})
    for name, item in _fields(value).items():
        if name not in named and not any(_search(program, name) for program in patterns):
            yield from validator.descend(item, subschema, path=name)


# The next three replace jsonschema's, which give the path of the mapping and not of its field.


def _required(validator: Any, names: list[str], value: Any, schema: Schema) -> _Errors:
    if isinstance(value, dict):
        yield from (ValidationError("is required", path=[name]) for name in names if name not in value)


def _dependent_required(validator: Any, needs: dict[str, list[str]], value: Any, schema: Schema) -> _Errors:
    for name, others in needs.items():
        if name in _fields(value):
            yield from _required(validator, others, value, schema)


def _property_names(validator: Any, subschema: Schema, value: Any, schema: Schema) -> _Errors:
    for name in _fields(value):
        yield from validator.descend(name, subschema, path=name)


def _count_entries(value: Any) -> int:
    return len(value) if isinstance(value, list | dict) else 0


def _metered(name: str, keyword: _Keyword) -> _Keyword:
    """Make a keyword spend steps for its work."""

    def run(validator: Any, argument: Any, value: Any, schema: Schema) -> _Errors:
        budget, entries = _budget.get(), _count_entries(value)
        if name == "uniqueItems":
            budget.spend(entries**2 // _ENTRIES_PER_STEP)
        elif name in ("items", "contains", "additionalProperties", "propertyNames"):
            budget.spend(entries)
        elif name in ("allOf", "anyOf", "oneOf", "prefixItems"):
            budget.spend(len(argument))
        elif name == "enum" and entries:
            budget.spend(len(argument) * entries)
        budget.spend(1 + _count_entries(argument) // _ENTRIES_PER_STEP)
        for error in keyword(validator, argument, value, schema) or ():
            # A message quotes the whole value, however large it is.
            budget.spend(1 + len(error.message) // _CHARACTERS_PER_STEP)
            yield error

    return run


_KEYWORDS: dict[str, _Keyword] = {
    **jsonschema.Draft202012Validator.VALIDATORS,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "required": _required,
    "dependentRequired": _dependent_required,
    "propertyNames": _property_names,
}
_extend: Any = jsonschema.validators.extend
_Validator = _extend(
    jsonschema.Draft202012Validator, {name: _metered(name, keyword) for name, keyword in _KEYWORDS.items()}
)
