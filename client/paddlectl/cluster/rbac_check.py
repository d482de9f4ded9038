"""Compares what a cluster's RBAC gives PaddleCloud's identities with what k8s/ gives them, with no I/O.

It reads every binding, since asking the API server would show only the namespaces that were asked about.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from paddle_core import names
from paddlecloud.connection import Object
from paddlectl.cluster.findings import APPLY, Finding, fail, join_first, ok, warn

_READS = ("get", "list", "watch")


class Right(NamedTuple):
    """One permission. An empty namespace or name means every one."""

    namespace: str
    group: str
    resource: str
    verb: str
    name: str

    def covers(self, other: "Right") -> bool:
        return (
            self.namespace in ("", other.namespace)
            and self.group in ("*", other.group)
            and self.resource in ("*", other.resource, f"*/{other.resource.partition('/')[2]}")
            and self.verb in ("*", other.verb)
            and self.name in ("", other.name)
        )

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}" + (f" in {self.namespace}" if self.namespace else "")


def compare(shipped: Sequence[Object], live: Sequence[Object], tenants: Collection[str]) -> Iterator[Finding]:
    expected = [*shipped, *(binding for tenant in tenants for binding in _tenant_bindings(tenant))]
    wanted, granted = _grants(expected), _grants(live)
    lacking: dict[str, set[str]] = defaultdict(set)
    excess: dict[tuple[str, bool], set[str]] = defaultdict(set)
    for subject, needs in wanted.items():
        namespace, name = subject.split(":")[2:]
        groups = ("system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}")
        actual = {
            right: source
            for holder in (*groups, subject)
            for right, source in granted.get(holder, {}).items()
        }
        for right in _uncovered(needs, actual):
            lacking[name].add(str(right))
        for right in _uncovered(actual, needs):
            if not _is_granted_to_everyone(right):
                harmless = right not in granted.get(subject, {}) and _is_harmless_read(right)
                excess[actual[right], harmless].add(f"{name} {right}")
    for name, rights in lacking.items():
        yield fail(
            f"{name} may not {join_first(rights)}", f"{APPLY}; a running controller mends a tenant's bindings"
        )
    for (source, harmless), rights in excess.items():
        yield (warn if harmless else fail)(
            f"{source} lets {join_first(rights)}, which k8s/ does not",
            f"take PaddleCloud's identities out of that binding; if it is one of k8s/, {APPLY}",
        )
    if not lacking and not excess:
        yield ok(f"{len(wanted)} identities have the rights of k8s/ and no others")


def _uncovered(rights: Collection[Right], by: Collection[Right]) -> Iterator[Right]:
    return (right for right in rights if right not in by and not any(other.covers(right) for other in by))


def _is_granted_to_everyone(right: Right) -> bool:
    """Recognize the rights that Kubernetes gives to whoever has signed in, such as asking about oneself."""
    return right.resource.startswith("selfsubject") or (
        right.resource == "clustertrustbundles" and right.verb in _READS
    )


def _is_harmless_read(right: Right) -> bool:
    """Recognize a read that exposes no secret. Some distributions let every account read a little more."""
    return right.verb in _READS and right.resource != "secrets" and not {"*", "/"} & set(right.resource)


def _tenant_bindings(tenant: str) -> Iterator[Object]:
    for role, (namespace, name) in (
        (names.TENANT_IDENTITY, (tenant, names.TENANT_IDENTITY)),
        (names.SECRETS_IDENTITY, (tenant, names.SECRETS_IDENTITY)),
        ("paddle-impersonator", (names.SYSTEM_NAMESPACE, "paddle-proxy")),
    ):
        yield {
            "kind": "RoleBinding",
            "metadata": {"name": role, "namespace": tenant},
            "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": name}],
        }


def _grants(objects: Sequence[Object]) -> dict[str, dict[Right, str]]:
    """Map each user or group to its rights, and each right to a binding that gives it."""
    roles = {
        (item["metadata"].get("namespace", ""), item["metadata"]["name"]): item.get("rules") or []
        for item in objects
        if item["kind"] in ("Role", "ClusterRole")
    }
    grants: dict[str, dict[Right, str]] = defaultdict(dict)
    for binding in (item for item in objects if "roleRef" in item):
        namespace, role = binding["metadata"].get("namespace", ""), binding["roleRef"]
        rules = roles.get((namespace if role["kind"] == "Role" else "", role["name"]), [])
        source = f"the {binding['kind']} {binding['metadata']['name']}"
        rights = dict.fromkeys(_rights(namespace, rules), source)
        for subject in binding.get("subjects") or ():
            name = subject["name"]
            if subject["kind"] == "ServiceAccount":
                name = f"system:serviceaccount:{subject.get('namespace') or namespace}:{name}"
            grants[name] |= rights
    return grants


def _rights(namespace: str, rules: Iterable[Object]) -> Iterator[Right]:
    for rule in rules:
        parts = (rule.get("apiGroups", ()), rule.get("resources", ()), rule["verbs"])
        for group, resource, verb, name in itertools.product(*parts, rule.get("resourceNames") or [""]):
            yield Right(namespace, group, resource, verb, name)
