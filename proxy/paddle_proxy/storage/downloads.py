"""Listings, contents and checksums, as streams of bounded chunks.

These block, so run them on a disk thread.
"""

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
    """The part of a file from `offset` up to `size`. A checksum is made only if the file has that size."""

    steps: Steps
    offset: int = 0
    size: int | None = None


def json_line(value: dict[str, Any]) -> bytes:
    """Encode one line of JSON. Unlike orjson, the standard library can encode a name that is not UTF-8."""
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


def _read_link(status: os.stat_result, parent: int, name: str) -> dict[str, str]:
    """Return the entry's field for a symbolic link's target. The link is never followed."""
    if stat.S_ISLNK(status.st_mode):
        # A job may have replaced or removed the link since it was listed.
        with contextlib.suppress(OSError):
            return {"link": os.readlink(name, dir_fd=parent)}
    return {}


def entries(area: Area, steps: Steps, depth: str) -> Generator[dict[str, Any], None, None]:
    """Yield the path itself, then what it holds by relative path, to a `depth` of "0", "1" or "all"."""
    with area.translate_errors(steps):
        status = area.status(steps)
        with area.folder(steps[:-1]) as parent:
            link = _read_link(status, parent, "".join(steps[-1:]))
        yield {"path": "", **describe(status), **link}
        if depth == "0" or not stat.S_ISDIR(status.st_mode):
            return
        with (
            area.folder(steps) as folder,
            contextlib.closing(file_trees.walk(folder, recursive=depth == "all")) as walk,
        ):
            for entry in walk:
                heartbeat()
                closed = {"closed": entry.error.strerror} if entry.error else {}
                link = _read_link(entry.status, entry.parent, entry.steps[-1])
                yield {"path": "/".join(entry.steps), **describe(entry.status), **closed, **link}


def listing(area: Area, steps: Steps, depth: str) -> Chunks:
    with contextlib.closing(entries(area, steps, depth)) as listed:
        yield json_line(next(listed))
        try:
            yield from map(json_line, listed)
        except Refusal as refusal:
            yield json_line({"error": refusal.status()})


def read_range(descriptor: int, start: int, end: int) -> Chunks:
    """Yield the bytes from `start` to `end`. Raise EOFError if the file ends first."""
    while start < end:
        heartbeat()
        if not (chunk := os.pread(descriptor, min(CHUNK, end - start), start)):
            raise EOFError
        start += len(chunk)
        yield chunk


def read_consistent_range(descriptor: int, start: int, end: int) -> Chunks:
    """Yield a range, but raise EOFError in place of its last chunk if it was rewritten meanwhile."""
    before, digest, previous = file_versions.before_reading(descriptor), hashlib.sha256(), b""
    for chunk in read_range(descriptor, start, end):
        yield previous
        digest.update(previous := chunk)
    written = file_versions.was_written(before, os.fstat(descriptor))
    if written and _was_rewritten(descriptor, start, end, digest.hexdigest()):
        raise EOFError
    yield previous


def _was_rewritten(descriptor: int, start: int, end: int, sha256: str) -> bool:
    """Return whether the range's bytes changed. They have not if the file was only appended to."""
    digest = hashlib.sha256()
    with contextlib.suppress(EOFError):
        for chunk in read_range(descriptor, start, end):
            digest.update(chunk)
    return digest.hexdigest() != sha256


def contents(area: Area, files: Iterable[FileRange]) -> Chunks:
    """Yield three things for each file: a line about it, its bytes, and a line with their checksum.

    A file that cannot be opened gets one line with the error instead.
    """
    for requested in files:
        with contextlib.ExitStack() as stack:
            try:
                descriptor = stack.enter_context(area.file(requested.steps))
            except Refusal as refusal:
                yield json_line({"error": refusal.status()})
                continue
            before, digest = file_versions.before_reading(descriptor), hashlib.sha256()
            yield json_line(describe(before))
            end = before.st_size if requested.size is None else min(requested.size, before.st_size)
            for chunk in read_range(descriptor, requested.offset, end):
                digest.update(chunk)
                yield chunk
            sha256, changed = digest.hexdigest(), file_versions.was_written(before, os.fstat(descriptor))
            appended = changed and not _was_rewritten(descriptor, requested.offset, end, sha256)
            yield json_line({"sha256": sha256, "changed": changed, "appended": appended})


def hash_file(descriptor: int, size: int) -> Generator[bytes, None, str]:
    """Return the checksum. Meanwhile yield empty lines, so that no load balancer times the answer out."""
    digest = hashlib.sha256()
    for chunk in read_range(descriptor, 0, size):
        digest.update(chunk)
        yield b"\n" if len(chunk) == CHUNK else b""
    return digest.hexdigest()


def checksums(area: Area, files: Iterable[FileRange]) -> Chunks:
    """Yield a line for each file. It is `{}` if the file is unreadable, has another size or is changing."""
    for requested in files:
        heartbeat()
        answer = {}
        with contextlib.suppress(Refusal, EOFError), area.file(requested.steps) as descriptor:
            status = file_versions.before_reading(descriptor)
            if requested.size in (None, status.st_size):
                sha256 = yield from hash_file(descriptor, status.st_size)
                if not file_versions.was_written(status, os.fstat(descriptor)):
                    answer = describe(status) | {"sha256": sha256}
        yield json_line(answer)


def read_batch(chunks: Iterator[bytes]) -> bytes:
    """Join about CHUNK bytes, or what one second brings, and return b"" at the end.

    Each call costs a switch of threads, so small chunks are not passed on one by one.
    """
    parts, size, deadline = [], 0, time.monotonic() + _FLUSH_SECONDS
    for chunk in chunks:
        parts.append(chunk)
        size += len(chunk)
        if size >= CHUNK or (size and time.monotonic() > deadline):
            break
    return b"".join(parts)
