"""What the console's text editors show: faults beside their lines, and a diff. This module does no I/O."""

import difflib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from paddle_core import revisions
from paddle_proxy.base.refusals import Cause
from paddle_proxy.services.policies import split_lines

_WIDTH = 200
_CONTEXT = 2
# Matching takes time in the square of this, so a longer stretch is shown as all removed and all added.
_MAX_MATCHED = 4000


@dataclass(frozen=True)
class Remark:
    """`line` is 0 for a remark about the whole text."""

    line: int
    column: int
    field: str
    message: str
    text: str


@dataclass(frozen=True)
class DiffLine:
    """`kind` is same, removed, added or gap. `number` is in the old text for a removed line only."""

    kind: str
    number: int
    text: str


def remarks(text: str, causes: Sequence[Cause]) -> list[Remark]:
    lines = ["", *split_lines(text)]
    return [
        Remark(
            number, cause.get("column", 1), cause.get("field", ""), cause["message"], lines[number][:_WIDTH]
        )
        for cause in causes
        for number in [min(cause.get("line", 0), len(lines) - 1)]
    ]


def _lines(text: str) -> list[str]:
    """A browser changes line endings, which is not a change worth showing."""
    content = text.removeprefix("\ufeff").rstrip("\r\n")
    return split_lines(content) if content else []


def digest(text: str) -> str:
    """Identify a text by its lines. Two texts have the same digest if they show no difference."""
    return revisions.digest("\n".join(_lines(text)))


def difference(old: str, new: str) -> list[DiffLine]:
    before, after = _lines(old), _lines(new)
    head = _common_prefix_length(before, after)
    tail = _common_prefix_length(before[head:][::-1], after[head:][::-1])
    if head == len(before) == len(after):
        return []
    skip, spare = max(head - _CONTEXT, 0), max(tail - _CONTEXT, 0)
    before, after = before[skip : len(before) - spare], after[skip : len(after) - spare]
    groups: Sequence[Sequence[tuple[str, int, int, int, int]]] = [
        [("replace", 0, len(before), 0, len(after))]
    ]
    if min(len(before), len(after)) <= _MAX_MATCHED or len({*before} ^ {*after}) <= _MAX_MATCHED:
        groups = list(difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT))
    found: list[DiffLine] = []
    for group in groups:
        found += [DiffLine("gap", 0, "")] if found else []
        for kind, start, end, new_start, new_end in group:
            if kind != "equal":
                found += (DiffLine("removed", skip + at + 1, before[at]) for at in range(start, end))
            shown = "same" if kind == "equal" else "added"
            found += (DiffLine(shown, skip + at + 1, after[at]) for at in range(new_start, new_end))
    return found


def _common_prefix_length(first: Sequence[str], second: Sequence[str]) -> int:
    return sum(
        1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    )
