"""The reconciler of accounts: creates each one's namespace, keeps it up to date, and deletes it when told to.

Account records come from the proxy's namespace, so they are untrusted: whatever one says, the controller
touches no namespace but the one that it made for that very account.
"""

import functools
import logging
from collections.abc import Callable

from paddle_controller.base import address_ranges, disk_calls
from paddle_controller.base.settings import Settings
from paddle_controller.base.work_queue import WorkQueue
from paddle_controller.informers.limits_informer import LimitsInformer
from paddle_controller.informers.node_informer import NodeInformer
from paddle_controller.tenants import home_folders, network_policy, tenant_manifests, tenant_resources
from paddle_controller.tenants.tenant_resources import TenantResources
from paddle_core import accounts, names
from paddle_core.accounts import READY, REFUSED, Account
from paddle_core.kube.api import MERGE_PATCH, Api, ApiError, Object
from paddle_core.kube.informer import Informer, key_of

logger = logging.getLogger(__name__)

_NAMESPACES = "/api/v1/namespaces"
_STORAGE_RETRY_SECONDS = 5


class Provisioner:
    def __init__(self, api: Api, limits: LimitsInformer, nodes: NodeInformer, settings: Settings) -> None:
        self._queue = WorkQueue(self._reconcile, workers=4)
        # Each listener is called when a tenant's namespace comes or goes.
        self.listeners: list[Callable[[], None]] = []
        self._api = api
        self._limits = limits
        self._nodes = nodes
        self._settings = settings
        self._network_policy: Object | None = None
        # The ids of the accounts whose homes this process has made or found.
        self._ids_with_home: set[str] = set()
        self._secrets = Informer(api, accounts.PATH, self._on_account_change, labelSelector=accounts.LABEL)
        self._namespaces = Informer(
            api, _NAMESPACES, self._on_namespace_change, labelSelector=names.TENANT_LABEL
        )
        self._resources = TenantResources(api, self._on_resource_change)
        self.informers = [self._secrets, self._namespaces, *self._resources.informers.values()]
        limits.listeners.append(self._enqueue_all)
        nodes.address_listeners.append(self._on_address_change)

    async def run(self) -> None:
        await self._queue.run()

    def is_tenant(self, name: str) -> bool:
        return bool(self.account_id(name))

    def account_id(self, name: str) -> str:
        """The id of the account that has this namespace; empty if none has."""
        namespace = self._namespaces.objects.get(("", name))
        return tenant_manifests.owner_id(namespace) if namespace else ""

    def has_home(self, name: str) -> bool:
        """Whether there is a home to mount. That of a tenant who is being removed will be archived."""
        return (
            self.is_tenant(name) and "deletionTimestamp" not in self._namespaces.objects["", name]["metadata"]
        )

    def list_tenants(self) -> list[str]:
        return [name for _, name in self._namespaces.objects if self.is_tenant(name)]

    def account_ids(self) -> dict[str, str]:
        """Map each tenant's namespace to the id of its account."""
        namespaces = self._namespaces.objects.items()
        return {name: owner for (_, name), item in namespaces if (owner := tenant_manifests.owner_id(item))}

    def _enqueue_all(self) -> None:
        for secret in self._secrets.objects.values():
            self._on_account_change(None, secret)

    def _on_account_change(self, _: Object | None, new: Object | None) -> None:
        # A deleted record is ignored, since it may only be lost. Only the state "removing" deletes anything.
        if new:
            self._queue.add(new["metadata"]["name"].removeprefix(accounts.PREFIX))

    def _on_namespace_change(self, old: Object | None, new: Object | None) -> None:
        self._queue.add(name := key_of(new or old or {})[1])
        if not old and name in self._limits.current.mounted_homes:
            self._enqueue_all()
        for listener in self.listeners:
            listener()

    def _on_resource_change(self, old: Object | None, new: Object | None) -> None:
        item = new or old or {}
        self._queue.add(key_of(item)[0] or item["spec"].get("claimRef", {}).get("namespace", ""))

    def _on_address_change(self) -> None:
        if self._settings.egress and self._network_policy is not None:
            self._network_policy = None
            self._enqueue_all()

    def _build_network_policy(self) -> Object:
        if self._network_policy is None:
            nodes = (address for addresses in self._nodes.addresses.values() for address in addresses)
            closed = [*self._settings.egress_except, *nodes]
            for network in self._settings.egress:
                # Nodes come and go, so this cannot be refused at the start as the other causes are.
                if address_ranges.find_exceptions(network, closed) == [network]:
                    logger.warning("--egress %s opens nothing: the nodes' addresses stay closed", network)
            ip_blocks = network_policy.build_ip_blocks(self._settings.egress, closed)
            self._network_policy = network_policy.build_spec(self._settings.dns, ip_blocks)
        return self._network_policy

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
                await self._write_report(secret, await self._provision(account))
        except ApiError as error:
            if error.code != 409 and accounts.report(secret) != READY:
                await self._write_report(secret, f"the API server refused the controller: {error.message}")
            raise
        except OSError as error:
            logger.error("cannot make or archive the home of %s: %s", name, error)
            if accounts.report(secret) != READY or account.state == "removing":
                await self._write_report(
                    secret, f"the controller cannot write the shared storage: {error.strerror}"
                )
            self._queue.add_after(name, _STORAGE_RETRY_SECONDS)

    async def _find_namespace(self, name: str) -> Object | None:
        return self._namespaces.objects.get(("", name)) or await self._api.find(f"{_NAMESPACES}/{name}")

    async def _provision(self, account: Account) -> str:
        """Create whatever the account lacks, and return the report for its record."""
        name, desired = account.name, tenant_manifests.build_namespace(account)
        namespace = await self._find_namespace(name)
        if namespace is None:
            namespace = await self._api.call("POST", _NAMESPACES, desired)
            self._namespaces.offer(namespace)
            logger.info("made the namespace of the %s %s", account.kind, name)
        if not tenant_manifests.owner_id(namespace):
            return f'{REFUSED}the cluster has a namespace "{name}" that is not PaddleCloud\'s'
        if "deletionTimestamp" in namespace["metadata"]:
            return "waiting for an earlier namespace of this name to be deleted"
        if tenant_manifests.owner_id(namespace) != account.id:
            return (
                f'{REFUSED}the namespace "{name}" is left from an earlier account;'
                " choose another name, or delete it with cluster credentials"
            )
        if not tenant_resources.is_up_to_date(desired, namespace):
            patch = {
                "metadata": {"uid": namespace["metadata"]["uid"], "labels": desired["metadata"]["labels"]}
            }
            path = f"{_NAMESPACES}/{name}"
            self._namespaces.offer(await self._api.call("PATCH", path, patch, content_type=MERGE_PATCH))
        quota = self._limits.current.of(name).quota
        objects = [
            await self._resources.ensure(manifest)
            for manifest in tenant_manifests.build_namespace_contents(
                account, quota, self._build_network_policy()
            )
        ]
        if not await self._ensure_storage(account, namespace["metadata"]["uid"]):
            return "waiting for Kubernetes to bind its volumes"
        is_counted = any(map(tenant_resources.is_counted_quota, objects))
        return READY if is_counted else "waiting for Kubernetes to count its quota"

    async def _ensure_storage(self, account: Account, namespace_uid: str) -> bool:
        """Make the account's home and its volumes, and return whether their claims are bound."""
        if account.id not in self._ids_with_home:
            await disk_calls.run(functools.partial(home_folders.make, self._settings.storage_dir, account))
            self._ids_with_home.add(account.id)
        pairs = tenant_manifests.build_volumes_and_claims(account, namespace_uid, self._settings)
        is_bound = all([await self._resources.bind(volume, claim) for volume, claim in pairs])
        # The account is ready without the other homes that its jobs may mount. Only such a job waits for one.
        if owners := list(filter(self.has_home, self._limits.current.of(account.name).job.mounts)):
            planned = tenant_manifests.build_volumes_and_claims(
                account, namespace_uid, self._settings, owners
            )
            for volume, claim in planned[len(pairs) :]:
                await self._resources.bind(volume, claim)
        return is_bound

    async def _remove(self, account: Account, secret: Object) -> None:
        """Delete the namespace, archive the home, and only then delete the record.

        The record reserves the name, so a new account of that name can inherit nothing.
        """
        namespace = await self._find_namespace(account.name)
        if namespace and tenant_manifests.owner_id(namespace) == account.id:
            if "deletionTimestamp" not in namespace["metadata"]:
                await self._delete(f"{_NAMESPACES}/{account.name}", namespace)
            await self._write_report(secret, "being deleted")
            return
        await disk_calls.run(functools.partial(home_folders.archive, self._settings.storage_dir, account))
        self._ids_with_home.discard(account.id)
        await self._delete(accounts.secret_path(account.name), secret)
        logger.info("removed the %s %s", account.kind, account.name)

    async def _delete(self, path: str, item: Object) -> None:
        await self._api.unless(404, "DELETE", path, {"preconditions": {"uid": item["metadata"]["uid"]}})

    async def _write_report(self, secret: Object, report: str) -> None:
        if accounts.report(secret) != report:
            metadata = secret["metadata"]
            patch = {"metadata": {"uid": metadata["uid"], "annotations": {accounts.REPORT: report}}}
            path = f"{accounts.PATH}/{metadata['name']}"
            if written := await self._api.unless(404, "PATCH", path, patch, content_type=MERGE_PATCH):
                self._secrets.offer(written)
