"""How a server runs: its log, its event loop and its end."""

import asyncio
import signal
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

import click
import uvloop

from paddle_core import names
from paddle_core.kube import log_format
from paddle_core.kube.api import ApiError, UnreachableError
from paddle_core.kube.cluster_credentials import CredentialsError

kubeconfig_option = click.option(
    "--kubeconfig",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Cluster credentials. Default: $KUBECONFIG, else the pod's ServiceAccount, else ~/.kube/config.",
)

storage_option = click.option(
    "--storage-dir",
    type=click.Path(exists=True, file_okay=False, writable=True, resolve_path=True, path_type=Path),
    required=True,
    help="Where the shared volume is mounted for this process.",
)

metrics_port_option = click.option(
    "--metrics-port",
    type=click.IntRange(1, 65535),
    help="Serve /metrics, /livez and /readyz on this port, over plain HTTP. Default: off.",
)

metrics_host_option = click.option("--metrics-host", default="127.0.0.1", help="The address for that port.")

log_format_option = click.option(
    "--log-format",
    type=click.Choice(list(log_format.FORMATS)),
    default="text",
    help="Of the log on standard error.",
)


def _datacenter(_: click.Context, __: click.Parameter, value: str) -> str:
    if not names.is_dns_label(value):
        raise click.BadParameter("use lower-case letters, digits and '-'")
    return value


datacenter_option = click.option(
    "--datacenter", default="main", callback=_datacenter, help="Users see the volume at /pfs/DATACENTER."
)


def run(main: Coroutine[Any, Any, None], form: str = "text") -> None:
    """Runs `main` to its end. SIGTERM and SIGINT cancel it."""
    log_format.configure(form)

    async def until_stopped() -> None:
        task = asyncio.ensure_future(main)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    try:
        uvloop.run(until_stopped())
    except (ApiError, CredentialsError, UnreachableError) as error:
        raise click.ClickException(str(error)) from None
