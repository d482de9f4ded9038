"""The OIDC provider's settings, and the command-line flags that give them."""

import functools
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

_ISSUER = re.compile(r"https://[^\s/?#@]+(/[^\s?#]*)?")


@dataclass(frozen=True)
class Provider:
    issuer: str
    audiences: tuple[str, ...]
    tls: ssl.SSLContext
    username_claim: str = "email"
    groups_claim: str = "groups"


def options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the --oidc flags to a command, which receives them as one argument, `oidc`."""

    @click.option("--oidc-issuer", metavar="URL", help="Accept ID tokens from this issuer.")
    @click.option("--oidc-audience", multiple=True, help="A client ID that they may be for. Repeatable.")
    @click.option("--oidc-username-claim", default="email", help="The claim that names a person.")
    @click.option("--oidc-groups-claim", default="groups", help="The claim that lists their groups.")
    @click.option(
        "--oidc-ca-file",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="The CA of the issuer's certificate, unless it is a public one.",
    )
    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        flags = ("issuer", "audience", "ca_file", "username_claim", "groups_claim")
        oidc = _build_provider(*(arguments.pop(f"oidc_{flag}") for flag in flags))
        command(**arguments, oidc=oidc)

    return wrapper


def _build_provider(
    issuer: str | None, audiences: tuple[str, ...], ca_file: Path | None, username: str, groups: str
) -> Provider | None:
    if issuer is None and not audiences and not ca_file:
        return None
    if not issuer or not _ISSUER.fullmatch(issuer):
        raise click.UsageError("--oidc-issuer must be an https:// URL with no query, as in its tokens' iss")
    if not audiences or not all(audiences):
        raise click.UsageError("--oidc-issuer needs --oidc-audience, the client ID that tokens are for")
    if not (username and groups):
        raise click.UsageError("--oidc-username-claim and --oidc-groups-claim must each name a claim")
    try:
        tls = ssl.create_default_context(cafile=ca_file)
    except OSError:
        raise click.UsageError(f"{ca_file} holds no PEM certificate of a CA") from None
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return Provider(issuer, audiences, tls, username, groups)
