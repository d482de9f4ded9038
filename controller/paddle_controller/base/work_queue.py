"""A work queue like client-go's: no two workers have the same key at once, and a failure is retried."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from paddle_core.kube.api import ApiError, UnreachableError

logger = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)

_FIRST_BACKOFF_SECONDS = 0.05
_MAX_BACKOFF_SECONDS = 15.0


class WorkQueue(Generic[K]):
    def __init__(self, work: Callable[[K], Awaitable[None]], workers: int) -> None:
        self._work = work
        self._workers = workers
        self._ready: asyncio.Queue[K] = asyncio.Queue()
        # The keys that wait, or that were added again while a worker had them.
        self._dirty: set[K] = set()
        self._processing: set[K] = set()
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._backoffs: dict[K, float] = {}

    def add(self, key: K) -> None:
        if key not in self._dirty:
            self._dirty.add(key)
            if key not in self._processing:
                self._ready.put_nowait(key)

    def add_after(self, key: K, seconds: float) -> None:
        """Add the key later. This replaces the key's timer, and working on the key clears it."""
        self._clear_timer(key)
        self._timers[key] = asyncio.get_running_loop().call_later(seconds, self.add, key)

    async def run(self) -> None:
        """Run the workers. After a cancellation, this returns only once every worker has stopped."""
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(self._workers):
                    workers.create_task(self._run_worker())
        finally:
            for key in list(self._timers):
                self._clear_timer(key)

    def _clear_timer(self, key: K) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()

    async def _run_worker(self) -> None:
        task = asyncio.current_task()
        # The work may swallow a cancellation or turn it into another error, so the task itself is asked.
        while task and not task.cancelling():
            key = await self._ready.get()
            self._dirty.remove(key)
            self._processing.add(key)
            self._clear_timer(key)
            try:
                await self._work(key)
                self._backoffs.pop(key, None)
            except Exception as error:
                self._retry(key, error)
            self._processing.remove(key)
            if key in self._dirty:
                self._ready.put_nowait(key)

    def _retry(self, key: K, error: Exception) -> None:
        backoff = self._backoffs.get(key, _FIRST_BACKOFF_SECONDS)
        self._backoffs[key] = min(backoff * 2, _MAX_BACKOFF_SECONDS)
        self.add_after(key, backoff)
        if not isinstance(error, ApiError | UnreachableError):
            logger.error("working on %s failed", key, exc_info=error)
        # A conflict only means that the watch is a moment behind.
        elif not (isinstance(error, ApiError) and error.code == 409):
            logger.warning("working on %s: %s", key, error)
