"""Puts a tenant's objects in place, and back in place when someone changes them."""

from paddle_controller.settings import APPLY
from paddle_controller.tenants import tenant_manifests
from paddle_core import names
from paddle_core.kube.api import APPLY_PATCH, MERGE_PATCH, Api, ApiError, Object
from paddle_core.kube.informer import Informer, Listener, key_of

_KINDS = {
    "NetworkPolicy": ("/apis/networking.k8s.io/v1", "networkpolicies"),
    "PersistentVolume": ("/api/v1", "persistentvolumes"),
    "PersistentVolumeClaim": ("/api/v1", "persistentvolumeclaims"),
    "ResourceQuota": ("/api/v1", "resourcequotas"),
    "RoleBinding": ("/apis/rbac.authorization.k8s.io/v1", "rolebindings"),
}
_NUDGE = f"{names.GROUP}/volume"


class TenantResources:
    def __init__(self, api: Api, listener: Listener) -> None:
        self._api = api
        self.informers = {
            kind: Informer(api, f"{root}/{plural}", listener, labelSelector=names.TENANT_LABEL)
            for kind, (root, plural) in _KINDS.items()
        }

    async def ensure(self, wanted: Object) -> Object:
        """Returns the object as it now is."""
        informer, (root, plural) = self.informers[wanted["kind"]], _KINDS[wanted["kind"]]
        found = informer.objects.get(key_of(wanted))
        if found and tenant_manifests.is_as_wanted(wanted, found):
            return found
        namespace, name = key_of(wanted)
        path = f"{root}{f'/namespaces/{namespace}' if namespace else ''}/{plural}/{name}"
        if found and wanted["kind"] == "NetworkPolicy":
            # An apply would keep what someone else put into the spec.
            patch = [{"op": "add", "path": "/spec", "value": wanted["spec"]}]
            await self._api.call("PATCH", path, patch, content_type="application/json-patch+json")
        try:
            written = await self._apply(path, wanted)
        except ApiError as error:
            if (wanted["kind"], error.code) != ("RoleBinding", 422):
                raise
            # Someone made it anew for another role, and a binding's role cannot change.
            await self._api.unless(404, "DELETE", path)
            written = await self._apply(path, wanted)
        informer.offer(written)
        return written

    async def _apply(self, path: str, wanted: Object) -> Object:
        return await self._api.call("PATCH", path, wanted, query=APPLY, content_type=APPLY_PATCH)

    async def bind(self, volume: Object, claim: Object) -> bool:
        """Whether the claim is bound. Whatever Kubernetes' binder misses waits 15 s for its next round."""
        if (phase := _phase(await self.ensure(volume))) == "Pending":
            return False
        found = await self.ensure(claim)
        if (
            phase == "Bound"
            and _phase(found) == "Pending"
            and _NUDGE not in found["metadata"].get("annotations", {})
        ):
            # The binder often loses a race with itself at this point. Any change makes it look again.
            namespace, name = key_of(claim)
            path = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}"
            patch = {"metadata": {"annotations": {_NUDGE: "bound"}}}
            written = await self._api.call("PATCH", path, patch, content_type=MERGE_PATCH)
            self.informers[claim["kind"]].offer(written)
        return _phase(found) == "Bound"


def _phase(item: Object) -> str:
    return str(item.get("status", {}).get("phase", "Pending"))
