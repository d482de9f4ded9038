"""`paddlectl credential`, the exec credential plugin that kubectl runs."""

import contextlib
import time

import click

from paddle_core import kubeconfigs
from paddlecloud.config import datacenters, settings
from paddlecloud.connection import Connection, route
from paddlecloud.errors import Refused, Unreachable
from paddlectl import options, terminal


@click.command(cls=options.Command)
@click.option("--server", required=True, metavar="URL", help="The server that you signed in to.")
@click.option("--user", required=True, metavar="NAME", help="Your name there.")
def credential(server: str, user: str) -> None:
    """Give kubectl the token of a single sign-on.

    The kubeconfig that `paddlectl login --sso` writes runs this command. It prints an ExecCredential.
    """
    with Connection(settings.for_plugin(datacenters.location(), server, user)) as connection:
        connection.sso_token()
        # kubectl never tells a plugin that its token was refused. This call finds that out, and renews it.
        with contextlib.suppress(Refused, Unreachable):
            connection.call("GET", route("me"))
        stored = connection.sso_token()
    status = {"token": stored.token}
    if grant := stored.sso:
        until = grant.renew_at if grant.renew_at > time.time() else grant.expires
        status["expirationTimestamp"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(until))
    terminal.dump({"apiVersion": kubeconfigs.PLUGIN_API, "kind": "ExecCredential", "status": status}, "json")
