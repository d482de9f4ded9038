"""`paddlectl login`, `logout`, `whoami`, `passwd` and `kubeconfig`."""

import shlex
import ssl
from pathlib import Path

import click

from paddlecloud import server_trust, sign_in
from paddlecloud.config import datacenters, settings
from paddlecloud.config.datacenters import Config, Datacenter
from paddlecloud.config.settings import Settings
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, NotSignedIn, Unreachable
from paddlecloud.sso import Flow, obtain_token
from paddlectl import options, prompts, terminal


def _refuse_value(_: click.Context, option: click.Parameter, value: str | None) -> bool:
    if value:
        raise click.UsageError(
            f"a {option.name} on the command line would stay in your history; give SERVER first, and type"
            f" the {option.name} when asked or pipe it in with --{option.name}-stdin"
        )
    return value is not None


@click.command(cls=options.Command)
@click.argument("server", required=False)
@click.option("-u", "--username", help="Default: the last one used there, or ask.")
@click.option(
    "--password", is_flag=False, flag_value="", callback=_refuse_value, expose_value=False, hidden=True
)
@click.option("--password-stdin", is_flag=True, help="Read the password from standard input. Default: ask.")
@click.option(
    "--token",
    is_flag=False,
    flag_value="",
    callback=_refuse_value,
    metavar="",
    help="Ask for a token instead.",
)
@click.option("--token-stdin", is_flag=True, help="Read a token from standard input.")
@click.option("--sso", is_flag=True, help="Sign in through your organisation.")
@click.option("--browser", is_flag=True, help="For SSO: use this machine's browser. Default: if it has one.")
@click.option("--device-code", is_flag=True, help="For SSO: confirm a code in a browser on any device.")
@click.option(
    "--callback-port",
    type=options.Count(0, 65535),
    metavar="PORT",
    help="For SSO: the port that the browser comes back to. Default: 8250.",
)
@click.option("--no-kubeconfig", is_flag=True, help="For SSO: add no context for kubectl.")
@click.option("--ca-file", type=click.Path(path_type=Path), help="Trust this private CA.")
@click.option("--fingerprint", metavar="SHA256", help="Trust the certificate with this fingerprint.")
def login(
    server: str | None,
    username: str | None,
    password_stdin: bool,
    token: bool,
    token_stdin: bool,
    sso: bool,
    browser: bool,
    device_code: bool,
    callback_port: int | None,
    no_kubeconfig: bool,
    ca_file: Path | None,
    fingerprint: str | None,
) -> None:
    """Sign in to SERVER, or again to the current datacenter.

    --datacenter NAME chooses the name that it is kept under.
    """
    if password_stdin and (token or token_stdin):
        raise click.UsageError("sign in with a password or with a token, not both")
    browser = browser or callback_port is not None
    sso = sso or browser or device_code
    is_local = bool(username or password_stdin or token or token_stdin)
    if sso and is_local:
        raise click.UsageError("single sign-on takes no username, password or token")
    if browser and device_code:
        raise click.UsageError("--device-code goes with neither --browser nor --callback-port")
    if ca_file and fingerprint is not None:
        raise click.UsageError("give --ca-file or --fingerprint, not both")
    config = datacenters.read(datacenters.location())
    entry = _choose_entry(config, server, options.settings_choice().datacenter)
    anonymous = settings.for_datacenter(config.path, entry).with_only("")
    anonymous = _establish_trust(anonymous, ca_file, fingerprint)
    if sso or (entry.auth == datacenters.SSO and not is_local):
        flow: Flow | None = "browser" if browser else "device" if device_code else None
        _log_in_with_sso(config, entry, anonymous, flow, callback_port, for_kubectl=not no_kubeconfig)
        return
    password, token_text = "", None
    if token or token_stdin:
        token_text = prompts.secret("token", token_stdin, "--token-stdin").strip()
    else:
        username = username or _ask_username(entry.username)
        password = prompts.secret(f"password for {username}", password_stdin, "--password-stdin")
    _report_sign_in(
        sign_in.log_in(
            config,
            entry,
            anonymous,
            options.reporter(),
            username=username,
            password=password,
            token=token_text,
        )
    )


@click.command(cls=options.Command)
@click.option("--force", is_flag=True, help="Forget the token even if the server cannot be told.")
def logout(force: bool) -> None:
    """Sign out of the current datacenter."""
    choice = options.settings_choice()
    config = datacenters.read(datacenters.location())
    if choice.kubeconfig or (not config.all and settings.overriding_kubeconfig()):
        raise Error("logout ends what `paddlectl login` began; only an admin can revoke a kubeconfig's token")
    if not config.all and not choice.datacenter:
        terminal.note("You are not signed in.")
        return
    entry = config.choose(choice.datacenter)
    terminal.echo(sign_in.log_out(config, entry, options.reporter(), force=force))
    if entry.password:
        terminal.warn(f"{config.path} holds your password, so the next command signs in again")
    options.warn_if_overridden()


@click.command(cls=options.Command)
@options.output
def whoami(output: str | None) -> None:
    """Show who you are, where, and which file says so."""
    connection = options.connect()
    me, current = connection.me, connection.settings
    if output:
        terminal.dump(
            me | {"server": current.server, "namespace": current.namespace, "settings": current.source},
            output,
        )
        return
    roles = ", ".join(f"{link['role'].removeprefix('role:')} in {link['namespace']}" for link in me["roles"])
    renews = current.sso and (grant := current.sso.stored.sso) and grant.refresh_token
    for label, value in (
        ("User", me["name"]),
        *([("Groups", ", ".join(me["groups"]))] if me.get("groups") else []),
        ("Namespace", current.namespace),
        ("Roles", roles),
        ("Datacenter", me["datacenter"]),
        ("Server", current.server),
        ("Expires", terminal.format_time(me["token"]["expires"]) + (", and is renewed" if renews else "")),
        ("Settings", current.source),
    ):
        terminal.echo(f"{label + ':':<12}{value or '-'}")
    if notice := me.get("notice"):
        terminal.note(notice)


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
    if connection.settings.sso or not connection.me.get("local", True):
        raise Error("only a local account has a password here; change yours with your organisation")
    ended = sign_in.change_password(connection, *_ask_passwords(has_password=connection.me["hasPassword"]))
    click.echo(
        f"Password of {connection.me['name']} changed{f'; other sign-ins ended: {ended}' if ended else ''}."
    )


@click.command(cls=options.Command)
@click.option("--merge", is_flag=True, help="Add it to the first file of $KUBECONFIG, or ~/.kube/config.")
@click.option("--into", type=click.Path(dir_okay=False, path_type=Path), help="Add it to this file.")
@click.option("--use", is_flag=True, help="When merging, make it kubectl's current context.")
def kubeconfig(merge: bool, into: Path | None, use: bool) -> None:
    """Print or merge a kubeconfig for kubectl."""
    if use and not (merge or into):
        raise click.UsageError("--use goes with --merge or --into")
    connection = options.connect()
    if not (merge or into):
        _describe_token(issued := sign_in.issue_kubeconfig(connection))
        terminal.dump(issued.content, "yaml")
        return
    merged = sign_in.merge_kubeconfig(connection, into, use=use)
    _describe_token(merged.issued)
    _describe_context(merged)
    if connection.settings.config:
        options.warn_if_overridden()


def _log_in_with_sso(
    config: Config,
    entry: Datacenter,
    anonymous: Settings,
    flow: Flow | None,
    port: int | None,
    *,
    for_kubectl: bool,
) -> None:
    reporter = options.reporter()
    with Connection(anonymous, reporter) as connection:
        stored, notice = obtain_token(connection, flow, port)
    entry = sign_in.adopt(config, entry, anonymous, stored, reporter)
    merged = None
    try:
        if for_kubectl:
            with Connection(settings.for_datacenter(config.path, entry), reporter) as connection:
                merged = sign_in.merge_kubeconfig(connection, None, use=False, from_login=True)
    except Error as error:
        terminal.warn(f"kubectl got no context: {error.message}; `paddlectl kubeconfig --merge` tries again")
    _report_sign_in(entry)
    if merged:
        _describe_context(merged)
    if stored.sso and not stored.sso.refresh_token:
        terminal.warn(
            "your organisation gave no refresh token, so you must sign in again at"
            f" {terminal.format_time(stored.sso.expires)}; an admin can allow offline access"
        )
    if notice:
        terminal.note(notice)


def _describe_context(merged: sign_in.MergedKubeconfig) -> None:
    terminal.echo(f"The context {merged.context} is in {merged.file}.")
    if not merged.is_current:
        terminal.note(f"To switch to it: kubectl config use-context {shlex.quote(merged.context)}")


def _describe_token(issued: sign_in.IssuedKubeconfig) -> None:
    if issued.has_plugin:
        terminal.note("It holds no token. It asks paddlectl for one, and works while you are signed in.")
        return
    token = "It has a token of its own" if issued.has_own_token else "It holds the token that you use now"
    ending = "`paddlectl logout` ends it" if issued.ends_at_logout else "It outlasts `paddlectl logout`"
    terminal.note(f"{token}, which expires at {terminal.format_time(issued.expires)}. {ending}.")


def _choose_entry(config: Config, server: str | None, name: str | None) -> Datacenter:
    if not server and config.all:
        return config.choose(name)
    if not server and not prompts.on_terminal():
        raise click.UsageError("give the SERVER, such as https://paddle.example.com")
    return sign_in.entry_for_server(config, server or prompts.ask("Server"), name)


def _establish_trust(anonymous: Settings, ca_file: Path | None, fingerprint: str | None) -> Settings:
    """Return the settings with a CA under which a handshake has just succeeded."""
    if ca_file:
        return server_trust.trust(anonymous, server_trust.read_ca_file(ca_file))
    if fingerprint is not None:
        if (digest := server_trust.parse_fingerprint(fingerprint)) is None:
            raise click.BadParameter("give all 64 hex digits of a SHA-256", param_hint="--fingerprint")
        return server_trust.trust(anonymous, server_trust.find_pinned_certificate(anonymous, digest))
    if server_trust.is_trusted(anonymous):
        return anonymous
    certificate = server_trust.fetch_chain(anonymous)[-1]
    if anonymous.ca:
        terminal.warn(
            "this is not the certificate that you trusted before; someone may be posing as the server"
        )
    terminal.note(f"No CA that this machine trusts has signed the certificate of {anonymous.server}.")
    terminal.note(f"SHA-256 fingerprint: {server_trust.fingerprint_of(certificate)}")
    if not prompts.on_terminal():
        raise Unreachable("nothing was sent; ask your admin for a --ca-file or a --fingerprint")
    if not prompts.confirm("Is that the fingerprint that your admin gave you?"):
        raise Error("nothing was sent")
    return server_trust.trust(anonymous, ssl.DER_cert_to_PEM_cert(certificate))


def _report_sign_in(entry: Datacenter) -> None:
    """Say "signed in" only if the next command will run as that account."""
    if not (other := settings.overriding_account(entry)):
        terminal.echo(f"Signed in to {entry.name} ({entry.server}) as {entry.username}.")
        return
    flag = f"--datacenter {shlex.quote(entry.name)}"
    if not options.settings_choice().datacenter:
        raise Error(
            f"the sign-in is saved, but commands will not use it: {other} comes first. Unset KUBECONFIG or"
            f" remove that context with `kubectl config delete-context`, or give each command {flag}"
        )
    terminal.echo(f"The sign-in is saved, for commands that have {flag}.")
    options.warn_if_overridden()


def _ask_username(last: str) -> str:
    if prompts.on_terminal():
        last = prompts.ask(f"Username [{terminal.plain(last)}]" if last else "Username") or last
    if not last:
        raise NotSignedIn("give your name with --username")
    return last


def _ask_passwords(*, has_password: bool) -> tuple[str, str]:
    """Return the current password, which is empty if there is none, and the new one."""
    if not prompts.on_terminal():
        lines = [line for line in prompts.read_stdin().split("\n") if line]
        if len(lines) != 1 + has_password:
            wanted = "two lines: the current password, then" if has_password else "one line:"
            raise Error(f"standard input must hold {wanted} the new password")
        return lines[0] if has_password else "", lines[-1]
    old = prompts.ask("Current password", hidden=True) if has_password else ""
    new = prompts.ask("New password", hidden=True)
    if new != prompts.ask("New password again", hidden=True):
        raise Error("the two differ; the password is unchanged")
    return old, new
