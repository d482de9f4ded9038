"""Locks between processes. The kernel drops one when its holder dies, so none goes stale."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from paddle_sandbox.processes import Report


@contextmanager
def locked(path: Path, waiting_for: str, report: Report) -> Iterator[None]:
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            report(f"Waiting for {waiting_for}")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
