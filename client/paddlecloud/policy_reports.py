"""The SDK's reports about the policy: who may do something, and what a draft would change."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from paddlecloud import policy_drafts
from paddlecloud.connection import Connection, Object, route


@dataclass(frozen=True)
class Principal:
    """Someone whom the policy can name."""

    name: str
    # This is user, group or external, or everyone for the name "*", which is anyone else who signs in.
    kind: str
    # This is empty, "disabled", or "missing" for a user whom the policy names and who has no account.
    state: str


@dataclass(frozen=True)
class Access:
    """Where one line of the policy lets someone do something. The first fields are a Principal's."""

    name: str
    kind: str
    state: str
    # "*" is every namespace but those in `excluded`.
    namespaces: tuple[str, ...]
    excluded: tuple[str, ...]
    rule: str
    # The `g` line through which the rule applies, if it takes one.
    grant: str


@dataclass(frozen=True)
class AccessChange:
    """Each subject gains, or loses, each of the verbs on each of the resources in each of the namespaces."""

    # This is "gains" or "loses", or else "is denied" or "is no longer denied" for a group or an external user
    # whose access changes only if another group gives it.
    change: str
    subjects: tuple[Principal, ...] = field(metadata={"items": Principal})
    verbs: tuple[str, ...]
    resources: tuple[str, ...]
    # "*" is every namespace but those in `excluded`, and "_own" is each subject's own.
    namespaces: tuple[str, ...]
    excluded: tuple[str, ...]


@dataclass(frozen=True)
class JobExcess:
    """One way in which an unfinished job would be over new limits or rules."""

    namespace: str
    name: str
    phase: str
    # This is "deny", or "warn" for a rule that only warns.
    action: str
    field: str
    message: str


@dataclass(frozen=True)
class QuotaExcess:
    """A namespace uses more than a new quota allows. The key and amounts are spelled as in limits.yaml."""

    namespace: str
    resource: str
    used: str
    allowed: str


@dataclass(frozen=True)
class PolicyEffect:
    """What would change if a draft were put in force."""

    access: tuple[AccessChange, ...] = field(metadata={"items": AccessChange})
    jobs: tuple[JobExcess, ...] = field(metadata={"items": JobExcess})
    quotas: tuple[QuotaExcess, ...] = field(metadata={"items": QuotaExcess})
    # New lines that will not do what their author expects, and whatever could not be checked.
    warnings: tuple[str, ...]


def ask(connection: Connection, question: str, body: Object, files: Mapping[str, str]) -> Object:
    """Ask a route under /policy about a draft. A fault in the draft is placed in the user's own files."""
    with policy_drafts.locate_faults(files):
        answer = connection.call("POST", route("policy", question), body | {"files": dict(files)})
    for warning in answer.get("warnings", ()):
        connection.reporter.warn(warning)
    return answer
