"""`paddlectl login`, `logout`, `whoami` and `passwd`."""

import dataclasses
import shlex
from pathlib import Path
from urllib.parse import urlsplit

import click

from paddlectl import datacenters, options, prompts, server_trust, settings, sign_ins, terminal, token_file
from paddlectl.datacenters import Config, Datacenter
from paddlectl.errors import Failure, NotSignedIn
from paddlectl.http_client import Connection, path
from paddlectl.token_file import StoredToken


def _no_value(_: click.Context, option: click.Parameter, value: str | None) -> bool:
    if value:
        raise click.UsageError(
            f"a {option.name} on the command line would stay in your history; give SERVER first, and type"
            f" the {option.name} when asked or pipe it in with --{option.name}-stdin"
        )
    return value is not None


@click.command(cls=options.Command)
@click.argument("server", required=False)
@click.option("-u", "--username", help="Default: the last one used there, or ask.")
@click.option("--password", is_flag=False, flag_value="", callback=_no_value, expose_value=False, hidden=True)
@click.option("--password-stdin", is_flag=True, help="Read the password from standard input. Default: ask.")
@click.option(
    "--token", is_flag=False, flag_value="", callback=_no_value, metavar="", help="Ask for a token instead."
)
@click.option("--token-stdin", is_flag=True, help="Read a token from standard input.")
@click.option("--ca-file", type=click.Path(path_type=Path), help="Trust this private CA.")
@click.option("--fingerprint", metavar="SHA256", help="Trust the certificate with this fingerprint.")
def login(
    server: str | None,
    username: str | None,
    password_stdin: bool,
    token: bool,
    token_stdin: bool,
    ca_file: Path | None,
    fingerprint: str | None,
) -> None:
    """Sign in to SERVER, or again to the current datacenter.

    --datacenter NAME chooses the name that it is kept under.
    """
    if password_stdin and (token or token_stdin):
        raise click.UsageError("sign in with a password or with a token, not both")
    if ca_file and fingerprint is not None:
        raise click.UsageError("give --ca-file or --fingerprint, not both")
    config = datacenters.read(datacenters.location())
    entry = _entry(config, server, options.chosen().datacenter)
    anonymous = dataclasses.replace(settings.of(config.path, entry), token="", password="")
    anonymous = server_trust.establish(anonymous, ca_file, fingerprint)
    password = entry.password
    if token or token_stdin:
        held = StoredToken(prompts.secret("token", token_stdin, "--token-stdin").strip(), made_here=False)
        if not token_file.is_sendable(held.token):
            raise Failure("a token is one line of plain letters, digits and punctuation")
    else:
        username = username or _ask_name(entry.username)
        password = prompts.secret(f"password for {username}", password_stdin, "--password-stdin")
        held = StoredToken(Connection(anonymous).sign_in(username, password), made_here=True)
    me = Connection(dataclasses.replace(anonymous, token=held.token)).me
    if username and username != me["name"]:
        raise Failure(f"that token belongs to {me['name']}, not to {username}; nothing was saved")
    signed = dataclasses.replace(
        entry,
        name=entry.name or _free_name(config, me["datacenter"], entry.server),
        username=me["name"],
        ca=anonymous.ca or "",
        # A stored password is kept up to date, and never passes to another user.
        password=password if entry.password and entry.username == me["name"] else "",
    )
    sign_ins.record(config, signed, held)
    _report(signed)


def _report(signed: Datacenter) -> None:
    """Says "signed in" only if the next command will run as that account."""
    if not (other := settings.other_account(signed)):
        click.echo(terminal.plain(f"Signed in to {signed.name} ({signed.server}) as {signed.username}."))
        return
    flag = f"--datacenter {shlex.quote(signed.name)}"
    if not options.chosen().datacenter:
        raise Failure(
            f"the sign-in is saved, but commands will not use it: {other} comes first. Unset KUBECONFIG or"
            f" remove that context with `kubectl config delete-context`, or give each command {flag}"
        )
    click.echo(terminal.plain(f"The sign-in is saved, for commands that have {flag}."))
    options.warn_if_shadowed()


@click.command(cls=options.Command)
@click.option("--force", is_flag=True, help="Forget the token even if the server cannot be told.")
def logout(force: bool) -> None:
    """Sign out of the current datacenter."""
    chosen = options.chosen()
    config = datacenters.read(datacenters.location())
    if chosen.kubeconfig or (not config.all and settings.shadow()):
        raise Failure(
            "logout ends what `paddlectl login` began; only an admin can revoke a kubeconfig's token"
        )
    if not config.all and not chosen.datacenter:
        terminal.note("You are not signed in.")
        return
    entry = config.choose(chosen.datacenter)
    click.echo(terminal.plain(sign_ins.end(config, entry, force=force)))
    if entry.password:
        terminal.warn(f"{config.path} holds your password, so the next command signs in again")
    options.warn_if_shadowed()


@click.command(cls=options.Command)
@options.output
def whoami(output: str | None) -> None:
    """Show who you are, where, and which file says so."""
    connection = options.connect()
    me, used = connection.me, connection.settings
    if output:
        terminal.data(
            me | {"server": used.server, "namespace": used.namespace, "settings": used.source}, output
        )
        return
    roles = ", ".join(f"{one['role'].removeprefix('role:')} in {one['namespace']}" for one in me["roles"])
    for label, value in (
        ("User", me["name"]),
        *([("Groups", ", ".join(me["groups"]))] if me.get("groups") else []),
        ("Namespace", used.namespace),
        ("Roles", roles),
        ("Datacenter", me["datacenter"]),
        ("Server", used.server),
        ("Expires", terminal.moment(me["token"]["expires"])),
        ("Settings", used.source),
    ):
        click.echo(f"{label + ':':<12}{terminal.plain(value or '-')}")


@click.command(cls=options.Command)
@click.option(
    "--password-stdin", is_flag=True, help="Read the current password, if any, and the new one: a line each."
)
def passwd(password_stdin: bool) -> None:
    """Change your password, and end your other sign-ins."""
    if not (password_stdin or prompts.on_terminal()):
        raise click.UsageError(
            "there is no terminal to ask for passwords; pipe them in with --password-stdin"
        )
    connection = options.connect()
    if not connection.me.get("local", True):
        raise Failure("only a local account has a password here; change yours with your organisation")
    old, new = _passwords(has_one=connection.me["hasPassword"])
    changed = connection.call("PUT", path("me", "password"), {"old": old, "new": new})
    ended = f"; other sign-ins ended: {changed['ended']}" if changed["ended"] else ""
    click.echo(f"Password of {changed['name']} changed{ended}.")
    if file := connection.settings.config:
        for entry in datacenters.read(file).all.values():
            if (
                entry.password
                and entry.username == changed["name"]
                and entry.is_at(connection.settings.server)
            ):
                datacenters.save(file, dataclasses.replace(entry, password=new))
                terminal.note(f"The password of {entry.name} in {file} is changed too.")


def _passwords(*, has_one: bool) -> tuple[str, str]:
    if not prompts.on_terminal():
        lines = [line for line in prompts.piped().split("\n") if line]
        if len(lines) != 1 + has_one:
            wanted = "two lines: the current password, then" if has_one else "one line:"
            raise Failure(f"standard input must hold {wanted} the new password")
        return lines[0] if has_one else "", lines[-1]
    old = prompts.ask("Current password", hidden=True) if has_one else ""
    new = prompts.ask("New password", hidden=True)
    if new != prompts.ask("New password again", hidden=True):
        raise Failure("the two differ; the password is unchanged")
    return old, new


def _entry(config: Config, server: str | None, name: str | None) -> Datacenter:
    """What is known of this server. Nothing of another server's entry is carried over to it."""
    if not server and config.all:
        return config.choose(name)
    if not server and not prompts.on_terminal():
        raise click.UsageError("give the SERVER, such as https://paddle.example.com")
    address = datacenters.address(server or prompts.ask("Server"))
    known = sorted(
        (one for one in config.all.values() if one.is_at(address)), key=lambda one: one.name != config.current
    )
    if same := next((one for one in known if name in (None, one.name)), None):
        return same
    return Datacenter(name or "", address, ca=known[0].ca if known else "")


def _ask_name(last: str) -> str:
    if prompts.on_terminal():
        last = prompts.ask(f"Username [{terminal.plain(last)}]" if last else "Username") or last
    if not last:
        raise NotSignedIn("give your name with --username")
    return last


def _free_name(config: Config, offered: str, server: str) -> str:
    """The server names itself, so it must not be able to take another's entry."""
    name = offered if offered and offered.isprintable() else "datacenter"
    while name in config.all:
        name += f"@{urlsplit(server).netloc}"
    return name
