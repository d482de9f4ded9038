"""Gives each account its namespace, keeps that as it should be, and takes it away when told to.

Account records come from the proxy's namespace, so they are untrusted: whatever one says, the controller
touches no namespace but the one that it made for that very account.
"""

import logging
from collections.abc import Sequence

from paddle_controller.limiting import LimitsWatcher
from paddle_controller.queues import Queue
from paddle_controller.tenants import building, networks
from paddle_controller.tenants.networks import Network
from paddle_core import accounts, names
from paddle_core.accounts import READY, REFUSED, Account
from paddle_core.kube.api import APPLY_PATCH, MERGE_PATCH, Api, ApiError, Object
from paddle_core.kube.mirrors import Mirror, key_of

logger = logging.getLogger(__name__)

_NAMESPACES = "/api/v1/namespaces"
_KINDS = {
    "NetworkPolicy": ("/apis/networking.k8s.io/v1", "networkpolicies"),
    "ResourceQuota": ("/api/v1", "resourcequotas"),
    "RoleBinding": ("/apis/rbac.authorization.k8s.io/v1", "rolebindings"),
}
_APPLY = {"fieldManager": "paddle-controller", "force": "true"}


class Provisioner:
    def __init__(
        self, api: Api, limits: LimitsWatcher, egress: Sequence[Network], closed: Sequence[Network]
    ) -> None:
        self.queue = Queue(self._reconcile, workers=4)
        self._api = api
        self._limits = limits
        self._listed, self._closed = egress, closed
        self._egress: list[Object] | None = None
        self._secrets = Mirror(api, accounts.PATH, self._account_changed, labelSelector=accounts.LABEL)
        self._namespaces = Mirror(api, _NAMESPACES, self._part_changed, labelSelector=names.TENANT_LABEL)
        self._parts = {
            kind: Mirror(api, f"{root}/{plural}", self._part_changed, labelSelector=names.TENANT_LABEL)
            for kind, (root, plural) in _KINDS.items()
        }
        self._nodes = Mirror(api, "/api/v1/nodes", self._node_changed)
        self.mirrors = [self._secrets, self._namespaces, self._nodes, *self._parts.values()]
        limits.listeners.append(self._review_all)

    def _review_all(self) -> None:
        for secret in self._secrets.objects.values():
            self._account_changed(None, secret)

    def _account_changed(self, _: Object | None, new: Object | None) -> None:
        # A record that is merely lost destroys nothing. Only one that says "removing" does.
        if new:
            self.queue.add(new["metadata"]["name"].removeprefix(accounts.PREFIX))

    def _part_changed(self, old: Object | None, new: Object | None) -> None:
        namespace, name = key_of(new or old or {})
        self.queue.add(namespace or name)

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        if self._listed and set(networks.addresses_of(old or {})) != set(networks.addresses_of(new or {})):
            if self._egress is not None:
                self._review_all()
            self._egress = None

    def _egress_blocks(self) -> list[Object]:
        if self._egress is None:
            nodes = (one for node in self._nodes.objects.values() for one in networks.addresses_of(node))
            self._egress = networks.ip_blocks(self._listed, [*self._closed, *nodes])
        return self._egress

    async def _reconcile(self, name: str) -> None:
        secret = self._secrets.objects.get((names.SYSTEM_NAMESPACE, accounts.PREFIX + name))
        if secret is None:
            return
        try:
            account = accounts.from_secret(secret)
        except ValueError as error:
            logger.error("ignoring the Secret %s: %s", secret["metadata"]["name"], error)
            return
        try:
            if account.state == "removing":
                await self._remove(account, secret)
            else:
                await self._report(secret, await self._provide(account))
        except ApiError as error:
            if error.code != 409 and accounts.report(secret) != READY:
                await self._report(secret, f"the API server refused the controller: {error.message}")
            raise

    async def _namespace(self, name: str) -> Object | None:
        return self._namespaces.objects.get(("", name)) or await self._api.find(f"{_NAMESPACES}/{name}")

    async def _provide(self, account: Account) -> str:
        name, wanted = account.name, building.namespace(account)
        found = await self._namespace(name)
        if found is None:
            found = await self._api.call("POST", _NAMESPACES, wanted)
            self._namespaces.offer(found)
            logger.info("made the namespace of the %s %s", account.kind, name)
        if not building.owner_id(found):
            return f'{REFUSED}the cluster has a namespace "{name}" that is not PaddleCloud\'s'
        if "deletionTimestamp" in found["metadata"]:
            return "waiting for an earlier namespace of this name to be deleted"
        if building.owner_id(found) != account.id:
            return (
                f'{REFUSED}the namespace "{name}" is left from an earlier account;'
                " choose another name, or delete it with cluster credentials"
            )
        if not building.is_as_wanted(wanted, found):
            patch = {"metadata": {"uid": found["metadata"]["uid"], "labels": wanted["metadata"]["labels"]}}
            path = f"{_NAMESPACES}/{name}"
            self._namespaces.offer(await self._api.call("PATCH", path, patch, content_type=MERGE_PATCH))
        for part in building.contents(account, self._limits.current.of(name).quota, self._egress_blocks()):
            await self._ensure(part)
        quota = self._parts["ResourceQuota"].objects.get((name, building.QUOTA))
        return READY if quota and building.is_counted(quota) else "waiting for Kubernetes to count its quota"

    async def _ensure(self, wanted: Object) -> None:
        mirror, (root, plural) = self._parts[wanted["kind"]], _KINDS[wanted["kind"]]
        found = mirror.objects.get(key_of(wanted))
        if found and building.is_as_wanted(wanted, found):
            return
        namespace, name = key_of(wanted)
        path = f"{root}/namespaces/{namespace}/{plural}/{name}"
        if found and wanted["kind"] == "NetworkPolicy":
            # An apply would keep what someone else put into the spec.
            patch = [{"op": "add", "path": "/spec", "value": wanted["spec"]}]
            await self._api.call("PATCH", path, patch, content_type="application/json-patch+json")
        mirror.offer(await self._api.call("PATCH", path, wanted, query=_APPLY, content_type=APPLY_PATCH))

    async def _remove(self, account: Account, secret: Object) -> None:
        """The record goes last, and so holds the name until nothing is left to inherit."""
        found = await self._namespace(account.name)
        if found and building.owner_id(found) == account.id:
            if "deletionTimestamp" not in found["metadata"]:
                await self._delete(f"{_NAMESPACES}/{account.name}", found)
            await self._report(secret, "being deleted")
            return
        await self._delete(accounts.secret_path(account.name), secret)
        logger.info("removed the %s %s", account.kind, account.name)

    async def _delete(self, path: str, item: Object) -> None:
        await self._api.unless(404, "DELETE", path, {"preconditions": {"uid": item["metadata"]["uid"]}})

    async def _report(self, secret: Object, report: str) -> None:
        if accounts.report(secret) != report:
            metadata = secret["metadata"]
            patch = {"metadata": {"uid": metadata["uid"], "annotations": {accounts.REPORT: report}}}
            path = f"{accounts.PATH}/{metadata['name']}"
            if written := await self._api.unless(404, "PATCH", path, patch, content_type=MERGE_PATCH):
                self._secrets.offer(written)
