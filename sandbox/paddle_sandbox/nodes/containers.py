"""One command under bubblewrap: its start, its signals, its memory and its end."""

import asyncio
import json
import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import IO

from paddle_sandbox.nodes.bubblewrap import Launch
from paddle_sandbox.nodes.logs import Log
from paddle_sandbox.nodes.networks import Namespace

_POLL_SECONDS = 0.01


class Container:
    def __init__(self, bwrap: Path, log: Log) -> None:
        self._bwrap = bwrap
        self._log = log
        self._pid: int | None = None
        # Gives the exit code, or None if the command never ran.
        self.ended: asyncio.Task[int | None]

    async def start(self, launch: Launch, namespace: Namespace) -> bool:
        """Returns once the command has taken bubblewrap's place, or with False once all is over."""
        ours, theirs = os.pipe()
        reports = _reader(os.fdopen(ours, "rb"))
        try:
            child = await namespace.call(lambda: self._spawn(launch, theirs))
        finally:
            os.close(theirs)
        if first := await reports.readline():
            self._pid = json.loads(first)["child-pid"]
        self.ended = asyncio.create_task(self._finish(child, reports))
        while not self.ended.done():
            with suppress(OSError):
                if not Path(f"/proc/{self._pid}/exe").samefile(self._bwrap):
                    return True
            await asyncio.wait([self.ended], timeout=_POLL_SECONDS)
        return False

    def send(self, number: signal.Signals) -> None:
        """To its PID 1. When that ends, the kernel kills the rest."""
        if self._pid and not self.ended.done():
            with suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def exceeds(self, limit: int) -> bool:
        """Counts what cannot be paged out to a file. The cheap first sum overcounts shared pages."""
        members = []
        own = _pid_namespace(Path(f"/proc/{self._pid}"))
        if own:
            members = [entry for entry in Path("/proc").glob("[0-9]*") if _pid_namespace(entry) == own]
        return all(
            sum(_memory(entry / file) for entry in members) > limit for file in ("status", "smaps_rollup")
        )

    def _spawn(self, launch: Launch, reports: int) -> subprocess.Popen[bytes]:
        # Options go through a file: they hold secrets, and any user can read a command line.
        with os.fdopen(os.memfd_create("options"), "w+b") as options:
            options.write(b"".join(os.fsencode(word) + b"\0" for word in launch.options))
            options.seek(0)
            files = ["--args", str(options.fileno()), "--json-status-fd", str(reports)]
            return subprocess.Popen(
                [self._bwrap, *files, "--", *launch.command],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=(options.fileno(), reports),
                env={},
                umask=0o022,
            )

    async def _finish(self, child: subprocess.Popen[bytes], reports: asyncio.StreamReader) -> int | None:
        assert child.stdout is not None
        await self._log.record(_reader(child.stdout))
        last = await reports.read()
        while child.poll() is None:
            await asyncio.sleep(_POLL_SECONDS)
        if child.returncode < 0:
            return 128 - child.returncode
        return child.returncode if b"exit-code" in last else None


def _reader(pipe: IO[bytes]) -> asyncio.StreamReader:
    """uvloop's own pipe reader closes the descriptor twice, and by then it may be another thread's."""
    loop, reader, descriptor = asyncio.get_running_loop(), asyncio.StreamReader(), pipe.fileno()

    def pull() -> None:
        with suppress(BlockingIOError):
            if data := os.read(descriptor, 2**16):
                reader.feed_data(data)
            else:
                loop.remove_reader(descriptor)
                pipe.close()
                reader.feed_eof()

    os.set_blocking(descriptor, False)
    loop.add_reader(descriptor, pull)
    return reader


def _pid_namespace(process: Path) -> Path | None:
    with suppress(OSError):
        return (process / "ns" / "pid").readlink()
    return None


def _memory(file: Path) -> int:
    with suppress(OSError):
        sizes = re.findall(rb"^(?:Rss|Pss_)(?:Anon|Shmem):\s+(\d+) kB", file.read_bytes(), re.MULTILINE)
        return 1024 * sum(map(int, sizes))
    return 0
