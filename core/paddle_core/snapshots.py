"""A snapshot is the unchangeable code of a job: a manifest that names each file's content by its SHA-256.

This module has the manifest's format, and the annotations by which a job names its snapshot. No I/O.
"""

import hashlib
import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from paddle_core import file_paths, names
from paddle_core.file_paths import Steps
from paddle_core.problems import Problem

ANNOTATION = f"{names.GROUP}/snapshot"
GIT_COMMIT_ANNOTATION = f"{names.GROUP}/git-commit"
GIT_DIRTY_ANNOTATION = f"{names.GROUP}/git-dirty"

FORMAT = 1
MAX_ENTRIES = 100_000
# This holds that many entries with paths of 130 bytes.
MAX_MANIFEST_BYTES = 24 * 2**20

_SHA256 = re.compile(r"[0-9a-f]{64}")
_ANNOTATION_RULES = {
    ANNOTATION: (_SHA256, "a snapshot's ID, which is 64 hexadecimal digits"),
    GIT_COMMIT_ANNOTATION: (re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}"), "the whole ID of a git commit"),
    GIT_DIRTY_ANNOTATION: (re.compile(r"true|false"), '"true" or "false"'),
}
# These say what code a job runs. Its creator sets them, and they never change.
CODE_ANNOTATIONS = tuple(_ANNOTATION_RULES)


@dataclass(frozen=True)
class Entry:
    """A file if `sha256` is set, a symbolic link if `link` is, or else a folder."""

    steps: Steps
    sha256: str = ""
    size: int = 0
    executable: bool = False
    link: str = ""

    @property
    def is_folder(self) -> bool:
        return not (self.sha256 or self.link)


@dataclass(frozen=True)
class Snapshot:
    # Sorted by path, so each folder comes before what it holds.
    entries: tuple[Entry, ...]

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> Self:
        """Build a snapshot, or raise a ValueError that says why these entries cannot be one."""
        snapshot = cls(tuple(sorted(entries, key=lambda entry: entry.steps)))
        check_entry_count(len(snapshot.entries))
        folders: set[Steps] = {()}
        previous: Steps = ()
        for entry in snapshot.entries:
            fault = file_paths.fault(entry.steps)
            if entry.steps == previous or entry.steps[:-1] not in folders:
                fault = "a path must be listed once, and so must its folder"
            elif entry.link and not _is_inside(entry):
                fault = "a link must be relative, and stay inside the package"
            elif entry.sha256 and snapshot.sizes[entry.sha256] != entry.size:
                fault = "another file with the same checksum has a different size"
            if fault:
                raise ValueError(f"{file_paths.show('/'.join(entry.steps))}: {fault}")
            previous = entry.steps
            if entry.is_folder:
                folders.add(entry.steps)
        if len(snapshot.manifest) > MAX_MANIFEST_BYTES:
            raise ValueError(f"the list of a package's files may take {MAX_MANIFEST_BYTES // 2**20} MiB")
        return snapshot

    @classmethod
    def read(cls, manifest: bytes) -> Self:
        """Read a manifest, or raise a ValueError that says what is wrong with it."""
        try:
            value = json.loads(manifest)
        except (ValueError, RecursionError):
            raise ValueError("a snapshot's manifest must be JSON") from None
        match value:
            case {"format": int(version), "entries": list(records)} if version == FORMAT:
                check_entry_count(len(records))
                return cls.of(map(_read_entry, records))
        raise ValueError(f'a snapshot\'s manifest must have "format": {FORMAT} and a list of "entries"')

    @cached_property
    def manifest(self) -> bytes:
        """The stored form. Equal snapshots give equal bytes."""
        value = {"format": FORMAT, "entries": list(map(_write_entry, self.entries))}
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.manifest).hexdigest()

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The size of each distinct content, by its checksum."""
        return {entry.sha256: entry.size for entry in self.entries if entry.sha256}

    @property
    def folder_size(self) -> int:
        """The bytes that a working folder takes."""
        return sum(entry.size for entry in self.entries)


def is_sha256(value: object) -> bool:
    return isinstance(value, str) and _SHA256.fullmatch(value) is not None


def check_entry_count(count: int) -> None:
    if count > MAX_ENTRIES:
        raise ValueError(f"a package may hold {MAX_ENTRIES:,} files and folders")


def code_annotations(job: Any) -> dict[str, str]:
    """Return those of a job's CODE_ANNOTATIONS that are valid."""
    given = _annotations(job)
    return {
        key: given[key]
        for key, (pattern, _) in _ANNOTATION_RULES.items()
        if isinstance(given.get(key), str) and pattern.fullmatch(given[key])
    }


def snapshot_of(job: Any) -> str:
    """Return the ID of the snapshot that a job's manifest names, or an empty text."""
    return code_annotations(job).get(ANNOTATION, "")


def describe_commit(job: Any) -> str:
    """Such as `4f2a9c1...e0 (dirty: with uncommitted changes)`; empty for code that was not in git."""
    given = code_annotations(job)
    states = {"true": " (dirty: with uncommitted changes)", "false": " (clean)"}
    commit = given.get(GIT_COMMIT_ANNOTATION, "")
    return commit and commit + states.get(given.get(GIT_DIRTY_ANNOTATION, ""), "")


def check_annotations(new: Any, old: Any) -> Iterator[Problem]:
    """Find the faults in a write's CODE_ANNOTATIONS. `old` is the stored job, and is empty for a new one."""
    before, after, valid = _annotations(old), _annotations(new), code_annotations(new)
    for key, (_, expected) in _ANNOTATION_RULES.items():
        path = ("metadata", "annotations", key)
        if key in before and key not in after:
            advice = "start from the job as `kubectl get -o yaml` prints it, or use `kubectl edit`"
            yield Problem(path, f"cannot change or be left out, since it records the code; {advice}")
        elif old and (key in before, before.get(key)) != (key in after, after.get(key)):
            yield Problem(path, "cannot change, because it records the code that was submitted")
        elif not old and key in after and key not in valid:
            yield Problem(path, f"must be {expected}")


def working_folder(job: Any, home: str) -> Steps:
    """Return a job's workspace as a path in `home`, or raise a ValueError if a snapshot cannot go there."""
    match job:
        case {"spec": {"trainer": {"workspace": str(workspace)}}}:
            if (path := posixpath.normpath(workspace)).startswith(f"{home}/"):
                return file_paths.split(path.removeprefix(home))
    raise ValueError(f"a job with a snapshot needs a workspace in its home, such as {home}/jobs/NAME")


def _annotations(job: Any) -> dict[str, Any]:
    match job:
        case {"metadata": {"annotations": dict(annotations)}}:
            return annotations
    return {}


def _is_inside(link: Entry) -> bool:
    fits = len(link.link) <= file_paths.MAX_PATH_BYTES
    return fits and file_paths.link_destination(link.steps, link.link) is not None


def _read_entry(record: object) -> Entry:
    field_count = len(record) if isinstance(record, dict) else 0
    match record:
        case {"path": str(path), "sha256": sha256, "size": int(size), "executable": bool(executable)} if (
            field_count == 4 and is_sha256(sha256) and 0 <= size < 2**62
        ):
            return Entry(tuple(path.split("/")), sha256, int(size), executable)
        case {"path": str(path), "link": str(link)} if field_count == 2 and link:
            return Entry(tuple(path.split("/")), link=link)
        case {"path": str(path)} if field_count == 1:
            return Entry(tuple(path.split("/")))
    raise ValueError(
        "an entry has a path, and also sha256, size and executable for a file, or link for a link"
    )


def _write_entry(entry: Entry) -> dict[str, object]:
    path = "/".join(entry.steps)
    if entry.sha256:
        return {"path": path, "sha256": entry.sha256, "size": entry.size, "executable": entry.executable}
    return {"path": path, "link": entry.link} if entry.link else {"path": path}
