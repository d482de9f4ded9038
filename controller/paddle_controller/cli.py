"""The `paddle-controller` command."""

import ipaddress
from pathlib import Path

import click

from paddle_controller import controlling
from paddle_controller.tenants.networks import Network
from paddle_core import __version__
from paddle_core.kube import running
from paddle_core.kube.credentials import Credentials


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
@running.kubeconfig_option
@click.option(
    "--egress",
    type=ipaddress.ip_network,
    metavar="CIDR",
    multiple=True,
    help="A range that jobs may connect to. 0.0.0.0/0 means the internet, with no private range. Repeatable.",
)
@click.option(
    "--egress-except",
    type=ipaddress.ip_network,
    metavar="CIDR",
    multiple=True,
    help="A range to keep closed inside those, such as the storage servers'. Repeatable.",
)
def main(kubeconfig: Path | None, egress: tuple[Network, ...], egress_except: tuple[Network, ...]) -> None:
    """The PaddleCloud controller, which turns accounts into namespaces."""
    running.run(controlling.control(Credentials(kubeconfig), egress, egress_except))
