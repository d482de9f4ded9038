"""The limits on each user's and each address's requests. A page of the console counts as one request."""

from typing import NoReturn

from paddle_proxy.base import client_addresses, metrics
from paddle_proxy.base.calls import Call
from paddle_proxy.base.rate_limits import ConcurrencyLimiter, RefusalDelay, SourceThrottle, Throttle
from paddle_proxy.base.refusals import Refusal

# One kubectl command with a cold cache makes a few dozen requests at once.
_BURST_SECONDS = 5


class RateLimiter:
    def __init__(self, rate: float, max_requests: int, max_streams: int) -> None:
        self._users = Throttle(rate, burst=rate * _BURST_SECONDS)
        self._anonymous = SourceThrottle(rate, burst=rate * _BURST_SECONDS)
        self._requests = ConcurrencyLimiter(max_requests)
        self._streams = ConcurrencyLimiter(max_streams)
        self._delay = RefusalDelay()
        metrics.IN_FLIGHT.set_function(self._requests.total)
        metrics.STREAMS.set_function(self._streams.total)

    async def charge_user(self, user: str) -> None:
        if wait := self._users.take(user):
            await self._refuse(user, "rate", "too many requests", wait)

    async def charge_address(self, source: str) -> None:
        """Charge a request with no valid credential. Others are free, so a flood shuts out no neighbour."""
        if wait := self._anonymous.take(source):
            what = "too many requests with no valid token from this address"
            await self._refuse(client_addresses.block(source), "anonymous", what, wait)

    async def take_slot(self, user: str, call: Call) -> ConcurrencyLimiter:
        """Count a request as under way. Return the limiter to which its slot must be given back."""
        kind, limiter = ("streams", self._streams) if _is_stream(call) else ("requests", self._requests)
        if not limiter.take(user):
            await self._refuse(user, kind, f"you have {limiter.each} {kind} open, which is the limit", 1)
        return limiter

    async def _refuse(self, key: str, limit: str, what: str, retry_after: float) -> NoReturn:
        metrics.LIMITED.labels(limit).inc()
        await self._delay.hold(key)
        raise Refusal(429, f"{what}; slow down and try again", retry_after=retry_after)


def _is_stream(call: Call) -> bool:
    subresource = call.resource.subresource if call.resource else ""
    return call.verb == "watch" or subresource in ("log", "exec", "attach", "portforward")
