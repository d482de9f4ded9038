"""Compares what a cluster's RBAC gives PaddleCloud's identities with what k8s/ gives them. No I/O.

It reads every binding, since asking the API server would show only the namespaces that one thought to ask of.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from paddle_core import names
from paddlectl.cluster.findings import APPLY, Finding, fail, ok, some, warn
from paddlectl.http_client import Object

_READS = ("get", "list", "watch")


class Right(NamedTuple):
    """An empty namespace or name means every one."""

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
    expected = [*shipped, *(one for tenant in tenants for one in _tenant_bindings(tenant))]
    wanted, held = _grants(expected), _grants(live)
    lacking: dict[str, set[str]] = defaultdict(set)
    excess: dict[tuple[str, bool], set[str]] = defaultdict(set)
    for subject, needs in wanted.items():
        namespace, name = subject.split(":")[2:]
        groups = ("system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}")
        has = {right: source for one in (*groups, subject) for right, source in held.get(one, {}).items()}
        for right in _uncovered(needs, has):
            lacking[name].add(str(right))
        for right in _uncovered(has, needs):
            if not _is_everyones(right):
                harmless = right not in held.get(subject, {}) and _only_looks(right)
                excess[has[right], harmless].add(f"{name} {right}")
    for name, rights in lacking.items():
        yield fail(
            f"{name} may not {some(rights)}", f"{APPLY}; a running controller mends a tenant's bindings"
        )
    for (source, harmless), rights in excess.items():
        yield (warn if harmless else fail)(
            f"{source} lets {some(rights)}, which k8s/ does not",
            f"take PaddleCloud's identities out of that binding; if it is one of k8s/, {APPLY}",
        )
    if not lacking and not excess:
        yield ok(f"{len(wanted)} identities have the rights of k8s/ and no others")


def _uncovered(rights: Collection[Right], by: Collection[Right]) -> Iterator[Right]:
    return (right for right in rights if right not in by and not any(one.covers(right) for one in by))


def _is_everyones(right: Right) -> bool:
    """Kubernetes lets whoever has signed in ask about themselves."""
    return right.resource.startswith("selfsubject") or (
        right.resource == "clustertrustbundles" and right.verb in _READS
    )


def _only_looks(right: Right) -> bool:
    """Some distributions let every account read a little more."""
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
    """For each user or group, its rights and a binding that gives each."""
    roles = {
        (one["metadata"].get("namespace", ""), one["metadata"]["name"]): one.get("rules") or []
        for one in objects
        if one["kind"] in ("Role", "ClusterRole")
    }
    found: dict[str, dict[Right, str]] = defaultdict(dict)
    for binding in (one for one in objects if "roleRef" in one):
        namespace, role = binding["metadata"].get("namespace", ""), binding["roleRef"]
        rules = roles.get((namespace if role["kind"] == "Role" else "", role["name"]), [])
        source = f"the {binding['kind']} {binding['metadata']['name']}"
        rights = dict.fromkeys(_rights(namespace, rules), source)
        for subject in binding.get("subjects") or ():
            name = subject["name"]
            if subject["kind"] == "ServiceAccount":
                name = f"system:serviceaccount:{subject.get('namespace') or namespace}:{name}"
            found[name] |= rights
    return found


def _rights(namespace: str, rules: Iterable[Object]) -> Iterator[Right]:
    for rule in rules:
        parts = (rule.get("apiGroups", ()), rule.get("resources", ()), rule["verbs"])
        for group, resource, verb, name in itertools.product(*parts, rule.get("resourceNames") or [""]):
            yield Right(namespace, group, resource, verb, name)
