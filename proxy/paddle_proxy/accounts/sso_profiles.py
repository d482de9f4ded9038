"""Keeps an account in step with what the identity provider says about its owner. Nothing here does I/O."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterator
from urllib.parse import unquote

from paddle_core import names
from paddle_core.accounts import Account, SsoProfile
from paddle_proxy.base.identities import Identity, SsoAccess

# A forgotten name could pass its policy lines to someone else, so the earliest names are the ones kept.
MAX_NAMES = 20
_MAX_STEM = 40


def first_profile(identity: Identity, *, is_name_free: bool) -> SsoProfile:
    name = identity.user.name
    return SsoProfile(
        issuer=identity.issuer,
        subject=identity.subject,
        name=name,
        held_names=(name,) if is_name_free else (),
        groups=identity.user.groups,
        domain=identity.domain,
        issued=identity.issued,
    )


def with_identity(account: Account, identity: Identity, access: SsoAccess, *, is_name_free: bool) -> Account:
    """Record the provider's latest word. A leaver's tokens are revoked, so that none revives later."""
    assert account.sso, "only an SSO account has a profile"
    latest = first_profile(identity, is_name_free=is_name_free)
    held = tuple(dict.fromkeys((*account.sso.held_names, *latest.held_names)))[:MAX_NAMES]
    profile = dataclasses.replace(latest, held_names=held, issued=max(latest.issued, account.sso.issued))
    # A person whose groups are as before is shut out by the settings alone, which may hold a typing mistake.
    membership = profile.groups, profile.domain
    is_unchanged = any(membership) and membership == (account.sso.groups, account.sso.domain)
    kept = account.tokens if access.admits(profile) or is_unchanged else ()
    return dataclasses.replace(account, sso=profile, tokens=kept)


def account_names(identity: Identity) -> Iterator[str]:
    """Yield the names to try for a new account. Every replica tries the same ones in the same order."""
    local_part = unquote(identity.user.name.partition(":")[2]).partition("@")[0]
    decomposed = unicodedata.normalize("NFKD", local_part).lower()
    letters = "".join(letter for letter in decomposed if not unicodedata.combining(letter))
    stem = re.sub("[^a-z0-9]+", "-", letters).strip("-")[:_MAX_STEM].rstrip("-")
    if stem and not names.account_name_fault(stem):
        yield stem
    if names.account_name_fault(f"{stem}-0"):
        stem = f"user-{stem}".rstrip("-")
    yield from (f"{stem}-{identity.key[:digits]}" for digits in (4, 8, 16))
