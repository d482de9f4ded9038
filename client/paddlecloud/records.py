"""The values that the SDK returns, and their JSON form. Times are in seconds since the epoch."""

import dataclasses
import re
from dataclasses import dataclass, field
from typing import Any, TypeVar

_R = TypeVar("_R")


@dataclass(frozen=True)
class Role:
    """A role that a user has in a namespace, such as role:member."""

    role: str
    namespace: str


@dataclass(frozen=True)
class Member:
    """A user who has a role in a team."""

    name: str
    role: str


@dataclass(frozen=True)
class User:
    name: str
    # The ID tells this account from an earlier or a later one of the same name.
    id: str
    # This is active, disabled or removing.
    state: str
    # This is "ready", or says what keeps the namespace from being ready.
    namespace_status: str = field(metadata={"json": "namespace"})
    created: int
    roles: tuple[Role, ...] = field(metadata={"items": Role})
    # How many of the user's tokens have not expired.
    token_count: int = field(metadata={"json": "tokens"})
    has_password: bool = field(metadata={"json": "password"})
    email: str


@dataclass(frozen=True)
class Team:
    """A team. Its fields mean the same as a User's."""

    name: str
    id: str
    state: str
    namespace_status: str = field(metadata={"json": "namespace"})
    created: int
    members: tuple[Member, ...] = field(metadata={"items": Member})


@dataclass(frozen=True)
class SignUp:
    """A visitor's request for an account."""

    id: str
    name: str
    email: str
    expires: int


@dataclass(frozen=True)
class PasswordLink:
    """A link at which a user chooses a password. It works once."""

    name: str
    url: str = field(repr=False)
    expires: int
    # The address that the link was mailed to, if any.
    mailed: str


@dataclass(frozen=True)
class Token:
    """A token as it is listed, without its text."""

    id: str
    created: int
    expires: int
    note: str


@dataclass(frozen=True)
class NewToken:
    """A token that has just been made for the user `name`. The server never shows it again."""

    name: str
    id: str
    expires: int
    token: str = field(repr=False)
    # The text of a kubeconfig that holds the token.
    kubeconfig: str = field(repr=False)


@dataclass(frozen=True)
class Quota:
    """A namespace's quota. A key that is missing from `own` has its value from `default`."""

    name: str
    own: dict[str, int | float | str]
    default: dict[str, int | float | str]


@dataclass(frozen=True)
class Revision:
    """An entry in the history of the policy."""

    revision: int
    author: str
    time: int
    note: str


@dataclass(frozen=True)
class Policy:
    """The texts of policy.csv and limits.yaml at one revision, and their digests, each by file name."""

    revision: int
    files: dict[str, str]
    digests: dict[str, str]


@dataclass(frozen=True)
class PolicyChange:
    """The policy after a change, with the texts that it had `before`."""

    revision: int
    files: dict[str, str]
    digests: dict[str, str]
    before: dict[str, str]


@dataclass(frozen=True)
class Decision:
    """Whether the policy allows a request, and by which rule."""

    allowed: bool
    rule: str
    reason: str


@dataclass(frozen=True)
class Usage:
    """What a namespace used in a period."""

    period: str
    namespace: str
    cpu_hours: float
    gpu_hours: float


@dataclass(frozen=True)
class JobUsage:
    """What a job's pods hold at present. `memory` is in bytes."""

    namespace: str
    job: str
    pods: int
    millicores: int
    memory: int
    gpus: int


@dataclass(frozen=True)
class Secret:
    """A job secret as it is listed, without its values."""

    name: str
    keys: tuple[str, ...]
    updated: int
    by: str


@dataclass(frozen=True)
class Registry:
    """Credentials for pulling images as they are listed, without the username and the password."""

    name: str
    server: str
    updated: int
    by: str


@dataclass(frozen=True)
class FileInfo:
    """An entry in storage. `kind` is file, folder, link or special, and `link` is a symbolic link's text."""

    name: str
    kind: str
    size: int
    modified: int
    executable: bool
    link: str


@dataclass(frozen=True)
class CopyResult:
    """How many files were copied, their size in bytes, and how many were already there."""

    copied: int
    size: int
    unchanged: int


@dataclass(frozen=True)
class StorageUsage:
    """A home's size and its quota, in bytes. `allowed` is 0 where there is no quota."""

    used: int
    allowed: int


@dataclass(frozen=True)
class Link:
    """A published file. `url` holds the link's key, so it is known only when the link is made."""

    id: str
    path: str
    maker: str
    created: int
    expires: int
    # A link stops working while its maker has no right to read the file.
    active: bool
    url: str | None = field(default=None, repr=False)


def from_json(kind: type[_R], data: dict[str, Any]) -> _R:
    """Build a record from the proxy's JSON. Fields that a later release of the proxy adds are passed over."""
    values = {}
    for attribute in dataclasses.fields(kind):  # type: ignore[arg-type]
        value = data.get(_json_name(attribute))
        if isinstance(value, list):
            item_kind = attribute.metadata.get("items")
            value = tuple(from_json(item_kind, item) if item_kind else item for item in value)
        values[attribute.name] = value
    return kind(**values)


def to_json(record: Any) -> Any:
    """Turn a record, or a list of records, back into the proxy's JSON."""
    if isinstance(record, list | tuple):
        return [to_json(item) for item in record]
    if not dataclasses.is_dataclass(record):
        return record
    values = {
        _json_name(attribute): getattr(record, attribute.name) for attribute in dataclasses.fields(record)
    }
    return {name: to_json(value) for name, value in values.items() if value is not None}


def _json_name(attribute: "dataclasses.Field[Any]") -> str:
    camel_case = re.sub("_(.)", lambda match: match[1].upper(), attribute.name)
    return str(attribute.metadata.get("json", camel_case))
