"""The flags of `paddle-proxy serve` that say who gets an account through single sign-on."""

import functools
from collections.abc import Callable
from typing import Any

import click

from paddle_core import names
from paddle_proxy.base import identities
from paddle_proxy.base.identities import SsoAccess

_MAX_CONTACT = 200


def options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags, which reach `command` as one argument, `sso`. It needs the argument `oidc`."""

    @click.option(
        "--oidc-allowed-group",
        multiple=True,
        metavar="GROUP",
        help="Give this group's members an account at their first sign-in. Repeatable.",
    )
    @click.option(
        "--oidc-allowed-domain",
        multiple=True,
        metavar="DOMAIN",
        help="Do the same for the people of this Google Workspace domain. Repeatable.",
    )
    @click.option(
        "--admin-contact",
        default=SsoAccess.contact,
        metavar="TEXT",
        help="Whom people with no namespace are told to ask.",
    )
    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        groups = frozenset(map(_parse_group, given.pop("oidc_allowed_group")))
        domains = frozenset(map(_parse_domain, given.pop("oidc_allowed_domain")))
        contact, provider = given.pop("admin_contact").strip(), given["oidc"]
        if (groups or domains) and not provider:
            raise click.UsageError("--oidc-allowed-group and --oidc-allowed-domain need --oidc-issuer")
        if not (0 < len(contact) <= _MAX_CONTACT and contact.isprintable()):
            raise click.UsageError(f"--admin-contact must be one line of at most {_MAX_CONTACT} characters")
        command(**given, sso=SsoAccess(provider.issuer if provider else "", groups, domains, contact))

    return wrapper


def _parse_group(text: str) -> str:
    """Take a group as the provider spells it, or with its prefix as the policy does."""
    group = text if text.startswith("group:oidc:") else identities.spell("group:oidc", text)
    if text in ("", "*"):
        raise click.UsageError("--oidc-allowed-group must name one group; it is never a pattern")
    if fault := identities.external_name_fault(group):
        raise click.UsageError(f"--oidc-allowed-group {fault}")
    return group


def _parse_domain(text: str) -> str:
    if not names.is_dns_name(domain := text.lower().removeprefix("@")):
        raise click.UsageError("--oidc-allowed-domain must be one whole domain, such as example.com")
    return domain
