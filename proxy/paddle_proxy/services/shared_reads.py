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
    """One read in the queue for its key. `latest` is the replica's table of the newest read for each key."""

    def __init__(self, latest: dict[Hashable, "SharedRead[_T]"], key: Hashable, person: str) -> None:
        # The users who wait for this read's call, starting with its own. It is complete once `take` returns.
        self.people = [person]
        self.waited = False
        self._latest = latest
        self._key = key
        self._sent = False
        self._finished = asyncio.Event()
        self._answer: _T | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.finish(None)

    async def take(self) -> _T | None:
        """Return another read's answer, or None when it is this read's turn to make a call."""
        ahead = self._latest.get(self._key)
        self.waited = ahead is not None
        if ahead and not ahead._sent and ahead._admit(self.people[0]):
            await ahead._finished.wait()
            return ahead._answer
        self._latest[self._key] = self
        if ahead:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(WAIT_SECONDS):
                    await ahead._finished.wait()
        self._sent = True
        return None

    def _admit(self, person: str) -> bool:
        if person not in self.people and len(self.people) < MAX_PEOPLE:
            self.people.append(person)
        return person in self.people

    def finish(self, answer: _T | None) -> None:
        """Hand the answer to the waiting reads, once. With None, each of them makes its own call."""
        if not self._finished.is_set():
            self._answer = answer
            self._finished.set()
            if self._latest.get(self._key) is self:
                del self._latest[self._key]
