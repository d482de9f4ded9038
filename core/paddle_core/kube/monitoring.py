"""The port for probes and Prometheus. It asks for no token, so by default nothing on it names a user."""

import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import click
import prometheus_client
from aiohttp import web
from aiohttp.typedefs import Handler

from paddle_core.kube import listen_sockets

# aiohttp would log the bytes of a bad request, and one sent here by mistake may hold a token.
_silent_logger = logging.Logger(__name__, logging.CRITICAL + 1)
_IDLE_SECONDS = 75

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class Address:
    host: str
    # None turns the port off.
    port: int | None


@contextlib.asynccontextmanager
async def serving(
    address: Address, why_not_ready: Callable[[], str], why_not_live: Callable[[], str] = str
) -> AsyncIterator[None]:
    """Serve /livez, /readyz and /metrics. They run on the server's own loop, so a stuck loop fails /livez."""
    if address.port is None:
        yield
        return

    def probe(why_not: Callable[[], str]) -> Handler:
        async def answer(_: web.Request) -> web.Response:
            reason = why_not()
            return web.Response(text=reason or "ok", status=503 if reason else 200)

        return answer

    async def metrics(_: web.Request) -> web.Response:
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=prometheus_client.generate_latest(), headers=headers)

    app = web.Application()
    for path, handler in (
        ("/livez", probe(why_not_live)),
        ("/readyz", probe(why_not_ready)),
        ("/metrics", metrics),
    ):
        app.router.add_get(path, handler)
    runner = web.AppRunner(
        app, access_log=None, logger=_silent_logger, keepalive_timeout=_IDLE_SECONDS, shutdown_timeout=0.5
    )
    await runner.setup()
    try:
        try:
            for listening in listen_sockets.bind(address.host, address.port):
                await web.SockSite(runner, listening).start()
        except OSError as error:
            place = listen_sockets.describe(address.host, address.port)
            raise click.ClickException(f"cannot serve metrics on {place}: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()
