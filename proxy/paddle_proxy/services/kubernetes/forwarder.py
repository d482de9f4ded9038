"""The one place where a user's call leaves the proxy. It impersonates the tenant of the call's namespace."""

import asyncio
import contextlib
import functools
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
from multidict import CIMultiDict

from paddle_core import names
from paddle_core.kube import api
from paddle_core.kube.api import JSON, Object
from paddle_core.kube.connection_pool import Reply
from paddle_core.problems import Problem
from paddle_proxy.base import refusals
from paddle_proxy.base.calls import Call
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import authorization
from paddle_proxy.services.context import Context
from paddle_proxy.services.stream_guard import Stopped

_METHODS = {
    "create": "POST",
    "update": "PUT",
    "patch": "PATCH",
    "delete": "DELETE",
    "deletecollection": "DELETE",
}
_RELAYED_HEADERS = ("Content-Type", "Content-Encoding", "Warning", "Retry-After", "Audit-Id")
_USER_AGENT = re.compile(r"[ -~]{1,256}")


@dataclass(frozen=True)
class Answer:
    """A complete answer of the API server."""

    status: int
    headers: CIMultiDict[str]
    body: bytes
    # The proxy's own warnings, which are also among the headers.
    warnings: tuple[Problem, ...] = ()

    @classmethod
    def of(cls, value: Object, status: int = 200) -> "Answer":
        return cls(status, CIMultiDict({"Content-Type": JSON}), orjson.dumps(value))

    @property
    def ok(self) -> bool:
        return self.status < 300

    def json(self) -> Object:
        return dict(orjson.loads(self.body))

    def refusal(self) -> Refusal:
        """Turn the Status of a failed call into a Refusal."""
        error = api.ApiError(self.status, self.body)
        reason, details = error.status.get("reason", ""), error.status.get("details")
        return Refusal(error.code, error.message, reason=reason, details=details)

    def with_warnings(self, warnings: Sequence[Problem]) -> "Answer":
        headers = self.headers.copy()
        headers.extend([("Warning", refusals.warning_header(warning.describe())) for warning in warnings])
        return Answer(self.status, headers, self.body, (*self.warnings, *warnings))


@dataclass(frozen=True)
class Stream:
    """A successful answer whose body is still arriving. It ends when any of its sources ends."""

    headers: CIMultiDict[str]
    # A watch over several namespaces has one source for each, and each source yields whole events.
    sources: Sequence[AsyncIterator[bytes]]
    stopped: Stopped

    async def pump(self, consume: Callable[[bytes], Awaitable[bool]]) -> bool:
        """Give each chunk to `consume`, until it returns False. Return whether nothing was cut off."""

        async def drain(source: AsyncIterator[bytes]) -> None:
            async for chunk in source:
                if self.stopped.done() or not await consume(chunk):
                    return
                # A stream may be idle for long, and must not hold its last chunk meanwhile.
                del chunk

        tasks = [asyncio.create_task(drain(source)) for source in self.sources]
        try:
            endings: list[asyncio.Future[Any]] = [self.stopped, *tasks]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        return not self.stopped.done() and not any(isinstance(outcome, Exception) for outcome in outcomes)


@contextlib.asynccontextmanager
async def open_upstream(
    context: Context,
    call: Call,
    headers: dict[str, str],
    body: bytes | None = None,
    *,
    service_account: str = names.TENANT_IDENTITY,
    users: Sequence[str] = (),
) -> AsyncIterator[Reply]:
    """Send the call and yield the reply with its body unread. `users` are those who share the call."""
    headers = headers | identity_headers(context, call, service_account) | {"Audit-Id": context.audit.id}
    extra = [("Impersonate-Extra-Paddle-User", user) for user in users or [context.user]]
    method = _METHODS.get(call.verb, "GET")
    query: api.Query = call.query
    if upgrade := headers.get("Upgrade"):
        method, query = "GET" if upgrade == "websocket" else "POST", [*call.query.items(), *call.repeated]
    send = functools.partial(
        context.state.api.open,
        method,
        call.upstream_path,
        query=query,
        headers=headers,
        repeated=extra,
        body=body,
        stream=bool(upgrade) or is_stream(call),
        small_buffers=call.verb == "watch",
    )
    async with send() if method == "GET" else api.retry_quota_conflicts(send) as reply:
        # The API server gives no structured reason that tells an RBAC refusal from an admission one.
        if reply.status == 403 and b'\\"system:serviceaccount:' in await reply.read():
            await _require_started(context.state.api)
            has_no_tenant = b"cannot impersonate" in await reply.read()
            context.audit.rule = "the cluster's RBAC"
            raise authorization.forbidden(
                context.user,
                context.call if context.call.version else call,
                authorization.NO_TENANT if has_no_tenant else authorization.CEILING,
            )
        yield reply


async def send(
    context: Context, call: Call, body: object = None, content_type: str = JSON, accept: str = JSON
) -> Answer:
    """Make one complete call. `body` is the value that was checked, and is serialised again here."""
    data = None if body is None else orjson.dumps(body)
    async with open_upstream(context, call, {"Accept": accept, "Content-Type": content_type}, data) as reply:
        return await read_answer(reply)


async def read_answer(reply: Reply) -> Answer:
    body = await reply.read()
    if reply.status >= 300 and reply.content_type != JSON:
        raise _explain_plain_failure(reply.status, reply.headers.get("Retry-After", ""))
    if reply.status == 500:
        error = api.ApiError(500, body)
        if error.lost_etcd:
            raise error
        # The API server reports an internal error when an applied object does not fit the schema.
        if error.message.startswith("failed to create typed patch object"):
            return Answer.of(Refusal(422, error.message).status(), 422)
    return Answer(reply.status, relayed_headers(reply), body)


def identity_headers(
    context: Context, call: Call, service_account: str = names.TENANT_IDENTITY
) -> dict[str, str]:
    """All that the API server is told about the caller, apart from the user's name."""
    reader = f"{names.SYSTEM_NAMESPACE}:paddle-reader"
    account = f"{call.namespace}:{service_account}" if call.namespace else reader
    headers = {"Impersonate-User": f"system:serviceaccount:{account}"}
    if _USER_AGENT.fullmatch(context.user_agent):
        headers["User-Agent"] = context.user_agent
    return headers


def relayed_headers(reply: Reply) -> CIMultiDict[str]:
    return CIMultiDict((name, value) for name in _RELAYED_HEADERS for value in reply.headers.getall(name, ()))


def is_stream(call: Call) -> bool:
    return call.verb == "watch" or (call.resource is not None and call.resource.subresource == "log")


async def _require_started(server: api.Api) -> None:
    """An API server that is starting refuses everyone until it has read its RBAC rules."""
    async with server.open("GET", "/readyz") as reply:
        await reply.read()
    if reply.status != 200:
        raise Refusal(503, "the Kubernetes API server is not ready; try again shortly", retry_after=1)


def _explain_plain_failure(code: int, retry_after: str) -> Refusal:
    """The API server, or a load balancer in front of it, sends some failures as text or HTML."""
    if code == 404:
        return Refusal(404, "there is no such resource; `kubectl api-resources` lists what is served")
    seconds = int(retry_after) if re.fullmatch(r"[0-9]{1,4}", retry_after) else 0
    if code in (429, 503):
        return Refusal(code, "the Kubernetes API server is busy; try again shortly", retry_after=seconds or 1)
    return Refusal(502, f"the Kubernetes API server answered {code} and gave no reason", retry_after=seconds)
