"""`paddlectl admin user` and `paddlectl admin team`."""

import sys
import time

import click

from paddle_core.problems import quote, suggest
from paddlectl import options, terminal
from paddlectl.commands.admin import user_tokens
from paddlectl.errors import Failure
from paddlectl.http_client import Connection, Object, path

_REMOVAL_SECONDS = 300

_password_stdin = click.option("--password-stdin", is_flag=True, help="Read a password from standard input.")
_yes = click.option("-y", "--yes", is_flag=True, help="Do not ask.")
_wait = click.option("--wait/--no-wait", default=True, help="Wait until the namespace is gone (the default).")


@click.group(cls=options.Group)
def user() -> None:
    """Manage users. Each has a namespace of their own name."""


@click.group(cls=options.Group)
def team() -> None:
    """Manage teams. A team is a namespace that the policy shares among users."""


@user.command("add")
@options.account("name")
@_password_stdin
@user_tokens.lifetime
def add_user(name: str, password_stdin: bool, seconds: int) -> None:
    """Add a user, wait for their namespace, and print their kubeconfig."""
    connection = options.connect()
    body = {"name": name, "password": _read_password() if password_stdin else "", "seconds": seconds}
    added = connection.call("POST", path("users"), body)
    user_tokens.print_kubeconfig(connection, added)
    terminal.note(f"Added {name}. This kubeconfig works until {terminal.moment(added['expires'])}.")
    for warning in added["warnings"]:
        terminal.warn(warning)


@user.command()
@options.account("name")
@click.option(
    "--email", default="", metavar="ADDRESS", help="Mail the link there, and later password resets."
)
def invite(name: str, email: str) -> None:
    """Add a user, and print a link at which they choose their password."""
    _print_link(path("invitations"), {"name": name, "email": email})


@user.command()
@options.account("name")
def reset(name: str) -> None:
    """Print a link at which a user chooses a new password."""
    _print_link(path("users", name, "password-link"), None)


def _print_link(route: str, body: Object | None) -> None:
    connection = options.connect()
    made = connection.call("POST", route, body)
    click.echo(terminal.plain(connection.settings.server + made["target"]))
    mailed = f" It was mailed to {made['mailed']}." if made["mailed"] else ""
    terminal.note(
        f"This link of {made['name']} works once, until {terminal.moment(made['expires'])}.{mailed}"
    )
    for warning in made["warnings"]:
        terminal.warn(warning)


@user.command("list")
@options.output
def list_users(output: str | None) -> None:
    """List users."""
    found = options.connect().call("GET", path("users"))["items"]
    if output:
        terminal.data(found, output)
        return

    def row(one: Object) -> tuple[object, ...]:
        roles = ", ".join(f"{_bare(link['role'])} in {link['namespace']}" for link in one["roles"])
        return one["name"], one["state"], one["tokens"], roles, one["namespace"]

    terminal.table(("NAME", "STATE", "TOKENS", "ROLES", "NAMESPACE"), map(row, found))


@user.command()
@options.account("name")
def disable(name: str) -> None:
    """Shut a user out at once. Their jobs keep running."""
    options.connect().call("PATCH", path("users", name), {"state": "disabled"})
    click.echo(f"user {name} disabled")


@user.command()
@options.account("name")
def enable(name: str) -> None:
    """Let a disabled user in again, with the tokens that they had."""
    options.connect().call("PATCH", path("users", name), {"state": "active"})
    click.echo(f"user {name} enabled")


@user.command()
@options.account("name")
@_password_stdin
def password(name: str, password_stdin: bool) -> None:
    """Set a user's password."""
    connection = options.connect()
    if password_stdin or not sys.stdin.isatty():
        text = _read_password()
    else:
        text = click.prompt("New password", hide_input=True, confirmation_prompt=True, err=True)
    connection.call("PATCH", path("users", name), {"password": text})
    click.echo(f"password of {name} set")


@user.command("remove")
@options.account("name")
@_yes
@_wait
def remove_user(name: str, yes: bool, wait: bool) -> None:
    """Remove a user, with their namespace, jobs and policy lines."""
    _remove("user", name, yes, wait)


@team.command("add")
@options.account("name")
def add_team(name: str) -> None:
    """Add a team, and wait for its namespace."""
    added = options.connect().call("POST", path("teams"), {"name": name})
    click.echo(f"team {name} added")
    terminal.note(
        f"To let someone in, add `g, USER, role:member, {name}` with `paddlectl admin policy edit`."
    )
    for warning in added["warnings"]:
        terminal.warn(warning)


@team.command("list")
@options.output
def list_teams(output: str | None) -> None:
    """List teams."""
    found = options.connect().call("GET", path("teams"))["items"]
    if output:
        terminal.data(found, output)
        return

    def row(one: Object) -> tuple[object, ...]:
        members = ", ".join(f"{link['name']} ({_bare(link['role'])})" for link in one["members"])
        return one["name"], one["state"], members, one["namespace"]

    terminal.table(("NAME", "STATE", "MEMBERS", "NAMESPACE"), map(row, found))


@team.command("remove")
@options.account("name")
@_yes
@_wait
def remove_team(name: str, yes: bool, wait: bool) -> None:
    """Remove a team, with its namespace, jobs and policy lines."""
    _remove("team", name, yes, wait)


def _bare(role: str) -> str:
    return role.removeprefix("role:")


def _read_password() -> str:
    try:
        text = sys.stdin.buffer.readline(8192).decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise Failure("the password on standard input is not UTF-8") from None
    if not text:
        raise Failure("standard input holds no password")
    return text


def _ids(connection: Connection, kind: str) -> dict[str, str]:
    return {one["name"]: one["id"] for one in connection.call("GET", path(f"{kind}s"))["items"]}


def _remove(kind: str, name: str, yes: bool, wait: bool) -> None:
    connection = options.connect()
    if name not in (known := _ids(connection, kind)):
        raise Failure(f"there is no {kind} {quote(name)}{suggest(name, known)}")
    if not yes:
        terminal.note(f"This deletes the namespace {name} with all its jobs, and the {kind}'s policy lines.")
        terminal.note(f"Type the {kind}'s name to go on (--yes skips this):")
        if sys.stdin.buffer.readline(256).strip() != name.encode():
            raise Failure("nothing was removed")
    # The name may have passed to another account while the question stood open.
    connection.call("DELETE", path(f"{kind}s", name), query={"id": known[name]})
    if not wait:
        click.echo(f"{kind} {name} is being removed")
        return
    deadline = time.monotonic() + _REMOVAL_SECONDS
    while known[name] in _ids(connection, kind).values():
        if time.monotonic() > deadline:
            raise Failure(f"{name} is shut out, but the namespace is still being deleted; see `{kind} list`")
        time.sleep(0.3)
    click.echo(f"{kind} {name} removed")
