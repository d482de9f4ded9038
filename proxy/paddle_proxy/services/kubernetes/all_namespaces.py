"""Lists and watches that name no namespace: `get -A` and `get namespaces` show what the user may see."""

import asyncio
import base64
import contextlib
import dataclasses
from collections.abc import AsyncIterator

import orjson

from paddle_core import names
from paddle_core.kube import api
from paddle_core.kube.api import Object
from paddle_core.kube.connection_pool import Reply
from paddle_proxy.base import request_parser
from paddle_proxy.base.calls import JOBS, NAMESPACES, Call
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy.enforcer import NamespaceSet
from paddle_proxy.services import authorization, stream_guard
from paddle_proxy.services.context import Context
from paddle_proxy.services.kubernetes import forwarder
from paddle_proxy.services.kubernetes.forwarder import Answer, Stream
from paddle_proxy.services.stream_guard import Check

# Each watched namespace costs a connection to the API server for as long as the watch lasts.
MAX_WATCHED_NAMESPACES = 200
_LISTS_AT_ONCE = 8


def narrow(context: Context, call: Call) -> Call | list[str]:
    """Return one call that covers exactly what the caller may see, or else the namespaces to merge."""
    reach = _reach(context, call)
    named = sorted(reach.named)
    if call.resource == NAMESPACES:
        operator = "notin" if reach.everywhere else "in"
        terms = [f"kubernetes.io/metadata.name {operator} ({','.join(named)})"] if named else []
        return _with_selector(call, "labelSelector", names.TENANT_LABEL, *terms)
    if call.resource == JOBS and reach.everywhere:
        terms = [f"metadata.namespace!={namespace}" for namespace in named]
        return _with_selector(call, "fieldSelector", *terms)
    assert call.resource
    if not (namespaces := authorization.allowed_namespaces(context, call.verb, call.resource)):
        raise authorization.forbidden(context.user, call, "no namespace in which you may do that is ready")
    return dataclasses.replace(call, namespace=namespaces[0]) if len(namespaces) == 1 else namespaces


def reach_check(context: Context, call: Call) -> Check:
    """Build the check that ends a stream once the caller loses one of the namespaces that it covers."""
    at_start = _reach(context, call)

    def check() -> None:
        authorization.require(context)
        if not _reach(context, call).covers(at_start):
            raise authorization.forbidden(context.user, call, "your rights were narrowed; start again")

    return check


@contextlib.asynccontextmanager
async def merge(
    context: Context, call: Call, namespaces: list[str], accept: str, check: Check
) -> AsyncIterator[Answer | Stream]:
    """Answer one list or watch from a call for each namespace."""
    if call.verb != "watch":
        yield await _list(context, call, namespaces, accept)
        return
    if len(namespaces) > MAX_WATCHED_NAMESPACES:
        raise Refusal(400, f"a watch spans at most {MAX_WATCHED_NAMESPACES} namespaces; name one with -n")
    if request_parser.is_true(call.query.get("sendInitialEvents")):
        raise Refusal(400, "sendInitialEvents is not served across namespaces; list, and then watch")
    # A client would take a bookmark from one namespace to hold for the others too.
    query = {**call.query, "allowWatchBookmarks": "false"}
    async with contextlib.AsyncExitStack() as stack:
        replies: list[Reply] = []
        for namespace in namespaces:
            part = dataclasses.replace(call, namespace=namespace, query=query)
            reply = await stack.enter_async_context(
                forwarder.open_upstream(context, part, {"Accept": accept})
            )
            if reply.status != 200:
                yield await forwarder.read_answer(reply)
                return
            replies.append(reply)
        with stream_guard.guard(context, check, is_endless=True) as stopped:
            yield Stream(forwarder.relayed_headers(replies[0]), [*map(api.lines, replies)], stopped)


def _reach(context: Context, call: Call) -> NamespaceSet:
    return context.state.policy.current.policy.allowed_namespaces(
        context.subject, str(call.resource), call.verb
    )


def _with_selector(call: Call, parameter: str, *terms: str) -> Call:
    """Selectors only narrow, and ours come first, so nothing in the user's can undo them."""
    selector = ",".join(filter(None, (*terms, call.query.get(parameter, "").strip())))
    return dataclasses.replace(call, query={**call.query, parameter: selector})


@dataclasses.dataclass(frozen=True)
class _Cursor:
    """The continue token of a merged list. A forged one reaches no namespace that is not allowed."""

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


async def _list(context: Context, call: Call, namespaces: list[str], accept: str) -> Answer:
    """Read every namespace at the first one's version, so that a watch can follow the merged list."""
    query = dict(call.query)
    cursor = _Cursor.read(query.pop("continue", ""))
    if query.get("resourceVersion") == "0":
        # "Any version" is answered from a cache, which ignores the limit and may be too old to match.
        query = {key: value for key, value in query.items() if not key.startswith("resourceVersion")}
    limit_text = query.pop("limit", "0")
    if not (limit_text.isascii() and limit_text.isdigit() and len(limit_text) < 19):
        raise Refusal(400, "limit must be a whole number")
    limit, version = int(limit_text), cursor.version
    remaining = [name for name in namespaces if name >= cursor.namespace] or namespaces[-1:]
    merged: Object = {}
    found: list[Object] = []
    resume = None

    async def read_page(namespace: str) -> Answer:
        page_query = {
            key: value for key, value in query.items() if not (version and key.startswith("resourceVersion"))
        }
        if namespace == cursor.namespace and cursor.upstream:
            page_query["continue"] = cursor.upstream
        elif version:
            page_query |= {"resourceVersion": version, "resourceVersionMatch": "Exact"}
        page_query |= {"limit": str(limit - len(found))} if limit else {}
        return await forwarder.send(
            context, dataclasses.replace(call, namespace=namespace, query=page_query), accept=accept
        )

    while remaining and resume is None:
        batch = remaining[: _LISTS_AT_ONCE if version else 1]
        answers = await asyncio.gather(*map(read_page, batch), return_exceptions=True)
        for namespace, answer in zip(batch, answers, strict=True):
            if isinstance(answer, BaseException):
                raise answer
            if not answer.ok:
                return answer
            part = answer.json()
            merged, version = merged or part, version or part["metadata"]["resourceVersion"]
            items = part.get("rows") or part.get("items") or []
            if limit and len(found) + len(items) > limit:
                resume = _Cursor(version, namespace)
                break
            found += items if namespace >= cursor.namespace else []
            remaining.pop(0)
            if more := part["metadata"].get("continue"):
                resume = _Cursor(version, namespace, more)
            elif remaining and limit and len(found) == limit:
                resume = _Cursor(version, remaining[0])
            if resume:
                break
    merged["rows" if merged["kind"] == "Table" else "items"] = found
    merged["metadata"] = {"resourceVersion": version} | ({"continue": resume.token()} if resume else {})
    return Answer.of(merged)
