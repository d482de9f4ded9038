"""The account record, and how it is kept in a Secret."""

import base64
import hashlib
import json
import re
from dataclasses import asdict, dataclass
from typing import Any, Literal

from paddle_core import names

FORMAT = 1
# An account that signs in through an identity provider has a format of its own. A release that knows nothing
# of its groups then refuses its tokens, and does not skip those groups' deny rules.
SSO_FORMAT = 2
LABEL = f"{names.GROUP}/account"
# This label finds the account of a person who signs in. Its value is their `person_key`.
PERSON_LABEL = f"{names.GROUP}/person"
PATH = f"/api/v1/namespaces/{names.SYSTEM_NAMESPACE}/secrets"
PREFIX = "account-"
# Stored times must be below this, which is in the year 6325, so that each can be shown as a date.
LAST_TIME = 2**37

# The controller writes its report to this annotation: READY, or a sentence that says what is in the way.
REPORT = f"{names.GROUP}/namespace"
READY = "ready"
# A report that starts with this is final, so there is no point in waiting.
REFUSED = "refused: "
# The e-mail address is an annotation rather than a field of the record, so that a release from before e-mail
# can still read the record, and keeps the address when it writes.
EMAIL = f"{names.GROUP}/email"


@dataclass(frozen=True)
class Token:
    """A stored token. A token is 256 random bits, so a plain SHA-256 is enough to protect it.

    Times are seconds since the epoch.
    """

    sha256: str
    created: int
    expires: int
    note: str

    @property
    def id(self) -> str:
        return self.sha256[:10]


@dataclass(frozen=True)
class SsoProfile:
    """Whose account this is at the identity provider, and what the provider last said about them.

    Names and groups are spelled as in the policy.
    """

    issuer: str
    subject: str
    name: str
    # The names, past and present, that this account had before any other account did.
    held_names: tuple[str, ...]
    groups: tuple[str, ...]
    # The person's Google Workspace domain, if they have one.
    domain: str
    # When the provider said this, by its own clock.
    issued: int

    @property
    def key(self) -> str:
        return person_key(self.issuer, self.subject)


@dataclass(frozen=True)
class Account:
    """A user or a team. `id` tells it from an earlier account of the same name."""

    name: str
    id: str
    kind: Literal["user", "team"]
    created: int
    state: Literal["active", "disabled", "removing"] = "active"
    password: str = ""
    tokens: tuple[Token, ...] = ()
    email: str = ""
    sso: SsoProfile | None = None


def person_key(issuer: str, subject: str) -> str:
    """Name a person by the only two claims that OpenID Connect promises never to change or reuse."""
    return hashlib.sha256(json.dumps([issuer, subject]).encode()).hexdigest()[:40]


def secret_path(name: str) -> str:
    return f"{PATH}/{PREFIX}{name}"


def to_secret(account: Account, metadata: dict[str, Any] | None = None) -> dict[str, Any]:
    fields = asdict(account)
    metadata = metadata or {"name": PREFIX + account.name, "labels": {LABEL: account.kind}}
    annotations = {key: value for key, value in metadata.get("annotations", {}).items() if key != EMAIL}
    annotations |= {EMAIL: email} if (email := fields.pop("email")) else {}
    if account.sso:
        metadata = metadata | {"labels": metadata.get("labels", {}) | {PERSON_LABEL: account.sso.key}}
    else:
        del fields["sso"]
    record = json.dumps({"format": SSO_FORMAT if account.sso else FORMAT, **fields})
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "type": LABEL,
        "metadata": metadata
        | ({"annotations": annotations} if annotations or "annotations" in metadata else {}),
        "data": {"account.json": base64.b64encode(record.encode()).decode()},
    }


def from_secret(secret: dict[str, Any]) -> Account:
    """Read and check an untrusted Secret. A ValueError quotes nothing from it but the account's name."""
    try:
        record = json.loads(base64.b64decode(secret["data"]["account.json"]))
        version = record.pop("format")
        if version in (FORMAT, SSO_FORMAT):
            sso = _read_profile(record.pop("sso")) if version == SSO_FORMAT else None
            tokens = tuple(Token(**token) for token in record["tokens"])
            email = secret["metadata"].get("annotations", {}).get(EMAIL, "")
            email = email if email.isprintable() else ""
            account = Account(**record | {"tokens": tokens, "email": email}, sso=sso)
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        raise ValueError("it holds no account record") from None
    if version not in (FORMAT, SSO_FORMAT):
        raise ValueError(f"its format is not {FORMAT} or {SSO_FORMAT}; a later release may have written it")
    texts = [account.name, account.id, account.password]
    texts += [text for token in account.tokens for text in (token.sha256, token.note)]
    times = [account.created, *(time for token in account.tokens for time in (token.created, token.expires))]
    if not (
        all(isinstance(text, str) and text.isprintable() for text in texts)
        and all(type(time) is int and 0 <= time < LAST_TIME for time in times)
        and all(re.fullmatch("[0-9a-f]{64}", token.sha256) for token in account.tokens)
        and account.kind in ("user", "team")
        and account.state in ("active", "disabled", "removing")
        and names.is_dns_label(account.id)
        and not (account.sso and (account.password or account.kind != "user"))
    ):
        raise ValueError("a field of its record has an impossible value")
    if secret["metadata"]["name"] != PREFIX + account.name:
        raise ValueError("its name differs from the name in its record")
    if fault := names.account_name_fault(account.name):
        raise ValueError(fault)
    return account


def _read_profile(fields: dict[str, Any]) -> SsoProfile:
    lists: dict[str, Any] = {
        key: tuple(fields[key]) for key in ("held_names", "groups") if isinstance(fields[key], list)
    }
    profile = SsoProfile(**fields | lists)
    spelled = (profile.name, *lists["held_names"], *lists["groups"])
    if not (
        all(isinstance(text, str) for text in (profile.issuer, profile.subject, profile.domain))
        and all(text.startswith(("oidc:", "group:oidc:")) and text.isprintable() for text in spelled)
        and type(profile.issued) is int
        and 0 <= profile.issued < LAST_TIME
    ):
        raise ValueError
    return profile


def report(secret: dict[str, Any]) -> str:
    """The controller's report on the account's namespace; empty until it has written one."""
    return str(secret["metadata"].get("annotations", {}).get(REPORT, ""))
