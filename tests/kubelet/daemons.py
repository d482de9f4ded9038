"""Servers that a test starts, and that end with its block."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from paddle_sandbox import processes
from tests.support.waiting import eventually

_START_SECONDS = 120


@contextmanager
def running(command: Sequence[str], log: Path, ready: Callable[[], object]) -> Iterator[int]:
    """Starts the command, waits until `ready` returns something true, and gives the process's ID."""
    log.parent.mkdir(exist_ok=True)
    process = processes.spawn(["/bin/sh", "-c", 'umask 022; exec "$@"', "sh", *command], log)
    try:
        with suppress(AssertionError):
            eventually(lambda: process.poll() is not None or ready(), _START_SECONDS)
        assert process.poll() is None and ready(), f"{log.stem} did not start:\n{log.read_text()[-3000:]}"
        yield process.pid
    finally:
        process.kill()
        process.wait()
