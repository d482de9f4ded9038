"""Builds the objects that each tenant gets: a namespace, its bounds, its bindings and its volumes. No I/O."""

from collections.abc import Iterable
from typing import Any

from paddle_controller.base import mounts
from paddle_controller.base.settings import Settings
from paddle_core import names
from paddle_core.accounts import Account
from paddle_core.compute_resources import GPU, format_amount
from paddle_core.limits import Quota

Object = dict[str, Any]

# This annotation ties a namespace to one account, and not to a later account of the same name.
_ACCOUNT_ID = f"{names.GROUP}/account-id"
# This annotation lists a ResourceQuota's keys from quota.resources. Others may add keys of their own, so
# only this shows that a key is ours and has to go.
CAPPED_RESOURCES = f"{names.GROUP}/resources"
_RBAC = "rbac.authorization.k8s.io"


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


def build_namespace_contents(account: Account, quota: Quota, network_policy: Object) -> list[Object]:
    """List the objects in the order to create them. The bindings let users in, so they come last."""
    return [
        _build_object(account, "networking.k8s.io/v1", "NetworkPolicy", "paddle", spec=network_policy),
        _build_resource_quota(account, quota),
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


def _build_resource_quota(account: Account, quota: Quota) -> Object:
    built = _build_object(account, "v1", "ResourceQuota", "paddle", spec={"hard": _build_hard_limits(quota)})
    if quota.resources:
        built["metadata"]["annotations"] = {CAPPED_RESOURCES: ",".join(quota.resources)}
    return built


def _build_hard_limits(quota: Quota) -> dict[str, str]:
    requests = {f"requests.{key}": value for key, value in ({GPU: "0"} | quota.amounts.write()).items()}
    requests |= {f"requests.{name}": format_amount(name, most) for name, most in quota.resources.items()}
    counts = {"pods": quota.pods, f"count/{names.JOBS}": quota.jobs, "secrets": quota.secrets}
    return requests | {key: str(count) for key, count in counts.items()}


# The folders that a tenant's pods see.


def build_volumes_and_claims(
    account: Account, namespace_uid: str, settings: Settings, other_homes: Iterable[str] = ()
) -> list[tuple[Object, Object]]:
    """Build the PersistentVolumes and claims that the tenant's pods mount."""
    # Kubernetes deletes the PersistentVolume with the namespace. Retain keeps it from touching the files.
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": account.name, "uid": namespace_uid}
    suffix = f"-{account.name}-{namespace_uid[:8]}"
    pairs = []
    planned = mounts.plan(mounts.list_mounts(settings, account.name, other_homes), suffix)
    for claim_name, source in planned.sources.items():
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
