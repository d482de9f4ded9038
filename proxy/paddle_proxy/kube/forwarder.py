"""Sends a checked call upstream, as the tenant whose namespace it names, and relays the answer."""

import contextlib
import functools
import re
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass

import orjson
from aiohttp import web
from multidict import CIMultiDict

from paddle_core import names
from paddle_core.kube import api
from paddle_core.kube.api import JSON, Object
from paddle_core.kube.connection_pool import Reply
from paddle_core.problems import Problem
from paddle_proxy.base import refusals
from paddle_proxy.base.calls import Call
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.kube import streams
from paddle_proxy.middleware.request_context import RequestContext
from paddle_proxy.services import authorization, shared_reads

_METHODS = {
    "create": "POST",
    "update": "PUT",
    "patch": "PATCH",
    "delete": "DELETE",
    "deletecollection": "DELETE",
}
_RELAYED_HEADERS = ("Content-Type", "Content-Encoding", "Warning", "Retry-After", "Audit-Id")
_JSON_FORM = re.compile(r"application/json(;[a-z]+=[A-Za-z0-9.]+)*")
_USER_AGENT = re.compile(r"[ -~]{1,256}")
# A longer answer is passed on as it comes, so that no list has to fit in memory.
_BUFFERED_BYTES = 2**20


@dataclass(frozen=True)
class Answer:
    status: int
    headers: CIMultiDict[str]
    body: bytes

    @property
    def ok(self) -> bool:
        return self.status < 300

    def json(self) -> Object:
        return dict(orjson.loads(self.body))

    def response(self, warnings: Iterable[Problem] = ()) -> web.Response:
        response = web.Response(status=self.status, headers=self.headers, body=self.body)
        for warning in warnings:
            response.headers.add("Warning", refusals.warning(warning.describe()))
        return response


def accept(context: RequestContext) -> str:
    """The JSON forms, such as tables, that the client asked for. Every client reads JSON."""
    asked = context.request.headers.get("Accept", "").replace(" ", "").split(",")
    return ",".join([*(form for form in asked if _JSON_FORM.fullmatch(form)), JSON])


@contextlib.asynccontextmanager
async def upstream(
    context: RequestContext,
    call: Call,
    headers: dict[str, str],
    body: bytes | None = None,
    *,
    acting_as: str = names.TENANT_IDENTITY,
    people: Sequence[str] = (),
) -> AsyncIterator[Reply]:
    """The one place where a user's call leaves the proxy. No header of theirs goes with it unchecked."""
    headers = headers | _identity(context, call, acting_as) | {"Audit-Id": context.audit.id}
    asking = [("Impersonate-Extra-Paddle-User", person) for person in people or [context.user]]
    method, path = _METHODS.get(call.verb, "GET"), call.upstream_path()
    query: api.Query = call.query
    if upgrade := headers.get("Upgrade"):
        method, query = "GET" if upgrade == "websocket" else "POST", [*call.query.items(), *call.repeated]
    send = functools.partial(
        context.state.api.open,
        method,
        path,
        query=query,
        headers=headers,
        repeated=asking,
        body=body,
        stream=bool(upgrade) or _streams(call),
        small_buffers=call.verb == "watch",
    )
    async with send() if method == "GET" else api.retry_quota_conflicts(send) as response:
        if response.status == 403 and b'\\"system:serviceaccount:' in await response.read():
            await _require_started(context.state.api)
            impersonating = b"cannot impersonate" in await response.read()
            context.audit.rule = "the cluster's RBAC"
            raise authorization.forbidden(
                context.user,
                context.call if context.call.version else call,
                authorization.NO_TENANT if impersonating else authorization.CEILING,
            )
        yield response


async def _require_started(server: api.Api) -> None:
    """An API server that is starting refuses everyone until it has read its RBAC rules."""
    async with server.open("GET", "/readyz") as response:
        await response.read()
    if response.status != 200:
        raise Refusal(503, "the Kubernetes API server is not ready; try again shortly", retry_after=1)


def _identity(context: RequestContext, call: Call, acting_as: str = names.TENANT_IDENTITY) -> dict[str, str]:
    """All that the API server is told of who is asking, but for the person's name."""
    account = f"{call.namespace}:{acting_as}" if call.namespace else f"{names.SYSTEM_NAMESPACE}:paddle-reader"
    headers = {"Impersonate-User": f"system:serviceaccount:{account}"}
    # The API server names a write's field manager after the user agent, when the client names none.
    if _USER_AGENT.fullmatch(agent := context.request.headers.get("User-Agent", "")):
        headers["User-Agent"] = agent
    return headers


async def send(
    context: RequestContext, call: Call, body: object = None, content_type: str = JSON, form: str = JSON
) -> Answer:
    """One whole call. `body` is the checked value, which is serialised anew."""
    data = None if body is None else orjson.dumps(body)
    async with upstream(context, call, {"Accept": form, "Content-Type": content_type}, data) as response:
        return await whole(response)


async def whole(response: Reply) -> Answer:
    body = await response.read()
    if response.status >= 300 and response.content_type != JSON:
        raise _plain_failure(response.status, response.headers.get("Retry-After", ""))
    if response.status == 500:
        error = api.ApiError(500, body)
        if error.lost_etcd:
            raise error
        # The API server calls it a fault of its own when an applied object does not fit the schema.
        if error.message.startswith("failed to create typed patch object"):
            status = Refusal(422, error.message).status()
            return Answer(422, CIMultiDict({"Content-Type": JSON}), orjson.dumps(status))
    return Answer(response.status, headers_of(response), body)


def _plain_failure(code: int, retry_after: str) -> Refusal:
    """The API server, or a load balancer in front of it, words some failures as text or HTML."""
    if code == 404:
        return Refusal(404, "there is no such resource; `kubectl api-resources` lists what is served")
    seconds = int(retry_after) if re.fullmatch(r"[0-9]{1,4}", retry_after) else 0
    if code in (429, 503):
        return Refusal(code, "the Kubernetes API server is busy; try again shortly", retry_after=seconds or 1)
    return Refusal(502, f"the Kubernetes API server answered {code} and gave no reason", retry_after=seconds)


async def relay(
    context: RequestContext, call: Call, check: Callable[[], None] | None = None
) -> web.StreamResponse:
    """A read. `check` refuses once the caller may no longer have what a stream brings."""
    headers, check = {"Accept": accept(context)}, check or context.authorize
    if not _streams(call):
        return await _read(context, call, headers, check)
    async with upstream(context, call, headers) as response:
        if response.status != 200:
            return (await whole(response)).response()
        source = api.lines(response) if call.verb == "watch" else _chunks(b"", response)
        return await streams.stream(context, headers_of(response), [source], check)


async def _read(
    context: RequestContext, call: Call, headers: dict[str, str], check: Callable[[], None]
) -> web.StreamResponse:
    """Shares a call only with reads that the same rule allowed, and that ask the same as the same tenant."""
    if "gzip" in context.request.headers.get("Accept-Encoding", ""):
        headers["Accept-Encoding"] = "gzip"
    asked = (call.upstream_path(), (*call.query.items(),), *headers.items())
    key = (context.audit.rule, *asked, *_identity(context, call).items())
    turn: shared_reads.SharedRead[tuple[str, Answer]]
    with shared_reads.SharedRead(context.state.reads, key, context.user) as turn:
        shared = await turn.take()
        # What is read after a revocation must not reach someone who asked before it.
        if turn.waited:
            check()
        if shared:
            context.audit.shared, answer = shared
            copy = answer.response()
            copy.headers["Audit-Id"] = context.audit.id
            return copy
        async with upstream(context, call, headers, people=turn.people) as response:
            if response.status != 200:
                return (await whole(response)).response()
            head = b""
            while len(head) < _BUFFERED_BYTES:
                if not (chunk := await response.read_chunk()):
                    answer = Answer(200, headers_of(response), head)
                    turn.finish((context.audit.id, answer))
                    return answer.response()
                head += chunk
            turn.finish(None)
            return await streams.stream(context, headers_of(response), [_chunks(head, response)], check)


def headers_of(response: Reply) -> CIMultiDict[str]:
    return CIMultiDict(
        (name, value) for name in _RELAYED_HEADERS for value in response.headers.getall(name, ())
    )


def _streams(call: Call) -> bool:
    return call.verb == "watch" or (call.resource is not None and call.resource.subresource == "log")


async def _chunks(head: bytes, response: Reply) -> AsyncIterator[bytes]:
    yield head
    async for chunk in response.chunks():
        yield chunk
