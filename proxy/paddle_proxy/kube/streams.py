"""Passes a stream on as it comes, for as long as its reader may have it."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any

import orjson
from aiohttp import web

from paddle_proxy.base.refusals import Refusal
from paddle_proxy.middleware.request_context import RequestContext

logger = logging.getLogger(__name__)

# How long a client that reads nothing can put off the end of its stream.
_LAST_WORDS_SECONDS = 0.3


@contextlib.contextmanager
def guarded(context: RequestContext, check: Callable[[], None]) -> Iterator[asyncio.Future[Refusal | None]]:
    """A future that gets `check`'s refusal once there is one, or None when the proxy shuts down."""
    assert context.caller
    check()
    state, loop = context.state, asyncio.get_running_loop()
    stopped: asyncio.Future[Refusal | None] = loop.create_future()
    endless = context.call.verb == "watch" or "follow" in context.call.query

    def watchdog() -> None:
        if stopped.done():
            return
        try:
            state.freshness.require_fresh()
            check()
        except Refusal as refusal:
            stopped.set_result(refusal)
        else:
            if state.closing or (state.finishing and endless):
                stopped.set_result(None)

    state.watchdogs.add(watchdog)
    expiry = loop.call_later(context.caller.token.expires - time.time() + 0.05, watchdog)
    try:
        watchdog()
        yield stopped
    finally:
        state.watchdogs.discard(watchdog)
        expiry.cancel()


async def stream(
    context: RequestContext,
    headers: Mapping[str, str],
    sources: Sequence[AsyncIterator[bytes]],
    check: Callable[[], None],
) -> web.StreamResponse:
    """Ends when any source does, or when `check` refuses. It is asked when accounts or policy change."""
    response = web.StreamResponse(headers=headers)
    # Tells an nginx in front not to hold events back.
    response.headers["X-Accel-Buffering"] = "no"

    async def pump(source: AsyncIterator[bytes]) -> None:
        async for data in source:
            if stopped.done():
                return
            await response.write(data)

    pumps: list[asyncio.Task[None]] = []
    with guarded(context, check) as stopped:
        context.audit.write(200)
        try:
            await response.prepare(context.request)
            pumps += (asyncio.create_task(pump(source)) for source in sources)
            endings: list[asyncio.Future[Any]] = [stopped, *pumps]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        except ConnectionError:
            pass
        finally:
            for task in pumps:
                task.cancel()
            outcomes = await asyncio.gather(*pumps, return_exceptions=True)

    complete = not stopped.done() and not any(isinstance(outcome, Exception) for outcome in outcomes)
    if stopped.done():
        if refusal := stopped.result():
            logger.info("ended the stream of request %s: %s", context.audit.id, refusal.message)
        if context.call.verb == "watch":
            complete = await _last_words(response, refusal)
    # Cutting the connection is how HTTP says that an answer is not whole.
    if not complete and context.request.transport:
        context.request.transport.abort()
    return response


async def _last_words(response: web.StreamResponse, refusal: Refusal | None) -> bool:
    event = orjson.dumps({"type": "ERROR", "object": refusal.status()}) + b"\n" if refusal else b""
    with contextlib.suppress(TimeoutError, ConnectionError):
        async with asyncio.timeout(_LAST_WORDS_SECONDS):
            await response.write_eof(event)
        return True
    return False
