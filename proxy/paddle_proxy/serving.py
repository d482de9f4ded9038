"""The TLS listener in front of the gate."""

import asyncio
import contextlib
import logging
import ssl
from pathlib import Path

import click
from aiohttp import web

from paddle_core.kube.api import Api, ApiError, UnreachableError
from paddle_core.kube.credentials import Credentials
from paddle_proxy.auditing import AuditLog
from paddle_proxy.gate import Gate
from paddle_proxy.settings import Settings
from paddle_proxy.state import State
from paddle_proxy.storage import sweeping

logger = logging.getLogger(__name__)

# Time for a write that is under way to finish. Streams are cut, and their clients come back.
_SHUTDOWN_SECONDS = 2


class _Connection(web.RequestHandler):
    def __init__(self, server: web.Server, gate: Gate) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
        )
        self._gate = gate

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """aiohttp would log the offending line, which may be the one with the token."""
        response = self._gate.malformed(request)
        response.force_close()
        return response


class _Server(web.Server):
    def __init__(self, gate: Gate) -> None:
        # Cancelling the handler is what ends the upstream watch when its client leaves.
        super().__init__(gate, handler_cancellation=True)
        self._gate = gate

    def __call__(self) -> web.RequestHandler:
        return _Connection(self, self._gate)


def tls_context(certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError:
        raise click.ClickException(
            f"{certificate} and {key} are not a PEM certificate and its unencrypted key"
        ) from None
    return context


async def _warn_of_excess_rights(api: Api) -> None:
    review = {
        "spec": {"resourceAttributes": {"namespace": "kube-system", "verb": "create", "resource": "pods"}}
    }
    with contextlib.suppress(ApiError, UnreachableError):
        answer = await api.call("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)
        if answer["status"]["allowed"]:
            logger.warning(
                "these credentials can create pods in kube-system, so RBAC is no second wall;"
                " run the proxy as the ServiceAccount paddle-proxy"
            )


async def serve(
    credentials: Credentials,
    host: str,
    port: int,
    tls: ssl.SSLContext,
    audit_log: AuditLog,
    settings: Settings,
) -> None:
    await credentials.get()
    async with Api(credentials, "paddle-proxy") as api, (state := State(api)).watching() as watches:
        runner = web.ServerRunner(
            _Server(Gate(state, audit_log, settings)), shutdown_timeout=_SHUTDOWN_SECONDS
        )
        await runner.setup()
        watches.append(asyncio.create_task(sweeping.run(state.lanes, settings.storage_dir)))
        try:
            try:
                await web.TCPSite(runner, host, port, ssl_context=tls, backlog=1024).start()
            except OSError as error:
                raise click.ClickException(f"cannot listen on {host}:{port}: {error.strerror}") from None
            logger.info("listening on https://%s:%d", host, port)
            await _warn_of_excess_rights(api)
            for ended in (await asyncio.wait(watches, return_when=asyncio.FIRST_COMPLETED))[0]:
                ended.result()
        finally:
            state.close_streams()
            await runner.cleanup()
