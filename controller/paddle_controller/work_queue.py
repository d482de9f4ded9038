"""Work that waits its turn. One key is never worked on twice at once, and a failure is tried again."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from paddle_core.kube.api import ApiError, UnreachableError

logger = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)

_FIRST_PAUSE_SECONDS = 0.05
_MAX_PAUSE_SECONDS = 15.0


class Queue(Generic[K]):
    def __init__(self, work: Callable[[K], Awaitable[None]], workers: int) -> None:
        self._work = work
        self._workers = workers
        self._line: asyncio.Queue[K] = asyncio.Queue()
        self._due: set[K] = set()
        self._busy: set[K] = set()
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._pauses: dict[K, float] = {}

    def add(self, key: K) -> None:
        if key not in self._due:
            self._due.add(key)
            if key not in self._busy:
                self._line.put_nowait(key)

    def add_after(self, key: K, seconds: float) -> None:
        """Replaces the key's earlier timer. Working on the key clears it, so the work sets it again."""
        self._clear_timer(key)
        self._timers[key] = asyncio.get_running_loop().call_later(seconds, self.add, key)

    async def run(self) -> None:
        """When cancelled, it ends only once every worker has."""
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(self._workers):
                    workers.create_task(self._worker())
        finally:
            for key in list(self._timers):
                self._clear_timer(key)

    def _clear_timer(self, key: K) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()

    async def _worker(self) -> None:
        task = asyncio.current_task()
        # The work may swallow a cancellation, or turn it into another error.
        while task and not task.cancelling():
            key = await self._line.get()
            self._due.remove(key)
            self._busy.add(key)
            self._clear_timer(key)
            try:
                await self._work(key)
                self._pauses.pop(key, None)
            except Exception as error:
                self._retry(key, error)
            self._busy.remove(key)
            if key in self._due:
                self._line.put_nowait(key)

    def _retry(self, key: K, error: Exception) -> None:
        pause = self._pauses.get(key, _FIRST_PAUSE_SECONDS)
        self._pauses[key] = min(pause * 2, _MAX_PAUSE_SECONDS)
        self.add_after(key, pause)
        if not isinstance(error, ApiError | UnreachableError):
            logger.error("working on %s failed", key, exc_info=error)
        # A conflict only means that the watch is a moment behind.
        elif not (isinstance(error, ApiError) and error.code == 409):
            logger.warning("working on %s: %s", key, error)
