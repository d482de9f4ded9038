"""The two things that the proxy needs from aiohttp's server and that have no public API.

setup.cfg pins aiohttp to one minor release for the sake of this file. Before you raise the pin, run
tests/proxy/server/test_aiohttp_internals.py, whose failures say which assumption broke.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from aiohttp import web

# While more than this waits for the reader, the socket is not read, so TCP slows the sender down.
_MAX_UNREAD_BYTES = 256 * 1024


class HttpProtocol(web.RequestHandler):
    """aiohttp's protocol for one connection, with our own answer to bytes that are not HTTP.

    aiohttp would log the offending line and send it back, and that line may hold a token.
    """

    def __init__(
        self,
        server: web.Server,
        on_malformed: Callable[[web.BaseRequest], web.StreamResponse],
        **options: Any,
    ) -> None:
        super().__init__(server, loop=asyncio.get_running_loop(), **options)
        self._on_malformed = on_malformed

    def handle_error(self, request: web.BaseRequest, *_: Any, **__: Any) -> web.StreamResponse:
        response = self._on_malformed(request)
        response.force_close()
        return response


class UpgradedInput:
    """The raw bytes that a client sends after its upgrade request, those before the 101 included.

    aiohttp's public API upgrades only to WebSocket, and parses the frames. This object takes the place of
    that frame parser.
    """

    def __init__(self, request: web.BaseRequest) -> None:
        assert request.transport
        self._transport = request.transport
        self._unread = bytearray()
        self._ended = False
        self._readable = asyncio.Event()
        request.protocol.set_parser(self)  # type: ignore[arg-type]

    async def read(self) -> bytes:
        """Return the bytes that have arrived, or b"" once the client has closed."""
        while not (self._unread or self._ended):
            self._readable.clear()
            await self._readable.wait()
        data = bytes(self._unread)
        self._unread.clear()
        if len(data) > _MAX_UNREAD_BYTES and not self._ended:
            self._transport.resume_reading()
        return data

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        self._unread += data
        self._readable.set()
        if len(self._unread) > _MAX_UNREAD_BYTES:
            self._transport.pause_reading()
        return False, b""

    def feed_eof(self) -> None:
        self._ended = True
        self._readable.set()
