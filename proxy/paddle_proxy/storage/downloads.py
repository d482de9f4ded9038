"""Listings, contents and checksums, as streams of bounded chunks. Blocking: run these on a disk thread."""

import contextlib
import hashlib
import json
import os
import stat
import time
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from paddle_core import file_trees, file_versions
from paddle_core.file_paths import Steps
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.storage.areas import Area
from paddle_proxy.storage.disk_threads import heartbeat

Chunks = Generator[bytes, None, None]

CHUNK = 2**20
_FLUSH_SECONDS = 1
_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


@dataclass(frozen=True)
class FileRange:
    """Reading starts at `offset` and stops at `size`. A checksum is skipped unless the file is that long."""

    steps: Steps
    offset: int = 0
    size: int | None = None


def json_line(value: dict[str, Any]) -> bytes:
    """The standard library's encoder, which can spell a name that is not UTF-8."""
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def describe(status: os.stat_result) -> dict[str, Any]:
    kind = _KINDS.get(stat.S_IFMT(status.st_mode), "special")
    return {
        "kind": kind,
        "size": status.st_size if kind == "file" else 0,
        "modified": int(status.st_mtime),
        "executable": kind == "file" and bool(status.st_mode & stat.S_IXUSR),
        "version": file_versions.of(status),
    }


def _link_target(status: os.stat_result, parent: int, name: str) -> dict[str, str]:
    """A link's text is read, and never followed."""
    if stat.S_ISLNK(status.st_mode):
        # A job may have replaced or removed the link since it was listed.
        with contextlib.suppress(OSError):
            return {"link": os.readlink(name, dir_fd=parent)}
    return {}


def entries(area: Area, steps: Steps, depth: str) -> Generator[dict[str, Any], None, None]:
    """The path itself, then to a `depth` of "0", "1" or "all" what it holds, by relative path."""
    with area.translate_errors(steps):
        status = area.status(steps)
        with area.folder(steps[:-1]) as parent:
            link = _link_target(status, parent, "".join(steps[-1:]))
        yield {"path": "", **describe(status), **link}
        if depth == "0" or not stat.S_ISDIR(status.st_mode):
            return
        with (
            area.folder(steps) as folder,
            contextlib.closing(file_trees.walk(folder, recursive=depth == "all")) as everything,
        ):
            for found in everything:
                heartbeat()
                closed = {"closed": found.error.strerror} if found.error else {}
                link = _link_target(found.status, found.parent, found.steps[-1])
                yield {"path": "/".join(found.steps), **describe(found.status), **closed, **link}


def listing(area: Area, steps: Steps, depth: str) -> Chunks:
    with contextlib.closing(entries(area, steps, depth)) as found:
        yield json_line(next(found))
        try:
            yield from map(json_line, found)
        except Refusal as refusal:
            yield json_line({"error": refusal.status()})


def read_range(descriptor: int, start: int, end: int) -> Chunks:
    while start < end:
        heartbeat()
        if not (chunk := os.pread(descriptor, min(CHUNK, end - start), start)):
            raise EOFError
        start += len(chunk)
        yield chunk


def read_consistent_range(descriptor: int, start: int, end: int) -> Chunks:
    """Raises EOFError in place of the last chunk if the bytes are not all of one version of the file."""
    before, digest, held = file_versions.before_reading(descriptor), hashlib.sha256(), b""
    for chunk in read_range(descriptor, start, end):
        yield held
        digest.update(held := chunk)
    written = file_versions.was_written(before, os.fstat(descriptor))
    if written and _rewritten(descriptor, start, end, digest.hexdigest()):
        raise EOFError
    yield held


def _rewritten(descriptor: int, start: int, end: int, sha256: str) -> bool:
    """False for a file that was only appended to, such as a log."""
    digest = hashlib.sha256()
    with contextlib.suppress(EOFError):
        for chunk in read_range(descriptor, start, end):
            digest.update(chunk)
    return digest.hexdigest() != sha256


def contents(area: Area, files: Iterable[FileRange]) -> Chunks:
    """For each file a line about it, its bytes, and a line with their checksum; or a line with an error."""
    for wanted in files:
        with contextlib.ExitStack() as held:
            try:
                descriptor = held.enter_context(area.file(wanted.steps))
            except Refusal as refusal:
                yield json_line({"error": refusal.status()})
                continue
            before, digest = file_versions.before_reading(descriptor), hashlib.sha256()
            yield json_line(describe(before))
            end = before.st_size if wanted.size is None else min(wanted.size, before.st_size)
            for chunk in read_range(descriptor, wanted.offset, end):
                digest.update(chunk)
                yield chunk
            sha256, changed = digest.hexdigest(), file_versions.was_written(before, os.fstat(descriptor))
            appended = changed and not _rewritten(descriptor, wanted.offset, end, sha256)
            yield json_line({"sha256": sha256, "changed": changed, "appended": appended})


def hash_file(descriptor: int, size: int) -> Generator[bytes, None, str]:
    """Returns the checksum. Meanwhile it yields empty lines, so that no hop takes the answer for dead."""
    digest = hashlib.sha256()
    for chunk in read_range(descriptor, 0, size):
        digest.update(chunk)
        yield b"\n" if len(chunk) == CHUNK else b""
    return digest.hexdigest()


def checksums(area: Area, files: Iterable[FileRange]) -> Chunks:
    """A line for each file, which is `{}` for one that cannot be read, has another size or is changing."""
    for wanted in files:
        heartbeat()
        answer = {}
        with contextlib.suppress(Refusal, EOFError), area.file(wanted.steps) as descriptor:
            status = file_versions.before_reading(descriptor)
            if wanted.size in (None, status.st_size):
                sha256 = yield from hash_file(descriptor, status.st_size)
                if not file_versions.was_written(status, os.fstat(descriptor)):
                    answer = describe(status) | {"sha256": sha256}
        yield json_line(answer)


def read_batch(chunks: Iterator[bytes]) -> bytes:
    """About a chunk's worth, or what a second brings; empty at the end. A call costs a change of thread."""
    parts, size, deadline = [], 0, time.monotonic() + _FLUSH_SECONDS
    for chunk in chunks:
        parts.append(chunk)
        size += len(chunk)
        if size >= CHUNK or (size and time.monotonic() > deadline):
            break
    return b"".join(parts)
