"""The `paddle-controller` command."""

import secrets
import socket
from pathlib import Path

import click

from paddle_controller import manager
from paddle_controller.base import (
    address_ranges,
    datasets,
    dns_settings,
    package_index,
    pod_settings,
    volume_options,
)
from paddle_controller.base.settings import Network, Settings
from paddle_controller.base.volumes import Volume
from paddle_controller.scheduler import recent_use
from paddle_controller.scheduler.model import Timing
from paddle_core import __version__, cli_errors, names
from paddle_core.kube import monitoring, server_process
from paddle_core.kube.cluster_credentials import Credentials


def _read_label_key(text: str) -> str:
    if text and not names.is_label_key(text):
        raise ValueError("must be a label's key, such as topology.kubernetes.io/zone")
    return text


@click.command(
    cls=cli_errors.Main,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
        "auto_envvar_prefix": "PADDLE",
    },
)
@click.version_option(__version__)
@server_process.kubeconfig_option
@server_process.datacenter_option
@server_process.storage_option
@volume_options.volume_option
@volume_options.mount_option
@datasets.option
@pod_settings.options
@package_index.option
@click.option("--uid", type=click.IntRange(1, 2**31 - 1), default=10000, help="The user that jobs run as.")
@click.option(
    "--egress",
    type=address_ranges.read,
    metavar="CIDR",
    multiple=True,
    help="A range that jobs may connect to. 0.0.0.0/0 means the internet, with no private range. Repeatable.",
)
@click.option(
    "--egress-except",
    type=address_ranges.read,
    metavar="CIDR",
    multiple=True,
    help="A range to keep closed inside those, such as the storage servers'. Repeatable.",
)
@dns_settings.options
@click.option(
    "--bind-seconds",
    type=click.IntRange(min=2),
    default=60,
    help="A job whose pods do not all have a node by then goes back to waiting.",
)
@click.option(
    "--patience-seconds",
    type=click.IntRange(min=0),
    default=300,
    help="How long a waiting job may be passed by younger ones.",
)
@click.option(
    "--cooldown-seconds",
    type=click.IntRange(min=0),
    default=300,
    help="How long a job runs before it is restarted to grow, or to even out the shares.",
)
@click.option(
    "--min-run-seconds",
    type=click.IntRange(min=1),
    default=int(Timing().min_run_seconds),
    help="How long a preemptible job runs before it is preempted for anything but a guarantee.",
)
@click.option(
    "--half-life-seconds",
    type=click.IntRange(0, 365 * 24 * 3600),
    default=recent_use.HALF_LIFE_SECONDS,
    help="How long it takes a namespace's past use to count half as much. 0 remembers none.",
)
@click.option(
    "--topology-label",
    type=_read_label_key,
    default="",
    metavar="KEY",
    help="The node label that names a rack or a zone. A job's pods stay in one where they can.",
)
@click.option(
    "--autoscale/--no-autoscale",
    help="Show the demand of jobs that wait for nodes to the cluster autoscaler or Karpenter.",
)
@click.option(
    "--identity", help="This process's name in the leader election. No two that run at once may share one."
)
@server_process.metrics_port_option
@server_process.metrics_host_option
@click.option(
    "--namespace-metrics/--no-namespace-metrics",
    help="Add metrics by namespace. Whoever can reach the metrics port then sees the tenants' names.",
)
@server_process.log_format_option
def main(
    kubeconfig: Path | None,
    datacenter: str,
    storage_dir: Path,
    volume: Volume,
    mount_option: tuple[str, ...],
    dataset: tuple[datasets.Dataset, ...],
    runtime_class: dict[str, str],
    pod_label: dict[str, str],
    pod_annotation: dict[str, str],
    package_index: str,
    uid: int,
    egress: tuple[Network, ...],
    egress_except: tuple[Network, ...],
    dns: dns_settings.DnsSettings,
    bind_seconds: int,
    patience_seconds: int,
    cooldown_seconds: int,
    min_run_seconds: int,
    half_life_seconds: int,
    topology_label: str,
    autoscale: bool,
    identity: str | None,
    metrics_port: int | None,
    metrics_host: str,
    namespace_metrics: bool,
    log_format: str,
) -> None:
    """The PaddleCloud controller, which turns accounts into namespaces and jobs into pods."""
    volume = volume_options.combine(volume, mount_option)
    address_ranges.check_egress(egress, egress_except, volume.server_addresses)
    closed = (*egress_except, *volume.server_addresses)
    settings = Settings(
        datacenter,
        storage_dir,
        volume,
        uid,
        egress,
        closed,
        bind_seconds,
        patience_seconds,
        cooldown_seconds,
        dns=dns,
        topology_label=topology_label,
        pods=pod_settings.PodSettings(runtime_class, pod_label, pod_annotation),
        datasets=dataset,
        package_index=package_index,
        autoscale=autoscale,
        namespace_metrics=namespace_metrics,
        half_life_seconds=half_life_seconds,
        min_run_seconds=min_run_seconds,
    )
    identity = identity or f"{socket.gethostname()}-{secrets.token_hex(4)}"
    monitor = monitoring.Address(metrics_host, metrics_port)
    server_process.run(manager.run(Credentials(kubeconfig), identity, settings, monitor), log_format)
