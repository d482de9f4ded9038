"""Threads for disk work, apart from every other thread of the proxy.

A request's work runs in order on one thread, so a descriptor is never closed under a call that still uses it.
A thread that hangs keeps its place: a dead disk costs a bounded number of them, and only storage refuses.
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

MAX_LANES = 128
MAX_LANES_EACH = 24
SILENT_SECONDS = 30.0

_here = threading.local()


class AbandonedError(Exception):
    """Nobody waits for this work any more."""


def heartbeat() -> None:
    """Long work calls this between steps: it shows that the disk answers, and ends unwanted work."""
    disk: DiskThread | None = getattr(_here, "disk", None)
    if disk:
        disk.heard = time.monotonic()
        if disk.abandoned:
            raise AbandonedError


class DiskThread:
    def __init__(self, patience: float, ended: Callable[[], None]) -> None:
        self.heard = time.monotonic()
        self.abandoned = False
        self._patience = patience
        self._held = contextlib.ExitStack()
        self._ended = ended
        self._work: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        # One from a pool would keep the process from ending.
        threading.Thread(target=self._serve, daemon=True).start()

    def start(self, work: Callable[..., T], *arguments: Any) -> Future[T]:
        outcome: Future[T] = Future()
        outcome.set_running_or_notify_cancel()
        self._work.put((lambda: work(*arguments), outcome))
        return outcome

    async def finish(self, outcome: Future[T]) -> T:
        self.heard = time.monotonic()
        if outcome.done():
            return outcome.result()
        waiter = asyncio.wrap_future(outcome)
        try:
            while not waiter.done():
                if (left := self.heard + self._patience - time.monotonic()) <= 0:
                    raise Refusal(503, "the storage does not answer; try again later, or tell an admin")
                await asyncio.wait([waiter], timeout=left)
            return waiter.result()
        finally:
            waiter.cancel()

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        return await self.finish(self.start(work, *arguments))

    async def enter_context(self, resource: AbstractContextManager[T]) -> T:
        """Entered now, and left when the disk thread closes."""
        return await self.run(self._held.enter_context, resource)

    async def release(self) -> None:
        """Leaves what is held before the answer goes out, so that the next request finds no lock."""
        await self.run(self._held.close)

    def close(self) -> None:
        self.abandoned = True
        self._work.put(None)

    def _serve(self) -> None:
        _here.disk = self
        while job := self._work.get():
            try:
                heartbeat()
                job[1].set_result(job[0]())
            except Exception as error:
                job[1].set_exception(error)
        try:
            self._held.close()
        except (OSError, Refusal) as error:
            logger.warning("cannot clean up after a transfer: %s", error)
        finally:
            self._ended()


class DiskThreads:
    def __init__(self, patience: float = SILENT_SECONDS) -> None:
        self._patience = patience
        self._taken: Counter[str] = Counter()
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def open(self, owner: str) -> Iterator[DiskThread]:
        with self._lock:
            if self._taken[owner] >= MAX_LANES_EACH:
                raise Refusal(429, f"{MAX_LANES_EACH} transfers are under way; wait for one", retry_after=1)
            if self._taken.total() >= MAX_LANES:
                raise Refusal(503, "the storage is busy or does not answer; try again later", retry_after=5)
            self._taken[owner] += 1
        disk = DiskThread(self._patience, lambda: self._give_back(owner))
        try:
            yield disk
        finally:
            disk.close()

    def _give_back(self, owner: str) -> None:
        with self._lock:
            self._taken -= Counter([owner])
