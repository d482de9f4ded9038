"""HTTP/1.1 to the API server, on connections that are kept alive. httptools parses the replies.

aiohttp's ClientSession is not used. Building a request there, with URLs, cookies, tracing and redirects, is a
large part of what a short call costs, and it cannot hand over a connection that was upgraded to SPDY.
"""

import asyncio
import re
import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

import httptools
from multidict import CIMultiDict
from yarl import URL

from paddle_core.kube.byte_stream import ByteStream
from paddle_core.kube.cluster_credentials import Access

Headers = Sequence[tuple[str, str]]

_CONNECT_SECONDS = 5
# This is less than any load balancer's, so that a request is seldom sent on a connection that is closing.
IDLE_SECONDS = 15
# HTTP allows these methods to be sent again when a used connection turns out to be closed.
_IDEMPOTENT_METHODS = ("GET", "PUT", "DELETE")
_BUFFER_BYTES, _SMALL_BUFFER_BYTES = 2**18, 2**12
# Go's own limit on the headers of a message.
_MAX_HEAD_BYTES = 2**20
_TARGET = re.compile(r"/[!-~]*")


class TransportError(Exception):
    """The connection failed, or its bytes were not HTTP. The text is only the name of the failure."""


class ServerDisconnectedError(ConnectionError):
    """The server closed the connection before its reply was complete."""


class InvalidReplyError(Exception):
    """The server's bytes are not one valid HTTP reply."""


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    target: str
    headers: Headers
    body: bytes
    # The longest silence that is tolerated, in seconds.
    timeout: float | None
    # For a stream of which there may be thousands. It gets a connection of its own, with small buffers.
    small_buffers: bool


class _Message:
    """Collects the parts of one reply, as httptools reports them."""

    def __init__(self) -> None:
        self.status = 0
        self.headers: CIMultiDict[str] = CIMultiDict()
        self.body: list[bytes] = []
        self.complete = self.keep_alive = False
        self.parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)

    def on_message_begin(self) -> None:
        if self.complete:
            raise InvalidReplyError

    def on_header(self, name: bytes, value: bytes) -> None:
        # Trailers come after the status is set, and are left out.
        if not self.status:
            self.headers.add(name.decode(), value.decode(errors="surrogateescape").rstrip(" \t"))

    def on_headers_complete(self) -> None:
        assert self.parser
        status = self.parser.get_status_code()
        if status >= 200 or status == 101:
            self.status, self.keep_alive = status, self.parser.should_keep_alive()
        else:
            self.headers.clear()

    def on_body(self, data: bytes) -> None:
        self.body.append(data)

    def on_message_complete(self) -> None:
        self.complete = bool(self.status)

    def ends_with_connection(self) -> bool:
        """Whether the reply states no length, so that only the closing of the connection marks its end."""
        chunked = "chunked" in self.headers.get("Transfer-Encoding", "").lower()
        return bool(self.status) and not chunked and "Content-Length" not in self.headers


class Reply:
    """A reply whose status and headers have arrived. Reading its body may raise TransportError."""

    def __init__(self, stream: ByteStream, timeout: float | None, reusable: bool) -> None:
        # After a 101, this carries the bytes of the new protocol.
        self.stream = stream
        self._timeout = timeout
        self._reusable = reusable
        self._message = _Message()
        self._body: bytes | None = None

    @property
    def status(self) -> int:
        return self._message.status

    @property
    def headers(self) -> CIMultiDict[str]:
        return self._message.headers

    @property
    def content_type(self) -> str:
        return self.headers.get("Content-Type", "").partition(";")[0].strip().lower()

    async def read(self) -> bytes:
        """Return the whole body. A second call returns it again."""
        if self._body is None:
            parts = []
            while chunk := await self.read_chunk():
                parts.append(chunk)
            self._body = b"".join(parts)
        return self._body

    async def read_chunk(self) -> bytes:
        """Return the next part of the body, or b"" at its end."""
        message = self._message
        try:
            while not (message.body or message.complete):
                self._parse(await self.stream.read(self._timeout))
        except (OSError, InvalidReplyError) as error:
            raise TransportError(type(error).__name__) from None
        chunk = b"".join(message.body)
        message.body.clear()
        return chunk

    async def chunks(self) -> AsyncIterator[bytes]:
        """Yield the parts of the body as they arrive."""
        while chunk := await self.read_chunk():
            yield chunk
            # A stream may be idle for long, and must not hold its last chunk meanwhile.
            del chunk

    async def read_head(self) -> None:
        received = 0
        while not self._message.status:
            if received > _MAX_HEAD_BYTES:
                raise InvalidReplyError
            data = await self.stream.read(self._timeout)
            received += len(data)
            self._parse(data)

    def finish(self) -> bool:
        """End the reply. Return whether all of it came and nothing more, so the connection can be reused."""
        message = self._message
        # The parser and the message refer to each other, which would keep both until a garbage collection.
        message.parser = None
        return self._reusable and message.complete and message.keep_alive and self.stream.is_quiet

    def _parse(self, data: bytes) -> None:
        message = self._message
        if not data:
            if not message.ends_with_connection():
                raise ServerDisconnectedError
            message.complete = True
        elif message.parser is None:
            raise InvalidReplyError
        else:
            try:
                message.parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                self.stream.unread(data[upgrade.args[0] :])
                message.complete, self._reusable = True, False
            except httptools.HttpParserError:
                # Bytes after a complete reply spoil only the connection.
                self._reusable = False
                if not message.complete:
                    raise InvalidReplyError from None


class ConnectionPool:
    """The connections to one server's address that were made with one set of certificates."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._url = URL(access.server)
        self._prefix = self._url.raw_path.rstrip("/")
        self._host = self._url.host_port_subcomponent
        self._scratch = memoryview(bytearray(_BUFFER_BYTES))
        # The connection that was used last is on the right, and is taken first.
        self._idle: deque[tuple[float, ByteStream]] = deque()
        self._closed = False

    def matches(self, access: Access) -> bool:
        ours = self._access
        return (ours.server, ours.tls, ours.server_name) == (access.server, access.tls, access.server_name)

    async def send(self, request: Request, credentials: Headers, waiting: set[ByteStream]) -> Reply:
        """Send the request, and return its reply, which the caller must `release`.

        The connection is in `waiting` until the reply's head has come, so that the caller can abort it.
        """
        data = self._encode_head(request, credentials) + request.body
        # After a failed upgrade, the API server may have left the connection joined to a kubelet.
        reusable = not (request.small_buffers or "Upgrade" in dict(request.headers))
        try:
            if reusable and (stream := self._take_idle()):
                try:
                    return await _exchange(Reply(stream, request.timeout, reusable), data, waiting)
                except OSError as error:
                    if isinstance(error, TimeoutError) or request.method not in _IDEMPOTENT_METHODS:
                        raise
            stream = await self._connect(request.small_buffers)
            return await _exchange(Reply(stream, request.timeout, reusable), data, waiting)
        except (OSError, InvalidReplyError) as error:
            # The error's own text might quote what was sent or received.
            raise TransportError(type(error).__name__) from None

    def release(self, reply: Reply) -> None:
        if reply.finish() and not self._closed:
            self._idle.append((time.monotonic(), reply.stream))
        else:
            reply.stream.abort()

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop()[1].abort()

    def _encode_head(self, request: Request, credentials: Headers) -> bytes:
        lines = [f"{request.method} {self._prefix}{request.target} HTTP/1.1", f"Host: {self._host}"]
        lines += [f"{name}: {value}" for name, value in (*request.headers, *credentials)]
        if request.body or request.method != "GET":
            lines.append(f"Content-Length: {len(request.body)}")
        if not (_TARGET.fullmatch(request.target) and "".join(lines).isprintable()):
            raise ValueError("a request's target or header holds a character that would end it")
        return "\r\n".join([*lines, "\r\n"]).encode()

    def _take_idle(self) -> ByteStream | None:
        while self._idle and self._idle[0][0] < time.monotonic() - IDLE_SECONDS:
            self._idle.popleft()[1].abort()
        while self._idle:
            if (stream := self._idle.pop()[1]).is_quiet:
                return stream
            stream.abort()
        return None

    async def _connect(self, small_buffers: bool) -> ByteStream:
        host, port = self._url.raw_host, self._url.port
        if not (host and port):
            raise TransportError("InvalidURL")
        stream = ByteStream(self._scratch[:_SMALL_BUFFER_BYTES] if small_buffers else self._scratch)
        async with asyncio.timeout(_CONNECT_SECONDS):
            await asyncio.get_running_loop().create_connection(lambda: stream, host, port)
            if self._url.scheme == "https":
                try:
                    await stream.start_tls(self._access.tls, self._access.server_name or host.rstrip("."))
                except BaseException:
                    stream.abort()
                    raise
        return stream


async def _exchange(reply: Reply, request: bytes, waiting: set[ByteStream]) -> Reply:
    waiting.add(reply.stream)
    try:
        reply.stream.write(request)
        await reply.read_head()
    except BaseException:
        reply.finish()
        reply.stream.abort()
        raise
    finally:
        waiting.discard(reply.stream)
    return reply
