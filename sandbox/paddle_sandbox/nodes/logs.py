"""A container's output on disk, as records: `TIME F text` for a line, `TIME P text` for part of one."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from paddle_core import job_logs

# Two files are kept, which together hold what a kubelet serves by default.
FILE_BYTES = 5 * 2**20
# Where containerd splits a long line.
_LINE_BYTES = 16 * 1024
# What a kubelet takes for a termination message.
_MESSAGE_LINES, _MESSAGE_BYTES = 80, 2048
_POLL_SECONDS = 0.05
_BAR_SECONDS = 0.5
# How many files a slow reader may fall behind. Past that it misses lines, and is told so.
_HELD_FILES = 64
_TIME_BYTES = len("2017-01-01T00:00:00.000000000Z")


def stamp(moment: datetime) -> bytes:
    """Of one width, so that stamps compare as bytes."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z").encode()


def text_of(record: bytes, *, timestamps: bool = False) -> bytes:
    text = record[_TIME_BYTES + 3 :] + (b"\n" if record[_TIME_BYTES + 1 : _TIME_BYTES + 2] == b"F" else b"")
    return record[: _TIME_BYTES + 1] + text if timestamps else text


def _notice(line: bytes, beside: bytes) -> bytes:
    """A record of ours, with the time of the first record in `beside`."""
    return b"%s F %s" % (beside[:_TIME_BYTES] or stamp(datetime.now(UTC)), line)


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._older = path.with_suffix(".1")
        self._dropped = path.with_suffix(".dropped")
        # The files that each reader has yet to finish. An open file stays readable after it is rotated away.
        self._readers: list[deque[BinaryIO | None]] = []
        self._lost_output = False

    async def record(self, output: asyncio.StreamReader) -> None:
        pending, due = b"", None
        while True:
            try:
                async with asyncio.timeout_at(due):
                    if not (chunk := await output.read(_LINE_BYTES)):
                        break
            except TimeoutError:
                chunk = b""
            *lines, pending = (pending + chunk).split(b"\n")
            self._append(b"F", lines)
            if len(pending) >= _LINE_BYTES or not chunk:
                self._append(b"P", [pending])
                pending = b""
            # A progress bar ends no line, and is written all the same.
            due = (due or asyncio.get_running_loop().time() + _BAR_SECONDS) if b"\r" in pending else None
            await asyncio.sleep(0)  # A read that finds data waiting lets nothing else run.
        self._append(b"P", [pending] if pending else [])

    def _append(self, kind: bytes, lines: list[bytes]) -> None:
        """On a full disk the output is lost, the log says so, and the pod goes on."""
        head = b"%s %s " % (stamp(datetime.now(UTC)), kind)
        if not (data := b"".join(head + line + b"\n" for line in lines)):
            return
        try:
            with self.path.open("ab", buffering=0) as file:
                size, data = file.tell(), (_notice(job_logs.GAP, data) if self._lost_output else b"") + data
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
            if len(files) >= _HELD_FILES and (skipped := files.pop()):
                skipped.close()
                files.extend([None] if files[-1] else [])
            files.append(self.path.open("rb"))

    async def read(self, growing: Callable[[], bool] = lambda: False) -> AsyncGenerator[list[bytes], None]:
        """All records so far as one batch, then more batches for as long as `growing()`."""
        files: deque[BinaryIO | None] = deque([file := self.path.open("rb")])
        self._readers.append(files)
        try:
            more, records = (
                growing(),
                (self._older.read_bytes() if self._older.exists() else b"") + file.read(),
            )
            yield ((_notice(job_logs.ROTATED, records) if self._dropped.exists() else b"") + records).split(
                b"\n"
            )[:-1]
            following = more
            while more or (following and len(files) > 1):
                if len(files) == 1:
                    await asyncio.sleep(_POLL_SECONDS)
                more, records = growing(), files[0].read() if files[0] else _notice(job_logs.GAP, records)
                if len(files) > 1:
                    more = True
                    if finished := files.popleft():
                        finished.close()
                yield records.split(b"\n")[:-1]
            if self._lost_output:
                yield _notice(job_logs.GAP, b"").split(b"\n")[:-1]
        finally:
            self._readers = [other for other in self._readers if other is not files]
            for held in filter(None, files):
                held.close()

    async def last_words(self) -> str:
        records = [record async for batch in self.read() for record in batch[-_MESSAGE_LINES:]]
        return b"".join(map(text_of, records))[-_MESSAGE_BYTES:].decode(errors="replace")
