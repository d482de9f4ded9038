"""`paddlectl admin token`."""

import re

import click

from paddle_core import kubeconfigs
from paddlectl import options, terminal
from paddlectl.http_client import Connection, Object, path


def _seconds(_: click.Context, __: click.Parameter, text: str) -> int:
    if (seconds := options.lifetime_seconds(text)) is None:
        raise click.BadParameter("give a number and a unit, such as 12h or 30d")
    return seconds


lifetime = click.option(
    "--expires",
    "seconds",
    default="90d",
    show_default=True,
    metavar="TIME",
    callback=_seconds,
    help="How long the token lasts, such as 12h; at most 366d.",
)


def print_kubeconfig(connection: Connection, issued: Object) -> None:
    settings = connection.settings
    click.echo(kubeconfigs.render(settings.server, settings.ca, issued["name"], issued["token"]), nl=False)


@click.group(cls=options.Group)
def token() -> None:
    """Manage a user's tokens."""


@token.command()
@options.account("user")
@lifetime
@click.option("--note", default="", help="What it is for.")
@click.option("--kubeconfig-out", is_flag=True, help="Print a kubeconfig that holds the token.")
def create(user: str, seconds: int, note: str, kubeconfig_out: bool) -> None:
    """Print a new token for USER. It is shown only once."""
    connection = options.connect()
    issued = connection.call("POST", path("users", user, "tokens"), {"seconds": seconds, "note": note})
    if kubeconfig_out:
        print_kubeconfig(connection, issued)
    else:
        click.echo(issued["token"])
    terminal.note(f"Token {issued['id']} of {user} expires at {terminal.moment(issued['expires'])}.")


@token.command("list")
@options.account("user")
@options.output
def list_tokens(user: str, output: str | None) -> None:
    """List the tokens of USER."""
    found = options.connect().call("GET", path("users", user, "tokens"))["items"]
    if output:
        terminal.data(found, output)
        return
    rows = (
        (one["id"], *map(terminal.moment, (one["created"], one["expires"])), one["note"]) for one in found
    )
    terminal.table(("ID", "CREATED", "EXPIRES", "NOTE"), rows)


@token.command()
@options.account("user")
@click.argument("token_id", metavar="ID")
def revoke(user: str, token_id: str) -> None:
    """Revoke one token, and end the streams that it opened."""
    # Anything else may be the token itself, which must not go into a URL.
    if not re.fullmatch(r"[0-9a-f]{10}", token_id):
        raise click.BadParameter("give the ten characters that `token list` shows", param_hint="ID")
    options.connect().call("DELETE", path("users", user, "tokens", token_id))
    click.echo(f"token {token_id} revoked")
