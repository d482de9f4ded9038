"""The values that the admin's operations return. Times are in seconds since the epoch."""

from dataclasses import dataclass, field
from typing import Any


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
    # The `oidc:` name of a user who signs in through an organisation. It is empty for a local account.
    sso: str = ""
    # Their groups when the identity provider last gave them, and whether those let them in.
    groups: tuple[str, ...] = ()
    is_allowed: bool = field(default=True, metadata={"json": "allowed"})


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
class Quota:
    """A namespace's quota. A key that is missing from `own` has its value from `default`."""

    name: str
    # The key "resources", where it is set, maps the names of other resources to their amounts.
    own: dict[str, Any]
    default: dict[str, Any]


@dataclass(frozen=True)
class Revision:
    """An entry in the history of the policy."""

    revision: int
    author: str
    time: int
    note: str


@dataclass(frozen=True)
class Policy:
    """The texts of the policy's files at one revision, and their digests, each by file name."""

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
class CaseResult:
    """The result of one case of tests.yaml."""

    line: int
    # What the case expects, as a sentence.
    case: str
    passed: bool
    # What happened to the request or the job, and why.
    outcome: str
    # Why the result may not mean what it seems to, such as a user who does not exist.
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Usage:
    """What a namespace used in a period."""

    period: str
    namespace: str
    cpu_hours: float
    gpu_hours: float
    # The hours of each other resource, by name. Disk and huge pages are in GiB-hours.
    resource_hours: dict[str, float] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class JobUsage:
    """What a job's pods hold at present. `memory` is in bytes."""

    namespace: str
    job: str
    pods: int
    millicores: int
    memory: int
    gpus: int
    # The other resources by name, in bytes or counts.
    resources: dict[str, int] = field(default_factory=dict, hash=False)
