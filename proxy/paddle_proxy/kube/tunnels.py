"""Tunnels for `kubectl exec` and `port-forward`: a checked handshake, then bytes that are relayed unread.

The handshake goes upstream on a connection of its own, which is never reused. The client's bytes are joined
to it only after a 101, so a failed upgrade leaves no way into the API server or a kubelet.
"""

import asyncio
import contextlib
import logging
import re
from typing import Any

from aiohttp import web

from paddle_core import names
from paddle_core.kube.byte_stream import ByteStream
from paddle_core.kube.connection_pool import Reply
from paddle_core.problems import quote
from paddle_proxy.base.aiohttp_internals import UpgradedInput
from paddle_proxy.base.calls import Call, Resource
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.kube import forwarder, streams
from paddle_proxy.middleware.request_context import RequestContext
from paddle_proxy.services import authorization

logger = logging.getLogger(__name__)

HANDSHAKE_SECONDS = 30
_MAX_REASON_BYTES = 512

_PODS = Resource("", "pods")
# Only each protocol's own headers pass, in either direction.
_REQUEST_HEADERS = {
    "websocket": ("Sec-WebSocket-Key", "Sec-WebSocket-Version", "Sec-WebSocket-Protocol"),
    "spdy/3.1": ("X-Stream-Protocol-Version",),
}
_RESPONSE_HEADERS = ("Upgrade", "Sec-WebSocket-Accept", "Sec-WebSocket-Protocol", "X-Stream-Protocol-Version")
_HEADER_VALUE = re.compile(r"[ -~]{0,1024}")


async def open_tunnel(context: RequestContext) -> web.StreamResponse:
    headers = _build_handshake(context.request)
    with streams.guarded(context, context.authorize) as stopped:
        response = web.StreamResponse(status=101, headers={"Connection": "Upgrade"})
        response.force_close()
        work = asyncio.create_task(_connect_and_relay(context, headers, response))
        try:
            endings: list[asyncio.Future[Any]] = [stopped, work]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)
    if not work.cancelled() and (work.exception() is None or not response.prepared):
        return work.result()
    refusal = stopped.result() if stopped.done() else None
    if not response.prepared:
        raise refusal or Refusal(503, "the proxy is shutting down; try again", retry_after=1)
    if refusal:
        logger.info("cut the tunnel of request %s: %s", context.audit.id, refusal.message)
    if context.request.transport:
        context.request.transport.abort()
    return response


def _build_handshake(request: web.BaseRequest) -> dict[str, str]:
    upgrade = ",".join(request.headers.getall("Upgrade", ())).lower()
    options = ",".join(request.headers.getall("Connection", ())).lower().replace(" ", "").split(",")
    if upgrade not in _REQUEST_HEADERS or "upgrade" not in options:
        raise Refusal(400, "this needs an upgrade to WebSocket or SPDY/3.1, as kubectl asks for")
    if request.body_exists:
        raise Refusal(400, "a request for a tunnel has no body")
    protocol = "websocket" if upgrade == "websocket" else "SPDY/3.1"
    headers = {"Connection": "Upgrade", "Upgrade": protocol, "Accept": "*/*"}
    for name in _REQUEST_HEADERS[upgrade]:
        if not _HEADER_VALUE.fullmatch(value := ", ".join(request.headers.getall(name, ()))):
            raise Refusal(400, f"the header {name} must be ASCII, and at most 1,024 characters")
        if value:
            headers[name] = value
    return headers


async def _connect_and_relay(
    context: RequestContext, headers: dict[str, str], response: web.StreamResponse
) -> web.StreamResponse:
    async with contextlib.AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                if missing := await _check_pod(context):
                    return missing
                answer = await stack.enter_async_context(forwarder.upstream(context, context.call, headers))
                if answer.status != 101:
                    return await _explain_failed_upgrade(answer)
        except TimeoutError:
            raise Refusal(504, f"the pod's node did not answer within {HANDSHAKE_SECONDS} s") from None
        await _relay(context, answer, headers["Upgrade"], response)
    return response


async def _check_pod(context: RequestContext) -> web.Response | None:
    """Refuse all but a job's own containers. Return the API server's answer if the pod cannot be read.

    A cluster's admin may put other pods in a tenant's namespace, or a debugger in a job's pod.
    """
    call = context.call
    answer = await forwarder.send(context, Call("get", _PODS, call.namespace, call.name, version="v1"))
    if not answer.ok:
        return answer.response()
    pod = answer.json()
    owners = pod["metadata"].get("ownerReferences", ())
    wanted = (names.API_VERSION, names.KIND, True)
    container = call.query.get("container")
    if not any((ref["apiVersion"], ref["kind"], ref.get("controller")) == wanted for ref in owners):
        reason = f"the pod {quote(call.name)} does not belong to a TrainingJob"
    elif container and all(container != spec["name"] for spec in pod["spec"]["containers"]):
        reason = f"{quote(container)} is not one of the job's own containers"
    else:
        return None
    context.audit.rule = "built in"
    raise authorization.forbidden(context.user, call, reason)


async def _explain_failed_upgrade(answer: Reply) -> web.Response:
    if answer.status < 400:
        raise Refusal(502, f"the Kubernetes API server answered {answer.status}, and opened no tunnel")
    if answer.content_type == "text/plain" and answer.status not in (429, 503):
        # The kubelet gives its reason as text, for example that the container has ended.
        reason = (await answer.read_chunk())[:_MAX_REASON_BYTES].decode(errors="replace").strip()
        raise Refusal(502, f"the pod's node opened no tunnel: {reason}")
    return (await forwarder.whole(answer)).response()


async def _relay(context: RequestContext, answer: Reply, upgrade: str, response: web.StreamResponse) -> None:
    request = context.request
    if answer.headers.get("Upgrade", "").lower() != upgrade.lower() or not request.transport:
        raise Refusal(502, "the Kubernetes API server did not complete the upgrade")
    context.authorize()
    context.audit.write(101)
    if context.audit.log.failing:
        raise Refusal(503, "the proxy cannot write its audit log, so it opens no tunnel", retry_after=1)
    for name in _RESPONSE_HEADERS:
        for value in answer.headers.getall(name, ()):
            response.headers.add(name, value)
    await response.prepare(request)
    sending = asyncio.create_task(_send_input(UpgradedInput(request), answer.stream))
    try:
        # A command may exit while its input is still coming, so only the end of the output ends the tunnel.
        # The node then resets the connection, which is an ordinary end.
        with contextlib.suppress(OSError):
            while data := await answer.stream.read():
                await response.write(data)
    finally:
        sending.cancel()
        await asyncio.gather(sending, return_exceptions=True)


async def _send_input(client: UpgradedInput, upstream: ByteStream) -> None:
    while data := await client.read():
        upstream.write(data)
        await upstream.drain()
