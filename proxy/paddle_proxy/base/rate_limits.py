"""Limits for each user or source: on the rate of requests, and on how many are under way at once."""

import asyncio
import sys
import time
from collections import OrderedDict

from paddle_proxy.base import client_addresses
from paddle_proxy.base.refusals import Refusal

# The buckets idle longest are forgotten past this many, which bounds the memory at about 20 MB.
_MAX_KEYS = 100_000
# A 429 waits for each other one that the same client has waiting, within these bounds.
_HOLD_SECONDS_EACH = 0.01
_LEAST_HOLD_SECONDS, _MOST_HOLD_SECONDS = 0.25, 10


class Throttle:
    def __init__(self, per_second: float, burst: float) -> None:
        self._per_second = per_second
        self._burst = burst
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def take(self, key: str, count: float = 1) -> float:
        """0 when the bucket held enough; else the seconds until it will. A negative count gives back."""
        now = time.monotonic()
        level, then = self._buckets.pop(key, (self._burst, now))
        level = min(self._burst, level + (now - then) * self._per_second)
        self._buckets[key] = (level - count if level >= count else level, now)
        if len(self._buckets) > _MAX_KEYS:
            self._buckets.popitem(last=False)
        return max(0, count - level) / self._per_second

    def admit(self, key: str, what: str) -> None:
        if wait := self.take(key):
            raise Refusal(429, f"too many {what}; slow down and try again", retry_after=wait)


class SourceThrottle(Throttle):
    """One whose keys are addresses."""

    def take(self, key: str, count: float = 1) -> float:
        return super().take(client_addresses.block(key), count)


class ConcurrencyLimiter:
    def __init__(self, each: int) -> None:
        self.each = each
        self._taken: dict[str, int] = {}

    def total(self) -> int:
        return sum(self._taken.values())

    def held(self, key: str) -> int:
        return self._taken.get(key, 0)

    def take(self, key: str) -> bool:
        if (taken := self.held(key)) >= self.each:
            return False
        self._taken[key] = taken + 1
        return True

    def give_back(self, key: str) -> None:
        if taken := self._taken.pop(key) - 1:
            self._taken[key] = taken


class RefusalDelay:
    """Delays refusals, so that a client that ignores them gets about 100 a second.

    With a fixed delay, a thousand connections would keep the proxy busy refusing.
    """

    def __init__(self) -> None:
        self._waiting = ConcurrencyLimiter(sys.maxsize)

    async def hold(self, key: str) -> None:
        self._waiting.take(key)
        try:
            seconds = self._waiting.held(key) * _HOLD_SECONDS_EACH
            await asyncio.sleep(min(max(seconds, _LEAST_HOLD_SECONDS), _MOST_HOLD_SECONDS))
        finally:
            self._waiting.give_back(key)
