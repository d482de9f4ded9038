"""`paddlectl admin user`, `admin team` and `admin signup`."""

import sys

import click

from paddlecloud.admin import Admin
from paddlecloud.admin_records import PasswordLink, Team, User
from paddlecloud.errors import Error
from paddlectl import options, terminal
from paddlectl.commands import tokens

_name = click.argument("name")
_password_stdin = click.option("--password-stdin", is_flag=True, help="Read a password from standard input.")
_yes = click.option("-y", "--yes", is_flag=True, help="Do not ask.")
_wait = click.option("--wait/--no-wait", default=True, help="Wait until the namespace is gone (the default).")


@click.group(cls=options.Group)
def user() -> None:
    """Manage users. Each has a namespace of their own name."""


@user.command("add")
@_name
@_password_stdin
@tokens.lifetime
def add_user(name: str, password_stdin: bool, seconds: int) -> None:
    """Add a user, wait for their namespace, and print their kubeconfig."""
    token = _admin().add_user(name, password=_read_password() if password_stdin else "", seconds=seconds)
    click.echo(token.kubeconfig, nl=False)
    terminal.note(f"Added {name}. This kubeconfig works until {terminal.format_time(token.expires)}.")


@user.command()
@_name
@click.option(
    "--email", default="", metavar="ADDRESS", help="Mail the link there, and later password resets."
)
def invite(name: str, email: str) -> None:
    """Add a user, and print a link at which they choose their password."""
    _show_link(_admin().invite_user(name, email=email))


@user.command()
@_name
def reset(name: str) -> None:
    """Print a link at which a user chooses a new password."""
    _show_link(_admin().reset_password(name))


@user.command("list")
@options.output
def list_users(output: str | None) -> None:
    """List users."""
    accounts = _admin().users()
    headings: tuple[str, ...] = ("NAME", "STATE", "TOKENS", "ROLES", "NAMESPACE")
    if any(account.sso for account in accounts):
        headings += ("SSO",)

    def row(account: User) -> tuple[object, ...]:
        roles = ", ".join(f"{_short_role(role.role)} in {role.namespace}" for role in account.roles)
        sso = account.sso and account.sso + ("" if account.is_allowed else " (not in an allowed group)")
        cells = (account.name, account.state, account.token_count, roles, account.namespace_status, sso)
        return cells[: len(headings)]

    terminal.listing(accounts, output, headings, row)


@user.command()
@_name
def disable(name: str) -> None:
    """Shut a user out at once. Their jobs keep running."""
    _admin().disable_user(name)
    click.echo(f"user {name} disabled")


@user.command()
@_name
def enable(name: str) -> None:
    """Let a disabled user in again, with the tokens that they had."""
    _admin().enable_user(name)
    click.echo(f"user {name} enabled")


@user.command()
@_name
@_password_stdin
def password(name: str, password_stdin: bool) -> None:
    """Set a user's password."""
    admin = _admin()
    if password_stdin or not sys.stdin.isatty():
        text = _read_password()
    else:
        text = click.prompt("New password", hide_input=True, confirmation_prompt=True, err=True)
    admin.set_password(name, text)
    click.echo(f"password of {name} set")


@user.command("remove")
@_name
@_yes
@_wait
def remove_user(name: str, yes: bool, wait: bool) -> None:
    """Remove a user, with their namespace, jobs and policy lines."""
    admin = _admin()
    # The account is looked up first, since its name may pass to another while the question stands open.
    account = admin.user(name)
    if account.sso and account.is_allowed:
        terminal.note(
            f"While {name} is in an allowed group, signing in again gives them a new, empty account."
            " To keep them out, disable them instead."
        )
    _confirm_removal("user", name, yes)
    admin.remove_user(account, wait=wait)
    click.echo(f"user {name} {'removed' if wait else 'is being removed'}")


@click.group(cls=options.Group)
def team() -> None:
    """Manage teams. A team is a namespace that the policy shares among users."""


@team.command("add")
@_name
def add_team(name: str) -> None:
    """Add a team, and wait for its namespace."""
    _admin().add_team(name)
    click.echo(f"team {name} added")
    terminal.note(f"To let someone in: paddlectl admin team member add {name} USER")


@team.command("list")
@options.output
def list_teams(output: str | None) -> None:
    """List teams."""

    def row(account: Team) -> tuple[object, ...]:
        members = ", ".join(f"{entry.name} ({_short_role(entry.role)})" for entry in account.members)
        return account.name, account.state, members, account.namespace_status

    terminal.listing(_admin().teams(), output, ("NAME", "STATE", "MEMBERS", "NAMESPACE"), row)


@team.command("remove")
@_name
@_yes
@_wait
def remove_team(name: str, yes: bool, wait: bool) -> None:
    """Remove a team, with its namespace, jobs and policy lines."""
    admin = _admin()
    account = admin.team(name)
    _confirm_removal("team", name, yes)
    admin.remove_team(account, wait=wait)
    click.echo(f"team {name} {'removed' if wait else 'is being removed'}")


@team.group()
def member() -> None:
    """Manage who is in a team."""


@member.command("add")
@click.argument("team_name", metavar="TEAM")
@click.argument("user_name", metavar="USER")
@click.option("--role", default="member", help="A role of the policy, such as viewer. Default: member.")
def add_member(team_name: str, user_name: str, role: str) -> None:
    """Give USER a role in TEAM."""
    added = _admin().add_member(team_name, user_name, role=role)
    terminal.echo(f"{added.name} added to {team_name} as {_short_role(added.role)}")


@member.command("remove")
@click.argument("team_name", metavar="TEAM")
@click.argument("user_name", metavar="USER")
@click.option("--role", help="Take only this role. Default: all of them.")
def remove_member(team_name: str, user_name: str, role: str | None) -> None:
    """Take USER out of TEAM. Their jobs there keep running."""
    _admin().remove_member(team_name, user_name, role=role)
    terminal.echo(f"{user_name} removed from {team_name}" + (f" as {_short_role(role)}" if role else ""))


@member.command("list")
@click.argument("team_name", metavar="TEAM")
@options.output
def list_members(team_name: str, output: str | None) -> None:
    """List the members of TEAM."""
    terminal.listing(
        _admin().members(team_name),
        output,
        ("NAME", "ROLE"),
        lambda entry: (entry.name, _short_role(entry.role)),
        empty=f"{team_name} has no members.",
    )


@click.group(cls=options.Group)
def signup() -> None:
    """Answer visitors' requests for an account."""


@signup.command("list")
@options.output
def list_sign_ups(output: str | None) -> None:
    """List the requests that wait for an answer."""
    terminal.listing(
        _admin().sign_ups(),
        output,
        ("NAME", "EMAIL", "EXPIRES", "ID"),
        lambda request: (request.name, request.email, terminal.format_time(request.expires), request.id),
        empty="No requests.",
    )


@signup.command()
@_name
def approve(name: str) -> None:
    """Add the user who asked for NAME. A request's ID works in place of NAME."""
    terminal.echo(f"user {_admin().approve_sign_up(name)} added")


@signup.command()
@_name
def decline(name: str) -> None:
    """Drop the request for NAME. A request's ID works in place of NAME."""
    _admin().decline_sign_up(name)
    terminal.echo(f"request {name} declined")


def _admin() -> Admin:
    return Admin(options.connect())


def _short_role(role: str) -> str:
    return role.removeprefix("role:")


def _show_link(link: PasswordLink) -> None:
    terminal.echo(link.url)
    mailed = f" It was mailed to {link.mailed}." if link.mailed else ""
    terminal.note(f"This link of {link.name} works once, until {terminal.format_time(link.expires)}.{mailed}")


def _read_password() -> str:
    try:
        text = sys.stdin.buffer.readline(8192).decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise Error("the password on standard input is not UTF-8") from None
    if not text:
        raise Error("standard input holds no password")
    return text


def _confirm_removal(kind: str, name: str, yes: bool) -> None:
    if not yes:
        terminal.note(f"This deletes the namespace {name} with all its jobs, and the {kind}'s policy lines.")
        terminal.note(f"Type the {kind}'s name to go on (--yes skips this):")
        if sys.stdin.buffer.readline(256).strip() != name.encode():
            raise Error("nothing was removed")
