"""Who is calling, and how the policy spells the users and groups that have no account here."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import quote, unquote

from paddle_core.accounts import LAST_TIME, Account, SsoProfile, Token, person_key
from paddle_proxy.base.refusals import Refusal

MAX_GROUPS = 500
SOURCES = ("oidc", "cert")
# This counts the name's prefix, and its characters after escaping.
MAX_NAME = 320
# This is the only group of a person whose provider sent no groups claim. It is stored with their sign-in,
# so that a deny which is added later is not skipped. `spell` escapes brackets, so no real group is named so.
UNKNOWN_GROUPS = "group:oidc:(unknown)"

_EXTERNAL = re.compile(rf"(group:)?({'|'.join(SOURCES)}):(.+)", re.DOTALL)


@dataclass(frozen=True)
class ExternalUser:
    """A user whom an identity provider or a certificate names.

    The name and the groups carry their source's prefix, so none can be a role's or an account's.
    """

    name: str
    groups: tuple[str, ...] = ()
    # The account that single sign-on gave them, whose lines in the policy apply as well.
    account: str = ""
    # Names that were theirs before, or were someone else's first. These bring their denies and no rights.
    deny_only: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.account or self.name


# The policy is asked about a subject. A local account is its plain name.
Subject = str | ExternalUser


@dataclass(frozen=True)
class Caller:
    """An authenticated user. For an ID token or a certificate, `token` holds only its digest and expiry."""

    name: str
    token: Token
    # It is set for a user with no account here, who signs in through OIDC or with a certificate.
    external: ExternalUser | None = None
    # For an external user who signed in here, the id of the record that stores their token.
    guest_id: str = ""
    # For the holder of an ID token, their `Identity.key`.
    person: str = ""


@dataclass(frozen=True)
class Identity:
    """The holder of an ID token or a client certificate."""

    user: ExternalUser
    expires: int
    # These come from an ID token's claims iss, sub, iat and hd. A certificate has none.
    issuer: str = ""
    subject: str = ""
    issued: int = 0
    domain: str = ""

    @property
    def key(self) -> str:
        return person_key(self.issuer, self.subject)


@dataclass(frozen=True)
class SsoAccess:
    """Who may have an account through single sign-on, and whom everyone else should ask."""

    issuer: str = ""
    # As the policy spells them.
    groups: frozenset[str] = frozenset()
    domains: frozenset[str] = frozenset()
    contact: str = "an admin of this cluster"

    def admits(self, profile: SsoProfile) -> bool:
        is_listed = profile.domain in self.domains or not self.groups.isdisjoint(profile.groups)
        return profile.issuer == self.issuer and is_listed

    def why_shut_out(self, account: Account) -> str:
        """Say why no credential of the account works. The result is empty if they do."""
        if account.state != "active" or account.kind != "user":
            return (
                f'the account "{account.name}" is disabled; ask {self.contact if account.sso else "an admin"}'
            )
        if account.sso and not self.admits(account.sso):
            return f'"{account.name}" is no longer in a group that may use this cluster; ask {self.contact}'
        return ""


def subject_of(account: Account) -> Subject:
    """Whom to ask the policy about. An SSO account's name alone would leave out its groups' denies."""
    if (sso := account.sso) is None:
        return account.name
    former = tuple(name for name in sso.held_names if name != sso.name)
    return ExternalUser(
        sso.name, sso.groups, account.name, former if sso.name in sso.held_names else (*former, sso.name)
    )


def groups_of(subject: Subject) -> tuple[str, ...]:
    """List the groups that the subject is known to be in."""
    return subject.groups if isinstance(subject, ExternalUser) and not has_unknown_groups(subject) else ()


def has_unknown_groups(subject: Subject) -> bool:
    return isinstance(subject, ExternalUser) and UNKNOWN_GROUPS in subject.groups


def groups_are_missing() -> Refusal:
    return Refusal(
        401,
        "your organisation did not say which groups you are in, and access here depends on them; sign in "
        "again, with `paddlectl login --sso` or in the console. If that fails too, an admin must have the "
        "groups claim sent, or set --oidc-groups-optional",
        reason="GroupsMissing",
    )


def granting_names(subject: Subject) -> list[str]:
    """List the names through which the policy can give the subject a right."""
    if isinstance(subject, str):
        return [subject]
    every = (subject.account, subject.name, *subject.groups)
    return [name for name in every if name and name not in subject.deny_only]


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
