"""What the doctor's checks look at. Each part is read once, when a check first asks for it."""

import contextlib
import functools
from collections.abc import Callable

import yaml

from paddle_core import accounts, manifests, names
from paddle_core.accounts import Account
from paddlecloud.connection import Connection, Object
from paddlectl.cluster.kubectl import Cluster

PROXY = "paddle-proxy"
CONTROLLER = "paddle-controller"
NAMESPACES = {PROXY: names.SYSTEM_NAMESPACE, CONTROLLER: "paddle-controller"}


class Survey:
    def __init__(self, cluster: Cluster, connect: Callable[[], Connection]) -> None:
        self.cluster = cluster
        self._connect = connect

    @functools.cached_property
    def proxy(self) -> Connection:
        """A connection to the proxy, as whoever runs the command."""
        return self._connect()

    @functools.cached_property
    def shipped(self) -> list[Object]:
        return [
            item for file in manifests.shipped_base_files() for item in yaml.safe_load_all(file.read_text())
        ]

    @functools.cached_property
    def secrets(self) -> list[Object]:
        return self.cluster.items("secrets", f"--namespace={names.SYSTEM_NAMESPACE}")

    @functools.cached_property
    def records(self) -> list[Object]:
        return [item for item in self.secrets if accounts.LABEL in item["metadata"].get("labels", {})]

    @functools.cached_property
    def accounts(self) -> list[Account]:
        found = []
        for record in self.records:
            with contextlib.suppress(ValueError):
                found.append(accounts.from_secret(record))
        return found

    @functools.cached_property
    def tenants(self) -> list[str]:
        """The namespaces, whether or not their accounts are still there."""
        found = self.cluster.items("namespaces", f"--selector={names.TENANT_LABEL}")
        return [item["metadata"]["name"] for item in found if "deletionTimestamp" not in item["metadata"]]

    @functools.cached_property
    def _workloads(self) -> list[Object]:
        selector = "--selector=" + "=".join(names.PART_OF)
        return self.cluster.items("deployments,pods,persistentvolumeclaims", "--all-namespaces", selector)

    def parts(self, server: str, kind: str) -> list[Object]:
        """List one server's objects of a kind, without those that are being deleted."""
        return [
            item
            for item in self._workloads
            if (item["kind"], item["metadata"]["namespace"]) == (kind, NAMESPACES[server])
            and "deletionTimestamp" not in item["metadata"]
        ]


def is_ready(item: Object) -> bool:
    """Say whether a pod or a node is ready."""
    conditions = item.get("status", {}).get("conditions", ())
    return any((entry["type"], entry["status"]) == ("Ready", "True") for entry in conditions)
