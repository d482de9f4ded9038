"""Forwarded gets, lists, watches and logs."""

import contextlib
import functools
from collections.abc import AsyncIterator

from paddle_core.kube import api
from paddle_core.kube.api import JSON
from paddle_core.kube.connection_pool import Reply
from paddle_proxy.base.calls import READS, Call, Needs
from paddle_proxy.services import authorization, stream_guard
from paddle_proxy.services.context import Context
from paddle_proxy.services.kubernetes import all_namespaces, forwarder
from paddle_proxy.services.kubernetes.forwarder import Answer, Stream
from paddle_proxy.services.operations import AsRequested, stream_operation
from paddle_proxy.services.shared_reads import SharedRead
from paddle_proxy.services.stream_guard import Check

# A longer answer is passed on as it arrives, so that no list has to fit in memory.
_BUFFERED_BYTES = 2**20

Opened = contextlib.AbstractAsyncContextManager[Answer | Stream]


@stream_operation(AsRequested(READS))
async def read(context: Context, call: Call, accept: str, gzip: bool) -> AsyncIterator[Answer | Stream]:
    async with open_read(context, call, accept, gzip) as result:
        yield result


def open_read(context: Context, call: Call, accept: str = JSON, gzip: bool = False) -> Opened:
    """Forward a read for an operation that has been authorized for it."""
    check: Check = functools.partial(authorization.require, context)
    if call.needs is Needs.RULE_SOMEWHERE:
        check = all_namespaces.reach_check(context, call)
        narrowed = all_namespaces.narrow(context, call)
        if not isinstance(narrowed, Call):
            return all_namespaces.merge(context, call, narrowed, accept, check)
        call = narrowed
    if forwarder.is_stream(call):
        return _open_stream(context, call, {"Accept": accept}, check)
    return _open_shared(
        context, call, {"Accept": accept} | ({"Accept-Encoding": "gzip"} if gzip else {}), check
    )


@contextlib.asynccontextmanager
async def _open_stream(
    context: Context, call: Call, headers: dict[str, str], check: Check
) -> AsyncIterator[Answer | Stream]:
    async with forwarder.open_upstream(context, call, headers) as reply:
        if reply.status != 200:
            yield await forwarder.read_answer(reply)
            return
        is_watch = call.verb == "watch"
        with stream_guard.guard(context, check, is_endless=is_watch or "follow" in call.query) as stopped:
            source = api.lines(reply) if is_watch else reply.chunks()
            yield Stream(forwarder.relayed_headers(reply), [source], stopped)


@contextlib.asynccontextmanager
async def _open_shared(
    context: Context, call: Call, headers: dict[str, str], check: Check
) -> AsyncIterator[Answer | Stream]:
    """Share the call only with reads that the same rule allowed, and that ask the same as the same tenant."""
    request = (call.upstream_path, (*call.query.items(),), *headers.items())
    key = (context.audit.rule, *request, *forwarder.identity_headers(context, call).items())
    turn: SharedRead[tuple[str, Answer]]
    with SharedRead(context.state.reads, key, context.user) as turn:
        shared = await turn.take()
        # What is read after a revocation must not reach someone who asked before it.
        if turn.waited:
            check()
        if shared:
            context.audit.shared, answer = shared
            own_headers = answer.headers.copy()
            own_headers["Audit-Id"] = context.audit.id
            yield Answer(answer.status, own_headers, answer.body)
            return
        async with forwarder.open_upstream(context, call, headers, users=turn.people) as reply:
            if reply.status != 200:
                answer = await forwarder.read_answer(reply)
            elif len(head := await _read_head(reply)) < _BUFFERED_BYTES:
                answer = Answer(200, forwarder.relayed_headers(reply), head)
                turn.finish((context.audit.id, answer))
            else:
                turn.finish(None)
                with stream_guard.guard(context, check) as stopped:
                    yield Stream(forwarder.relayed_headers(reply), [_prepend(head, reply)], stopped)
                return
    yield answer


async def _read_head(reply: Reply) -> bytes:
    """Read the whole body, or at least _BUFFERED_BYTES of it."""
    head = b""
    while len(head) < _BUFFERED_BYTES and (chunk := await reply.read_chunk()):
        head += chunk
    return head


async def _prepend(head: bytes, reply: Reply) -> AsyncIterator[bytes]:
    yield head
    async for chunk in reply.chunks():
        yield chunk
