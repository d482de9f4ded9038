"""Serves a page's long requests over WebSockets.

A browser opens at most six HTTP/1.1 connections to a host, for all its windows together, and a WebSocket is
not one of them. So no script may hold a plain request open. `static/sockets.js` is the other end.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from aiohttp import WSCloseCode, web

from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console.page_request import PageRequest

# It sends bytes to the page, and returns True so that it fits `Stream.pump`.
Send = Callable[[bytes], Awaitable[bool]]

# This is under the 60 s after which most load balancers close an idle connection.
_PING_SECONDS = 25
_CLOSE_SECONDS = 1
# A page sends nothing but the frames that keep the socket open and close it.
_MAX_RECEIVED_BYTES = 256


def is_requested(page: PageRequest) -> bool:
    return "Upgrade" in page.request.http.headers


async def serve(page: PageRequest, produce: Callable[[Send], Awaitable[bool]]) -> web.StreamResponse:
    """Run `produce`, which returns whether it sent everything, until it ends or the page leaves.

    A script cannot read the answer to a failed handshake, so a refusal's Status is sent as a text message.
    """
    # A browser lets any site open a WebSocket to any other, and read from it.
    page.check_origin()
    socket = web.WebSocketResponse(
        timeout=_CLOSE_SECONDS, heartbeat=_PING_SECONDS, compress=False, max_msg_size=_MAX_RECEIVED_BYTES
    )
    if not socket.can_prepare(page.request.http).ok:
        raise Refusal(400, "this is not a WebSocket's handshake")
    page.context.audit.write(101)

    async def send(data: bytes) -> bool:
        await socket.send_bytes(data)
        return True

    async def answer() -> bool:
        try:
            return await produce(send)
        except Refusal as refusal:
            await socket.send_json(refusal.status())
            return True

    await socket.prepare(page.request.http)
    answering, leaving = asyncio.create_task(answer()), asyncio.create_task(socket.receive())
    try:
        await asyncio.wait((answering, leaving), return_when=asyncio.FIRST_COMPLETED)
        # While a task is receiving, aiohttp would hang up without waiting for the page's close frame.
        leaving.cancel()
        await asyncio.wait((leaving,))
        with contextlib.suppress(ConnectionError):
            is_complete = answering.done() and answering.result()
            await socket.close(code=WSCloseCode.OK if is_complete else WSCloseCode.TRY_AGAIN_LATER)
    except Exception:
        # The handshake is over, so no error page can be sent.
        await socket.close(code=WSCloseCode.INTERNAL_ERROR)
        raise
    finally:
        answering.cancel()
        leaving.cancel()
        await asyncio.gather(answering, leaving, return_exceptions=True)
    return socket
