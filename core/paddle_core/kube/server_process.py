"""What the servers share as processes: their log, their common flags, their event loop and their signals."""

import asyncio
import json
import logging
import signal
import sys
from collections.abc import Coroutine
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
import uvloop

from paddle_core import formatting, names
from paddle_core.kube.api import ApiError, UnreachableError
from paddle_core.kube.cluster_credentials import CredentialsError


class TextFormatter(logging.Formatter):
    """Writes each record as one line, so that no text that a user chose can pass for another record."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return formatting.escape_controls(super().format(record))


class JsonFormatter(logging.Formatter):
    """Writes each record as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return json.dumps(fields, separators=(",", ":"))


LOG_FORMATS = {"text": TextFormatter, "json": JsonFormatter}


def _configure_logging(log_format: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(LOG_FORMATS[log_format]())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)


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

metrics_host_option = click.option(
    "--metrics-host", default="127.0.0.1", help="The address for that port; :: is all, IPv4 and IPv6."
)

log_format_option = click.option(
    "--log-format",
    type=click.Choice(list(LOG_FORMATS)),
    default="text",
    help="The format of the log on standard error.",
)


def _check_datacenter(_: click.Context, __: click.Parameter, value: str) -> str:
    if not names.is_dns_label(value):
        raise click.BadParameter("use lower-case letters, digits and '-'")
    return value


datacenter_option = click.option(
    "--datacenter",
    default="main",
    callback=_check_datacenter,
    help="Users see the volume at /pfs/DATACENTER.",
)


def run(main: Coroutine[Any, Any, None], log_format: str = "text") -> None:
    """Run `main` to its end. SIGTERM and SIGINT cancel it."""
    _configure_logging(log_format)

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
