"""Sends a stream from the API server, or bytes from the disk, to a client as they arrive."""

import asyncio
import contextlib
import logging
from collections.abc import Mapping
from urllib.parse import quote

import orjson
from aiohttp import web

from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services.files import Download, OpenFile
from paddle_proxy.services.kubernetes.forwarder import Stream
from paddle_proxy.web.request import Request

logger = logging.getLogger(__name__)

BYTES = "application/octet-stream"
# This header tells an nginx in front of the proxy not to hold data back.
_UNBUFFERED = {"X-Accel-Buffering": "no"}
# A user's file must never become a page or a script of this origin, whatever it holds.
_INERT_HEADERS = {
    "Content-Type": BYTES,
    "Content-Disposition": "attachment",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
# A client that reads nothing can put off the end of its watch for this long.
_FINAL_EVENT_SECONDS = 0.3
# A client that reads nothing for this long loses its disk thread.
_READER_SECONDS = 600


async def send_stream(
    request: Request, stream: Stream, headers: Mapping[str, str], *, is_watch: bool = False
) -> web.StreamResponse:
    """Relay the stream until it ends or is stopped. A watch that is stopped ends with an ERROR event."""
    response = web.StreamResponse(headers=headers)
    response.headers.update(_UNBUFFERED)

    async def write(chunk: bytes) -> bool:
        await response.write(chunk)
        return True

    request.context.audit.write(200)
    is_complete = False
    with contextlib.suppress(ConnectionError):
        await response.prepare(request.http)
        is_complete = await stream.pump(write)
        if is_watch and stream.stopped.done():
            is_complete = await _end_watch(response, stream.stopped.result())
    if not is_complete:
        abort(request)
    return response


async def send_download(
    request: Request, download: Download, headers: Mapping[str, str] | None = None, status: int = 200
) -> web.StreamResponse:
    response = web.StreamResponse(status=status, headers={**_INERT_HEADERS, **_UNBUFFERED, **(headers or {})})
    audit, is_complete = request.context.audit, False
    audit.write(status)
    try:
        await response.prepare(request.http)
        async for chunk in download.chunks():
            async with asyncio.timeout(_READER_SECONDS):
                await response.write(chunk)
        is_complete = True
    except (OSError, EOFError, Refusal) as error:
        logger.info("request %s was not answered in full: %r", audit.id, error)
    finally:
        if not is_complete:
            abort(request)
    return response


async def send_file(request: Request, file: OpenFile) -> web.StreamResponse:
    """Send one file as it is, or the one range of it that a browser or curl asks for."""
    http, etag = request.http, f'"{file.version}"'
    start, end, status = 0, file.size, 200
    headers = {
        "Content-Disposition": attachment(file.name),
        "Accept-Ranges": "bytes",
        "ETag": etag,
    }
    if "Range" in http.headers and http.headers.get("If-Range", etag) == etag:
        # HTTP lets a server answer a range that it does not understand with the whole file.
        with contextlib.suppress(ValueError):
            start, end, _ = http.http_range.indices(file.size)
            if start >= end:
                raise Refusal(416, f"the file has only {file.size} bytes")
            status, headers["Content-Range"] = 206, f"bytes {start}-{end - 1}/{file.size}"
    headers["Content-Length"] = str(end - start)
    return await send_download(request, await file.read(start, end), headers, status)


def attachment(name: str) -> str:
    """Build the Content-Disposition that makes a browser save the response under this name."""
    return f"attachment; filename*=UTF-8''{quote(name, safe='')}"


def abort(request: Request) -> None:
    """Cut the connection, which is how HTTP says that a response is incomplete."""
    if request.http.transport:
        request.http.transport.abort()


async def _end_watch(response: web.StreamResponse, refusal: Refusal | None) -> bool:
    event = orjson.dumps({"type": "ERROR", "object": refusal.status()}) + b"\n" if refusal else b""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_FINAL_EVENT_SECONDS):
            await response.write_eof(event)
        return True
    return False
