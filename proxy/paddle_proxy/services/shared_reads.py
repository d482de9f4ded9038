"""Lets identical reads share one upstream call, without making any of them staler.

A call that is under way may have read its answer before a write that a newcomer has already seen
acknowledged. So a newcomer never joins it. It joins the next, which is sent only after it has arrived.
"""

import asyncio
import contextlib
from collections.abc import Hashable
from typing import Generic, Self, TypeVar

# One dead connection must not hold up every later read of the same thing.
WAIT_SECONDS = 0.25
# A call names everyone whom it serves, each in a header. An nginx in front of the API server takes 32 KiB.
MAX_PEOPLE = 64

_T = TypeVar("_T")


class SharedRead(Generic[_T]):
    """One read's place. `latest` is the replica's table of the newest call for each key."""

    def __init__(self, latest: dict[Hashable, "SharedRead[_T]"], key: Hashable, person: str) -> None:
        # Everyone who waits for this read's call, its own reader first. It is whole once `take` returns.
        self.people = [person]
        self.waited = False
        self._latest = latest
        self._key = key
        self._sent = False
        self._over = asyncio.Event()
        self._answer: _T | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.finish(None)

    async def take(self) -> _T | None:
        """Another read's answer, or None when it is this read's turn to make a call."""
        ahead = self._latest.get(self._key)
        self.waited = ahead is not None
        if ahead and not ahead._sent and ahead._admit(self.people[0]):
            await ahead._over.wait()
            return ahead._answer
        self._latest[self._key] = self
        if ahead:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(WAIT_SECONDS):
                    await ahead._over.wait()
        self._sent = True
        return None

    def _admit(self, person: str) -> bool:
        if person not in self.people and len(self.people) < MAX_PEOPLE:
            self.people.append(person)
        return person in self.people

    def finish(self, answer: _T | None) -> None:
        """The first call counts. With nothing to share, those who waited each make their own call."""
        if not self._over.is_set():
            self._answer = answer
            self._over.set()
            if self._latest.get(self._key) is self:
                del self._latest[self._key]
