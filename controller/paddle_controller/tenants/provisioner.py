"""Gives each account its namespace, keeps that as it should be, and takes it away when told to.

Account records come from the proxy's namespace, so they are untrusted: whatever one says, the controller
touches no namespace but the one that it made for that very account.
"""

import functools
import logging
from collections.abc import Callable

from paddle_controller import disk_calls, egress_rules, shared_volume
from paddle_controller.limits_informer import LimitsInformer
from paddle_controller.node_informer import NodeInformer
from paddle_controller.settings import Settings
from paddle_controller.tenants import home_folders, tenant_manifests
from paddle_controller.tenants.tenant_resources import TenantResources
from paddle_controller.work_queue import Queue
from paddle_core import accounts, names
from paddle_core.accounts import READY, REFUSED, Account
from paddle_core.kube.api import MERGE_PATCH, Api, ApiError, Object
from paddle_core.kube.informer import Informer, key_of

logger = logging.getLogger(__name__)

_NAMESPACES = "/api/v1/namespaces"
_STORAGE_RETRY_SECONDS = 5


class Provisioner:
    def __init__(self, api: Api, limits: LimitsInformer, nodes: NodeInformer, settings: Settings) -> None:
        self.queue = Queue(self._reconcile, workers=4)
        # Told when a tenant's namespace comes or goes.
        self.listeners: list[Callable[[], None]] = []
        self._api = api
        self._limits = limits
        self._nodes = nodes
        self._settings = settings
        self._egress: list[Object] | None = None
        # The ids of the accounts whose homes this process has seen to.
        self._housed: set[str] = set()
        self._secrets = Informer(api, accounts.PATH, self._account_changed, labelSelector=accounts.LABEL)
        self._namespaces = Informer(
            api, _NAMESPACES, self._namespace_changed, labelSelector=names.TENANT_LABEL
        )
        self._resources = TenantResources(api, self._part_changed)
        self.informers = [self._secrets, self._namespaces, *self._resources.informers.values()]
        limits.listeners.append(self._review_all)
        nodes.address_listeners.append(self._addresses_changed)

    def is_tenant(self, name: str) -> bool:
        found = self._namespaces.objects.get(("", name))
        return bool(found and tenant_manifests.owner_id(found))

    def _review_all(self) -> None:
        for secret in self._secrets.objects.values():
            self._account_changed(None, secret)

    def _account_changed(self, _: Object | None, new: Object | None) -> None:
        # A record that is merely lost destroys nothing. Only one that says "removing" does.
        if new:
            self.queue.add(new["metadata"]["name"].removeprefix(accounts.PREFIX))

    def _namespace_changed(self, old: Object | None, new: Object | None) -> None:
        self.queue.add(key_of(new or old or {})[1])
        for listener in self.listeners:
            listener()

    def _part_changed(self, old: Object | None, new: Object | None) -> None:
        item = new or old or {}
        self.queue.add(key_of(item)[0] or item["spec"].get("claimRef", {}).get("namespace", ""))

    def _addresses_changed(self) -> None:
        if self._settings.egress and self._egress is not None:
            self._egress = None
            self._review_all()

    def _egress_blocks(self) -> list[Object]:
        if self._egress is None:
            nodes = (one for addresses in self._nodes.addresses.values() for one in addresses)
            self._egress = egress_rules.ip_blocks(self._settings.egress, [*self._settings.closed, *nodes])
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
        except OSError as error:
            logger.error("cannot make or archive the home of %s: %s", name, error)
            if accounts.report(secret) != READY or account.state == "removing":
                await self._report(
                    secret, f"the controller cannot write the shared storage: {error.strerror}"
                )
            self.queue.add_after(name, _STORAGE_RETRY_SECONDS)

    async def _namespace(self, name: str) -> Object | None:
        return self._namespaces.objects.get(("", name)) or await self._api.find(f"{_NAMESPACES}/{name}")

    async def _provide(self, account: Account) -> str:
        name, wanted = account.name, tenant_manifests.namespace(account)
        found = await self._namespace(name)
        if found is None:
            found = await self._api.call("POST", _NAMESPACES, wanted)
            self._namespaces.offer(found)
            logger.info("made the namespace of the %s %s", account.kind, name)
        if not tenant_manifests.owner_id(found):
            return f'{REFUSED}the cluster has a namespace "{name}" that is not PaddleCloud\'s'
        if "deletionTimestamp" in found["metadata"]:
            return "waiting for an earlier namespace of this name to be deleted"
        if tenant_manifests.owner_id(found) != account.id:
            return (
                f'{REFUSED}the namespace "{name}" is left from an earlier account;'
                " choose another name, or delete it with cluster credentials"
            )
        if not tenant_manifests.is_as_wanted(wanted, found):
            patch = {"metadata": {"uid": found["metadata"]["uid"], "labels": wanted["metadata"]["labels"]}}
            path = f"{_NAMESPACES}/{name}"
            self._namespaces.offer(await self._api.call("PATCH", path, patch, content_type=MERGE_PATCH))
        quota = self._limits.current.of(name).quota
        parts = [
            await self._resources.ensure(one)
            for one in tenant_manifests.contents(account, quota, self._egress_blocks())
        ]
        if not await self._house(account, found["metadata"]["uid"]):
            return "waiting for Kubernetes to bind its volumes"
        counted = any("hard" in part.get("spec", {}) and tenant_manifests.is_counted(part) for part in parts)
        return READY if counted else "waiting for Kubernetes to count its quota"

    async def _house(self, account: Account, namespace_uid: str) -> bool:
        if account.id not in self._housed:
            await disk_calls.run(functools.partial(home_folders.make, self._settings.storage_dir, account))
            self._housed.add(account.id)
        pairs = shared_volume.pairs(account, namespace_uid, self._settings.volume)
        return all([await self._resources.bind(volume, claim) for volume, claim in pairs])

    async def _remove(self, account: Account, secret: Object) -> None:
        """The record goes last, and so holds the name until nothing is left to inherit."""
        found = await self._namespace(account.name)
        if found and tenant_manifests.owner_id(found) == account.id:
            if "deletionTimestamp" not in found["metadata"]:
                await self._delete(f"{_NAMESPACES}/{account.name}", found)
            await self._report(secret, "being deleted")
            return
        await disk_calls.run(functools.partial(home_folders.archive, self._settings.storage_dir, account))
        self._housed.discard(account.id)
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
