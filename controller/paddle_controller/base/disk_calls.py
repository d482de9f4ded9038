"""Runs blocking work on the shared storage, which may hang for as long as its server is away."""

import asyncio
import contextlib
import errno
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

_DEFAULT_TIMEOUT_SECONDS = 15
# A thread that hangs keeps its slot, so a dead server costs this many threads and no more.
_thread_slots = threading.BoundedSemaphore(128)


async def run(work: Callable[[], T], timeout_seconds: float | None = None) -> T:
    """Run `work` in a thread, and raise OSError if it hangs.

    The thread is a daemon, because a hung thread from a pool would keep the process from exiting.
    """
    timed_out = OSError(errno.ETIMEDOUT, "the storage does not answer")
    if not _thread_slots.acquire(blocking=False):
        raise timed_out
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run_in_thread() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)
        finally:
            _thread_slots.release()

    threading.Thread(target=run_in_thread, daemon=True).start()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout_seconds or _DEFAULT_TIMEOUT_SECONDS):
            return await asyncio.wrap_future(result)
    raise timed_out
