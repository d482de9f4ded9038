"""Finds the changes that a new text of a file would undo. This module does no I/O.

Texts are compared by their entries: the rules of policy.csv, and the values and list items of a YAML file.
So a change counts as taken in wherever in the file it was put, and however it was spaced.
"""

import difflib
import functools
import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from paddle_core import documents, policy_tests, revisions
from paddle_core.problems import InputError
from paddle_core.revisions import LIMITS, POLICY, TESTS, Revision
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy import policy_store, rules

MAX_SHOWN_CHANGES = 10
MAX_SHOWN_LINES = 60
_MAX_SHOWN_WIDTH = 300

_Entry = tuple[str, ...]
_COMMENT = "#"
_LIST_ITEM = "-"


@dataclass(frozen=True)
class Conflict:
    """A change to one file, from the text `before` to the text that `revision` has."""

    name: str
    revision: Revision
    before: str
    # Revisions just before this one were deleted, so the change may be theirs.
    after_gap: bool = False


def find_undone(
    history: Sequence[Revision], name: str, text: str, *, base: int, user: str, is_copy: bool
) -> list[Conflict]:
    """List the changes since the revision `base` that `text` would undo, oldest first.

    The user's own changes count only if the text is a copy from `policy get`, or if they removed an account.
    """
    read = functools.lru_cache(4)(functools.partial(_read_entries, name))
    steps = [step for step in _list_steps(history) if step[1].number > base]
    disputed: frozenset[_Entry] | None = None
    found = []
    for previous, revision in reversed(steps):
        before, after = previous.files[name] if previous else "", revision.files[name]
        base_is_lost = previous is None and base > 0
        if before == after and not base_is_lost:
            continue
        if disputed is None:
            disputed = _find_differences(name, read(history[-1].files[name]), read(text))
        # With no text from before the change, any difference may be part of it.
        changed = disputed if base_is_lost else _find_differences(name, read(before), read(after))
        # A comment need not be taken in, unless comments are all that changed.
        essential = {entry for entry in changed if entry[0] != _COMMENT} or changed
        after_gap = base_is_lost or (previous.number if previous else 0) + 1 < revision.number
        if essential & disputed and (after_gap or _is_protected(revision, base, user, is_copy)):
            shown = text if after_gap and previous is None else before
            found.append(Conflict(name, revision, shown, after_gap))
        # Only the last change to an entry can be undone.
        disputed -= changed
    return found[::-1]


def find_since(history: Sequence[Revision], name: str, digest: object) -> list[Conflict]:
    """List the changes since the file last had this digest, or the last change if it never had."""
    found: list[Conflict] = []
    for previous, revision in reversed(_list_steps(history)):
        before = previous.files[name] if previous else ""
        if previous is None or before != revision.files[name]:
            after_gap = (previous.number if previous else 0) + 1 < revision.number
            found.append(Conflict(name, revision, before, after_gap))
            if revisions.digest(before) == digest:
                return found[::-1]
    return found[:1]


def to_refusal(conflicts: Sequence[Conflict], advice: str) -> Refusal:
    """Show each change as a diff under its author's name. The summary, which is logged, has no diff."""
    summary = "nothing was saved, because that would undo later changes"
    lines = [f"{summary}:"]
    for conflict in conflicts[:MAX_SHOWN_CHANGES]:
        lines += _describe(conflict)
    if more := len(conflicts[MAX_SHOWN_CHANGES:]):
        lines.append(f"There are {more} more changes; see `policy diff -f`.")
    return Refusal(409, "\n".join([*lines, advice]), summary=summary)


def split_text(text: str) -> list[str]:
    """Split a text into lines, without what editors differ in: a byte order mark and the line endings."""
    lines = rules.split_lines(text.removeprefix("\ufeff"))
    return lines if lines[-1] else lines[:-1]


def _list_steps(history: Sequence[Revision]) -> list[tuple[Revision | None, Revision]]:
    return list(zip([None, *history], history, strict=False))


def _is_protected(revision: Revision, base: int, user: str, is_copy: bool) -> bool:
    author = revision.change.author
    if author in (policy_store.SHIPPED, policy_store.BOOTSTRAP):
        # The first file that an admin brings may replace what the installation started with.
        return base > 0
    return author != user or is_copy or bool(revision.change.removed)


def _describe(conflict: Conflict) -> Iterator[str]:
    revision, name = conflict.revision, conflict.name
    note = f" ({revision.change.note})" if revision.change.note else ""
    gap = ", or in an earlier revision that is no longer kept" if conflict.after_gap else ""
    yield f"{name} was changed by {revision.change.author} in revision {revision.number}{note}{gap}:"
    old, new = split_text(conflict.before), split_text(revision.files[name])
    # The first two lines of a diff only name the files.
    lines = list(itertools.islice(difflib.unified_diff(old, new, n=2, lineterm=""), 2, None))
    yield from (f"  {line[:_MAX_SHOWN_WIDTH]}" for line in lines[:MAX_SHOWN_LINES])
    if more := len(lines[MAX_SHOWN_LINES:]):
        yield f"  and {more} more lines"


def _find_differences(name: str, one: frozenset[_Entry], other: frozenset[_Entry]) -> frozenset[_Entry]:
    """A limit is named by its key alone, so that setting it conflicts with somebody's deleting it."""

    def is_limit(entry: _Entry) -> bool:
        return entry[0] == name == LIMITS and entry[-2] != _LIST_ITEM

    return frozenset(entry[:-1] if is_limit(entry) else entry for entry in one ^ other)


def _read_entries(name: str, text: str) -> frozenset[_Entry]:
    lines = [line.strip() for line in split_text(text)]
    comments = [(_COMMENT, line) for line in lines if line.startswith(_COMMENT)]
    try:
        return frozenset((*comments, *_parse(name, documents.decode(text.encode()))))
    except InputError:
        # Another release may have recorded a file that this one cannot parse.
        return frozenset(("line", line) for line in lines if line)


def _parse(name: str, text: str) -> Iterator[_Entry]:
    if name == POLICY:
        yield from (entry.fields for entry in rules.parse(text))
        return
    own_text, job_files = policy_tests.split(text) if name == TESTS else (text, {})
    for path, part in {name: own_text, **job_files}.items():
        for document in documents.read_yaml(part.encode()):
            yield from _flatten((path,), document.value)


def _flatten(path: _Entry, value: object) -> Iterator[_Entry]:
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _flatten((*path, key), part)
    elif isinstance(value, list) and value:
        yield from ((*path, _LIST_ITEM, json.dumps(item, sort_keys=True)) for item in value)
    elif value is not None:
        # A quantity means the same with quotes and without.
        yield (*path, str(value))
