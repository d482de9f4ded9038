"""One client's connection, and how long it may hold its place while it does nothing."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web

from paddle_proxy.base import metrics


@dataclass(frozen=True)
class Timeouts:
    """In seconds."""

    handshake: float = 10
    # For the whole head of a request: from the handshake, or on a used connection from its first byte.
    headers: float = 10
    # Longer than the 60 s of nginx and the 90 s of client-go, so that the other side closes first.
    idle: float = 120
    # As for a download. A person may be reading in a pager.
    reader: float = 600


class Connection(web.RequestHandler):
    def __init__(
        self,
        server: web.Server,
        patience: Timeouts,
        malformed: Callable[[web.BaseRequest], web.StreamResponse],
        on_close: Callable[[], None],
    ) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            keepalive_timeout=patience.idle,
        )
        self._patience = patience
        self._malformed = malformed
        self._on_close = on_close
        self._head_timer: asyncio.TimerHandle | None = None
        self._reader_timer: asyncio.TimerHandle | None = None

    @property
    def busy(self) -> bool:
        """A request has come, and its answer has not all been written."""
        return self._request_in_progress or bool(self._messages)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._head_timer = self._loop.call_later(self._patience.headers, self._cut, "slow-headers")

    def data_received(self, data: bytes) -> None:
        heads = self._request_count
        super().data_received(data)
        if self._request_count != heads:
            if self._head_timer:
                self._head_timer.cancel()
                self._head_timer = None
        elif data and not self._head_timer and self._waiter and not self._waiter.done():
            self._head_timer = self._loop.call_later(self._patience.headers, self._cut, "slow-headers")

    def pause_writing(self) -> None:
        super().pause_writing()
        self._reader_timer = self._loop.call_later(self._patience.reader, self._cut, "slow-reader")

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._reader_timer:
            self._reader_timer.cancel()

    def connection_lost(self, exc: BaseException | None) -> None:
        for timer in filter(None, (self._head_timer, self._reader_timer)):
            timer.cancel()
        self._on_close()
        super().connection_lost(exc)

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """aiohttp would log the offending line, which may be the one with the token."""
        response = self._malformed(request)
        response.force_close()
        return response

    def _cut(self, limit: str) -> None:
        if self.transport:
            metrics.LIMITED.labels(limit).inc()
            self.transport.abort()
