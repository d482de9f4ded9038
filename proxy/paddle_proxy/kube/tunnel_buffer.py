"""Copies bytes between two upgraded connections, no faster than either end takes them."""

import asyncio
from collections import deque

from aiohttp.abc import AbstractStreamWriter

# Past this, the sender's socket is no longer read, so TCP itself slows the sender down.
_HELD_BYTES = 256 * 1024


class Inlet:
    """Stands where aiohttp expects a WebSocket's frame parser, and keeps the bytes as they came."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        # A paused TLS transport reads ahead, and uvloop drops what it has read ahead when the peer closes.
        if limit_reading_ahead := getattr(transport, "set_read_buffer_limits", None):
            limit_reading_ahead(1, 0)
        self._chunks: deque[bytes] = deque()
        self._held = 0
        self._ended = False
        self._wakeup = asyncio.Event()

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        self._chunks.append(bytes(data))
        self._held += len(data)
        self._wakeup.set()
        if self._held > _HELD_BYTES:
            self._transport.pause_reading()
        return False, b""

    def feed_eof(self) -> None:
        self._ended = True
        self._wakeup.set()

    async def pour(self, writer: AbstractStreamWriter) -> None:
        """Returns once this side has closed, and all that it sent is passed on."""
        while self._chunks or not self._ended:
            if not self._chunks:
                self._wakeup.clear()
                await self._wakeup.wait()
                continue
            data = self._chunks.popleft()
            await writer.write(data)
            await writer.drain()
            self._held -= len(data)
            if self._held <= _HELD_BYTES < self._held + len(data) and not self._ended:
                self._transport.resume_reading()
