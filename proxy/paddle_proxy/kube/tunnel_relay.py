"""The client's end of `kubectl exec` and `port-forward`: a checked handshake, then bytes relayed unread."""

import asyncio
import contextlib
import re

from aiohttp import web

from paddle_core.kube.byte_stream import ByteStream
from paddle_core.kube.connection_pool import Reply
from paddle_proxy.base.aiohttp_internals import UpgradedInput
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services.kubernetes import tunnels
from paddle_proxy.services.kubernetes.forwarder import Answer
from paddle_proxy.web import streaming
from paddle_proxy.web.request import Request

# Only each protocol's own headers pass, in either direction.
_REQUEST_HEADERS = {
    "websocket": ("Sec-WebSocket-Key", "Sec-WebSocket-Version", "Sec-WebSocket-Protocol"),
    "spdy/3.1": ("X-Stream-Protocol-Version",),
}
_RESPONSE_HEADERS = ("Upgrade", "Sec-WebSocket-Accept", "Sec-WebSocket-Protocol", "X-Stream-Protocol-Version")
_HEADER_VALUE = re.compile(r"[ -~]{0,1024}")


async def relay(request: Request) -> Answer | web.StreamResponse:
    """Return the response once the tunnel has ended, or the API server's answer if it opened none."""
    handshake = _build_handshake(request.http)
    response = web.StreamResponse(status=101, headers={"Connection": "Upgrade"})
    response.force_close()
    try:
        async with tunnels.open_tunnel(request.context, request.call, handshake) as upstream:
            if isinstance(upstream, Answer):
                return upstream
            await _copy_both_ways(request, upstream, response)
    except (Refusal, OSError):
        if not response.prepared:
            raise
        streaming.abort(request)
    return response


def _build_handshake(http: web.BaseRequest) -> dict[str, str]:
    upgrade = ",".join(http.headers.getall("Upgrade", ())).lower()
    options = ",".join(http.headers.getall("Connection", ())).lower().replace(" ", "").split(",")
    if upgrade not in _REQUEST_HEADERS or "upgrade" not in options:
        raise Refusal(400, "this needs an upgrade to WebSocket or SPDY/3.1, as kubectl asks for")
    if http.body_exists:
        raise Refusal(400, "a request for a tunnel has no body")
    protocol = "websocket" if upgrade == "websocket" else "SPDY/3.1"
    headers = {"Connection": "Upgrade", "Upgrade": protocol, "Accept": "*/*"}
    for name in _REQUEST_HEADERS[upgrade]:
        if not _HEADER_VALUE.fullmatch(value := ", ".join(http.headers.getall(name, ()))):
            raise Refusal(400, f"the header {name} must be ASCII, and at most 1,024 characters")
        if value:
            headers[name] = value
    return headers


async def _copy_both_ways(request: Request, upstream: Reply, response: web.StreamResponse) -> None:
    audit = request.context.audit
    if not request.http.transport:
        raise Refusal(502, "the client left before the upgrade was complete")
    audit.write(101)
    if audit.log.failing:
        raise Refusal(503, "the proxy cannot write its audit log, so it opens no tunnel", retry_after=1)
    for name in _RESPONSE_HEADERS:
        for value in upstream.headers.getall(name, ()):
            response.headers.add(name, value)
    await response.prepare(request.http)
    sending = asyncio.create_task(_send_input(UpgradedInput(request.http), upstream.stream))
    try:
        # A command may exit while its input is still coming, so only the end of the output ends the tunnel.
        # The node then resets the connection, which is an ordinary end.
        with contextlib.suppress(OSError):
            while data := await upstream.stream.read():
                await response.write(data)
    finally:
        sending.cancel()
        await asyncio.gather(sending, return_exceptions=True)


async def _send_input(client: UpgradedInput, upstream: ByteStream) -> None:
    while data := await client.read():
        upstream.write(data)
        await upstream.drain()
