"""Kept-alive connections to the API server.

aiohttp parses each reply and controls its flow. Its ClientSession is left out: building a request there, with
URLs, cookies, tracing and redirects, is a large part of what a short call costs.
"""

import asyncio
import re
import time
from asyncio.sslproto import SSLProtocol
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import RawResponseMessage
from yarl import URL

from paddle_core.kube.cluster_credentials import Access

Headers = Sequence[tuple[str, str]]
# Holds a connection until the head of its reply has come, so that its owner can give up on it.
Waiting = set["_Connection"]

_CONNECT_SECONDS = 5
# Less than any load balancer's, so that a request is seldom sent into a connection that is being closed.
IDLE_SECONDS = 15
# HTTP lets these be sent again when a used connection turns out to be closed.
_REPEATABLE = ("GET", "PUT", "DELETE")
_BUFFER_BYTES, _LEAN_BYTES = 2**18, 2**12
_TARGET = re.compile(r"/[!-~]*")


class Request(NamedTuple):
    """`patience` is the longest silence, in seconds. `lean` is for a stream of which there are thousands."""

    method: str
    target: str
    headers: Headers
    body: bytes
    patience: float | None
    lean: bool


class _LeanTls(SSLProtocol):
    """A TLS connection's buffers stay as large as its largest read. The loop's own reads up to 256 KiB."""

    max_size = _LEAN_BYTES


class _Connection(ResponseHandler):
    """aiohttp's parser pauses for a slow reader, and calls what it then holds a cut if the server closes."""

    content: aiohttp.StreamReader | None = None

    def connection_lost(self, exc: BaseException | None) -> None:
        parsed = -1
        while self.content and not self.content.is_eof() and parsed < (parsed := self.content.total_bytes):
            self.data_received(b"")
        super().connection_lost(exc)


class Reply:
    """A reply whose head has come."""

    def __init__(
        self, connection: _Connection, head: RawResponseMessage, content: aiohttp.StreamReader
    ) -> None:
        self.connection = connection
        self.status = head.code
        self.headers = head.headers
        self.content = content
        self._body: bytes | None = None

    @property
    def content_type(self) -> str:
        return self.headers.get("Content-Type", "").partition(";")[0].strip().lower()

    async def read(self) -> bytes:
        if self._body is None:
            self._body = await self.content.read()
        return self._body


class Pool:
    """The connections that were made with one server's address and one set of certificates."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._url = URL(access.server)
        self._prefix = self._url.raw_path.rstrip("/")
        self._host = self._url.host_port_subcomponent
        # The one used last is on the right, and is taken first.
        self._idle: deque[tuple[float, _Connection]] = deque()
        self._closed = False

    def fits(self, access: Access) -> bool:
        ours = self._access
        return (ours.server, ours.tls, ours.server_name) == (access.server, access.tls, access.server_name)

    async def send(self, request: Request, credentials: Headers, waiting: Waiting) -> Reply:
        """The caller owes a `release`."""
        data = self._head(request, credentials) + request.body
        upgrade = "Upgrade" in dict(request.headers)
        if not (upgrade or request.lean) and (connection := self._take()) is not None:
            try:
                return await _exchange(connection, data, request, waiting)
            except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
                if request.method not in _REPEATABLE:
                    raise
        connection = await self._connect(request.lean)
        # After a failed upgrade the API server may have left the connection joined to a kubelet.
        if upgrade or request.lean:
            connection.force_close()
        return await _exchange(connection, data, request, waiting)

    def release(self, reply: Reply) -> None:
        """A connection is kept only if its whole reply has come, and nothing more."""
        connection = reply.connection
        if (
            self._closed
            or connection.should_close
            or not reply.content.is_eof()
            or not connection.is_connected()
        ):
            _cut(connection)
        else:
            self._idle.append((time.monotonic(), connection))

    def close(self) -> None:
        self._closed = True
        while self._idle:
            _cut(self._idle.pop()[1])

    def _head(self, request: Request, credentials: Headers) -> bytes:
        lines = [f"{request.method} {self._prefix}{request.target} HTTP/1.1", f"Host: {self._host}"]
        lines += [f"{name}: {value}" for name, value in (*request.headers, *credentials)]
        if request.body or request.method != "GET":
            lines.append(f"Content-Length: {len(request.body)}")
        if not (_TARGET.fullmatch(request.target) and "".join(lines).isprintable()):
            raise ValueError("a request's target or header holds a character that would end it")
        return "\r\n".join([*lines, "\r\n"]).encode()

    def _take(self) -> _Connection | None:
        while self._idle and self._idle[0][0] < time.monotonic() - IDLE_SECONDS:
            _cut(self._idle.popleft()[1])
        while self._idle:
            if (connection := self._idle.pop()[1]).is_connected() and not connection.should_close:
                return connection
            _cut(connection)
        return None

    async def _connect(self, lean: bool) -> _Connection:
        loop, host, port = asyncio.get_running_loop(), self._url.raw_host, self._url.port
        if not (host and port):
            raise aiohttp.InvalidURL("")
        connection, tls, name = (
            _Connection(loop),
            self._access.tls,
            self._access.server_name or host.rstrip("."),
        )
        async with asyncio.timeout(_CONNECT_SECONDS):
            if self._url.scheme != "https":
                await loop.create_connection(lambda: connection, host, port)
            elif not lean:
                await loop.create_connection(lambda: connection, host, port, ssl=tls, server_hostname=name)
            else:
                shaken = loop.create_future()
                plain, _ = await loop.create_connection(
                    lambda: _LeanTls(loop, connection, tls, shaken, server_hostname=name), host, port
                )
                try:
                    await shaken
                except BaseException:
                    plain.abort()
                    raise
        # A paused TLS transport would read ahead, and drop what it had read when the server closed. This way
        # a slow reader's data waits in the kernel, and so does a burst on thousands of watches.
        if self._url.scheme == "https":
            secured: Any = connection.transport
            secured.set_read_buffer_limits(1, 0)
        return connection


async def _exchange(connection: _Connection, data: bytes, request: Request, waiting: Waiting) -> Reply:
    waiting.add(connection)
    try:
        if connection.transport is None:
            raise aiohttp.ServerDisconnectedError
        connection.set_response_params(
            read_until_eof=True,
            auto_decompress=False,
            read_timeout=request.patience,
            read_bufsize=_LEAN_BYTES if request.lean else _BUFFER_BYTES,
        )
        connection.transport.write(data)
        connection.start_timeout()
        head, content = await connection.read()
        while head.code < 200 and head.code != 101:
            connection.start_timeout()
            head, content = await connection.read()
    except BaseException:
        _cut(connection)
        raise
    finally:
        waiting.discard(connection)
    connection.content = content
    return Reply(connection, head, content)


def _cut(connection: _Connection) -> None:
    """Closing politely would wait for a server that may be gone."""
    if connection.transport:
        connection.transport.abort()
