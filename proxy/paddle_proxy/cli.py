"""The `paddle-proxy` command."""

import ipaddress
from pathlib import Path

import click

from paddle_core import __version__, cli_errors, kubeconfigs
from paddle_core.kube import monitoring, server_process
from paddle_core.kube.api import Api
from paddle_core.kube.cluster_credentials import Credentials
from paddle_proxy.base.client_addresses import Network
from paddle_proxy.base.identities import SsoAccess
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.middleware.audit_log import AuditLog
from paddle_proxy.oidc import provider_options
from paddle_proxy.oidc.broker import Broker
from paddle_proxy.server import account_options, console_options, lifecycle
from paddle_proxy.server.tls_certificates import Certificates
from paddle_proxy.services import admin_bootstrap
from paddle_proxy.services.proxy_settings import ConsoleSettings, Settings

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group(
    cls=cli_errors.MainGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(__version__)
def main() -> None:
    """The PaddleCloud proxy, which stands between users and the Kubernetes API server."""


@main.command(context_settings={"auto_envvar_prefix": "PADDLE"})
@server_process.kubeconfig_option
@server_process.datacenter_option
@server_process.storage_option
@click.option("--host", default="127.0.0.1", help="The address to listen on; :: is all, IPv4 and IPv6.")
@click.option("--port", type=click.IntRange(1, 65535), default=8443, help="The port to listen on.")
@click.option("--tls-cert", type=_FILE, required=True, help="The certificate and its chain, as PEM.")
@click.option("--tls-key", type=_FILE, required=True, help="Its key, as PEM.")
@click.option("--client-ca-file", type=_FILE, help="Accept client certificates from these CAs.")
@provider_options.options
@console_options.options
@account_options.options
@click.option(
    "--audit-log", type=click.Path(dir_okay=False, path_type=Path), help="Default: standard output."
)
@click.option(
    "--rate",
    type=click.FloatRange(min=1),
    default=100,
    help="Requests a second for each user, with bursts of five times that.",
)
@click.option(
    "--max-requests",
    type=click.IntRange(min=1),
    default=Settings.max_requests,
    help="Requests under way for each user.",
)
@click.option(
    "--max-streams",
    type=click.IntRange(min=1),
    default=Settings.max_streams,
    help="Open watches, logs and tunnels for each user.",
)
@click.option(
    "--max-connections",
    type=click.IntRange(min=1),
    default=Settings.max_connections,
    help="Open connections from each address that is not a trusted proxy.",
)
@click.option(
    "--trusted-proxy",
    type=ipaddress.ip_network,
    metavar="CIDR",
    multiple=True,
    help="Believe X-Forwarded-For from this range, such as an Ingress's. Repeatable.",
)
@click.option(
    "--stale-seconds",
    type=click.IntRange(5, 3600),
    default=Settings.stale_seconds,
    help="Stop serving when the policy and accounts have not been confirmed for this long.",
)
@click.option(
    "--drain-seconds",
    type=click.IntRange(0, 3600),
    default=Settings.drain_seconds,
    help="After SIGTERM, serve this long while not ready. Requests under way then get as long again.",
)
# Only paddle-sandbox gives this.
@click.option("--simulated-nodes", is_flag=True, hidden=True)
@server_process.metrics_port_option
@server_process.metrics_host_option
@server_process.log_format_option
def serve(
    kubeconfig: Path | None,
    datacenter: str,
    storage_dir: Path,
    host: str,
    port: int,
    tls_cert: Path,
    tls_key: Path,
    client_ca_file: Path | None,
    oidc: provider_options.Provider | None,
    console: ConsoleSettings,
    sso: SsoAccess,
    audit_log: Path | None,
    rate: float,
    max_requests: int,
    max_streams: int,
    max_connections: int,
    trusted_proxy: tuple[Network, ...],
    stale_seconds: int,
    drain_seconds: int,
    simulated_nodes: bool,
    metrics_port: int | None,
    metrics_host: str,
    log_format: str,
) -> None:
    """Run the proxy."""
    watched = [tls_cert, tls_key, *filter(None, [client_ca_file])]
    tls = Certificates(lambda: lifecycle.tls_context(tls_cert, tls_key, client_ca_file), watched)
    try:
        log = AuditLog(audit_log)
    except OSError as error:
        raise click.ClickException(f"cannot open {audit_log}: {error.strerror}") from None
    settings = Settings(
        datacenter,
        storage_dir,
        rate,
        max_requests=max_requests,
        max_streams=max_streams,
        max_connections=max_connections,
        trusted_proxies=trusted_proxy,
        stale_seconds=stale_seconds,
        drain_seconds=drain_seconds,
        simulated_nodes=simulated_nodes,
        oidc=oidc,
        broker=Broker(oidc) if oidc else None,
        console=console,
        sso=sso,
    )
    monitor = monitoring.Address(metrics_host, metrics_port)
    server_process.run(
        lifecycle.serve(Credentials(kubeconfig), host, port, tls, log, settings, monitor), log_format
    )


@main.command("bootstrap-admin")
@click.argument("name")
@server_process.kubeconfig_option
@click.option("--server", required=True, metavar="URL", help="Where users reach the proxy.")
@click.option("--ca-file", type=_FILE, help="The CA of the proxy's certificate, unless it is a public one.")
def bootstrap_admin(name: str, kubeconfig: Path | None, server: str, ca_file: Path | None) -> None:
    """Make or recover the admin NAME, and print a kubeconfig for them.

    Run it with cluster credentials, while paddle-controller is running.
    """
    if not server.startswith("https://"):
        raise click.BadParameter("must start with https://", param_hint="--server")
    ca = console_options.read_ca(ca_file, "--ca-file")

    async def work() -> None:
        async with Api(Credentials(kubeconfig), "paddle-proxy") as api:
            token = await admin_bootstrap.bootstrap(api, name)
        click.echo(kubeconfigs.render(server.rstrip("/"), ca, name, token), nl=False)
        click.echo(
            f"{name} is an admin. This kubeconfig works for {admin_bootstrap.TOKEN_DAYS} days;"
            " to sign in after that, set a password with `paddlectl passwd`.",
            err=True,
        )

    try:
        server_process.run(work())
    except Refusal as refusal:
        raise click.ClickException(refusal.message) from None
    except TimeoutError:
        raise click.ClickException(
            "these credentials cannot read Secrets and ConfigMaps in paddle-system"
        ) from None
