"""What the doctor's checks look at. Each part is read once, when a check first asks for it."""

import contextlib
import functools
from collections.abc import Callable

import yaml

from paddle_core import accounts, limits, manifests, names, revisions, settings_report
from paddle_core.accounts import Account
from paddle_core.limits import Limits
from paddle_core.problems import InputError
from paddle_core.settings_report import SettingsReport
from paddlecloud.connection import Connection, Object
from paddlecloud.errors import Error
from paddlectl.cluster.kubectl import Cluster
from paddlectl.cluster.node_facts import Node

PROXY = "paddle-proxy"
CONTROLLER = "paddle-controller"
NAMESPACES = {PROXY: names.SYSTEM_NAMESPACE, CONTROLLER: "paddle-controller"}
# This is the reason of the error that a check ends with when it needs the controller's settings.
NO_SETTINGS = "NoSettings"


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
    def tenant_namespaces(self) -> list[Object]:
        """The metadata of the namespaces, whether or not their accounts are still there."""
        found = self.cluster.items("namespaces", f"--selector={names.TENANT_LABEL}")
        return [item["metadata"] for item in found if "deletionTimestamp" not in item["metadata"]]

    @property
    def tenants(self) -> list[str]:
        return [metadata["name"] for metadata in self.tenant_namespaces]

    @functools.cached_property
    def nodes(self) -> list[Node]:
        return [Node.read(item) for item in self.cluster.items("nodes")]

    @functools.cached_property
    def config_maps(self) -> list[Object]:
        return self.cluster.items("configmaps", f"--namespace={names.SYSTEM_NAMESPACE}")

    @functools.cached_property
    def limits(self) -> Limits:
        """The limits that are in force, chosen as the servers choose them."""

        def parse(revision: revisions.Revision) -> Limits | None:
            with contextlib.suppress(InputError):
                return limits.parse(revision.files[revisions.LIMITS])
            return None

        history = revisions.history(self.config_maps)
        return revisions.load_newest_usable(history, parse) or limits.parse(limits.shipped_text())

    @property
    def tolerations(self) -> set[str]:
        """The patterns of the taints that the limits let at least one namespace tolerate."""
        sections = (self.limits.default, *self.limits.namespaces.values())
        return {pattern for section in sections for pattern in section.job.tolerations}

    @property
    def job_nodes(self) -> list[Node]:
        """The nodes on which some job could run."""
        allowed = self.tolerations
        return [node for node in self.nodes if node.takes_jobs(allowed)]

    @functools.cached_property
    def settings(self) -> SettingsReport:
        """The settings of the controller that leads."""
        lease = self.cluster.find("lease", CONTROLLER, NAMESPACES[CONTROLLER])
        if report := settings_report.from_lease(lease):
            return report
        raise Error("no controller of this release leads, so its settings are not known", reason=NO_SETTINGS)

    def has_kind(self, name: str) -> bool:
        """Say whether the CustomResourceDefinition of this name is installed."""
        return name in self._custom_kinds

    @functools.cached_property
    def _custom_kinds(self) -> list[str]:
        # The table leaves out the schemas, which run to many megabytes.
        table = self.cluster.run("get", "customresourcedefinitions", "--no-headers")
        return [line.partition(" ")[0] for line in table.splitlines()]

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
