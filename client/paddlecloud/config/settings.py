"""Chooses which proxy to use, and as whom, from kubeconfigs and `~/.paddle/config`."""

import base64
import contextlib
import os
import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from paddle_core import kubeconfigs, names
from paddle_core.problems import quote
from paddlecloud.config import datacenters, token_file, token_renewal
from paddlecloud.config.datacenters import Datacenter
from paddlecloud.config.token_renewal import SsoSignIn
from paddlecloud.errors import Error, NotSignedIn

# In our extension, this marks a context that `login` added for kubectl. Unless its file is named, paddlectl
# passes over it, so that signing in does not take the choice of datacenter away from the config.
FROM_LOGIN = {"origin": "login"}


@dataclass(frozen=True)
class Settings:
    server: str
    # The CA as PEM text, or None for the system's public CAs.
    ca: str | None
    namespace: str
    token: str = field(repr=False)
    # The file that these came from, in words for the user.
    source: str = ""
    # A TLS client certificate and its key.
    certificate: tuple[Path, Path] | None = None
    # Only a datacenter sets the next three. With a password, a missing or refused token is replaced.
    config: Path | None = None
    username: str = ""
    password: str = field(default="", repr=False)
    # Only a kubeconfig sets the rest. These are an inline certificate and key as PEM, and the `exec` entry.
    identity: bytes = field(default=b"", repr=False)
    plugin: dict[str, Any] | None = field(default=None, repr=False)
    # These are `proxy-url`, which may hold a password, and `tls-server-name`.
    proxy_url: str = field(default="", repr=False)
    server_name: str = ""
    # This is set if the token came from a single sign-on, which renews it.
    sso: SsoSignIn | None = None

    def with_only(self, token: str) -> "Settings":
        """Return settings for the same server that send this token, or none, and never replace it."""
        return replace(self, token=token, password="", sso=None)


def load(kubeconfig: Path | None, datacenter: str | None = None) -> Settings:
    """Load the settings. Unless a file is named, only a context that our proxy issued is used.

    That keeps another cluster's token from being sent anywhere.
    """
    if kubeconfig:
        settings = _from_kubeconfigs([kubeconfig], named=True)
    else:
        settings = None if datacenter else _implied_kubeconfig()
    if settings:
        return settings
    config = datacenters.read(datacenters.location())
    if not config.all and not datacenter and not os.environ.get("PADDLE_CONFIG"):
        raise NotSignedIn(
            "no PaddleCloud account is set up here; run `paddlectl login SERVER`, or pass the kubeconfig"
            " that your admin gave you with --kubeconfig or $KUBECONFIG"
        )
    settings = for_datacenter(config.path, entry := config.choose(datacenter))
    if not (settings.token or settings.password or settings.certificate):
        which = "" if entry.name == config.current else f" --datacenter {shlex.quote(entry.name)}"
        raise NotSignedIn(f"you are not signed in to {entry.name}; run `paddlectl login{which}`")
    return settings


def for_datacenter(config: Path, entry: Datacenter) -> Settings:
    def beside(name: str) -> Path:
        return config.parent / os.path.expanduser(name)  # noqa: PTH111

    stored = token_file.find(config, entry.server, entry.username)
    if entry.userkey and not entry.usercert:
        raise Error(f"{config}: the datacenter {quote(entry.name)} has a userkey but no usercert")
    namespace = stored.sso.namespace if stored and stored.sso else entry.username
    return Settings(
        entry.server,
        entry.ca or None,
        namespace if names.is_dns_label(namespace) else "",
        stored.token if stored else "",
        source=f"{config} (datacenter {entry.name})",
        certificate=(beside(entry.usercert), beside(entry.userkey or entry.usercert))
        if entry.usercert
        else None,
        config=config,
        username=entry.username,
        password=entry.password,
        sso=SsoSignIn(config, entry.server, entry.username, stored) if stored and stored.sso else None,
    )


def for_plugin(config: Path, server: str, user: str) -> Settings:
    """Load the settings of the single sign-on that a kubeconfig asks paddlectl for."""
    server = datacenters.normalize_address(server)
    for entry in datacenters.read(config).all.values():
        found = for_datacenter(config, entry) if entry.is_at(server) else None
        if found and found.sso and (grant := found.sso.stored.sso) and user in (entry.username, grant.name):
            return found
    raise NotSignedIn(
        f"you are not signed in to {server} as {user}; run {token_renewal.login_command(server)}"
    )


def overriding_kubeconfig() -> str | None:
    """Name the kubeconfig that commands use instead of the current datacenter, if there is one."""
    try:
        settings = _implied_kubeconfig()
    except Error:
        return ", ".join(map(str, kubeconfig_paths()))
    return settings.source if settings else None


def overriding_account(entry: Datacenter) -> str | None:
    """Name the overriding kubeconfig, unless it is for this datacenter's own server and user."""
    with contextlib.suppress(Error):
        settings = _implied_kubeconfig()
        if (
            settings
            and entry.is_at(settings.server)
            and (
                settings.sso.user == entry.username
                if settings.sso
                else settings.token.startswith(f"paddle.{entry.username}.")
            )
        ):
            return None
    return overriding_kubeconfig()


def kubeconfig_paths() -> list[Path]:
    listed = [Path(name) for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    return list(dict.fromkeys(listed)) or [Path.home() / ".kube" / "config"]


def _implied_kubeconfig() -> Settings | None:
    if os.environ.get("PADDLE_CONFIG"):
        return None
    return _from_kubeconfigs([path for path in kubeconfig_paths() if path.exists()], named=False)


def _from_kubeconfigs(paths: list[Path], *, named: bool) -> Settings | None:
    """Read the settings from kubeconfigs. As in kubectl, the first file to define a context wins.

    Unlike in kubectl, that file's own cluster and user come first. So an entry of the same name in another
    file neither gets our token nor gives us its own.
    """
    entries: dict[tuple[str, str], dict[Path, dict[str, Any]]] = {}

    def find(kind: str, name: str, preferred: Path | None = None) -> tuple[dict[str, Any], Path]:
        by_file = entries[kind, name]
        path = preferred if preferred and preferred in by_file else next(iter(by_file))
        return by_file[path], path

    current, source = "", ", ".join(map(str, paths))
    try:
        for path in paths:
            config = yaml.safe_load(path.read_bytes()) or {}
            current = current or config.get("current-context", "")
            for kind in ("cluster", "user", "context"):
                for entry in config.get(f"{kind}s") or ():
                    entries.setdefault((kind, entry["name"]), {}).setdefault(path, entry[kind])
        ours = [name for kind, name in entries if kind == "context" and is_ours(find(kind, name)[0])]
        if not named:
            if current in ours and _is_from_login(find("context", current)[0]):
                return None
            ours = [name for name in ours if not _is_from_login(find("context", name)[0])]
        if current not in ours and len(ours) > 1:
            raise Error(f"choose one of {', '.join(ours)} with `kubectl config use-context`")
        if not ours and not named:
            return None
        name = current if current in ours or not ours else ours[0]
        context, path = find("context", name)
        cluster, user = find("cluster", context["cluster"], path), find("user", context["user"], path)
        return _from_context(context, cluster, user, f"{path} (context {name})")
    except OSError as error:
        raise Error(f"cannot read {error.filename}: {error.strerror}") from None
    except (yaml.YAMLError, LookupError, TypeError, AttributeError, ValueError, RecursionError):
        # A parser's own message would quote the file, and so perhaps the token.
        raise Error(f"{source} is not a kubeconfig with a context, its cluster and its user") from None


def is_ours(context: dict[str, Any]) -> bool:
    """Say whether our proxy issued this kubeconfig context."""
    return any(extension["name"] == kubeconfigs.EXTENSION for extension in context.get("extensions") or ())


def _is_from_login(context: dict[str, Any]) -> bool:
    return any(
        extension["name"] == kubeconfigs.EXTENSION
        and FROM_LOGIN.items() <= (extension.get("extension") or {}).items()
        for extension in context["extensions"]
    )


def _from_context(
    context: dict[str, Any],
    cluster: tuple[dict[str, Any], Path],
    user: tuple[dict[str, Any], Path],
    source: str,
) -> Settings:
    ca = None
    if encoded := cluster[0].get("certificate-authority-data"):
        ca = base64.b64decode(encoded).decode()
    elif file := cluster[0].get("certificate-authority"):
        ca = (cluster[1].parent / file).read_text()
    entry, folder = user[0], user[1].parent
    token = entry.get("token") or (entry.get("tokenFile") and (folder / entry["tokenFile"]).read_text())
    token = (token or "").strip()
    certificate, identity = _read_certificate(entry, folder)
    plugin = _read_plugin(entry["exec"], folder) if entry.get("exec") and not token else None
    if not (token or certificate or identity or plugin) or not (token.isascii() and token.isprintable()):
        raise NotSignedIn(
            "the kubeconfig holds no token, client certificate or exec plugin;"
            " paddlectl needs one that points at the proxy"
        )
    if (namespace := str(context.get("namespace") or "")) and not names.is_dns_label(namespace):
        raise Error(f"the kubeconfig's namespace, {quote(namespace)}, is not a valid name")
    server = cluster[0]["server"].rstrip("/")
    proxy_url, server_name = (str(cluster[0].get(key) or "") for key in ("proxy-url", "tls-server-name"))
    sso = None
    if plugin and (account := kubeconfigs.plugin_account(entry)) and account[0] == server:
        # The plugin is paddlectl, whose work is done in this process.
        variables = {variable["name"]: variable["value"] for variable in plugin["env"]}
        own = for_plugin(Path(variables.get("PADDLE_CONFIG") or datacenters.location()), *account)
        plugin, token, sso, namespace = None, own.token, own.sso, namespace or own.namespace
    return Settings(
        server,
        ca,
        namespace,
        token,
        source,
        certificate,
        identity=identity,
        plugin=plugin,
        proxy_url=proxy_url,
        server_name=server_name,
        sso=sso,
    )


def _read_certificate(entry: dict[str, Any], folder: Path) -> tuple[tuple[Path, Path] | None, bytes]:
    """Return the paths of a client certificate and its key, or both as one text if either is inline."""
    keys = ("client-certificate", "client-key")
    if not all(entry.get(key) or entry.get(f"{key}-data") for key in keys):
        return None, b""
    if not any(entry.get(f"{key}-data") for key in keys):
        return (folder / str(entry[keys[0]]), folder / str(entry[keys[1]])), b""
    return None, b"\n".join(
        base64.b64decode(data) if (data := entry.get(f"{key}-data")) else (folder / entry[key]).read_bytes()
        for key in keys
    )


def _read_plugin(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Normalize an `exec` entry. As in kubectl, a command with a slash is relative to the kubeconfig."""
    command = entry["command"]
    return entry | {
        "apiVersion": str(entry["apiVersion"]),
        "command": str((folder / command).absolute())
        if "/" in command or os.sep in command
        else str(command),
        "args": [str(word) for word in entry.get("args") or ()],
        "env": [
            {"name": str(variable["name"]), "value": str(variable["value"])}
            for variable in entry.get("env") or ()
        ],
    }
