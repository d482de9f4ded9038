"""Starts and ends the sign-ins of this machine, and gives kubectl a kubeconfig from one.

No token that the proxy made for a password sign-in here is left valid after this machine has forgotten it.
A single sign-on's earlier tokens are left to expire, since other processes may still have streams on them.
"""

import contextlib
import copy
import dataclasses
import shutil
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from paddle_core import kubeconfigs
from paddlecloud.config import config_files, datacenters, kubeconfig_merge, settings, token_file
from paddlecloud.config.datacenters import Config, Datacenter
from paddlecloud.config.settings import Settings
from paddlecloud.config.token_file import StoredToken
from paddlecloud.connection import Connection, Object, route
from paddlecloud.errors import Error, NotFound, NotSignedIn, Unreachable
from paddlecloud.progress import Hint, Reporter

_KUBECONFIG = "a kubeconfig"


@dataclass(frozen=True)
class IssuedKubeconfig:
    content: Object = field(repr=False)
    expires: int
    # If this is False, the kubeconfig holds the token that the connection uses.
    has_own_token: bool
    ends_at_logout: bool
    # If this is True, the kubeconfig holds no token, and runs paddlectl to get one.
    has_plugin: bool = False


@dataclass(frozen=True)
class MergedKubeconfig:
    issued: IssuedKubeconfig
    file: Path
    context: str
    is_current: bool


def entry_for_server(config: Config, server: str, name: str | None) -> Datacenter:
    """Return what the config knows of this server. Nothing is carried over from another server's entry."""
    address = datacenters.normalize_address(server)
    known = [entry for entry in config.all.values() if entry.is_at(address)]
    known.sort(key=lambda entry: entry.name != config.current)
    if same := next((entry for entry in known if name in (None, entry.name)), None):
        return same
    return Datacenter(name or "", address, ca=known[0].ca if known else "")


def log_in(
    config: Config,
    entry: Datacenter,
    anonymous: Settings,
    reporter: Reporter,
    *,
    username: str | None,
    password: str = "",
    token: str | None = None,
) -> Datacenter:
    """Sign in with a password or a token, and save the sign-in as the current datacenter."""
    if token is None:
        with Connection(anonymous) as connection:
            stored = StoredToken(connection.sign_in(username or "", password), made_here=True)
    elif token_file.is_sendable(token):
        stored = StoredToken(token, made_here=False)
    else:
        raise Error("a token is one line of plain letters, digits and punctuation")
    return adopt(config, entry, anonymous, stored, reporter, username=username, password=password)


def adopt(
    config: Config,
    entry: Datacenter,
    anonymous: Settings,
    stored: StoredToken,
    reporter: Reporter,
    *,
    username: str | None = None,
    password: str = "",
) -> Datacenter:
    """Ask the proxy whose token this is, and save it as the current datacenter's."""
    with Connection(anonymous.with_only(stored.token)) as connection:
        me = connection.me
    if username and username != me["name"]:
        raise Error(f"that token belongs to {me['name']}, not to {username}; nothing was saved")
    signed_in = dataclasses.replace(
        entry,
        name=entry.name or _unused_name(config, me["datacenter"], entry.server),
        username=me["name"],
        ca=anonymous.ca or "",
        auth=datacenters.SSO if stored.sso else "",
        # A stored password is kept up to date, and never passes to another user.
        password=(password or entry.password) if entry.password and entry.username == me["name"] else "",
    )
    _save(config, signed_in, stored, reporter)
    return signed_in


def log_out(
    config: Config, entry: Datacenter, reporter: Reporter, *, force: bool, tell_provider: bool = True
) -> str:
    """End a sign-in and the contexts that it merged. Return a sentence on what became of the token."""
    with _pausing_renewal(config, entry):
        return _log_out(config, entry, reporter, force=force, tell_provider=tell_provider)


def _log_out(
    config: Config, entry: Datacenter, reporter: Reporter, *, force: bool, tell_provider: bool
) -> str:
    if (stored := token_file.find(config.path, entry.server, entry.username)) is None:
        return f"You are not signed in to {entry.name}."
    outcome = "The token that you gave is forgotten here, and stays valid."
    merges = token_file.merges(config.path, entry.server, entry.username)
    if stored.made_here:
        try:
            for token in dict.fromkeys((*(merge.token for merge in merges if merge.token), stored.token)):
                _revoke(config, entry, token)
            outcome = "The token is revoked."
            refresh_token = stored.sso.refresh_token if stored.sso and tell_provider else ""
            if refresh_token and not _revoke_at_provider(config, entry, refresh_token):
                outcome += " The refresh token is forgotten here; your organisation did not revoke it."
        except Error as error:
            if not force:
                kind = Unreachable if isinstance(error, Unreachable) else Error
                raise kind(f"{error.message}; you are still signed in", reason=Hint.STILL_SIGNED_IN) from None
            reporter.warn(f"the token stays valid until it expires: {error.message}")
            outcome = "The token is forgotten here."
    for merge in merges:
        _remove_context(merge.file, merge.token or (entry.server, entry.username), reporter)
    token_file.save(config.path, entry.server, entry.username, None)
    return f"Signed out of {entry.name}. {outcome}"


def release(config: Config, entry: Datacenter, reporter: Reporter, *, tell_provider: bool = True) -> None:
    """End the sign-in of an entry that is going away, unless another entry has the same server and user."""
    try:
        server = entry.server
    except Error:
        return
    others = (other for other in config.all.values() if other.name != entry.name)
    if not any(other.is_at(server) and other.username == entry.username for other in others):
        log_out(config, entry, reporter, force=True, tell_provider=tell_provider)


def change_password(connection: Connection, old: str, new: str) -> int:
    """Change the caller's password, also in a config that stores it. Return how many sign-ins were ended."""
    answer = connection.call("PUT", route("me", "password"), {"old": old, "new": new})
    if file := connection.settings.config:
        for entry in datacenters.read(file).all.values():
            if (
                entry.password
                and entry.username == answer["name"]
                and entry.is_at(connection.settings.server)
            ):
                datacenters.save(file, dataclasses.replace(entry, password=new))
                connection.reporter.note(f"The password of {entry.name} in {file} is changed too.")
    return int(answer["ended"])


def issue_kubeconfig(connection: Connection, *, ends_at_logout: bool = False) -> IssuedKubeconfig:
    """Build a kubeconfig for the caller.

    Only a token from a password login can give it a token of its own. A single sign-on gives it a plugin.
    """
    me, current = connection.me, connection.settings
    if sso := current.sso:
        content = kubeconfigs.build_with_plugin(sso.server, current.ca, sso.user, me.get("namespace", ""))
        _add_transport(content, current)
        if sso.config != Path.home() / ".paddle" / "config":
            variable = {"name": "PADDLE_CONFIG", "value": str(sso.config.absolute())}
            content["users"][0]["user"]["exec"]["env"] = [variable]
        return IssuedKubeconfig(content, 0, has_own_token=False, ends_at_logout=True, has_plugin=True)
    if not me.get("local", True):
        raise Error(
            "only a local account can be given a kubeconfig; yours is the one that holds your ID token,"
            " credential plugin or certificate"
        )
    if has_own_token := me["token"]["login"]:
        answer = connection.call("POST", route("me", "tokens"), {})
        token, expires = answer["token"], answer["expires"]
    else:
        token, expires = connection.token, me["token"]["expires"]
    content = kubeconfigs.build(current.server, current.ca, me["name"], token)
    _add_transport(content, current)
    ends_at_logout = ends_at_logout or (not current.config and _config_of_sign_in(connection) is not None)
    return IssuedKubeconfig(content, expires, has_own_token, ends_at_logout)


def merge_kubeconfig(
    connection: Connection, into: Path | None, *, use: bool, from_login: bool = False
) -> MergedKubeconfig:
    """Add a context for the caller to `into`, or else to the file that kubectl would write."""
    target, *others = [into] if into else settings.kubeconfig_paths()
    # Every file is read first, so that no token is made for a file that cannot take it.
    contents = [_read_kubeconfig(file) for file in (target, *others)]
    taken = frozenset(name for content in contents[1:] for name in kubeconfig_merge.names_in(content))
    use = use or not any(content.get("current-context") for content in contents)
    # A file that neither kubectl nor paddlectl reads here is an export, perhaps for another machine.
    is_local = target.resolve() in [file.resolve() for file in settings.kubeconfig_paths()]
    config = _config_of_sign_in(connection) if is_local else None
    issued = issue_kubeconfig(connection, ends_at_logout=config is not None)
    user = issued.content["users"][0]["user"]
    if from_login:
        issued.content["contexts"][0]["context"]["extensions"][0]["extension"] |= settings.FROM_LOGIN
    if sso := connection.settings.sso:
        if is_local:
            # kubectl may run where this installation is not on the PATH, as outside its virtual environment.
            user["exec"]["command"] = (
                shutil.which("paddlectl", path=sysconfig.get_path("scripts")) or "paddlectl"
            )
            token_file.record_merge(sso.config, sso.server, sso.user, token_file.Merge(target.absolute(), ""))
    elif config:
        merge = token_file.Merge(target.absolute(), user["token"])
        token_file.record_merge(config, connection.settings.server, connection.me["name"], merge)
    with config_files.edit(target, _KUBECONFIG) as content:
        name = kubeconfig_merge.merge(content, issued.content, taken, use=use)
    return MergedKubeconfig(issued, target, name, content.get("current-context") == name)


def _add_transport(content: Object, current: Settings) -> None:
    """Give a kubeconfig the client certificate, web proxy and server name that the connection uses."""
    if current.certificate:
        certificate, key = (str(file.absolute()) for file in current.certificate)
        content["users"][0]["user"] |= {"client-certificate": certificate, "client-key": key}
    for key, value in (("proxy-url", current.proxy_url), ("tls-server-name", current.server_name)):
        content["clusters"][0]["cluster"] |= {key: value} if value else {}


def _pausing_renewal(config: Config, entry: Datacenter) -> contextlib.AbstractContextManager[None]:
    """Keep a renewal that is under way from writing back a sign-in that is being ended or replaced."""
    stored = token_file.find(config.path, entry.server, entry.username)
    return token_file.renewal_lock(config.path) if stored and stored.sso else contextlib.nullcontext()


def _save(config: Config, entry: Datacenter, stored: StoredToken, reporter: Reporter) -> None:
    """Make `entry` the current datacenter, and end the sign-ins that it replaces."""
    with _pausing_renewal(config, entry):
        earlier = token_file.find(config.path, entry.server, entry.username)
        if earlier and earlier.token == stored.token:
            stored, earlier = earlier, None
        token_file.save(config.path, entry.server, entry.username, stored)
    datacenters.save(config.path, entry, current=True)
    try:
        if earlier and earlier.made_here:
            _revoke(config, entry, earlier.token)
        replaced = config.all.get(entry.name)
        if replaced and not (replaced.is_at(entry.server) and replaced.username == entry.username):
            # A provider may revoke a person's new refresh token together with their earlier one.
            release(config, replaced, reporter, tell_provider=not stored.sso)
    except Error as error:
        reporter.warn(f"the earlier sign-in was not ended: {error.message}")


def _unused_name(config: Config, offered: str, server: str) -> str:
    """Name a new entry. The server offers the name, so it must not be able to take another server's entry."""
    name = offered if offered and offered.isprintable() else "datacenter"
    while name in config.all:
        name += f"@{urlsplit(server).netloc}"
    return name


def _revoke(config: Config, entry: Datacenter, token: str) -> None:
    with_token = settings.for_datacenter(config.path, entry).with_only(token)
    with contextlib.suppress(NotSignedIn), Connection(with_token) as connection:
        connection.call("POST", route("logout"))


def _revoke_at_provider(config: Config, entry: Datacenter, refresh_token: str) -> bool:
    anonymous = settings.for_datacenter(config.path, entry).with_only("")
    with contextlib.suppress(NotFound), Connection(anonymous) as connection:
        answer = connection.call("POST", route("sso", "revoke"), {"refresh_token": refresh_token})
        return answer.get("revoked") is True
    return False


def _remove_context(file: Path, credential: str | tuple[str, str], reporter: Reporter) -> None:
    """Take a merged context out of its kubeconfig. A file that lacks the credential is not rewritten."""
    try:
        if kubeconfig_merge.remove(config_files.read(file, _KUBECONFIG), credential):
            with config_files.edit(file, _KUBECONFIG) as content:
                removed = kubeconfig_merge.remove(content, credential)
            reporter.note(f"The context {', '.join(removed)} is removed from {file}.")
    except (Error, LookupError, TypeError, AttributeError) as error:
        cause = error.message if isinstance(error, Error) else "it is not a kubeconfig"
        reporter.warn(f"this sign-in's context may still be in {file}: {cause}")


def _read_kubeconfig(file: Path) -> Object:
    """Read a kubeconfig, and check with a trial merge that a context can be added to it."""
    content = config_files.read(file, _KUBECONFIG)
    try:
        if (
            content
            and content.get("kind") != "Config"
            and not content.keys() & {"clusters", "contexts", "users"}
        ):
            raise ValueError
        trial = kubeconfigs.build("https://trial", None, "trial", "trial")
        kubeconfig_merge.merge(copy.deepcopy(content), trial, frozenset(), use=False)
    except (LookupError, TypeError, AttributeError, ValueError):
        raise Error(f"{file} is not {_KUBECONFIG}; nothing was changed") from None
    return content


def _config_of_sign_in(connection: Connection) -> Path | None:
    """Find the config whose sign-in the connection uses, directly or through a context that it merged."""
    current = connection.settings
    config, account = current.config or datacenters.location(), (current.server, connection.me["name"])
    if current.config:
        return config if token_file.find(config, *account) else None
    return (
        config if any(merge.token == current.token for merge in token_file.merges(config, *account)) else None
    )
