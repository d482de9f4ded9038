"""The handlers that download and upload one file. The API and the console serve the same ones."""

import asyncio
import dataclasses
from collections.abc import AsyncIterator, Iterable

from aiohttp import web

from paddle_core import file_paths
from paddle_proxy.base.calls import PUBLIC_FOLDER
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import files
from paddle_proxy.web import streaming
from paddle_proxy.web.request import BODY_ERRORS, Request, json_response
from paddle_proxy.web.routes import Route, RouteTable
from paddle_proxy.web.streaming import BYTES

# A client that sends nothing for this long loses its disk thread.
_SENDER_SECONDS = 30

# These paths are relative to a home or to the public folder. `mount` makes whole routes of them.
table = RouteTable(prefix="")


class RequestBody:
    """The raw bytes of an upload, which are read as they are needed."""

    def __init__(self, request: Request, limit: int) -> None:
        self._http = http = request.http
        if http.content_type != BYTES or http.headers.get("Content-Encoding", "identity") != "identity":
            raise Refusal(415, f"the body must be {BYTES}, and not compressed")
        if http.content_length is None:
            raise Refusal(411, "the request must give its Content-Length")
        if http.content_length > limit:
            raise Refusal(413, f"the body is larger than {limit // 2**20} MiB; send the file in pieces")
        self.length = http.content_length

    async def receive(self, count: int) -> AsyncIterator[list[bytes]]:
        """Yield the next `count` bytes, about one chunk at a time."""
        content = self._http.content
        while count:
            parts, goal = [], max(count - files.CHUNK_BYTES, 0)
            try:
                while count > goal:
                    if not (part := content.read_nowait(min(count, files.CHUNK_BYTES))):
                        async with asyncio.timeout(_SENDER_SECONDS):
                            part = await content.read(min(count, files.CHUNK_BYTES))
                    if not part:
                        raise ConnectionError
                    parts.append(part)
                    count -= len(part)
            except TimeoutError:
                raise Refusal(408, f"nothing arrived for {_SENDER_SECONDS} s", reason="Restart") from None
            except BODY_ERRORS:
                raise Refusal(400, "the body was cut off or is badly framed") from None
            yield parts

    async def read(self, count: int) -> bytes:
        return b"".join([part async for parts in self.receive(count) for part in parts])


def mount(prefix: str, routes: Iterable[Route]) -> list[Route]:
    """Serve each route both for a home and for the public folder."""
    return [
        dataclasses.replace(route, path=prefix + top + route.path, namespace=namespace)
        for route in routes
        for top, namespace in (("/namespaces/{namespace}/files", ""), ("/public/files", PUBLIC_FOLDER))
    ]


def namespace_of(request: Request) -> str:
    return request.parts.get("namespace", PUBLIC_FOLDER)


def path_of(request: Request) -> str:
    return request.query.get("path", "")


def read_flag(request: Request, name: str, *, default: bool = False) -> bool:
    if (text := request.query.get(name, str(default).lower())) not in ("true", "false"):
        raise Refusal(400, f'"{name}" must be true or false')
    return text == "true"


def check_size(value: object, name: str) -> int:
    if type(value) is not int or not 0 <= value < 2**62:
        raise Refusal(400, f'"{name}" must be a number of bytes')
    return value


@table.add("GET", "/content", files.open_file, "path")
async def _download(request: Request) -> web.StreamResponse:
    async with files.open_file(request.context, namespace_of(request), path_of(request)) as file:
        return await streaming.send_file(request, file)


@table.add("POST", "/upload", files.begin_upload, "path", "size", "replace")
async def _begin_upload(request: Request) -> web.StreamResponse:
    async with files.begin_upload(request.context, namespace_of(request), _target(request)) as answer:
        return await streaming.send_download(request, answer)


@table.add("PUT", "/upload", files.write_chunk, "path", "size", "offset", "version", "executable", "replace")
async def _write_chunk(request: Request) -> web.StreamResponse:
    version = await files.write_chunk(
        request.context,
        namespace_of(request),
        _target(request),
        request.query.get("version", ""),
        read_size(request, "offset"),
        read_flag(request, "executable"),
        RequestBody(request, file_paths.MAX_PIECE_BYTES),
    )
    return json_response({"version": version})


def _target(request: Request) -> files.UploadTarget:
    # A browser replaces a file only after its user has been asked.
    replace = read_flag(request, "replace", default=not request.context.in_browser)
    return files.UploadTarget(path_of(request), read_size(request, "size"), replace)


def read_size(request: Request, name: str) -> int:
    text = request.query.get(name, "")
    return check_size(int(text) if text.isascii() and text.isdigit() and len(text) < 20 else None, name)
