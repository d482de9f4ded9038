"""What a request asks for, once it is parsed."""

import enum
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from paddle_core import names

# The policy is asked about resources that belong to no tenant in this reserved namespace.
CLUSTER = "_cluster"

# This stands in a namespace's place for the public folder. No namespace can have this name.
PUBLIC_FOLDER = "_public"

READS = ("get", "list", "watch")
VERBS = (*READS, "create", "update", "patch", "delete", "deletecollection")


class Needs(enum.Enum):
    """What a caller needs to make a call."""

    NOTHING = enum.auto()
    SIGN_IN = enum.auto()
    # The policy must allow the verb on the resource, in the call's namespace.
    RULE = enum.auto()
    # The policy must allow them in some namespace. The operation touches only the namespaces where it does.
    RULE_SOMEWHERE = enum.auto()


class Resource(NamedTuple):
    """A tuple, because each request compares resources many times, and tuples compare quickly."""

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
# The proxy serves this subresource from the job itself, so each of its verbs needs that verb on the job.
JOB_SCALE = Resource(JOBS.group, JOBS.plural, "scale")
SCALE_VERBS = ("get", "patch", "update")
NAMESPACES = Resource("", "namespaces")
PODS = Resource("", "pods")
POD_LOGS = Resource("", "pods", "log")
EVENTS = Resource("", "events")
RESOURCE_QUOTAS = Resource("", "resourcequotas")
USERS = Resource("", "users")
POLICY = Resource("", "policy")
USAGE = Resource("", "usage")
PUBLIC_FILES = Resource("", "public-files")
FILES = Resource("", "files")
LINKS = Resource("", "links")
REGISTRIES = Resource("", "registries")
JOB_SECRETS = Resource("", "job-secrets")
# These resources are the proxy's own, and no API server knows them.
CLUSTER_RESOURCES = (USERS, POLICY, USAGE, PUBLIC_FILES)
TENANT_RESOURCES = (FILES, LINKS, REGISTRIES, JOB_SECRETS)
OWN_RESOURCES = (*CLUSTER_RESOURCES, *TENANT_RESOURCES)

# Parts of the caller's own account. They name the object in the audit log, and the policy is not asked.
OWN_TOKENS = Resource("", "tokens")
OWN_PASSWORD = Resource("", "password")

ACCESS_REVIEWS = Resource("authorization.k8s.io", "selfsubjectaccessreviews")
RULES_REVIEWS = Resource("authorization.k8s.io", "selfsubjectrulesreviews")
IDENTITY_REVIEWS = Resource("authentication.k8s.io", "selfsubjectreviews")
# The proxy answers these itself, for anyone who is signed in.
REVIEWS = (ACCESS_REVIEWS, RULES_REVIEWS, IDENTITY_REVIEWS)

# A WebSocket asks for these with GET and SPDY with POST. To the policy, both are `create`.
DEBUGGING = (Resource("", "pods", "exec"), Resource("", "pods", "portforward"))


@dataclass(frozen=True)
class Call:
    """A verb on an object, like Kubernetes' RequestInfo. Only a forwarded call has a `version`."""

    verb: str
    resource: Resource | None = None
    namespace: str = ""
    name: str = ""
    needs: Needs = Needs.RULE
    version: str = ""
    query: Mapping[str, str] = field(default_factory=dict)
    # A tunnel's `command` or `ports`, which a query holds once for each value.
    repeated: tuple[tuple[str, str], ...] = ()

    @functools.cached_property
    def upstream_path(self) -> str:
        """The path is built from the parts that were checked, never from the text that was sent."""
        assert self.resource
        group, plural = self.resource.group, self.resource.plural
        steps = ["apis", group, self.version] if group else ["api", self.version]
        if self.namespace and (group, plural) != ("", "namespaces"):
            steps += ["namespaces", self.namespace]
        steps += filter(None, (plural, self.name, self.resource.subresource))
        return "".join(f"/{quote(step, safe='')}" for step in steps)


def granted_by(resource: Resource) -> Resource:
    """Return the resource that the policy and the cluster's RBAC must allow for a call on this one."""
    return JOBS if resource == JOB_SCALE else resource


def needs_of(verb: str, namespace: str) -> Needs:
    """A list or a watch that names no namespace covers all in which the caller may make it."""
    return Needs.RULE_SOMEWHERE if not namespace and verb in ("list", "watch") else Needs.RULE
