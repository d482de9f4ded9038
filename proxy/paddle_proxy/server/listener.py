"""The proxy's listening socket.

The listener accepts connections itself, so that it can refuse one before its TLS handshake costs anything,
and can give each the newest certificate.
"""

import asyncio
import contextlib
import logging
import resource
import socket
import ssl
from collections import Counter
from collections.abc import Callable

from aiohttp import web

from paddle_proxy.base import client_addresses, metrics
from paddle_proxy.base.aiohttp_internals import HttpProtocol
from paddle_proxy.base.rate_limits import Throttle
from paddle_proxy.server.client_connection import Connection, Timeouts
from paddle_proxy.server.request_pipeline import RequestPipeline
from paddle_proxy.services.proxy_settings import Settings

logger = logging.getLogger(__name__)

_MAX_CONNECTIONS = 8192
# A handshake takes about a millisecond of the one thread that serves everybody.
_HANDSHAKES_PER_SECOND = 200
# An ID token of Entra ID with its 200 groups has 12 KiB, and one with the 500 that we accept has 27 KiB.
_MAX_HEADER_BYTES = 32 * 1024


def _count_allowed_connections() -> int:
    """Raise the limit on descriptors. A connection may need three: its own, one upstream and a file's."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _MAX_CONNECTIONS if allowed == resource.RLIM_INFINITY else min(_MAX_CONNECTIONS, allowed // 3)


class Listener:
    def __init__(
        self,
        pipeline: RequestPipeline,
        tls: Callable[[], ssl.SSLContext],
        settings: Settings,
        timeouts: Timeouts,
    ) -> None:
        # Cancelling the handler is what ends the upstream watch when its client leaves.
        self._server = web.Server(self._handle, handler_cancellation=True)
        self._pipeline = pipeline
        self._tls = tls
        self._settings = settings
        self._timeouts = timeouts
        self._max_connections = _count_allowed_connections()
        self._sockets: set[socket.socket] = set()
        self._by_source: Counter[str] = Counter()
        rate = max(_HANDSHAKES_PER_SECOND, settings.rate * 2)
        self._handshake_rate = Throttle(rate, burst=rate * 5)
        self._requests_in_flight = 0
        self._handshakes: set[asyncio.Task[None]] = set()
        metrics.CONNECTIONS.set_function(lambda: len(self._sockets))

    async def accept(self, listening: socket.socket) -> None:
        """Accept until cancelled. Cancelling closes the port, and leaves the connections open."""
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        with listening:
            listening.setblocking(False)
            while True:
                try:
                    accepted, address = listening.accept()
                except BlockingIOError:
                    readable.clear()
                    loop.add_reader(listening.fileno(), readable.set)
                    try:
                        await readable.wait()
                    finally:
                        loop.remove_reader(listening.fileno())
                except ConnectionError:
                    pass
                except OSError as error:
                    logger.error("cannot accept a connection: %s", error.strerror)
                    await asyncio.sleep(1)
                else:
                    self._admit(accepted, address[0])
                    await asyncio.sleep(0)

    async def finish(self, seconds: float) -> None:
        """Wait up to `seconds` for the requests in flight. aiohttp's shutdown would stop reading them."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._requests_in_flight:
                    await asyncio.sleep(0.02)

    async def close(self) -> None:
        for task in self._handshakes:
            task.cancel()
        await asyncio.gather(*self._handshakes, return_exceptions=True)
        runner = web.ServerRunner(self._server, shutdown_timeout=0.25)
        await runner.setup()
        await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        connection = request.transport and request.transport.get_protocol()
        if not isinstance(connection, Connection):
            # The client has left, and aiohttp is about to cancel this handler.
            return await self._pipeline(request)
        connection.begin_request(request)
        self._requests_in_flight += 1
        try:
            response = await self._pipeline(request)
            # aiohttp would write the response after we return, but the request is in flight until then.
            try:
                await response.prepare(request)
                await response.write_eof()
            except ConnectionError:
                response.force_close()
            return response
        finally:
            self._requests_in_flight -= 1
            connection.end_request()

    def _admit(self, accepted: socket.socket, peer: str) -> None:
        source = client_addresses.block(peer)
        over_limit = not client_addresses.is_trusted(peer, self._settings.trusted_proxies) and (
            self._by_source[source] >= self._settings.max_connections or self._handshake_rate.take(source)
        )
        if over_limit or len(self._sockets) >= self._max_connections:
            metrics.LIMITED.labels("connections").inc()
            accepted.close()
            return
        self._sockets.add(accepted)
        self._by_source[source] += 1
        task = asyncio.create_task(self._start_connection(accepted, source))
        self._handshakes.add(task)
        task.add_done_callback(self._handshakes.discard)

    async def _start_connection(self, accepted: socket.socket, source: str) -> None:
        def release() -> None:
            if accepted in self._sockets:
                self._sockets.remove(accepted)
                self._by_source[source] -= 1
                if not self._by_source[source]:
                    del self._by_source[source]

        try:
            accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            http = HttpProtocol(
                self._server,
                self._pipeline.malformed,
                access_log=None,
                auto_decompress=False,
                max_field_size=_MAX_HEADER_BYTES,
                keepalive_timeout=self._timeouts.idle,
            )
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: Connection(http, self._timeouts, release),
                accepted,
                ssl=self._tls(),
                ssl_handshake_timeout=self._timeouts.handshake,
                # A connection that is closed as idle may still hold the end of an answer for a slow reader.
                ssl_shutdown_timeout=self._timeouts.reader,
            )
        except OSError:
            release()
