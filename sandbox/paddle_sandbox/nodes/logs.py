"""A container's output on disk, as records: `TIME F text` for a line, `TIME P text` for part of one."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

# Two files are kept, which together hold what a kubelet serves by default.
FILE_BYTES = 5 * 2**20
# Where containerd splits a long line.
_LINE_BYTES = 16 * 1024
# What a kubelet takes for a termination message.
_MESSAGE_LINES, _MESSAGE_BYTES = 80, 2048
_POLL_SECONDS = 0.05
_TIME_BYTES = len("2017-01-01T00:00:00.000000000Z")


def stamp(moment: datetime) -> bytes:
    """Of one width, so that stamps compare as bytes."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z").encode()


def text_of(record: bytes, *, timestamps: bool = False) -> bytes:
    text = record[_TIME_BYTES + 3 :] + (b"\n" if record[_TIME_BYTES + 1 : _TIME_BYTES + 2] == b"F" else b"")
    return record[: _TIME_BYTES + 1] + text if timestamps else text


@dataclass(frozen=True)
class Log:
    path: Path

    @property
    def _older(self) -> Path:
        return self.path.with_suffix(".1")

    async def record(self, output: asyncio.StreamReader) -> None:
        pending = b""
        while chunk := await output.read(_LINE_BYTES):
            *lines, pending = (pending + chunk).split(b"\n")
            self._append(b"F", lines)
            if len(pending) >= _LINE_BYTES:
                self._append(b"P", [pending])
                pending = b""
            await asyncio.sleep(0)  # A read that finds data waiting lets nothing else run.
        self._append(b"P", [pending] if pending else [])

    def _append(self, kind: bytes, lines: list[bytes]) -> None:
        head = b"%s %s " % (stamp(datetime.now(UTC)), kind)
        # On a full disk the output is lost, and the pod goes on.
        with suppress(OSError), self.path.open("ab") as file:
            file.write(b"".join(head + line + b"\n" for line in lines))
            if file.tell() >= FILE_BYTES:
                self.path.replace(self._older)
                self.path.touch()

    async def read(self, growing: Callable[[], bool] = lambda: False) -> AsyncGenerator[list[bytes], None]:
        """All records so far as one batch, then more batches for as long as `growing()`."""
        with ExitStack() as files:
            records = self._older.read_bytes() if self._older.exists() else b""
            file = files.enter_context(self.path.open("rb"))
            more = growing()
            yield (records + file.read()).split(b"\n")[:-1]
            with suppress(FileNotFoundError):  # The pod was deleted.
                while more:
                    await asyncio.sleep(_POLL_SECONDS)
                    more, records = growing(), file.read()
                    if self.path.exists() and self.path.stat().st_ino != os.fstat(file.fileno()).st_ino:
                        files.close()
                        file = files.enter_context(self.path.open("rb"))
                        records += file.read()
                    yield records.split(b"\n")[:-1]

    async def last_words(self) -> str:
        records = [record async for batch in self.read() for record in batch[-_MESSAGE_LINES:]]
        return b"".join(map(text_of, records))[-_MESSAGE_BYTES:].decode(errors="replace")
