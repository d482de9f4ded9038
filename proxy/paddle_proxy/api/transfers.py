"""Moves bytes between a request and a disk thread, for as long as the caller may."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from typing import Any, TypeVar
from urllib.parse import quote

from aiohttp import web
from aiohttp.http import HttpProcessingError

from paddle_core import file_versions, names
from paddle_core.file_paths import Steps
from paddle_proxy.base.calls import CLUSTER
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.middleware.request_context import RequestContext
from paddle_proxy.storage import areas, downloads
from paddle_proxy.storage.areas import Area
from paddle_proxy.storage.disk_threads import DiskThread

logger = logging.getLogger(__name__)

T = TypeVar("T")

BYTES = "application/octet-stream"
# A peer that moves nothing for this long gives up its disk thread.
_SENDER_SECONDS = 30
_READER_SECONDS = 600
# A user's file must never be a page or a script of this origin, whatever it holds.
_INERT = {
    "Content-Type": BYTES,
    "Content-Disposition": "attachment",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Accel-Buffering": "no",
}


def area_of(context: RequestContext, namespace: str) -> Area:
    settings, state = context.settings, context.state
    if namespace == CLUSTER:
        return Area(settings.storage_dir, areas.PUBLIC, "", names.public_path(settings.datacenter), None)
    shown = names.home_path(settings.datacenter, namespace)
    allowed = state.policy.current.limits.of(namespace).quota.storage
    return Area(settings.storage_dir, namespace, state.accounts.all[namespace].id, shown, allowed)


async def while_allowed(
    context: RequestContext, check: Callable[[], None], expires: float, work: Coroutine[Any, Any, T]
) -> T:
    """Cancels `work` once `check` refuses. It is asked whenever accounts, links or the policy change."""
    state, task = context.state, asyncio.create_task(work)
    refusals: list[Refusal] = []

    def watchdog() -> None:
        try:
            state.freshness.require_fresh()
            check()
            if state.closing:
                raise Refusal(503, "this replica of the proxy is stopping; try again", retry_after=1)
        except Refusal as refusal:
            refusals.append(refusal)
            task.cancel()

    state.watchdogs.add(watchdog)
    expiry = asyncio.get_running_loop().call_later(expires - time.time() + 0.05, watchdog)
    try:
        watchdog()
        return await task
    except asyncio.CancelledError:
        if not refusals:
            raise
        logger.info("ended the transfer of request %s: %s", context.audit.id, refusals[0].message)
        raise refusals[0] from None
    finally:
        state.watchdogs.discard(watchdog)
        expiry.cancel()


async def send(
    context: RequestContext,
    disk: DiskThread,
    chunks: downloads.Chunks,
    headers: Mapping[str, str] | None = None,
    status: int = 200,
) -> web.StreamResponse:
    """The disk thread reads and hashes the next chunk while this one is encrypted and sent."""
    await disk.enter_context(contextlib.closing(chunks))
    try:
        data = await disk.run(downloads.read_batch, chunks)
    except EOFError:
        raise Refusal(409, "the file changed while it was read; try again", reason="Restart") from None
    response = web.StreamResponse(status=status, headers={**_INERT, **(headers or {})})
    context.audit.write(status)
    whole = False
    try:
        await response.prepare(context.request)
        while data:
            following = disk.start(downloads.read_batch, chunks)
            async with asyncio.timeout(_READER_SECONDS):
                await response.write(data)
            data = await disk.finish(following)
        whole = True
    except (OSError, EOFError, Refusal) as error:
        logger.info("request %s was not answered in full: %r", context.audit.id, error)
    finally:
        # Cutting the connection is how HTTP says that an answer is not whole.
        if not whole and context.request.transport:
            context.request.transport.abort()
    return response


async def attach(context: RequestContext, disk: DiskThread, area: Area, steps: Steps) -> web.StreamResponse:
    """One file as it is, for a browser or curl, which may ask for one range of it."""
    descriptor = await disk.enter_context(area.file(steps))
    found = await disk.run(os.fstat, descriptor)
    size, tag = found.st_size, f'"{file_versions.of(found)}"'
    start, end, status = 0, size, 200
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(steps[-1], safe='')}",
        "Accept-Ranges": "bytes",
        "ETag": tag,
    }
    if "Range" in context.request.headers and context.request.headers.get("If-Range", tag) == tag:
        # HTTP lets a server answer a range that it does not understand with the whole file.
        with contextlib.suppress(ValueError):
            start, end, _ = context.request.http_range.indices(size)
            if start >= end:
                raise Refusal(416, f"the file has only {size} bytes")
            status, headers["Content-Range"] = 206, f"bytes {start}-{end - 1}/{size}"
    headers["Content-Length"] = str(end - start)
    return await send(context, disk, downloads.read_consistent_range(descriptor, start, end), headers, status)


def body_length(context: RequestContext, limit: int) -> int:
    request = context.request
    if request.content_type != BYTES or request.headers.get("Content-Encoding", "identity") != "identity":
        raise Refusal(415, f"the body must be {BYTES}, and not compressed")
    if request.content_length is None:
        raise Refusal(411, "the request must give its Content-Length")
    if request.content_length > limit:
        raise Refusal(413, f"the body is larger than {limit // 2**20} MiB; send the file in pieces")
    return request.content_length


async def receive(context: RequestContext, length: int) -> AsyncIterator[list[bytes]]:
    """The next `length` bytes of the body, about a chunk's worth at a time."""
    request = context.request
    while length:
        parts, goal = [], max(length - downloads.CHUNK, 0)
        try:
            while length > goal:
                if not (part := request.content.read_nowait(min(length, downloads.CHUNK))):
                    async with asyncio.timeout(_SENDER_SECONDS):
                        part = await request.content.read(min(length, downloads.CHUNK))
                if not part:
                    raise ConnectionError
                parts.append(part)
                length -= len(part)
        except TimeoutError:
            raise Refusal(408, f"nothing arrived for {_SENDER_SECONDS} s", reason="Restart") from None
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            raise Refusal(400, "the body was cut off or is badly framed") from None
        yield parts


async def receive_whole(context: RequestContext, length: int) -> bytes:
    return b"".join([part async for parts in receive(context, length) for part in parts])
