"""Stores a container's output as records: `TIME F text` for a full line, and `TIME P text` for a part."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from paddle_core import job_logs

# Two files are kept, which together hold what a kubelet serves by default.
FILE_BYTES = 5 * 2**20
# containerd splits a long line at this size.
_LINE_BYTES = 16 * 1024
# A kubelet takes this much of a log as a termination message.
_MESSAGE_LINES, _MESSAGE_BYTES = 80, 2048
_POLL_SECONDS = 0.05
_PROGRESS_BAR_SECONDS = 0.5
# A slow reader may fall this many files behind. Beyond that it misses lines, and gets a gap marker.
_MAX_UNREAD_FILES = 64
_TIME_BYTES = len("2017-01-01T00:00:00.000000000Z")


def stamp(moment: datetime) -> bytes:
    """Formats a time at a fixed width, so that timestamps can be compared as bytes."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z").encode()


def record_text(record: bytes, *, timestamps: bool = False) -> bytes:
    text = record[_TIME_BYTES + 3 :] + (b"\n" if record[_TIME_BYTES + 1 : _TIME_BYTES + 2] == b"F" else b"")
    return record[: _TIME_BYTES + 1] + text if timestamps else text


def _marker_record(line: bytes, neighbours: bytes) -> bytes:
    """Returns a record for one of our marker lines, with the time of the first record in `neighbours`."""
    return b"%s F %s" % (neighbours[:_TIME_BYTES] or stamp(datetime.now(UTC)), line)


class ContainerLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._older = path.with_suffix(".1")
        self._dropped = path.with_suffix(".dropped")
        # The files that each reader has yet to finish. An open file stays readable after it is rotated away.
        self._readers: list[deque[BinaryIO | None]] = []
        self._lost_output = False

    async def record(self, output: asyncio.StreamReader) -> None:
        pending, flush_at = b"", None
        while True:
            try:
                async with asyncio.timeout_at(flush_at):
                    if not (chunk := await output.read(_LINE_BYTES)):
                        break
            except TimeoutError:
                chunk = b""
            *lines, pending = (pending + chunk).split(b"\n")
            self._append(b"F", lines)
            if len(pending) >= _LINE_BYTES or not chunk:
                self._append(b"P", [pending])
                pending = b""
            # A progress bar never ends its line, so a pending line with a carriage return is written soon.
            flush_at = (
                (flush_at or asyncio.get_running_loop().time() + _PROGRESS_BAR_SECONDS)
                if b"\r" in pending
                else None
            )
            await asyncio.sleep(0)  # A read that finds data waiting does not yield to other tasks.
        self._append(b"P", [pending] if pending else [])

    def _append(self, kind: bytes, lines: list[bytes]) -> None:
        """Appends records. If the disk is full, the log marks a gap and the pod keeps running."""
        head = b"%s %s " % (stamp(datetime.now(UTC)), kind)
        if not (data := b"".join(head + line + b"\n" for line in lines)):
            return
        try:
            with self.path.open("ab", buffering=0) as file:
                size, data = (
                    file.tell(),
                    (_marker_record(job_logs.GAP, data) if self._lost_output else b"") + data,
                )
                self._lost_output = file.write(data) < len(data)
                if self._lost_output:
                    file.truncate(size)
                elif file.tell() >= FILE_BYTES:
                    self._rotate()
        except OSError:
            self._lost_output = True

    def _rotate(self) -> None:
        if self._older.exists():
            self._dropped.touch()
        self.path.replace(self._older)
        self.path.touch()
        for files in self._readers:
            if len(files) >= _MAX_UNREAD_FILES and (skipped := files.pop()):
                skipped.close()
                files.extend([None] if files[-1] else [])
            files.append(self.path.open("rb"))

    async def read(self, growing: Callable[[], bool] = lambda: False) -> AsyncGenerator[list[bytes], None]:
        """Yields all existing records as one batch, and then new batches while `growing()` is true."""
        files: deque[BinaryIO | None] = deque([file := self.path.open("rb")])
        self._readers.append(files)
        try:
            more, records = (
                growing(),
                (self._older.read_bytes() if self._older.exists() else b"") + file.read(),
            )
            yield (
                (_marker_record(job_logs.ROTATED, records) if self._dropped.exists() else b"") + records
            ).split(b"\n")[:-1]
            following = more
            while more or (following and len(files) > 1):
                if len(files) == 1:
                    await asyncio.sleep(_POLL_SECONDS)
                more, records = (
                    growing(),
                    files[0].read() if files[0] else _marker_record(job_logs.GAP, records),
                )
                if len(files) > 1:
                    more = True
                    if finished := files.popleft():
                        finished.close()
                yield records.split(b"\n")[:-1]
            if self._lost_output:
                yield _marker_record(job_logs.GAP, b"").split(b"\n")[:-1]
        finally:
            self._readers = [other for other in self._readers if other is not files]
            for unread in filter(None, files):
                unread.close()

    async def termination_message(self) -> str:
        records = [record async for batch in self.read() for record in batch[-_MESSAGE_LINES:]]
        return b"".join(map(record_text, records))[-_MESSAGE_BYTES:].decode(errors="replace")
