"""Accepts connections itself, to count each before its handshake and to give it the newest certificate."""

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
from paddle_proxy.base.rate_limits import Throttle
from paddle_proxy.server.client_connection import Connection, Timeouts
from paddle_proxy.server.request_pipeline import RequestPipeline
from paddle_proxy.services.proxy_settings import Settings

logger = logging.getLogger(__name__)

_MAX_CONNECTIONS = 8192
_BACKLOG = 1024
# A handshake takes about a millisecond of the one thread that serves everybody.
_HANDSHAKES_A_SECOND = 200


def bind(host: str, port: int) -> list[socket.socket]:
    """On each address of `host`. The empty host and `::` both mean IPv4 and IPv6."""
    found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    return [
        socket.create_server(address, family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::")
        for family, address in {(entry[0], entry[4]) for entry in found}
        if family != socket.AF_INET6 or len(found) == 1 or socket.has_dualstack_ipv6()
    ]


def _capacity() -> int:
    """A connection may need one more descriptor upstream, and a file's."""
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
        patience: Timeouts,
    ) -> None:
        # Cancelling the handler is what ends the upstream watch when its client leaves.
        self._server = web.Server(pipeline, handler_cancellation=True)
        self._pipeline = pipeline
        self._tls = tls
        self._settings = settings
        self._patience = patience
        self._capacity = _capacity()
        self._open: set[socket.socket] = set()
        self._by_source: Counter[str] = Counter()
        rate = max(_HANDSHAKES_A_SECOND, settings.rate * 2)
        self._arrivals = Throttle(rate, burst=rate * 5)
        self._handshakes: set[asyncio.Task[None]] = set()
        metrics.CONNECTIONS.set_function(lambda: len(self._open))

    async def accept(self, listening: socket.socket) -> None:
        """Until it is cancelled, which closes the port and leaves the connections."""
        loop, waiting = asyncio.get_running_loop(), asyncio.Event()
        with listening:
            listening.setblocking(False)
            while True:
                try:
                    accepted, address = listening.accept()
                except BlockingIOError:
                    waiting.clear()
                    loop.add_reader(listening.fileno(), waiting.set)
                    try:
                        await waiting.wait()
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
        """Waits that long for the requests under way. aiohttp's own way stops reading their bodies."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while any(isinstance(one, Connection) and one.busy for one in self._server.connections):
                    await asyncio.sleep(0.02)

    async def close(self) -> None:
        for task in self._handshakes:
            task.cancel()
        await asyncio.gather(*self._handshakes, return_exceptions=True)
        self._server.pre_shutdown()
        await self._server.shutdown(0.25)

    def _admit(self, accepted: socket.socket, peer: str) -> None:
        source = client_addresses.block(peer)
        crowded = not client_addresses.is_trusted(peer, self._settings.trusted_proxies) and (
            self._by_source[source] >= self._settings.max_connections or self._arrivals.take(source)
        )
        if crowded or len(self._open) >= self._capacity:
            metrics.LIMITED.labels("connections").inc()
            accepted.close()
            return
        self._open.add(accepted)
        self._by_source[source] += 1
        task = asyncio.create_task(self._greet(accepted, source))
        self._handshakes.add(task)
        task.add_done_callback(self._handshakes.discard)

    async def _greet(self, accepted: socket.socket, source: str) -> None:
        def release() -> None:
            if accepted in self._open:
                self._open.remove(accepted)
                self._by_source[source] -= 1
                if not self._by_source[source]:
                    del self._by_source[source]

        try:
            accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: Connection(self._server, self._patience, self._pipeline.malformed, release),
                accepted,
                ssl=self._tls(),
                ssl_handshake_timeout=self._patience.handshake,
                # A connection that is closed as idle may still hold the end of an answer for a slow reader.
                ssl_shutdown_timeout=self._patience.reader,
            )
        except OSError:
            release()
