"""The OIDC provider's settings, and the command-line flags that give them."""

import functools
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

CONSOLE_NEEDS = "signing in through OIDC needs --oidc-client-id, --oidc-issuer and --public-url"

_ISSUER = re.compile(r"https://[^\s/?#@]+(/[^\s?#]*)?")
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@dataclass(frozen=True)
class Registration:
    """A client that is registered at the issuer. A public client has no secret."""

    client_id: str
    secret_file: Path | None = None


@dataclass(frozen=True)
class Provider:
    issuer: str
    audiences: tuple[str, ...]
    tls: ssl.SSLContext
    username_claim: str = "email"
    groups_claim: str = "groups"
    # The admin has said that a missing groups claim means that the person is in no group.
    groups_optional: bool = False
    scope: str = "openid email profile"
    consent_prompt: bool = True
    console_client: Registration | None = None
    cli_client: Registration | None = None
    device_client: Registration | None = None
    require_verified_email: bool = False

    @property
    def cli_registration(self) -> Registration:
        """The client of `paddlectl login --sso`, which by default is the first audience."""
        if self.cli_client:
            return self.cli_client
        if self.console_client and self.console_client.client_id == self.audiences[0]:
            return self.console_client
        return Registration(self.audiences[0])


def options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags about the provider to a command, which receives them as one argument, `oidc`."""

    @click.option("--oidc-issuer", metavar="URL", help="Accept ID tokens from this issuer.")
    @click.option("--oidc-audience", multiple=True, help="A client ID that they may be for. Repeatable.")
    @click.option("--oidc-username-claim", default="email", help="The claim that names a person.")
    @click.option(
        "--oidc-require-verified-email", is_flag=True, help="Refuse an address with no claim email_verified."
    )
    @click.option("--oidc-groups-claim", default="groups", help="The claim that lists their groups.")
    @click.option(
        "--oidc-groups-optional", is_flag=True, help="Take a person with no groups claim to be in no group."
    )
    @click.option(
        "--oidc-ca-file", type=_FILE, help="The CA of the issuer's certificate, unless it is a public one."
    )
    @click.option("--oidc-scope", default=Provider.scope, help="What a sign-in asks the issuer for.")
    @click.option(
        "--oidc-client-id", help="Let the console sign people in through --oidc-issuer, as this client."
    )
    @click.option("--oidc-client-secret-file", type=_FILE, help="The client's secret, if it has one.")
    @click.option(
        "--oidc-cli-client-id", help="The client of `paddlectl login --sso`. Default: the first audience."
    )
    @click.option("--oidc-cli-client-secret-file", type=_FILE, help="That client's secret, if it has one.")
    @click.option("--oidc-device-client-id", help="The client of the device flow, if it needs its own.")
    @click.option("--oidc-device-client-secret-file", type=_FILE, help="That client's secret, if it has one.")
    @click.option(
        "--oidc-consent-prompt/--no-oidc-consent-prompt",
        default=True,
        help="Whether to send prompt=consent when asking for a refresh token. Default: send it.",
    )
    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        oidc = _take_provider(lambda flag: arguments.pop(f"oidc_{flag}".replace("-", "_")))
        command(**arguments, oidc=oidc)

    return wrapper


def _take_provider(take: Callable[[str], Any]) -> Provider | None:
    """Build the settings. `take` removes the flag --oidc-NAME from the arguments, and returns it."""
    issuer, audiences, ca_file = take("issuer"), take("audience"), take("ca-file")
    username, groups, groups_optional = take("username-claim"), take("groups-claim"), take("groups-optional")
    scope, consent, verified = take("scope"), take("consent-prompt"), take("require-verified-email")
    console, cli, device = (_take_client(take, name) for name in ("client", "cli-client", "device-client"))
    if console and not issuer:
        raise click.UsageError(CONSOLE_NEEDS)
    if issuer is None and not (audiences or ca_file or cli or device):
        return None
    if not issuer or not _ISSUER.fullmatch(issuer):
        raise click.UsageError("--oidc-issuer must be an https:// URL with no query, as in its tokens' iss")
    if not audiences or not all(audiences):
        raise click.UsageError("--oidc-issuer needs --oidc-audience, the client ID that tokens are for")
    if not (username and groups):
        raise click.UsageError("--oidc-username-claim and --oidc-groups-claim must each name a claim")
    if verified and username != "email":
        raise click.UsageError("--oidc-require-verified-email needs --oidc-username-claim to be email")
    if "openid" not in scope.split():
        raise click.UsageError("--oidc-scope must hold openid, with spaces between the scopes")
    try:
        tls = ssl.create_default_context(cafile=ca_file)
    except OSError:
        raise click.UsageError(f"{ca_file} holds no PEM certificate of a CA") from None
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return Provider(
        issuer,
        audiences,
        tls,
        username,
        groups,
        groups_optional,
        scope,
        consent,
        console,
        cli,
        device,
        verified,
    )


def _take_client(take: Callable[[str], Any], name: str) -> Registration | None:
    client_id, secret_file = take(f"{name}-id"), take(f"{name}-secret-file")
    if secret_file and not client_id:
        raise click.UsageError(f"--oidc-{name}-secret-file needs --oidc-{name}-id")
    return Registration(client_id, secret_file) if client_id else None
