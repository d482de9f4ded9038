"""What base/aiohttp_internals.py assumes of aiohttp. A failure here means that a release changed it."""

import asyncio
import contextlib
import logging

import pytest
from aiohttp import web

from paddle_proxy.base.aiohttp_internals import HttpProtocol, UpgradedInput


@contextlib.asynccontextmanager
async def connect(handler):
    server = web.Server(handler)
    listening = await asyncio.get_running_loop().create_server(
        lambda: HttpProtocol(server, lambda _: web.Response(status=400, text="ours")), "127.0.0.1", 0
    )
    async with listening, asyncio.timeout(10):
        reader, writer = await asyncio.open_connection(*listening.sockets[0].getsockname())
        with contextlib.closing(writer):
            yield reader, writer
        await server.shutdown(1)


async def test_bytes_that_are_not_http_get_our_answer_and_are_not_logged(caplog):
    caplog.set_level(logging.DEBUG, "aiohttp.server")
    async with connect(lambda _: pytest.fail("the request was handled")) as (reader, writer):
        writer.write(b"GET / HTTP/1.1\r\nAuthorization : secret\r\n\r\n")
        answer = await reader.read()
    assert answer.endswith(b"\r\n\r\nours"), "aiohttp does not call RequestHandler.handle_error"
    assert "secret" not in caplog.text, "aiohttp logs a malformed request outside handle_error"


@pytest.mark.parametrize("protocol", ["websocket", "SPDY/3.1"])
async def test_an_upgraded_connection_carries_raw_bytes_both_ways(protocol):
    ended = asyncio.Event()

    async def echo(request):
        response = web.StreamResponse(status=101, headers={"Connection": "Upgrade", "Upgrade": protocol})
        await response.prepare(request)
        client = UpgradedInput(request)
        while data := await client.read():
            await response.write(data)
        ended.set()
        return response

    async def read_echo(length):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(3):
                return await reader.readexactly(length)

    async with connect(echo) as (reader, writer):
        writer.write(
            f"GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: {protocol}\r\n\r\n".encode()
        )
        head = await reader.readuntil(b"\r\n\r\n")
        assert b"chunked" not in head, "aiohttp frames what is written after a 101"
        writer.write(b"\0\xff")
        assert await read_echo(2) == b"\0\xff", (
            "RequestHandler.set_parser does not pass raw bytes to feed_data"
        )
        writer.close()
        await asyncio.wait([asyncio.ensure_future(ended.wait())], timeout=3)
        assert ended.is_set(), "aiohttp does not call feed_eof when an upgraded client closes"
