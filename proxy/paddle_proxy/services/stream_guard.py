"""Authorizes a stream or a transfer again whenever the policy, the accounts or the links change."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator

from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services.context import Context

logger = logging.getLogger(__name__)

# It raises a Refusal once the caller may no longer have the stream.
Check = Callable[[], None]
# Its result is the check's refusal, or None if the replica is shutting down.
Stopped = asyncio.Future[Refusal | None]


@contextlib.contextmanager
def guard(context: Context, check: Check, *, is_endless: bool = False) -> Iterator[Stopped]:
    """Yield a future that completes when the stream must stop.

    A stream with no end of its own, such as a watch, is stopped earlier in a shutdown than the others.
    """
    check()
    stopped: Stopped = asyncio.get_running_loop().create_future()
    with _rechecking(context, check, context.caller.token.expires, is_endless, stopped.set_result):
        yield stopped


@contextlib.asynccontextmanager
async def while_allowed(context: Context, check: Check, expires: float) -> AsyncIterator[None]:
    """Cancel the body of the `async with` block when it must stop, and raise the reason as a Refusal."""
    shutting_down = Refusal(503, "this replica of the proxy is stopping; try again", retry_after=1)
    reasons: list[Refusal] = []

    def stop(refusal: Refusal | None) -> None:
        reasons.append(refusal or shutting_down)
        scope.reschedule(0)

    try:
        async with asyncio.timeout(None) as scope:
            with _rechecking(context, check, expires, False, stop):
                if reasons:
                    raise reasons[0]
                yield
    except TimeoutError:
        if not scope.expired():
            raise
        raise reasons[0] from None


@contextlib.contextmanager
def _rechecking(
    context: Context, check: Check, expires: float, is_endless: bool, stop: Callable[[Refusal | None], None]
) -> Iterator[None]:
    """Run the check now, at each change and when the credential expires. Call `stop` at most once."""
    state = context.state

    def recheck() -> None:
        if recheck not in state.stream_checks:
            return
        try:
            state.freshness.require_fresh()
            check()
        except Refusal as refusal:
            logger.info("ended the stream of request %s: %s", context.audit.id, refusal.message)
            state.stream_checks.discard(recheck)
            stop(refusal)
        else:
            if state.closing or (state.finishing and is_endless):
                state.stream_checks.discard(recheck)
                stop(None)

    state.stream_checks.add(recheck)
    expiry = asyncio.get_running_loop().call_later(expires - time.time() + 0.05, recheck)
    try:
        recheck()
        yield
    finally:
        state.stream_checks.discard(recheck)
        expiry.cancel()
