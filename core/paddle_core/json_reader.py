"""Reads strict JSON. The standard library parses it, and one walk then checks what that parser allows."""

import json
import math
import re
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from paddle_core import document_rules as rules
from paddle_core.problems import FieldPath, InputError, Problem, quote
from paddle_core.yaml_scalars import json_number

# This is the length of -9223372036854775808. A longer integer becomes a float, and int() is quadratic.
_INT64_LENGTH = 20

_SPACE = re.compile(r"[ \t\r\n]*")
# The closing quote is optional so that an unclosed string is scanned once, not once for each quote in it.
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?')
_TOKEN = re.compile(_STRING.pattern + r"|[\[\]{}]|[^\s,:\[\]{}]+")
_ADVICE = {
    "Unterminated string": "this quote is never closed; add the closing quote",
    "Invalid control": r"a raw tab or line break in a string; close the quote, or write \t or \n",
    "Invalid \\": r"unknown escape; write \\ for a backslash",
    "Expecting property": "expected a key in double quotes; add them, or remove a trailing comma",
    "Expecting ','": "expected a comma or a closing bracket; add the one that is missing",
    "Expecting ':'": "expected a colon; add one after the key",
    "Expecting value": "expected a value; put text in double quotes, and remove any trailing comma",
}


class NotJsonError(InputError):
    """The text has a JSON syntax error, so it may still be YAML."""


class _ObjectWithDuplicates(dict[str, Any]):
    """An object with duplicate keys. It is refused during the walk, which knows its path."""

    written: list[str]


@dataclass(frozen=True)
class _InvalidNumber:
    """Stands in for a number that is refused during the walk, which knows its path."""

    message: str
    kind: type[InputError]


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) != len(pairs):
        value = _ObjectWithDuplicates(value)
        value.written = [key for key, _ in pairs]
    return value


def _parse_float(text: str) -> int | float | _InvalidNumber:
    number = float(text)
    if math.isfinite(number):
        return json_number(number)
    return _InvalidNumber(f"the number {quote(text)} is too large; use a smaller one", InputError)


def _parse_integer(text: str) -> int | float | _InvalidNumber:
    return json_number(int(text)) if len(text) <= _INT64_LENGTH else _parse_float(text)


def _refuse_constant(text: str) -> _InvalidNumber:
    return _InvalidNumber(f"{quote(text)} is not a JSON number; put it in quotes if it is text", NotJsonError)


_DECODER = json.JSONDecoder(
    object_pairs_hook=_build_object,
    parse_float=_parse_float,
    parse_int=_parse_integer,
    parse_constant=_refuse_constant,
)


def read_one(text: str) -> Any:
    """Return the single value that the text holds."""
    # A comma outside a string means one more value, and counting is far cheaper than building them.
    if text.count(",") > rules.MAX_NODES and _STRING.sub("", text).count(",") > rules.MAX_NODES:
        raise InputError(Problem((), rules.TOO_MANY_NODES))
    value, end = _parse(text, _skip_space(text, 0))
    if end < len(text):
        raise rules.refusal_at(text, end, "invalid JSON: more text follows the value; send one value only")
    _Checker().check(value)
    return value


def read_all(text: str) -> list[tuple[Any, rules.Positions]]:
    """Return the values of a file, which may follow one another as `jq` prints them."""
    documents: list[tuple[Any, rules.Positions]] = []
    checker = _Checker()
    start = _skip_space(text, 0)
    while start < len(text):
        if len(documents) == rules.MAX_DOCUMENTS:
            raise rules.refusal_at(text, start, rules.TOO_MANY_DOCUMENTS)
        value, end = _parse(text, start)
        positions = _find_positions(text, start, end)
        try:
            checker.check(value)
        except InputError as error:
            raise type(error)(*(_add_position(problem, positions) for problem in error.problems)) from None
        documents.append((value, positions))
        start = end
    return [(value, positions) for value, positions in documents if value is not None]


def _skip_space(text: str, offset: int) -> int:
    space = _SPACE.match(text, offset)
    return space.end() if space else offset


def _parse(text: str, start: int) -> tuple[Any, int]:
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise rules.refusal_at(text, start, rules.TOO_DEEP) from None
    except json.JSONDecodeError as error:
        advice = next(
            (message for start, message in _ADVICE.items() if error.msg.startswith(start)), error.msg
        )
        raise rules.refusal_at(text, error.pos, f"invalid JSON: {advice}", NotJsonError) from None
    return value, _skip_space(text, end)


class _Checker:
    """Walks the values of one input, which share one limit on the number of nodes."""

    def __init__(self) -> None:
        self._nodes = 0
        self._problems: list[Problem] = []

    def check(self, value: Any) -> None:
        self._nodes += 1
        self._visit(value, ())
        if self._problems:
            raise InputError(*self._problems)

    def _visit(self, value: Any, path: FieldPath) -> None:
        if isinstance(value, dict | list):
            self._nodes += len(value)
            if len(path) >= rules.MAX_DEPTH:
                raise InputError(Problem(path, rules.TOO_DEEP))
            if self._nodes > rules.MAX_NODES:
                raise InputError(Problem(path, rules.TOO_MANY_NODES))
            if isinstance(value, dict):
                self._check_keys(value, path)
            for step, child in value.items() if isinstance(value, dict) else enumerate(value):
                # Most values are numbers or ASCII, and need neither a call nor a path.
                if not (child.isascii() if type(child) is str else type(child) is int):
                    self._visit(child, (*path, step))
        elif isinstance(value, str) and rules.has_surrogate(value):
            raise InputError(Problem(path, rules.LONE_SURROGATE))
        elif isinstance(value, _InvalidNumber):
            raise value.kind(Problem(path, value.message))

    def _check_keys(self, value: dict[str, Any], path: FieldPath) -> None:
        if rules.has_surrogate("".join(value)):
            raise InputError(Problem(path, rules.LONE_SURROGATE))
        if isinstance(value, _ObjectWithDuplicates) or len(set(map(str.casefold, value))) < len(value):
            clashes = rules.key_clashes(
                path, value.written if isinstance(value, _ObjectWithDuplicates) else value
            )
            room = rules.MAX_PROBLEMS - len(self._problems)
            self._problems += (problem for _, problem in islice(clashes, room))


def _add_position(problem: Problem, positions: rules.Positions) -> Problem:
    line, column = positions.get(problem.path, (0, 0))
    return replace(problem, line=line, column=column)


def _find_positions(text: str, start: int, end: int) -> rules.Positions:
    """Return the positions of the keys and items of one well-formed value, up to the limits."""
    positions: rules.Positions = {}
    # A step for each open bracket: an index, a key, or None while an object waits for its next key.
    steps: list[Any] = []
    line, line_start, scanned = 1, 0, 0
    for match in _TOKEN.finditer(text, start, end):
        if len(steps) > rules.MAX_DEPTH or len(positions) > rules.MAX_NODES:
            break
        if breaks := text.count("\n", scanned, match.start()):
            line, line_start = line + breaks, text.rfind("\n", scanned, match.start()) + 1
        token, scanned = match.group(), match.end()
        position = (line, match.start() - line_start + 1)
        if token in ("]", "}"):
            steps.pop()
        elif steps and steps[-1] is None:
            steps[-1] = json.loads(token)
            positions[tuple(steps)] = position
            continue
        else:
            if not steps or isinstance(steps[-1], int):
                positions[tuple(steps)] = position
            if token in ("[", "{"):
                steps.append(0 if token == "[" else None)
                continue
        if steps:
            steps[-1] = steps[-1] + 1 if isinstance(steps[-1], int) else None
    return positions
