"""Slow clients and too many connections, against the real listener on uvloop, with short timeouts."""

import asyncio
import contextlib
import ipaddress
import ssl
from dataclasses import replace
from pathlib import Path

import click
import pytest
import uvloop
from aiohttp import web

from paddle_core.kube.listen_sockets import bind
from paddle_proxy.base import client_addresses
from paddle_proxy.server import lifecycle
from paddle_proxy.server.client_connection import Timeouts
from paddle_proxy.server.listener import Listener
from paddle_proxy.server.tls_certificates import Certificates
from paddle_proxy.services.proxy_settings import Settings
from paddle_sandbox import pki

LONG = Timeouts(600, 600, 600, 600)
SETTINGS = Settings("main", Path("/pfs"), 100, max_connections=2)
GET = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"


class FakePipeline:
    """Stands in for the pipeline."""

    def __init__(self):
        self.abandoned = asyncio.Event()

    async def __call__(self, request):
        if request.path == "/":
            return web.Response(text="ok")
        await (response := web.StreamResponse()).prepare(request)
        try:
            while True:
                await response.write(bytes(65536))
        finally:
            self.abandoned.set()

    def malformed(self, _):
        return web.Response(status=400)


@pytest.fixture
def files(tmp_path):
    pair = pki.new_authority("test")
    (tmp_path / "crt").write_text(pair.certificate)
    (tmp_path / "key").write_text(pair.key)
    return tmp_path / "crt", tmp_path / "key"


@pytest.fixture
def run(files):
    """Calls `client(connect, pipeline)` with a listener running."""
    tls, trusting = lifecycle.tls_context(*files), ssl.create_default_context(cafile=files[0])
    trusting.check_hostname = False
    trusting.verify_mode = ssl.CERT_NONE

    async def main(client, timeouts, settings):
        pipeline, writers = FakePipeline(), []
        listener = Listener(pipeline, lambda: tls, settings, timeouts)
        (port,) = bind("127.0.0.1", 0)
        accepting = asyncio.create_task(listener.accept(port))

        async def connect(secure=True):
            reader, writer = await asyncio.open_connection(
                *port.getsockname(), ssl=trusting if secure else None
            )
            writers.append(writer)
            return reader, writer

        try:
            await asyncio.wait_for(client(connect, pipeline), 15)
        finally:
            for writer in writers:
                writer.transport.abort()
            accepting.cancel()
            await listener.close()

    return lambda client, timeouts=LONG, settings=SETTINGS: uvloop.run(main(client, timeouts, settings))


async def is_hung_up_on(reader):
    with contextlib.suppress(ConnectionError):
        return await reader.read() == b""
    return True


async def ask(reader, writer):
    writer.write(GET)
    assert (await reader.readuntil(b"\r\n\r\nok")).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize(
    ("limit", "used", "sent"),
    [
        ("handshake", False, b""),
        ("headers", False, b""),
        ("headers", False, GET[:-2]),
        ("headers", True, GET[:-2]),
        ("idle", True, b""),
    ],
)
def test_a_client_that_stalls_is_hung_up_on(run, limit, used, sent):
    async def client(connect, _):
        reader, writer = await connect(secure=limit != "handshake")
        if used:
            await ask(reader, writer)
        writer.write(sent)
        assert await is_hung_up_on(reader)

    run(client, replace(LONG, **{limit: 0.2}))


def test_a_used_connection_outlives_the_time_for_headers(run):
    async def client(connect, _):
        await ask(*(used := await connect()))
        assert await is_hung_up_on((await connect())[0])
        await ask(*used)

    run(client, replace(LONG, headers=0.2))


def test_a_reader_that_never_reads_loses_its_stream(run):
    async def client(connect, pipeline):
        _, writer = await connect()
        writer.write(GET.replace(b"/", b"/endless", 1))
        await pipeline.abandoned.wait()

    run(client, replace(LONG, reader=0.2))


@pytest.mark.parametrize("secure", [True, False])
def test_an_address_gets_its_place_back_when_a_connection_ends_in_or_after_the_handshake(run, secure):
    async def client(connect, _):
        (_, first), _ = await connect(secure), await connect(secure)
        assert await is_hung_up_on((await connect(secure=False))[0])
        first.close()
        while True:
            with contextlib.suppress(OSError):
                return await ask(*await connect())

    run(client)


def test_a_trusted_proxy_may_open_more_connections_than_one_client(run):
    async def client(connect, _):
        for _ in range(4):
            await ask(*await connect())

    run(client, settings=replace(SETTINGS, trusted_proxies=(ipaddress.ip_network("127.0.0.1"),)))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda crt, _: crt.write_text(""),
        lambda crt, _: crt.write_text(crt.read_text()[:200]),
        lambda crt, _: crt.write_text(crt.read_text() + crt.read_text()[:200]),
        lambda _, key: key.write_text(pki.new_key()),
        lambda _, key: key.unlink(),
    ],
    ids=["empty", "half a certificate", "half a chain", "another key", "no key"],
)
def test_a_spoiled_pair_keeps_the_old_one_but_stops_a_start(files, spoil):
    held = Certificates(lambda: lifecycle.tls_context(*files), files)
    before = held.current
    spoil(*files)
    held.refresh()
    assert held.current is before
    with pytest.raises(click.ClickException, match="PEM certificate"):
        Certificates(lambda: lifecycle.tls_context(*files), files)


@pytest.mark.parametrize(
    ("peer", "headers", "client"),
    [
        ("192.0.2.9", ["192.0.2.1"], "192.0.2.9"),
        ("10.0.0.1", [], "10.0.0.1"),
        ("10.0.0.1", ["192.0.2.7, 192.0.2.1, 10.0.0.2"], "192.0.2.1"),
        ("10.0.0.1", ["192.0.2.7", "192.0.2.1:4711"], "192.0.2.1"),
        ("::ffff:10.0.0.1", ["[2001:db8::1]:443"], "2001:db8::1"),
        ("10.0.0.1", ["fe80::1%any text"], "fe80::1"),
        ("10.0.0.1", ["192.0.2.7, unknown"], "10.0.0.1"),
        ("10.0.0.1", ["192.0.2.7" + ",10.0.0.2" * 16], "10.0.0.2"),
    ],
)
def test_the_client_is_the_last_hop_that_is_not_trusted(peer, headers, client):
    assert client_addresses.client(peer, headers, [ipaddress.ip_network("10.0.0.0/8")]) == client


def test_the_addresses_of_one_ipv6_network_count_as_one_but_mapped_ones_do_not():
    assert (
        client_addresses.block("2001:db8::1")
        == client_addresses.block("2001:db8::2")
        != client_addresses.block("2001:db8:0:1::1")
    )
    assert client_addresses.block("::ffff:192.0.2.1") == "192.0.2.1"


def test_the_rest_of_a_body_that_was_answered_early_does_not_count_as_slow_headers(run):
    async def client(connect, _):
        reader, writer = await connect()
        writer.write(b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\n")
        await reader.readuntil(b"\r\n\r\nok")
        writer.write(b"late")
        assert await is_hung_up_on((await connect())[0])
        await ask(reader, writer)

    run(client, replace(LONG, headers=0.2))
