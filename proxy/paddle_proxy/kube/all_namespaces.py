"""Lists and watches that name no namespace: `get -A` and `get namespaces` show what the user may see."""

import asyncio
import base64
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Callable

import orjson
from aiohttp import web

from paddle_core import names
from paddle_core.kube import api
from paddle_core.kube.api import Object
from paddle_core.kube.connection_pool import Reply
from paddle_proxy.base import request_parser
from paddle_proxy.base.calls import JOBS, NAMESPACES, Call
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.kube import forwarder, streams
from paddle_proxy.middleware.request_context import RequestContext, reply
from paddle_proxy.services import authorization

# Each costs a connection to the API server for as long as the watch lasts.
MAX_WATCHED_NAMESPACES = 200
_LISTS_AT_ONCE = 8


async def read(context: RequestContext) -> web.StreamResponse:
    call, state = context.call, context.state
    reach = state.policy.current.policy.allowed_namespaces(context.subject, str(call.resource), call.verb)

    def check() -> None:
        context.authorize()
        if not state.policy.current.policy.allowed_namespaces(
            context.subject, str(call.resource), call.verb
        ).covers(reach):
            raise authorization.forbidden(context.user, call, "your rights were narrowed; start again")

    named = sorted(reach.named)
    if call.resource == NAMESPACES:
        operator = "notin" if reach.everywhere else "in"
        terms = [f"kubernetes.io/metadata.name {operator} ({','.join(named)})"] if named else []
        return await forwarder.relay(
            context, _selecting(call, "labelSelector", names.TENANT_LABEL, *terms), check
        )
    if call.resource == JOBS and reach.everywhere:
        terms = [f"metadata.namespace!={namespace}" for namespace in named]
        return await forwarder.relay(context, _selecting(call, "fieldSelector", *terms), check)

    candidates = sorted(state.accounts.all) if reach.everywhere else named
    namespaces = [name for name in candidates if name in reach and state.accounts.is_tenant(name)]
    if not namespaces:
        raise authorization.forbidden(context.user, call, "no namespace in which you may do that is ready")
    if len(namespaces) == 1:
        return await forwarder.relay(context, dataclasses.replace(call, namespace=namespaces[0]), check)
    if call.verb == "watch":
        return await _watch(context, namespaces, check)
    return await _list(context, namespaces)


def _selecting(call: Call, parameter: str, *terms: str) -> Call:
    """Selectors only narrow, and ours come first, so nothing in the user's can undo them."""
    selector = ",".join(filter(None, (*terms, call.query.get(parameter, "").strip())))
    return dataclasses.replace(call, query={**call.query, parameter: selector})


@dataclasses.dataclass(frozen=True)
class _Cursor:
    """Where a list over several namespaces goes on. Forging one reaches no namespace that is not allowed."""

    version: str = ""
    namespace: str = ""
    upstream: str = ""

    def token(self) -> str:
        return base64.urlsafe_b64encode(orjson.dumps(dataclasses.astuple(self))).decode()

    @classmethod
    def read(cls, token: str) -> "_Cursor":
        try:
            return cls(*map(str, orjson.loads(base64.urlsafe_b64decode(token)))) if token else cls()
        except (ValueError, TypeError):
            raise Refusal(
                410, "the continue token is not valid; list again without it", reason="Expired"
            ) from None


async def _list(context: RequestContext, namespaces: list[str]) -> web.StreamResponse:
    """All namespaces are read at the first one's version: the list is one moment that a watch can follow."""
    query = dict(context.call.query)
    cursor = _Cursor.read(query.pop("continue", ""))
    if query.get("resourceVersion") == "0":
        # "Any version" is answered from a cache, which ignores the limit and may be too old to match.
        query = {key: value for key, value in query.items() if not key.startswith("resourceVersion")}
    limit_text = query.pop("limit", "0")
    if not (limit_text.isascii() and limit_text.isdigit() and len(limit_text) < 19):
        raise Refusal(400, "limit must be a whole number")
    limit, version = int(limit_text), cursor.version
    waiting = [name for name in namespaces if name >= cursor.namespace] or namespaces[-1:]
    merged: Object = {}
    found: list[Object] = []
    resume = None

    async def page(namespace: str) -> forwarder.Answer:
        own = {
            key: value for key, value in query.items() if not (version and key.startswith("resourceVersion"))
        }
        if namespace == cursor.namespace and cursor.upstream:
            own["continue"] = cursor.upstream
        elif version:
            own |= {"resourceVersion": version, "resourceVersionMatch": "Exact"}
        own |= {"limit": str(limit - len(found))} if limit else {}
        call = dataclasses.replace(context.call, namespace=namespace, query=own)
        return await forwarder.send(context, call, form=forwarder.accept(context))

    while waiting and resume is None:
        batch = waiting[: _LISTS_AT_ONCE if version else 1]
        answers = await asyncio.gather(*map(page, batch), return_exceptions=True)
        for namespace, answer in zip(batch, answers, strict=True):
            if isinstance(answer, BaseException):
                raise answer
            if not answer.ok:
                return answer.response()
            part = answer.json()
            merged, version = merged or part, version or part["metadata"]["resourceVersion"]
            items = part.get("rows") or part.get("items") or []
            if limit and len(found) + len(items) > limit:
                resume = _Cursor(version, namespace)
                break
            found += items if namespace >= cursor.namespace else []
            waiting.pop(0)
            if more := part["metadata"].get("continue"):
                resume = _Cursor(version, namespace, more)
            elif waiting and limit and len(found) == limit:
                resume = _Cursor(version, waiting[0])
            if resume:
                break
    merged["rows" if merged["kind"] == "Table" else "items"] = found
    merged["metadata"] = {"resourceVersion": version} | ({"continue": resume.token()} if resume else {})
    return reply(merged)


async def _watch(
    context: RequestContext, namespaces: list[str], check: Callable[[], None]
) -> web.StreamResponse:
    if len(namespaces) > MAX_WATCHED_NAMESPACES:
        raise Refusal(400, f"a watch spans at most {MAX_WATCHED_NAMESPACES} namespaces; name one with -n")
    if request_parser.is_true(context.call.query.get("sendInitialEvents")):
        raise Refusal(400, "sendInitialEvents is not served across namespaces; list, and then watch")
    # A bookmark from one namespace would speak for the others.
    query = {**context.call.query, "allowWatchBookmarks": "false"}
    async with contextlib.AsyncExitStack() as stack:
        responses: list[Reply] = []
        for namespace in namespaces:
            call = dataclasses.replace(context.call, namespace=namespace, query=query)
            opened = forwarder.upstream(context, call, {"Accept": forwarder.accept(context)})
            responses.append(await stack.enter_async_context(opened))
            if responses[-1].status != 200:
                return (await forwarder.whole(responses[-1])).response()
        sources: list[AsyncIterator[bytes]] = [api.lines(response) for response in responses]
        return await streams.stream(context, forwarder.headers_of(responses[0]), sources, check)
