"""Who is calling, and how the policy spells the users and groups that have no account here."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import quote, unquote

from paddle_core.accounts import LAST_TIME, Token
from paddle_proxy.base.refusals import Refusal

MAX_GROUPS = 500
SOURCES = ("oidc", "cert")
# This counts the name's prefix, and its characters after escaping.
MAX_NAME = 320

_EXTERNAL = re.compile(rf"(group:)?({'|'.join(SOURCES)}):(.+)", re.DOTALL)


@dataclass(frozen=True)
class ExternalUser:
    """Every name here carries its source's prefix, so none can be a role's or an account's."""

    name: str
    groups: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.name


# The policy is asked about a subject. A local account is its plain name.
Subject = str | ExternalUser


@dataclass(frozen=True)
class Caller:
    """An authenticated user. For an ID token or a certificate, `token` holds only its digest and expiry."""

    name: str
    token: Token
    # It is set for a user with no account here, who signs in through OIDC or with a certificate.
    external: ExternalUser | None = None
    # For an external user in the console, the id of the record that stores their session.
    guest_id: str = ""

    @property
    def groups(self) -> tuple[str, ...]:
        return self.external.groups if self.external else ()


@dataclass(frozen=True)
class Identity:
    """The holder of an ID token or a client certificate."""

    user: ExternalUser
    expires: int


def identity(source: str, name: str, groups: Iterable[str], expires: float) -> Identity:
    """Too many groups are refused and not truncated, because a dropped group might have a deny rule."""
    spelled = spell(source, name)
    if not name or len(spelled) > MAX_NAME:
        raise Refusal(401, f"your name is empty, or longer than {MAX_NAME} characters")
    spelled_groups = sorted({spell(f"group:{source}", group) for group in groups if group})
    if len(spelled_groups) > MAX_GROUPS:
        raise Refusal(401, f"you are in more than {MAX_GROUPS} groups; ask an admin to have fewer sent")
    return Identity(ExternalUser(spelled, tuple(spelled_groups)), int(min(expires, LAST_TIME - 1)))


def spell(prefix: str, name: str) -> str:
    """Percent-encode whatever a policy line or a header could not hold. No two names get one spelling."""
    return f"{prefix}:{quote(name, safe='@/:+|=', errors='surrogatepass')}"


def is_external(text: str) -> bool:
    return _EXTERNAL.fullmatch(text) is not None


def external_name_fault(text: str) -> str | None:
    """Say why no sign-in could ever have this external name or group."""
    if not (match := _EXTERNAL.fullmatch(text)):
        return "starts with none of oidc:, cert:, group:oidc: and group:cert:"
    if len(text) > MAX_NAME:
        return f"is longer than {MAX_NAME} characters"
    if "*" in text:
        return "holds a *, but names are never patterns; use a group"
    wanted = spell((match[1] or "") + match[2], unquote(match[3]))
    return None if wanted == text else f'must be written "{wanted}"'
