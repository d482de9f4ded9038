"""Threads for disk work, which are separate from every other thread of the proxy.

A request's work runs in order on one thread, so a descriptor is never closed while a call still uses it. A
thread that hangs keeps its slot. So a dead disk costs a bounded number of threads, and only storage requests
are refused.
"""

import asyncio
import contextlib
import logging
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from paddle_proxy.base.refusals import Refusal

logger = logging.getLogger(__name__)

T = TypeVar("T")

MAX_THREADS = 128
MAX_THREADS_PER_OWNER = 24
SILENT_SECONDS = 30.0

_thread_state = threading.local()


class AbandonedError(Exception):
    """The request that wanted this work has ended."""


def heartbeat() -> None:
    """Report that the disk still answers, and stop the work if it was abandoned. Call it between steps."""
    disk: DiskThread | None = getattr(_thread_state, "disk", None)
    if disk:
        disk.last_heartbeat = time.monotonic()
        if disk.abandoned:
            raise AbandonedError


class DiskThread:
    def __init__(self, timeout: float, on_exit: Callable[[], None]) -> None:
        self.last_heartbeat = time.monotonic()
        self.abandoned = False
        self._timeout = timeout
        self._exit_stack = contextlib.ExitStack()
        self._on_exit = on_exit
        self._queue: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        # This is a daemon thread, because a hung thread from a pool would keep the process from exiting.
        threading.Thread(target=self._serve, daemon=True).start()

    def start(self, work: Callable[..., T], *arguments: Any) -> Future[T]:
        """Queue `work` on the thread without waiting for it."""
        outcome: Future[T] = Future()
        outcome.set_running_or_notify_cancel()
        self._queue.put((lambda: work(*arguments), outcome))
        return outcome

    async def finish(self, outcome: Future[T]) -> T:
        """Wait for started work. Refuse with a 503 if it goes too long without a heartbeat."""
        self.last_heartbeat = time.monotonic()
        if outcome.done():
            return outcome.result()
        waiter = asyncio.wrap_future(outcome)
        try:
            while not waiter.done():
                if (remaining := self.last_heartbeat + self._timeout - time.monotonic()) <= 0:
                    raise Refusal(503, "the storage does not answer; try again later, or tell an admin")
                await asyncio.wait([waiter], timeout=remaining)
            return waiter.result()
        finally:
            waiter.cancel()

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        return await self.finish(self.start(work, *arguments))

    async def enter_context(self, resource: AbstractContextManager[T]) -> T:
        """Enter a context manager on the thread. It is exited by `release`, or when the thread closes."""
        return await self.run(self._exit_stack.enter_context, resource)

    async def release(self) -> None:
        """Exit the context managers before the answer is sent, so that the next request finds no lock."""
        await self.run(self._exit_stack.close)

    def close(self) -> None:
        self.abandoned = True
        self._queue.put(None)

    def _serve(self) -> None:
        _thread_state.disk = self
        while item := self._queue.get():
            work, outcome = item
            try:
                heartbeat()
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)
        try:
            self._exit_stack.close()
        except (OSError, Refusal) as error:
            logger.warning("cannot clean up after a transfer: %s", error)
        finally:
            self._on_exit()


class DiskThreads:
    def __init__(self, timeout: float = SILENT_SECONDS) -> None:
        self._timeout = timeout
        self._threads_by_owner: Counter[str] = Counter()
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def open(self, owner: str) -> Iterator[DiskThread]:
        with self._lock:
            if self._threads_by_owner[owner] >= MAX_THREADS_PER_OWNER:
                raise Refusal(
                    429, f"{MAX_THREADS_PER_OWNER} transfers are under way; wait for one", retry_after=1
                )
            if self._threads_by_owner.total() >= MAX_THREADS:
                raise Refusal(503, "the storage is busy or does not answer; try again later", retry_after=5)
            self._threads_by_owner[owner] += 1
        disk = DiskThread(self._timeout, lambda: self._release_slot(owner))
        try:
            yield disk
        finally:
            disk.close()

    def _release_slot(self, owner: str) -> None:
        with self._lock:
            self._threads_by_owner -= Counter([owner])
