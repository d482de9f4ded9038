"""One client's connection, and the timeouts that keep a stalled client from holding it open."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from aiohttp import StreamReader, web

from paddle_proxy.base import metrics


@dataclass(frozen=True)
class Timeouts:
    """How long a client may take over each step, in seconds."""

    handshake: float = 10
    # This covers the whole head of a request, from the handshake or, on a used connection, its first byte.
    headers: float = 10
    # This is longer than the 60 s of nginx and the 90 s of client-go, so that the other side closes first.
    idle: float = 120
    # A client may leave an answer unread for this long, as a person does who reads in a pager.
    reader: float = 600


class Connection(asyncio.Protocol):
    """Passes every event of a connection on to aiohttp's protocol, and aborts a client that is too slow."""

    def __init__(self, http: asyncio.Protocol, timeouts: Timeouts, on_close: Callable[[], None]) -> None:
        self._http = http
        self._timeouts = timeouts
        self._on_close = on_close
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.Transport
        self._answering = False
        self._last_body: StreamReader | None = None
        self._head_timer: asyncio.TimerHandle | None = None
        self._reader_timer: asyncio.TimerHandle | None = None

    def begin_request(self, request: web.BaseRequest) -> None:
        """Note that the head of a request has arrived."""
        self._answering, self._last_body = True, request.content
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None

    def end_request(self) -> None:
        """Note that the answer has been written."""
        self._answering = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._http.connection_made(transport)
        self._start_head_timer()

    def data_received(self, data: bytes) -> None:
        # After an early refusal the rest of the body still arrives, and that is not the next request.
        if not (self._answering or self._head_timer) and self._last_body and self._last_body.is_eof():
            self._start_head_timer()
        self._http.data_received(data)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def pause_writing(self) -> None:
        self._http.pause_writing()
        self._reader_timer = self._loop.call_later(self._timeouts.reader, self._abort, "slow-reader")

    def resume_writing(self) -> None:
        self._http.resume_writing()
        if self._reader_timer:
            self._reader_timer.cancel()

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in filter(None, (self._head_timer, self._reader_timer)):
            timer.cancel()
        self._on_close()
        self._http.connection_lost(exc)

    def _start_head_timer(self) -> None:
        self._head_timer = self._loop.call_later(self._timeouts.headers, self._abort, "slow-headers")

    def _abort(self, limit: str) -> None:
        metrics.LIMITED.labels(limit).inc()
        self._transport.abort()
