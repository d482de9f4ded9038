"""Builds the objects that each tenant gets: a namespace, its bounds, its bindings and its volumes. No I/O."""

import ipaddress
from collections.abc import Iterable, Sequence
from typing import Any

from paddle_controller.base import mounts
from paddle_controller.base.settings import Network, Settings
from paddle_core import names
from paddle_core.accounts import Account
from paddle_core.compute_resources import GPU
from paddle_core.limits import Quota

Object = dict[str, Any]

# This annotation ties a namespace to one account, and not to a later account of the same name.
_ACCOUNT_ID = f"{names.GROUP}/account-id"
_RBAC = "rbac.authorization.k8s.io"
# The link-local ranges, and the other addresses at which clouds serve a node's own credentials.
_ALWAYS_CLOSED = (
    "169.254.0.0/16",
    "fe80::/10",
    "100.100.100.200/32",
    "168.63.129.16/32",
    "fd00:ec2::254/128",
)
# Clusters and their storage use these. A wider range leaves them out, so that 0.0.0.0/0 means the internet.
_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")


def build_namespace(account: Account) -> Object:
    labels = {
        names.TENANT_LABEL: account.kind,
        "pod-security.kubernetes.io/enforce": "baseline",
        "pod-security.kubernetes.io/enforce-version": "latest",
    }
    metadata = {"name": account.name, "labels": labels, "annotations": {_ACCOUNT_ID: account.id}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def owner_id(namespace: Object) -> str:
    """The id of the account that the namespace was made for; empty if the controller did not make it."""
    return str(namespace["metadata"].get("annotations", {}).get(_ACCOUNT_ID, ""))


def build_namespace_contents(account: Account, quota: Quota, egress: Sequence[Object]) -> list[Object]:
    """List the objects in the order to create them. The bindings let users in, so they come last."""
    network_policy = _build_network_policy(egress)
    return [
        _build_object(account, "networking.k8s.io/v1", "NetworkPolicy", "paddle", spec=network_policy),
        _build_object(account, "v1", "ResourceQuota", "paddle", spec={"hard": _build_hard_limits(quota)}),
        _build_binding(account, names.TENANT_IDENTITY, account.name, names.TENANT_IDENTITY),
        _build_binding(account, names.SECRETS_IDENTITY, account.name, names.SECRETS_IDENTITY),
        _build_binding(account, "paddle-impersonator", names.SYSTEM_NAMESPACE, "paddle-proxy"),
    ]


def _build_object(account: Account, version: str, kind: str, name: str, **fields: Any) -> Object:
    metadata = {"name": name, "namespace": account.name, "labels": {names.TENANT_LABEL: account.kind}}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def _build_binding(account: Account, role: str, subject_namespace: str, subject: str) -> Object:
    return _build_object(
        account,
        f"{_RBAC}/v1",
        "RoleBinding",
        role,
        roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
        subjects=[{"kind": "ServiceAccount", "name": subject, "namespace": subject_namespace}],
    )


def _build_hard_limits(quota: Quota) -> dict[str, str]:
    requests = {f"requests.{key}": value for key, value in ({GPU: "0"} | quota.amounts.write()).items()}
    counts = {"pods": quota.pods, f"count/{names.JOBS}": quota.jobs, "secrets": quota.secrets}
    return requests | {key: str(count) for key, count in counts.items()}


# Where a tenant's pods may connect.


def _build_network_policy(egress: Sequence[Object]) -> Object:
    # Every port is open within the namespace, since the frameworks open more ports than they are given.
    same_namespace: list[Object] = [{"podSelector": {}}]
    dns = {
        "to": [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}}],
        "ports": [{"protocol": protocol, "port": 53} for protocol in ("UDP", "TCP")],
    }
    return {
        "podSelector": {},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"from": same_namespace}],
        # A rule with an empty `to` would allow every address.
        "egress": [{"to": same_namespace}, dns, *([{"to": list(egress)}] if egress else [])],
    }


def build_ip_blocks(allowed: Iterable[Network], closed: Iterable[Network]) -> list[Object]:
    """Build a NetworkPolicy's peers from the ranges that the admin allows, without those that are closed."""
    closed = {*map(ipaddress.ip_network, _ALWAYS_CLOSED), *closed}
    excluded = {*closed, *map(ipaddress.ip_network, _PRIVATE)}
    blocks = []
    for network in dict.fromkeys(allowed):
        if any(_is_within(network, other) for other in closed):
            continue
        inside = {other for other in excluded if other != network and _is_within(other, network)}
        exceptions = [str(other) for other in ipaddress.collapse_addresses(inside)]  # type: ignore[type-var]
        if str(network) not in exceptions:
            blocks.append(
                {"ipBlock": {"cidr": str(network)} | ({"except": exceptions} if exceptions else {})}
            )
    return blocks


def _is_within(inner: Network, outer: Network) -> bool:
    return inner.version == outer.version and inner.subnet_of(outer)  # type: ignore[arg-type]


# The folders that a tenant's pods see.


def build_volumes_and_claims(
    account: Account, namespace_uid: str, settings: Settings
) -> list[tuple[Object, Object]]:
    """Build the PersistentVolumes and claims that the tenant's pods mount."""
    # Kubernetes deletes the PersistentVolume with the namespace. Retain keeps it from touching the files.
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": account.name, "uid": namespace_uid}
    suffix = f"-{account.name}-{namespace_uid[:8]}"
    pairs = []
    for claim_name, source in mounts.plan(mounts.list_mounts(settings, account.name), suffix).sources.items():
        name = claim_name + suffix
        persistent_volume = {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {
                "name": name,
                "labels": {names.TENANT_LABEL: account.kind},
                "ownerReferences": [owner],
            },
            "spec": mounts.build_volume_spec(source, account.name, claim_name),
        }
        spec = {
            "accessModes": source["accessModes"],
            # Without the empty storageClassName, the cluster's default class would be filled in.
            "storageClassName": "",
            "volumeName": name,
            "resources": {"requests": mounts.VOLUME_SIZE},
        }
        claim = _build_object(account, "v1", "PersistentVolumeClaim", claim_name, spec=spec)
        pairs.append((persistent_volume, claim))
    return pairs
