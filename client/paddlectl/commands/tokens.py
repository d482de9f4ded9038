"""`paddlectl token`, for one's own tokens, and `paddlectl admin token`, for any user's."""

import click

from paddlecloud.admin import Admin
from paddlecloud.tokens import TOKEN_ID, Tokens
from paddlectl import options, terminal


def _parse_lifetime(_: click.Context, __: click.Parameter, text: str) -> int:
    if (seconds := options.parse_lifetime(text)) is None:
        raise click.BadParameter("give a number and a unit, such as 12h or 30d")
    return seconds


def _check_id(_: click.Context, __: click.Parameter, text: str) -> str:
    if not TOKEN_ID.fullmatch(text):
        raise click.BadParameter("give the ten characters that `token list` shows")
    return text


lifetime = click.option(
    "--expires",
    "seconds",
    default="90d",
    show_default=True,
    metavar="TIME",
    callback=_parse_lifetime,
    help="How long the token lasts, such as 12h; at most 366d.",
)
_note = click.option("--note", default="", help="What it is for.")
_kubeconfig_out = click.option(
    "--kubeconfig-out", is_flag=True, help="Print a kubeconfig that holds the token."
)
_token_id = click.argument("token_id", metavar="ID", callback=_check_id)


@click.group("token", cls=options.Group)
def own_token() -> None:
    """Manage your own tokens, for scripts and CI.

    To create or revoke one, sign in with your password first.
    """


@own_token.command("create")
@lifetime
@_note
@_kubeconfig_out
def create_own(seconds: int, note: str, kubeconfig_out: bool) -> None:
    """Print a new token. It is shown only once."""
    _create(Tokens(options.connect()), seconds, note, kubeconfig_out)


@own_token.command("list")
@options.output
def list_own(output: str | None) -> None:
    """List your tokens."""
    _list(Tokens(options.connect()), output)


@own_token.command("revoke")
@_token_id
def revoke_own(token_id: str) -> None:
    """Revoke one token, and end the streams that it opened."""
    _revoke(Tokens(options.connect()), token_id)


@click.group("token", cls=options.Group)
def user_token() -> None:
    """Manage a user's tokens."""


@user_token.command("create")
@click.argument("user")
@lifetime
@_note
@_kubeconfig_out
def create_for_user(user: str, seconds: int, note: str, kubeconfig_out: bool) -> None:
    """Print a new token for USER. It is shown only once."""
    _create(Admin(options.connect()).tokens(user), seconds, note, kubeconfig_out)


@user_token.command("list")
@click.argument("user")
@options.output
def list_for_user(user: str, output: str | None) -> None:
    """List the tokens of USER."""
    _list(Admin(options.connect()).tokens(user), output)


@user_token.command("revoke")
@click.argument("user")
@_token_id
def revoke_for_user(user: str, token_id: str) -> None:
    """Revoke one token, and end the streams that it opened."""
    _revoke(Admin(options.connect()).tokens(user), token_id)


def _create(tokens: Tokens, seconds: int, note: str, kubeconfig_out: bool) -> None:
    new = tokens.create(seconds=seconds, note=note)
    click.echo(new.kubeconfig if kubeconfig_out else f"{new.token}\n", nl=False)
    terminal.note(f"Token {new.id} of {new.name} expires at {terminal.format_time(new.expires)}.")


def _list(tokens: Tokens, output: str | None) -> None:
    terminal.listing(
        tokens.list(),
        output,
        ("ID", "CREATED", "EXPIRES", "NOTE"),
        lambda token: (token.id, *map(terminal.format_time, (token.created, token.expires)), token.note),
    )


def _revoke(tokens: Tokens, token_id: str) -> None:
    tokens.revoke(token_id)
    click.echo(f"token {token_id} revoked")
