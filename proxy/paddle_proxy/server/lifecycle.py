"""Wires the proxy together, starts it, and stops its parts in order."""

import asyncio
import contextlib
import logging
import ssl
import sys
from pathlib import Path

import click

from paddle_core.kube import listen_sockets, monitoring
from paddle_core.kube.api import Api, ApiError, UnreachableError
from paddle_core.kube.cluster_credentials import Credentials
from paddle_proxy.base import metrics
from paddle_proxy.middleware.audit_log import AuditLog
from paddle_proxy.server import garbage_collector
from paddle_proxy.server.client_connection import Timeouts
from paddle_proxy.server.listener import Listener
from paddle_proxy.server.request_pipeline import RequestPipeline
from paddle_proxy.server.tls_certificates import Certificates
from paddle_proxy.services import case_runner
from paddle_proxy.services.proxy_settings import Settings
from paddle_proxy.services.replica_state import State
from paddle_proxy.storage import partial_uploads

logger = logging.getLogger(__name__)

# A shutdown gives the requests under way at least this long.
_FINISH_SECONDS = 2


def tls_context(certificate: Path, key: Path, client_ca: Path | None = None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError:
        raise click.ClickException(
            f"{certificate} and {key} are not a PEM certificate and its unencrypted key"
        ) from None
    if client_ca:
        _accept_client_certificates(context, client_ca)
    return context


def _accept_client_certificates(context: ssl.SSLContext, authorities: Path) -> None:
    """Ask each client for a certificate, and accept one from these CAs only. A client may send none."""
    try:
        context.load_verify_locations(authorities)
    except OSError:
        raise click.ClickException(f"{authorities} holds no PEM certificate of a CA") from None
    context.verify_mode = ssl.CERT_OPTIONAL
    # An intermediate CA must work without its root, because the root would let in all of its other CAs.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN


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
    certificates: Certificates,
    audit_log: AuditLog,
    settings: Settings,
    monitor: monitoring.Address,
) -> None:
    await credentials.get()
    # After each system call the loop waits this long for a thread that is compiling. Python's own is 5 ms.
    sys.setswitchinterval(0.0002)
    metrics.TASKS.set_function(lambda: len(asyncio.all_tasks()))

    def why_not_ready() -> str:
        return state.why_not_ready() if audit_log.is_writable() else "the audit log cannot be written"

    async with (
        Api(credentials, "paddle-proxy") as api,
        (state := State(api, case_runner.run, settings.stale_seconds)).watching() as tasks,
        monitoring.serving(monitor, why_not_ready),
    ):
        pipeline = RequestPipeline(state, audit_log, settings)
        listener = Listener(pipeline, lambda: certificates.current, settings, Timeouts())
        place = listen_sockets.describe(host, port)
        try:
            sockets = listen_sockets.bind(host, port)
        except OSError as error:
            raise click.ClickException(f"cannot listen on {place}: {error.strerror}") from None
        ports = [asyncio.create_task(listener.accept(socket)) for socket in sockets]
        tasks.extend(ports)
        tasks.append(asyncio.create_task(partial_uploads.run(state.disks, settings.storage_dir)))
        tasks.append(asyncio.create_task(certificates.run()))
        tasks.append(asyncio.create_task(state.guests.run()))
        tasks.append(asyncio.create_task(garbage_collector.run(state)))
        logger.info("listening on https://%s", place)
        try:
            await _warn_of_excess_rights(api)
            for ended in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                ended.result()
        except asyncio.CancelledError:
            await _drain(state, listener, ports, settings.drain_seconds)
            raise
        finally:
            state.close_streams()
            await listener.close()


async def _drain(state: State, listener: Listener, ports: list[asyncio.Task[None]], seconds: int) -> None:
    """The watches on policy and accounts go on meanwhile. A second signal cuts this short."""
    logger.info("draining for %d s", seconds)
    state.draining = True
    # A Service goes on sending connections here until every node has heard.
    await asyncio.sleep(seconds)
    for port in ports:
        port.cancel()
    state.end_watches()
    await listener.finish(max(seconds, _FINISH_SECONDS))
