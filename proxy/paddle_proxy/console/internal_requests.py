"""A request that a console page makes to the proxy's own API. It passes the pipeline like any other."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from aiohttp import HttpVersion11, web
from aiohttp.abc import AbstractStreamWriter
from aiohttp.http import RawRequestMessage
from aiohttp.streams import EMPTY_PAYLOAD, StreamReader
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

# Takes each part of a streamed answer. It raises ConnectionError to hang up.
Sink = Callable[[bytes], Awaitable[None]]


class Line(AbstractStreamWriter):
    """Stands where a connection would: as the protocol, its transport, and the writer of the answer."""

    ssl_context = peername = sockname = None

    def __init__(self, sink: Sink) -> None:
        # The answer was not whole.
        self.cut = False
        self._sink = sink

    def request(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes, remote: str
    ) -> web.BaseRequest:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task
        protocol: Any = self
        payload: StreamReader = EMPTY_PAYLOAD
        if body:
            payload = StreamReader(protocol, len(body), loop=loop)
            payload.feed_data(body)
            payload.feed_eof()
        fields, url = CIMultiDictProxy(CIMultiDict(headers)), URL(target, encoded=True)
        head = RawRequestMessage(method, target, HttpVersion11, fields, (), False, None, False, False, url)
        return web.BaseRequest(head, payload, protocol, self, task, loop, remote=remote)

    @property
    def transport(self) -> Any:
        return self

    def abort(self) -> None:
        self.cut = True

    async def write_headers(self, status_line: str, headers: CIMultiDict[str]) -> None:
        await self._sink(b"")

    async def write(self, chunk: bytes | bytearray | memoryview) -> None:
        await self._sink(bytes(chunk))

    async def write_eof(self, chunk: bytes = b"") -> None:
        await self._sink(chunk)

    # With no wire there is no framing, and no buffer to manage.

    async def drain(self) -> None: ...

    def enable_compression(self, encoding: str = "deflate", strategy: int | None = None) -> None: ...

    def enable_chunking(self) -> None: ...

    def pause_reading(self) -> None: ...

    def resume_reading(self, resume_parser: bool = True) -> None: ...
