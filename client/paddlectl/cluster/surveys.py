"""What the checks look at. Each part is read once, when a check first asks for it."""

import contextlib
import functools
from collections.abc import Callable

import yaml

from paddle_core import accounts, manifests, names
from paddle_core.accounts import Account
from paddlectl.cluster.kubectl import Cluster
from paddlectl.http_client import Connection, Object

PROXY = "paddle-proxy"
CONTROLLER = "paddle-controller"
NAMESPACES = {PROXY: names.SYSTEM_NAMESPACE, CONTROLLER: "paddle-controller"}


class Survey:
    def __init__(self, cluster: Cluster, connect: Callable[[], Connection]) -> None:
        self.cluster = cluster
        self._connect = connect

    @functools.cached_property
    def proxy(self) -> Connection:
        """As whoever runs the command."""
        return self._connect()

    @functools.cached_property
    def shipped(self) -> list[Object]:
        return [
            one for file in manifests.shipped_base_files() for one in yaml.safe_load_all(file.read_text())
        ]

    @functools.cached_property
    def secrets(self) -> list[Object]:
        return self.cluster.items("secrets", f"--namespace={names.SYSTEM_NAMESPACE}")

    @functools.cached_property
    def records(self) -> list[Object]:
        return [one for one in self.secrets if accounts.LABEL in one["metadata"].get("labels", {})]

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
        return [one["metadata"]["name"] for one in found if "deletionTimestamp" not in one["metadata"]]

    @functools.cached_property
    def _workloads(self) -> list[Object]:
        selector = "--selector=" + "=".join(names.PART_OF)
        return self.cluster.items("deployments,pods,persistentvolumeclaims", "--all-namespaces", selector)

    def parts(self, server: str, kind: str) -> list[Object]:
        """Less those on their way out."""
        return [
            one
            for one in self._workloads
            if (one["kind"], one["metadata"]["namespace"]) == (kind, NAMESPACES[server])
            and "deletionTimestamp" not in one["metadata"]
        ]


def is_ready(item: Object) -> bool:
    """Of a pod or a node."""
    conditions = item.get("status", {}).get("conditions", ())
    return any((one["type"], one["status"]) == ("Ready", "True") for one in conditions)
