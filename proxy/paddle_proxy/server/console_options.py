"""The flags of `paddle-proxy serve` that are about the console."""

import functools
import re
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import click

from paddle_proxy.base import path_prefix
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.mail import smtp
from paddle_proxy.oidc import code_flow
from paddle_proxy.oidc.provider_options import CONSOLE_NEEDS, Provider
from paddle_proxy.services.proxy_settings import ConsoleSettings

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_PUBLIC_URL = re.compile(
    r"(?P<origin>https://([A-Za-z0-9][-A-Za-z0-9.]*|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?)(?P<path>/.*)?"
)


def options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags, which reach `command` as one argument, `console`. It needs the argument `oidc`."""

    @click.option(
        "--public-url", metavar="URL", help="Where users reach the proxy, for links in mail and OIDC."
    )
    @click.option(
        "--path-prefix",
        type=path_prefix.read,
        metavar="PATH",
        help="The path under which users reach the proxy, such as /paddle. Default: that of --public-url.",
    )
    @click.option(
        "--public-ca-file", type=_FILE, help="The CA to put in kubeconfigs, unless it is a public one."
    )
    @click.option(
        "--smtp-url", metavar="URL", help="Send mail through smtp://[USER@]HOST[:PORT], or smtps://."
    )
    @click.option("--smtp-password-file", type=_FILE, help="That user's password.")
    @click.option("--smtp-ca-file", type=_FILE, help="The CA of the mail server, unless it is a public one.")
    @click.option("--mail-from", metavar="ADDRESS", help="The sender of the mail.")
    @click.option(
        "--sign-up",
        type=click.Choice(["off", "approval", "open"]),
        default="off",
        help="Whether people may ask for accounts, and whether an admin must then approve.",
    )
    @click.option(
        "--sign-up-domain", multiple=True, help="Only addresses at this domain may ask. Repeatable."
    )
    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        url, prefix = _read_address(
            (given.pop("public_url") or "").rstrip("/"), given.pop("path_prefix") or ""
        )
        smtp = (given.pop(name) for name in ("smtp_url", "smtp_password_file", "smtp_ca_file", "mail_from"))
        console = ConsoleSettings(
            url,
            read_ca(given.pop("public_ca_file"), "--public-ca-file"),
            _make_oidc_client(given["oidc"], url),
            _make_mailer(url, *smtp),
            given.pop("sign_up"),
            tuple(map(_parse_domain, given.pop("sign_up_domain"))),
            prefix,
        )
        if console.sign_up != "off" and not console.mailer:
            raise click.UsageError("--sign-up needs --smtp-url, to confirm each address")
        if console.sign_up == "open" and not console.domains:
            raise click.UsageError("--sign-up=open needs --sign-up-domain, or anyone could use the cluster")
        command(**given, console=console)

    return wrapper


def read_ca(file: Path | None, flag: str) -> str:
    """Read a CA file. Its text is handed to users, so it must hold no key."""
    text = file.read_text(errors="replace") if file else ""
    if file and ("BEGIN CERTIFICATE" not in text or "PRIVATE KEY" in text):
        raise click.BadParameter("must hold PEM certificates and no key", param_hint=flag)
    return text


def _read_address(url: str, prefix: str) -> tuple[str, str]:
    """Return the public URL and the path prefix. Either flag may give the path."""
    if not url:
        return "", prefix
    if not (parts := _PUBLIC_URL.fullmatch(url)):
        raise click.UsageError("--public-url must be https://HOST[:PORT][/PATH]")
    try:
        path = path_prefix.read(parts["path"] or "")
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--public-url") from None
    if path and prefix and path != prefix:
        raise click.UsageError(f"--public-url has the path {path}, but --path-prefix is {prefix}")
    return parts["origin"] + (path or prefix), path or prefix


def _parse_domain(text: str) -> str:
    try:
        return smtp.address(f"a@{text.removeprefix('@')}").removeprefix("a@")
    except Refusal:
        raise click.UsageError("--sign-up-domain must be one whole domain, such as example.com") from None


def _make_oidc_client(provider: Provider | None, url: str) -> code_flow.Client | None:
    if not (provider and provider.console_client):
        return None
    if not url:
        raise click.UsageError(CONSOLE_NEEDS)
    return code_flow.Client(provider, provider.console_client, url)


def _make_mailer(
    url: str, smtp_url: str | None, password_file: Path | None, ca_file: Path | None, sender: str | None
) -> smtp.Mailer | None:
    if not (smtp_url or password_file or ca_file or sender):
        return None
    if not (smtp_url and sender and url):
        raise click.UsageError("sending mail needs --smtp-url, --mail-from and --public-url")
    try:
        parts = urlsplit(smtp_url)
        port = parts.port or smtp.PORTS[parts.scheme]
        if parts.scheme not in smtp.PORTS or not parts.hostname or parts.path.strip("/") or parts.query:
            raise ValueError
    except (ValueError, KeyError):
        raise click.UsageError(
            "--smtp-url must be smtp://, smtps:// or smtp+plain://, and then a host"
        ) from None
    if parts.password is not None or bool(parts.username) != bool(password_file):
        raise click.UsageError("give the user in --smtp-url, and the password in --smtp-password-file")
    if password_file and parts.scheme == "smtp+plain":
        raise click.UsageError("no password is sent without TLS; use smtp:// or smtps://")
    try:
        tls = ssl.create_default_context(cafile=ca_file)
        server = smtp.Server(
            parts.scheme, parts.hostname, port, tls, unquote(parts.username or ""), password_file
        )
        return smtp.Mailer(server, smtp.address(sender))
    except OSError:
        raise click.UsageError(f"{ca_file} holds no PEM certificate of a CA") from None
    except Refusal as refusal:
        raise click.BadParameter(refusal.message, param_hint="--mail-from") from None
