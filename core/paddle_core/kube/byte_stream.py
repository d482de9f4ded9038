"""A TCP or TLS connection that is read only as fast as its reader takes the bytes.

TLS runs here on `ssl.MemoryBIO`, because the event loop's own TLS transport has two faults for a relay.
It reads ahead while it is paused, and drops those bytes when the peer closes. Its buffers also stay as large
as its largest read, up to 256 KiB, which is too much for thousands of watches.
"""

import asyncio
import ssl
from typing import cast

# The most plain text that one TLS record holds.
_RECORD_BYTES = 2**14


class ByteStream(asyncio.BufferedProtocol):
    """One task may read while another writes.

    The size of `scratch` bounds each read from the socket, and the socket is left unread while more than that
    waits for the reader. Streams may share one `scratch`, since each empties it before it returns.
    """

    def __init__(self, scratch: memoryview) -> None:
        self._scratch = scratch
        self._transport: asyncio.Transport
        self._tls: ssl.SSLObject | None = None
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._chunks: list[bytes] = []
        self._unread_bytes = 0
        self._ended = False
        self._error: Exception | None = None
        self._readable: asyncio.Future[None] | None = None
        self._writable: asyncio.Future[None] | None = None

    @property
    def is_quiet(self) -> bool:
        """Whether the connection is open and has no unread bytes."""
        return not (self._ended or self._chunks)

    async def start_tls(self, context: ssl.SSLContext, server_name: str) -> None:
        """Do the handshake, which checks the server's certificate as `context` demands."""
        tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=server_name)
        while True:
            try:
                tls.do_handshake()
                break
            except ssl.SSLWantReadError:
                self._flush_tls()
            if not (data := await self.read()):
                raise ConnectionResetError
            self._incoming.write(data)
        self._tls = tls
        self._decrypt(tls)

    async def read(self, timeout: float | None = None) -> bytes:
        """Return the bytes that have arrived, or b"" at the end. Raise TimeoutError after a long silence."""
        if self.is_quiet:
            loop = asyncio.get_running_loop()
            self._readable = loop.create_future()
            timer = None if timeout is None else loop.call_later(timeout, self.abort, TimeoutError())
            try:
                await self._readable
            finally:
                if timer:
                    timer.cancel()
        if not self._chunks and self._error:
            raise self._error
        data = b"".join(self._chunks)
        if self._unread_bytes > len(self._scratch) and not self._ended:
            self._transport.resume_reading()
        self._chunks.clear()
        self._unread_bytes = 0
        return data

    def unread(self, data: bytes) -> None:
        """Put bytes back, so that the next read starts with them."""
        if data:
            self._chunks.insert(0, data)

    def write(self, data: bytes) -> None:
        if self._ended:
            raise ConnectionResetError
        if self._tls:
            self._tls.write(data)
            data = self._outgoing.read()
        self._transport.write(data)

    async def drain(self) -> None:
        """Wait until the peer has taken most of what was written."""
        if self._writable:
            await asyncio.shield(self._writable)

    def abort(self, error: Exception | None = None) -> None:
        """Close at once, since a polite close would wait for a peer that may be gone. Reads raise `error`."""
        self._end(error)
        self._transport.abort()

    # The event loop calls the methods below.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._scratch

    def buffer_updated(self, nbytes: int) -> None:
        if self._tls:
            self._incoming.write(self._scratch[:nbytes])
            self._decrypt(self._tls)
        else:
            self._add_chunk(bytes(self._scratch[:nbytes]))

    def eof_received(self) -> None:
        self._end(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._end(exc)
        self.resume_writing()

    def pause_writing(self) -> None:
        self._writable = asyncio.get_running_loop().create_future()

    def resume_writing(self) -> None:
        _wake(self._writable)
        self._writable = None

    def _decrypt(self, tls: ssl.SSLObject) -> None:
        try:
            while data := tls.read(_RECORD_BYTES):
                self._add_chunk(data)
            self.abort()
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError as error:
            self.abort(error)
        # TLS may owe the peer an answer of its own, as at the end of the handshake.
        self._flush_tls()

    def _flush_tls(self) -> None:
        if self._outgoing.pending and not self._ended:
            self._transport.write(self._outgoing.read())

    def _add_chunk(self, data: bytes) -> None:
        self._chunks.append(data)
        self._unread_bytes += len(data)
        if self._unread_bytes > len(self._scratch):
            self._transport.pause_reading()
        _wake(self._readable)

    def _end(self, error: Exception | None) -> None:
        if not self._ended:
            self._ended, self._error = True, error
            _wake(self._readable)


def _wake(waiter: asyncio.Future[None] | None) -> None:
    if waiter and not waiter.done():
        waiter.set_result(None)
