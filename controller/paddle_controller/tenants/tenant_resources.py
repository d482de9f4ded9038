"""Creates a tenant's objects, and restores them when someone changes or deletes them."""

from typing import Any

from paddle_controller.base.settings import APPLY_QUERY
from paddle_controller.tenants.tenant_manifests import CAPPED_RESOURCES
from paddle_core import names, quantities
from paddle_core.kube.api import APPLY_PATCH, MERGE_PATCH, Api, ApiError, Object
from paddle_core.kube.informer import Informer, Listener, key_of

_KINDS = {
    "NetworkPolicy": ("/apis/networking.k8s.io/v1", "networkpolicies"),
    "PersistentVolume": ("/api/v1", "persistentvolumes"),
    "PersistentVolumeClaim": ("/api/v1", "persistentvolumeclaims"),
    "ResourceQuota": ("/api/v1", "resourcequotas"),
    "RoleBinding": ("/apis/rbac.authorization.k8s.io/v1", "rolebindings"),
}
# Writing this annotation makes Kubernetes' binder look at a claim again.
_REBIND_ANNOTATION = f"{names.GROUP}/volume"


class TenantResources:
    def __init__(self, api: Api, listener: Listener) -> None:
        self._api = api
        self.informers = {
            kind: Informer(api, f"{root}/{plural}", listener, labelSelector=names.TENANT_LABEL)
            for kind, (root, plural) in _KINDS.items()
        }

    async def ensure(self, desired: Object) -> Object:
        """Apply the object unless it is up to date, and return its stored version."""
        informer, (root, plural) = self.informers[desired["kind"]], _KINDS[desired["kind"]]
        existing = informer.objects.get(key_of(desired))
        if existing and is_up_to_date(desired, existing):
            return existing
        namespace, name = key_of(desired)
        path = f"{root}{f'/namespaces/{namespace}' if namespace else ''}/{plural}/{name}"
        if existing and desired["kind"] == "NetworkPolicy":
            # An apply would keep what someone else put into the spec.
            patch = [{"op": "add", "path": "/spec", "value": desired["spec"]}]
            await self._api.call("PATCH", path, patch, content_type="application/json-patch+json")
        try:
            written = await self._apply(path, desired)
        except ApiError as error:
            if (desired["kind"], error.code) != ("RoleBinding", 422):
                raise
            # Someone has created the binding again for another role, and a binding's role cannot change.
            await self._api.unless(404, "DELETE", path)
            written = await self._apply(path, desired)
        informer.offer(written)
        return written

    async def _apply(self, path: str, desired: Object) -> Object:
        return await self._api.call("PATCH", path, desired, query=APPLY_QUERY, content_type=APPLY_PATCH)

    async def bind(self, volume: Object, claim: Object) -> bool:
        """Create the volume and then its claim, and return whether the claim is bound.

        The order matters, because a claim that Kubernetes' binder misses waits 15 s for its next round.
        """
        if (phase := _phase(await self.ensure(volume))) == "Pending":
            return False
        existing = await self.ensure(claim)
        if (
            phase == "Bound"
            and _phase(existing) == "Pending"
            and _REBIND_ANNOTATION not in existing["metadata"].get("annotations", {})
        ):
            # The binder often loses a race with itself at this point. Any change makes it look again.
            namespace, name = key_of(claim)
            path = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}"
            patch = {"metadata": {"annotations": {_REBIND_ANNOTATION: "bound"}}}
            written = await self._api.call("PATCH", path, patch, content_type=MERGE_PATCH)
            self.informers[claim["kind"]].offer(written)
        return _phase(existing) == "Bound"


def _phase(item: Object) -> str:
    return str(item.get("status", {}).get("phase", "Pending"))


def is_up_to_date(desired: Object, existing: Object) -> bool:
    """Whether `existing` needs no write. Others may add fields to a mapping, but a list must equal ours."""
    if desired["kind"] == "ResourceQuota":
        # The API server respells amounts: 1000 comes back as 1k.
        hard = existing.get("spec", {}).get("hard", {})
        return _capped_resources(desired) == _capped_resources(existing) and all(
            key in hard and quantities.parse(hard[key]) == quantities.parse(value)
            for key, value in desired["spec"]["hard"].items()
        )
    if desired["kind"] == "NetworkPolicy" and desired["spec"] != existing.get("spec"):
        return False
    is_volume = desired["kind"] == "PersistentVolume"
    if is_volume and desired["spec"].get("mountOptions") != existing["spec"].get("mountOptions"):
        return False
    return _is_subset({key: desired[key] for key in desired.keys() - {"apiVersion", "kind"}}, existing)


def _capped_resources(quota: Object) -> str:
    return str(quota.get("metadata", {}).get("annotations", {}).get(CAPPED_RESOURCES, ""))


def _is_subset(desired: Any, existing: Any) -> bool:
    if isinstance(desired, dict) and isinstance(existing, dict):
        return all(_is_subset(value, existing.get(key)) for key, value in desired.items())
    return bool(desired == existing)


def is_counted_quota(item: Object) -> bool:
    """Whether this is a ResourceQuota whose usage Kubernetes has counted.

    Until it has, Kubernetes refuses every new object of the kinds that the quota limits.
    """
    hard = item.get("spec", {}).get("hard")
    return hard is not None and hard.keys() <= item.get("status", {}).get("used", {}).keys()
