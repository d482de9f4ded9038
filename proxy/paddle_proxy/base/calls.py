"""What a request asks for, once it is parsed."""

import enum
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

from paddle_core import names

# The reserved namespace in which the policy is asked about what belongs to no tenant.
CLUSTER = "_cluster"

READS = ("get", "list", "watch")
VERBS = (*READS, "create", "update", "patch", "delete", "deletecollection")


class Needs(enum.Enum):
    NOTHING = enum.auto()
    SIGN_IN = enum.auto()
    # The policy must allow the verb on the resource, in the call's namespace.
    RULE = enum.auto()
    # It must allow them in some namespace. The handler keeps to the ones where it does.
    RULE_SOMEWHERE = enum.auto()


@dataclass(frozen=True)
class Resource:
    group: str
    plural: str
    subresource: str = ""

    def __str__(self) -> str:
        """As the policy spells it: `pods/log`, `trainingjobs.paddlepaddle.org`."""
        return self.plural + (self.group and f".{self.group}") + (self.subresource and f"/{self.subresource}")

    @classmethod
    def read(cls, text: str) -> "Resource":
        whole, _, subresource = text.partition("/")
        plural, _, group = whole.partition(".")
        return cls(group, plural, subresource)


JOBS = Resource.read(names.JOBS)
NAMESPACES = Resource("", "namespaces")
USERS = Resource("", "users")
POLICY = Resource("", "policy")
USAGE = Resource("", "usage")
PUBLIC_FILES = Resource("", "public-files")
FILES = Resource("", "files")
LINKS = Resource("", "links")
REGISTRIES = Resource("", "registries")
JOB_SECRETS = Resource("", "job-secrets")
# Our own resources, which no API server knows: those that belong to no tenant, and those that do.
CLUSTER_RESOURCES = (USERS, POLICY, USAGE, PUBLIC_FILES)
TENANT_RESOURCES = (FILES, LINKS, REGISTRIES, JOB_SECRETS)
OWN_RESOURCES = (*CLUSTER_RESOURCES, *TENANT_RESOURCES)

# Parts of the caller's own account. They name the object in the audit log, and the policy is not asked.
OWN_TOKENS = Resource("", "tokens")
OWN_PASSWORD = Resource("", "password")

# Exec and port-forward. A WebSocket asks with GET and SPDY with POST; to the policy both are `create`.
DEBUGGING = (Resource("", "pods", "exec"), Resource("", "pods", "portforward"))


@dataclass(frozen=True)
class Call:
    """`version` is set only for a resource of the Kubernetes API, and `parts` only for a route of ours."""

    verb: str
    resource: Resource | None = None
    namespace: str = ""
    name: str = ""
    needs: Needs = Needs.RULE
    version: str = ""
    query: Mapping[str, str] = field(default_factory=dict)
    parts: Mapping[str, str] = field(default_factory=dict)
    # A tunnel's `command` or `ports`, which a query holds once for each value.
    repeated: tuple[tuple[str, str], ...] = ()
    # On a path of the console, where the credential is a cookie.
    browser: bool = False

    def upstream_path(self) -> str:
        """Built from the parts that were checked, never from the text that was sent."""
        return self._path

    @functools.cached_property
    def _path(self) -> str:
        assert self.resource
        group, plural = self.resource.group, self.resource.plural
        steps = ["apis", group, self.version] if group else ["api", self.version]
        if self.namespace and (group, plural) != ("", "namespaces"):
            steps += ["namespaces", self.namespace]
        steps += filter(None, (plural, self.name, self.resource.subresource))
        return "".join(f"/{quote(step, safe='')}" for step in steps)


def needs_of(verb: str, namespace: str) -> Needs:
    return Needs.RULE_SOMEWHERE if not namespace and verb in ("list", "watch") else Needs.RULE
