"""Reads a running command's output line by line, with a timeout on every read."""

import os
import select
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from paddle_sandbox.processes import tied_to_parent


class Stream:
    """A command's stdout and stderr together. `lines` holds all that has been read."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process
        self.lines: list[str] = []
        self._buffer = b""

    def readline(self, timeout: float = 15.0) -> str | None:
        """Returns the next line without its newline, or None once the output has ended."""
        assert self.process.stdout is not None
        deadline = time.monotonic() + timeout
        while b"\n" not in self._buffer:
            if not select.select([self.process.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
                raise TimeoutError(f"no further line came in time, after {self.lines}")
            chunk = os.read(self.process.stdout.fileno(), 65536)
            if not chunk and not self._buffer:
                return None
            self._buffer += chunk or b"\n"
        line, _, self._buffer = self._buffer.partition(b"\n")
        self.lines.append(line.decode())
        return self.lines[-1]

    def read_until(self, text: str, timeout: float = 15.0) -> str:
        """Returns the next line that contains `text`."""
        deadline = time.monotonic() + timeout
        while (line := self.readline(deadline - time.monotonic())) is not None:
            if text in line:
                return line
        raise AssertionError(f"the output ended without {text!r}: {self.lines}")

    def wait(self, timeout: float = 15.0) -> int:
        """Reads the rest of the output and returns the exit status."""
        deadline = time.monotonic() + timeout
        while self.readline(deadline - time.monotonic()) is not None:
            pass
        return self.process.wait(timeout)


@contextmanager
def streaming(command: Sequence[str], env: Mapping[str, str] | None = None) -> Iterator[Stream]:
    """Runs `command` for the length of the block."""
    with subprocess.Popen(
        tied_to_parent(command),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=env,
    ) as process:
        try:
            yield Stream(process)
        finally:
            process.kill()
