"""Blocking work on the shared storage, which may hang for as long as its server is away."""

import asyncio
import contextlib
import errno
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

_SECONDS = 15
# A thread that hangs keeps its place, so a dead server costs this many and no more.
_places = threading.BoundedSemaphore(128)


async def run(work: Callable[[], T], seconds: float | None = None) -> T:
    """In a daemon thread: one from a pool would keep the process from ending. Raises OSError on a hang."""
    silent = OSError(errno.ETIMEDOUT, "the storage does not answer")
    if not _places.acquire(blocking=False):
        raise silent
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def target() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)
        finally:
            _places.release()

    threading.Thread(target=target, daemon=True).start()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds or _SECONDS):
            return await asyncio.wrap_future(outcome)
    raise silent
