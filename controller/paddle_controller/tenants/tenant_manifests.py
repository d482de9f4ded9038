"""What a tenant's namespace holds. No I/O."""

from collections.abc import Sequence
from typing import Any

from paddle_core import names, quantities
from paddle_core.accounts import Account
from paddle_core.compute_resources import GPU
from paddle_core.kube.api import Object
from paddle_core.limits import Quota

# Ties a namespace to one account, and not to a later one of the same name.
ACCOUNT_ID = f"{names.GROUP}/account-id"
QUOTA = "paddle"

_RBAC = "rbac.authorization.k8s.io"


def namespace(account: Account) -> Object:
    labels = {
        names.TENANT_LABEL: account.kind,
        "pod-security.kubernetes.io/enforce": "baseline",
        "pod-security.kubernetes.io/enforce-version": "latest",
    }
    metadata = {"name": account.name, "labels": labels, "annotations": {ACCOUNT_ID: account.id}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def owner_id(found: Object) -> str:
    """Empty for a namespace that the controller did not make."""
    return str(found["metadata"].get("annotations", {}).get(ACCOUNT_ID, ""))


def contents(account: Account, quota: Quota, egress: Sequence[Object]) -> list[Object]:
    """In the order of their making: the bindings let users in, so the bounds come first."""
    return [
        _object(account, "networking.k8s.io/v1", "NetworkPolicy", "paddle", spec=_network_policy(egress)),
        _object(account, "v1", "ResourceQuota", QUOTA, spec={"hard": _hard(quota)}),
        _binding(account, names.TENANT_IDENTITY, account.name, names.TENANT_IDENTITY),
        _binding(account, names.SECRETS_IDENTITY, account.name, names.SECRETS_IDENTITY),
        _binding(account, "paddle-impersonator", names.SYSTEM_NAMESPACE, "paddle-proxy"),
    ]


def is_as_wanted(wanted: Object, found: Object) -> bool:
    """Fields that others add to a mapping are left alone. A list must be exactly ours."""
    if wanted["kind"] == "ResourceQuota":
        # The API server respells amounts: 1000 comes back as 1k.
        hard = found.get("spec", {}).get("hard", {})
        return all(
            key in hard and quantities.parse(hard[key]) == quantities.parse(value)
            for key, value in wanted["spec"]["hard"].items()
        )
    if wanted["kind"] == "NetworkPolicy" and wanted["spec"] != found.get("spec"):
        return False
    return _holds({key: wanted[key] for key in wanted.keys() - {"apiVersion", "kind"}}, found)


def is_counted(quota: Object) -> bool:
    """Until Kubernetes has counted what a quota limits, it refuses every new object of that kind."""
    return bool(quota["spec"]["hard"].keys() <= quota.get("status", {}).get("used", {}).keys())


def _holds(wanted: Any, found: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(found, dict):
        return all(_holds(value, found.get(key)) for key, value in wanted.items())
    return bool(wanted == found)


def _object(account: Account, version: str, kind: str, name: str, **parts: Any) -> Object:
    metadata = {"name": name, "namespace": account.name, "labels": {names.TENANT_LABEL: account.kind}}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **parts}


def _binding(account: Account, role: str, subject_namespace: str, subject: str) -> Object:
    return _object(
        account,
        f"{_RBAC}/v1",
        "RoleBinding",
        role,
        roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
        subjects=[{"kind": "ServiceAccount", "name": subject, "namespace": subject_namespace}],
    )


def _hard(quota: Quota) -> dict[str, str]:
    amounts = {GPU: "0"} | quota.amounts.write()
    counts = {"pods": quota.pods, f"count/{names.JOBS}": quota.jobs, "secrets": quota.secrets}
    return {f"requests.{key}": value for key, value in amounts.items()} | {
        key: str(count) for key, count in counts.items()
    }


def _network_policy(egress: Sequence[Object]) -> Object:
    # Every port, since the frameworks open more than they are given.
    own: list[Object] = [{"podSelector": {}}]
    dns = {
        "to": [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}}],
        "ports": [{"protocol": protocol, "port": 53} for protocol in ("UDP", "TCP")],
    }
    return {
        "podSelector": {},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"from": own}],
        # An empty `to` would mean everywhere.
        "egress": [{"to": own}, dns, *([{"to": list(egress)}] if egress else [])],
    }
