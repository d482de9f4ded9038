"""Finds the base of an applied file: the newest revision that the file is known to have taken in.

A client writes nothing to an admin's files, so the proxy remembers what each account last applied. It keeps
that in an annotation of the live ConfigMap. This module does no I/O.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from paddle_core import names, revisions
from paddle_core.revisions import Revision

ANNOTATION = f"{names.GROUP}/applied"
# One takes about 40 bytes, and all the annotations of an object may take 256 KiB.
MAX_REMEMBERED = 1000


@dataclass(frozen=True)
class Version:
    """A file as one revision has it."""

    revision: int
    digest: str


@dataclass(frozen=True)
class Ancestry:
    """What a client knows about where a file came from."""

    # This is from the comment that `policy get` puts in a copy.
    copied: Version | None = None
    # These are the digests of the file's texts in its git history, the newest first.
    committed: Sequence[str] = ()


# The version that was last applied, by `key_of`. The most recent comes last.
Applied = Mapping[str, Version]


def key_of(user: str, name: str, ancestry: Ancestry) -> str:
    """Copies of different revisions have different keys, so applying one does not vouch for another."""
    return revisions.digest(json.dumps([user, name, ancestry.copied and ancestry.copied.revision]))


def read_applied(annotations: Mapping[str, str], history: Sequence[Revision]) -> Applied:
    if ANNOTATION not in annotations:
        return _infer_applied(history)
    try:
        stored = json.loads(annotations[ANNOTATION])
        return {key: Version(int(number), str(digest)) for key, (number, digest) in stored.items()}
    except (AttributeError, TypeError, ValueError, OverflowError, RecursionError):
        # Without it more is refused, and nothing is lost.
        return {}


def to_annotations(applied: Applied, now: Applied) -> dict[str, str]:
    entries = [*(entry for entry in applied.items() if entry[0] not in now), *now.items()]
    stored = {key: [version.revision, version.digest] for key, version in entries[-MAX_REMEMBERED:]}
    return {ANNOTATION: json.dumps(stored, separators=(",", ":"))}


def find_base(history: Sequence[Revision], name: str, ancestry: Ancestry, applied: Version | None) -> int:
    """Return the number of the base, which may no longer be kept, or 0 if nothing is known."""
    digests = {revision.number: revisions.digest(revision.files[name]) for revision in history}
    numbers = [_locate(version, digests) for version in (ancestry.copied, applied) if version]
    return max([*numbers, *_find_committed(history, digests, ancestry.committed)], default=0)


def _find_committed(
    history: Sequence[Revision], digests: Mapping[int, str], committed: Sequence[str]
) -> Iterator[int]:
    """Yield the number of each revision that applied one of the commits."""
    earlier: list[str] = []
    for revision in history:
        digest = digests[revision.number]
        if digest in committed and not (revision.change.minor or revision.change.removed):
            # A rollback brings back a committed text too. It counts only if git also went back to that text.
            older_commits = committed[committed.index(digest) + 1 :]
            if digest not in earlier or earlier[-1] in older_commits:
                yield revision.number
        earlier.append(digest)


def _locate(version: Version, digests: Mapping[int, str]) -> int:
    for number, digest in digests.items():
        if number >= version.revision and digest == version.digest:
            return number
    # Unless its revision was deleted, the version is from another cluster or from before a restore.
    was_deleted = version.revision not in digests and version.revision < max(digests, default=0)
    return version.revision if was_deleted else 0


def _infer_applied(history: Sequence[Revision]) -> Applied:
    """An earlier release remembered nothing, and took an admin's own last edit as their base."""
    return {
        key_of(revision.change.author, name, Ancestry()): Version(revision.number, revisions.digest(text))
        for previous, revision in zip([None, *history], history, strict=False)
        if not (revision.change.minor or revision.change.removed)
        for name, text in revision.files.items()
        if previous is None or previous.files[name] != text
    }
