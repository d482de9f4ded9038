"""`kubectl exec` and `port-forward`: one checked handshake, and then bytes that the proxy does not read.

The handshake goes upstream on a connection of its own, which nothing uses afterwards. The client's bytes
are joined to it only after a 101, so a failed upgrade leaves no way into the API server or a kubelet.
"""

import asyncio
import contextlib
import logging
import re
from typing import Any

from aiohttp import web
from aiohttp.http import StreamWriter

from paddle_core import names
from paddle_core.kube.connection_pool import Reply
from paddle_core.problems import quote
from paddle_proxy.base.calls import Call, Resource
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.kube import forwarder, streams
from paddle_proxy.kube.tunnel_buffer import Inlet
from paddle_proxy.middleware.request_context import RequestContext
from paddle_proxy.services import authorization

logger = logging.getLogger(__name__)

HANDSHAKE_SECONDS = 30
_MAX_REASON = 512

_PODS = Resource("", "pods")
# Each protocol's own headers, which are all that pass in either direction.
_ASKING = {
    "websocket": ("Sec-WebSocket-Key", "Sec-WebSocket-Version", "Sec-WebSocket-Protocol"),
    "spdy/3.1": ("X-Stream-Protocol-Version",),
}
_ANSWERING = ("Upgrade", "Sec-WebSocket-Accept", "Sec-WebSocket-Protocol", "X-Stream-Protocol-Version")
_VALUE = re.compile(r"[ -~]{0,1024}")


async def open_tunnel(context: RequestContext) -> web.StreamResponse:
    headers = _handshake(context.request)
    with streams.guarded(context, context.authorize) as stopped:
        response = web.StreamResponse(status=101, headers={"Connection": "Upgrade"})
        response.force_close()
        work = asyncio.create_task(_run(context, headers, response))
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


def _handshake(request: web.BaseRequest) -> dict[str, str]:
    upgrade = ",".join(request.headers.getall("Upgrade", ())).lower()
    options = ",".join(request.headers.getall("Connection", ())).lower().replace(" ", "").split(",")
    if upgrade not in _ASKING or "upgrade" not in options:
        raise Refusal(400, "this needs an upgrade to WebSocket or SPDY/3.1, as kubectl asks for")
    if request.body_exists:
        raise Refusal(400, "a request for a tunnel has no body")
    spelled = "websocket" if upgrade == "websocket" else "SPDY/3.1"
    headers = {"Connection": "Upgrade", "Upgrade": spelled, "Accept": "*/*"}
    for name in _ASKING[upgrade]:
        if not _VALUE.fullmatch(value := ", ".join(request.headers.getall(name, ()))):
            raise Refusal(400, f"the header {name} must be ASCII, and at most 1,024 characters")
        if value:
            headers[name] = value
    return headers


async def _run(
    context: RequestContext, headers: dict[str, str], response: web.StreamResponse
) -> web.StreamResponse:
    async with contextlib.AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                if missing := await _check_pod(context):
                    return missing
                answer = await stack.enter_async_context(forwarder.upstream(context, context.call, headers))
                if answer.status != 101:
                    return await _declined(answer)
        except TimeoutError:
            raise Refusal(504, f"the pod's node did not answer within {HANDSHAKE_SECONDS} s") from None
        await _join(context, answer, headers["Upgrade"], response)
    return response


async def _check_pod(context: RequestContext) -> web.Response | None:
    """A cluster's admin may put other pods in a tenant's namespace, or a debugger in a job's pod."""
    call = context.call
    answer = await forwarder.send(context, Call("get", _PODS, call.namespace, call.name, version="v1"))
    if not answer.ok:
        return answer.response()
    pod = answer.json()
    owners = pod["metadata"].get("ownerReferences", ())
    wanted = (names.API_VERSION, names.KIND, True)
    container = call.query.get("container")
    if not any((one["apiVersion"], one["kind"], one.get("controller")) == wanted for one in owners):
        reason = f"the pod {quote(call.name)} does not belong to a TrainingJob"
    elif container and all(container != one["name"] for one in pod["spec"]["containers"]):
        reason = f"{quote(container)} is not one of the job's own containers"
    else:
        return None
    context.audit.rule = "built in"
    raise authorization.forbidden(context.user, call, reason)


async def _declined(answer: Reply) -> web.Response:
    if answer.status < 400:
        raise Refusal(502, f"the Kubernetes API server answered {answer.status}, and opened no tunnel")
    if answer.content_type == "text/plain" and answer.status not in (429, 503):
        # The kubelet's own words, such as that the container has ended.
        words = (await answer.content.read(_MAX_REASON)).decode(errors="replace").strip()
        raise Refusal(502, f"the pod's node opened no tunnel: {words}")
    return (await forwarder.whole(answer)).response()


async def _join(context: RequestContext, answer: Reply, upgrade: str, response: web.StreamResponse) -> None:
    request = context.request
    upstream: Any = answer.connection
    agreed = answer.headers.get("Upgrade", "").lower() == upgrade.lower()
    if not (agreed and upstream.transport and request.transport):
        raise Refusal(502, "the Kubernetes API server did not complete the upgrade")
    transport, pumps = upstream.transport, []
    try:
        context.authorize()
        context.audit.write(101)
        if context.audit.log.failing:
            raise Refusal(503, "the proxy cannot write its audit log, so it opens no tunnel", retry_after=1)
        inward: Any = Inlet(request.transport)
        outward = Inlet(transport)
        upstream.set_parser(outward, None)
        for name in _ANSWERING:
            for value in answer.headers.getall(name, ()):
                response.headers.add(name, value)
        await response.prepare(request)
        request.protocol.set_parser(inward)
        pumps += [
            asyncio.create_task(outward.pour(request.writer)),
            asyncio.create_task(inward.pour(StreamWriter(upstream, asyncio.get_running_loop()))),
        ]
        # A command may exit while its input still comes. Its last output is owed all the same.
        await pumps[0]
    finally:
        # Closing politely would wait for the node to read what is still buffered.
        transport.abort()
        for pump in pumps:
            pump.cancel()
        await asyncio.gather(*pumps, return_exceptions=True)
