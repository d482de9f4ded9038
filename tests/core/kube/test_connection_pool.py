"""Connections to the API server, against a server that misbehaves in ways the real one cannot be made to."""

import asyncio
import contextlib
import dataclasses
import socket
import ssl

import pytest
import uvloop

from paddle_core.kube import api, connection_pool
from paddle_core.kube.api import Api, UnreachableError
from paddle_core.kube.cluster_credentials import Access
from paddle_sandbox import pki
from paddle_sandbox.pki import Subject

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
HALF = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n{}"
# With these answers, the server closes without answering, or stays open and never answers.
CLOSE, SILENCE = None, b""
# An answer that ends in this is followed by a close.
HANG_UP = b"<hang up>"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n"


class FixedCredentials:
    def __init__(self, server):
        self.access = Access(server, ssl.create_default_context(), None, "Bearer secret")

    async def get(self):
        return self.access


@contextlib.asynccontextmanager
async def scripted(*answers, prefix=""):
    """Run a server that gives these answers. Yield an Api, and each request's connection number and head."""
    script, seen, serving = list(answers), [], []

    async def serve(reader, writer):
        serving.append(asyncio.current_task())
        number = len(serving)
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                seen.append((number, (await reader.readuntil(b"\r\n\r\n")).decode()))
                if (answer := script.pop(0)) is CLOSE:
                    return
                writer.write(answer.removesuffix(HANG_UP))
                if answer.endswith(HANG_UP):
                    return

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        async with Api(
            FixedCredentials(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}{prefix}"), "test"
        ) as made:
            yield made, seen
        # Each ends only when the client has closed its connection.
        await asyncio.wait_for(asyncio.gather(*serving), 5)


def connections(seen):
    return [number for number, _ in seen]


async def test_calls_in_a_row_use_one_connection_and_the_servers_prefix():
    async with scripted(OK, b"HTTP/1.1 100 Continue\r\n\r\n" + OK, prefix="/k8s/c-1/") as (client, seen):
        for method in ("GET", "POST"):
            assert await client.call(method, "/api", query={"a": "b c"}) == {}
    assert connections(seen) == [1, 1]
    assert seen[0][1].startswith("GET /k8s/c-1/api?a=b+c HTTP/1.1\r\nHost: 127.0.0.1:")
    assert "\r\nContent-Length: 0\r\n" in seen[1][1]


@pytest.mark.parametrize(
    ("first", "headers"),
    [
        (HALF, {}),
        (OK + b'HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\n{"a":1}', {}),
        (OK.replace(b"\r\n", b"\r\nConnection: close\r\n", 1), {}),
        (OK, {"Upgrade": "websocket"}),
    ],
    ids=["unfinished", "one answer too many", "told to close", "failed upgrade"],
)
async def test_a_connection_that_could_hold_someone_elses_answer_is_not_used_again(first, headers):
    async with scripted(first, OK) as (client, seen):
        async with client.open("GET", "/", headers=headers) as reply:
            assert reply.status == 200
        assert await client.call("GET", "/") == {}
    assert connections(seen) == [1, 2]


async def test_a_call_that_is_given_up_takes_its_connection_with_it():
    async with scripted(SILENCE, OK) as (client, seen):
        waiting = asyncio.create_task(client.call("GET", "/"))
        while not seen:
            await asyncio.sleep(0)
        waiting.cancel()
        assert await client.call("GET", "/") == {}
    assert connections(seen) == [1, 2]


async def test_a_read_is_sent_again_when_a_used_connection_closes_but_a_create_is_not():
    async with scripted(OK, CLOSE, OK, CLOSE) as (client, seen):
        assert [await client.call("GET", "/") for _ in range(2)] == [{}, {}]
        with pytest.raises(UnreachableError, match="ServerDisconnectedError"):
            await client.call("POST", "/")
    assert connections(seen) == [1, 1, 2, 2]


async def test_a_call_that_waits_fails_as_soon_as_the_server_is_known_to_hang():
    async with scripted(SILENCE) as (client, seen):
        waiting = asyncio.create_task(client.call("GET", "/"))
        while not seen:
            await asyncio.sleep(0)
        client.set_hung(True)
        with pytest.raises(UnreachableError, match="it does not answer"):
            await waiting


async def test_an_idle_connection_is_closed(monkeypatch):
    monkeypatch.setattr(connection_pool, "IDLE_SECONDS", -1)
    async with scripted(OK, OK) as (client, seen):
        assert [await client.call("GET", "/") for _ in range(2)] == [{}, {}]
    assert connections(seen) == [1, 2]


@pytest.mark.parametrize("answer", [SILENCE, HALF, CLOSE, b"Bearer secret is not HTTP\r\n\r\n"])
async def test_silence_and_nonsense_are_errors_that_quote_nothing(answer, monkeypatch):
    monkeypatch.setattr(api, "_CALL_SECONDS", 0.05)
    async with scripted(answer) as (client, _):
        with pytest.raises(UnreachableError, match=r"cannot be reached \(\w+\)$"):
            await client.call("GET", "/")


@pytest.mark.parametrize(
    ("path", "value"),
    [("/a b", ""), ("/\r\n", ""), ("a", ""), ("/", "a\r\nImpersonate-User: b"), ("/", "\0")],
)
async def test_nothing_can_end_a_line_of_the_request(path, value):
    async with scripted() as (client, seen):
        with pytest.raises(ValueError, match="would end it"):
            await client.call("GET", path, headers={"User-Agent": value})
    assert not seen


@pytest.mark.parametrize(
    "answer",
    [b"HTTP/1.1 200 OK\r\n\r\n{}" + HANG_UP, CHUNKED + b"0\r\nWarning: a trailer\r\n\r\n"],
    ids=["ended by a close", "chunked"],
)
async def test_a_body_with_no_stated_length_is_read_whole(answer):
    async with scripted(answer) as (client, _), client.open("GET", "/") as reply:
        assert (await reply.read(), reply.headers.get("Warning")) == (b"{}", None)


@pytest.mark.parametrize(
    "answer",
    [HALF + HANG_UP, CHUNKED + HANG_UP, CHUNKED + b"nonsense\r\n", b"HTTP/1.1 200 OK\r\nA: " + b"x" * 2**21],
    ids=["short body", "no last chunk", "bad chunk", "endless head"],
)
async def test_a_reply_that_is_cut_short_or_broken_is_an_error(answer):
    async with scripted(answer) as (client, _):
        with pytest.raises(UnreachableError):
            await client.call("GET", "/")


@pytest.mark.parametrize("fault", [None, "unknown CA", "another name"])
async def test_the_servers_certificate_is_checked_before_anything_is_sent(tmp_path, fault):
    authority, serving = make_server_tls(tmp_path)
    requests = []

    async def serve(reader, writer):
        with contextlib.closing(writer):
            requests.append(await reader.readuntil(b"\r\n\r\n"))
            writer.write(OK)

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=serving) as server:
        credentials = FixedCredentials(f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        if fault != "unknown CA":
            credentials.access.tls.load_verify_locations(cadata=authority.certificate)
        if fault == "another name":
            credentials.access = dataclasses.replace(credentials.access, server_name="other.invalid")
        refused = pytest.raises(UnreachableError, match="SSLCertVerificationError")
        async with Api(credentials, "test") as client:
            with refused if fault else contextlib.nullcontext():
                await client.call("GET", "/")
    assert len(requests) == (0 if fault else 1)


def make_server_tls(folder):
    authority = pki.new_authority("test")
    pair = pki.issue(authority, Subject("server", server=True))
    (folder / "pair").write_text(pair.certificate + pair.key)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(folder / "pair")
    return authority, context


@pytest.mark.parametrize("polite", [True, False], ids=["close_notify", "no close_notify"])
@pytest.mark.parametrize("lines", [6_000, 7_000, 9_000, 12_000, 20_000])
def test_a_slow_reader_gets_all_that_the_server_sent_before_it_closed(tmp_path, polite, lines):
    authority, serving = make_server_tls(tmp_path)
    line = b"x" * 99 + b"\n"

    def serve(listener):
        with serving.wrap_socket(listener.accept()[0], server_side=True) as tls:
            tls.recv(4096)
            tls.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            for _ in range(lines // 10):
                tls.sendall(b"3e8\r\n" + line * 10 + b"\r\n")
            tls.sendall(b"0\r\n\r\n")
            if polite:
                tls.setblocking(False)
                with contextlib.suppress(OSError):
                    tls.unwrap()

    async def read(listener):
        credentials = FixedCredentials(f"https://127.0.0.1:{listener.getsockname()[1]}")
        credentials.access.tls.load_verify_locations(cadata=authority.certificate)
        served, count = asyncio.create_task(asyncio.to_thread(serve, listener)), 0
        async with Api(credentials, "test") as client, client.open("GET", "/log", stream=True) as reply:
            # The server's close needs a moment to arrive, unless the sockets' buffers hold it back.
            await asyncio.wait([served], timeout=2)
            await asyncio.sleep(0.1)
            async for chunk in reply.chunks():
                count += len(chunk)
                await asyncio.sleep(0.01)
        await served
        return count

    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert uvloop.run(read(listener)) == lines * len(line)


@pytest.mark.parametrize(("kind", "calls"), [("resourcequotas", 3), ("trainingjobs", 1)])
async def test_a_write_is_sent_again_only_if_it_lost_the_race_for_the_quota(kind, calls):
    status = b'{"message": "Operation cannot be fulfilled", "details": {"kind": "%s"}}' % kind.encode()
    conflict = b"HTTP/1.1 409 Conflict\r\nContent-Length: %d\r\n\r\n%s" % (len(status), status)
    async with scripted(conflict, conflict, OK) as (client, seen):
        assert await client.unless(409, "POST", "/jobs") == ({} if calls > 1 else None)
    assert len(seen) == calls
