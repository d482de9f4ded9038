"""Whom the policy is asked about, and how it spells those who have no account here."""

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

SOURCES = ("oidc", "cert")
# With its prefix, and after escaping.
MAX_NAME = 320

_OUTSIDE = re.compile(rf"(group:)?({'|'.join(SOURCES)}):(.+)", re.DOTALL)


@dataclass(frozen=True)
class ExternalUser:
    """Every name here carries its source's prefix, so none can be a role's or an account's."""

    name: str
    groups: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.name


# A local account is its plain name.
Subject = str | ExternalUser


def spell(prefix: str, name: str) -> str:
    """Escapes as a URL does whatever a policy line or a header could not hold. No two names become one."""
    return f"{prefix}:{quote(name, safe='@/:+|=', errors='surrogatepass')}"


def is_outside(text: str) -> bool:
    return _OUTSIDE.fullmatch(text) is not None


def fault(text: str) -> str | None:
    """Why no sign-in could ever have this outside name or group."""
    if not (match := _OUTSIDE.fullmatch(text)):
        return "starts with none of oidc:, cert:, group:oidc: and group:cert:"
    if len(text) > MAX_NAME:
        return f"is longer than {MAX_NAME} characters"
    if "*" in text:
        return "holds a *, but names are never patterns; use a group"
    wanted = spell((match[1] or "") + match[2], unquote(match[3]))
    return None if wanted == text else f'must be written "{wanted}"'
