"""The `Sandbox` class that the commands and the tests use, and the order in which it starts components."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from paddle_core import manifests
from paddle_sandbox import component_credentials, packages, ports, processes, user_accounts
from paddle_sandbox.clusters import Cluster, State, output
from paddle_sandbox.components import (
    API_SERVER,
    CONTROLLER,
    CONTROLLER_MANAGER,
    ETCD,
    NODES,
    PROXY,
    SCHEDULER,
    Component,
)
from paddle_sandbox.errors import SandboxError
from paddle_sandbox.folders import Folder
from paddle_sandbox.nodes import host_check, images
from paddle_sandbox.nodes.settings import LABEL, NodeSettings
from paddle_sandbox.processes import GRACE_SECONDS, Report, locked
from paddle_sandbox.supervisor import Supervisor

# kube-controller-manager reads this form of discovery, which lags behind a CRD's Established condition.
AGGREGATED_DISCOVERY = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
DISCOVERY_SECONDS = 30


def _install_manifests(cluster: Cluster, report: Report) -> None:
    """Installs the CRD and RBAC of k8s/. The sandbox runs the two servers itself, outside any pod."""
    files = [f"--filename={file}" for file in manifests.shipped_base_files()]
    # Validation in kubectl would first download the API server's whole OpenAPI document.
    options = ("--server-side", "--force-conflicts", "--validate=false")
    output(cluster.kubectl("cluster", "apply", *options, *files))
    component_credentials.renew_tokens(cluster)
    deadline = time.monotonic() + DISCOVERY_SECONDS
    while '"trainingjobs"' not in cluster.call("kube-apiserver", "/apis", headers=AGGREGATED_DISCOVERY).text:
        if time.monotonic() > deadline:
            raise SandboxError(f"the API server did not serve TrainingJobs within {DISCOVERY_SECONDS} s")
        time.sleep(0.05)


@dataclass(frozen=True)
class Task:
    """Work that is done at every `up`, so it must be safe to repeat."""

    description: str
    run: Callable[[Cluster, Report], None]
    # The components whose logs may explain a failure.
    log_sources: tuple[Component, ...]


@dataclass(frozen=True)
class Stage:
    """Components that start in parallel, and the task to run once all of them are ready."""

    components: tuple[Component, ...]
    afterwards: Task | None = None


# The order of a start. A new component needs a `Component` and a place in this list.
STAGES = (
    Stage((ETCD,)),
    # The CRD is installed before kube-controller-manager starts, because that looks for new kinds only every
    # 30 s. Until it knows the kind, a quota on count/trainingjobs refuses every job.
    Stage((API_SERVER,), Task("installing the CRD and RBAC", _install_manifests, (API_SERVER,))),
    Stage(
        (CONTROLLER_MANAGER, SCHEDULER, CONTROLLER, PROXY, NODES),
        Task("setting up the accounts", user_accounts.set_up, (CONTROLLER, PROXY)),
    ),
)

COMPONENTS = {component.name: component for stage in STAGES for component in stage.components}


@dataclass(frozen=True)
class ComponentStatus:
    name: str
    condition: Literal["ready", "not ready", "stopped"]
    pid: int | None = None
    url: str | None = None


class Sandbox:
    """`with Sandbox(root) as sandbox:` runs `up`, and runs `down` when the block ends.

    `arguments` maps a component's name to extra command-line arguments. With `tied`, the components die with
    the thread that started them. Without it, they outlive this process. If `nodes` is None, the settings of
    the last `up` are used. `kubernetes` is the minor version of a new sandbox, which then keeps it.
    """

    def __init__(
        self,
        root: Path,
        *,
        nodes: NodeSettings | None = None,
        kubernetes: str | None = None,
        arguments: Mapping[str, Sequence[str]] | None = None,
        tied: bool = True,
        report: Report = lambda line: None,
    ) -> None:
        self.folder = Folder(root.resolve())
        self._arguments = {COMPONENTS[name].name: extra for name, extra in (arguments or {}).items()}
        self._nodes = nodes
        self._kubernetes = kubernetes
        self._report = report
        self._supervisor = Supervisor(self.folder, tied=tied)

    def __enter__(self) -> Self:
        self.up()
        return self

    def __exit__(self, *exception: object) -> None:
        self.down()

    @property
    def cluster(self) -> Cluster:
        """The cluster's current state. It is read each time, because a start may change the ports."""
        state = State.load(self.folder.state)
        return Cluster(self.folder, state, packages.control_plane(state.kubernetes).prefix / "bin")

    @property
    def no_nodes_reason(self) -> str | None:
        """Why no pod can run in this sandbox, or None if it has nodes. It is valid after `up`."""
        state = self.cluster.state
        return None if state.has_nodes else state.nodes_obstacle or "it was started with --nodes 0"

    def up(self) -> None:
        """Starts every component that is not ready. If that fails, it stops all components."""
        self.folder.claim()
        with self._lock():
            self._choose_kubernetes()
            cluster = self.cluster
            packages.fetch(packages.control_plane(cluster.state.kubernetes), self._report)
            component_credentials.issue_certificates(self.folder)
            self._choose_nodes(cluster)
            needed = [COMPONENTS[status.name] for status in self.status() if status.condition != "ready"]
            if ETCD in needed or API_SERVER in needed:
                # The other components restart too, or they would wait in a back-off or use an old port.
                needed = _enabled_components(cluster.state)
            try:
                self._stop(cluster.state, needed)
                self._prepare_start(cluster, needed)
                self._run_stages(cluster, needed)
                _delete_surplus_nodes(cluster)
            except BaseException:
                if needed:
                    self._stop(cluster.state, list(COMPONENTS.values()), grace=0)
                raise

    def down(self) -> None:
        if self.folder.lock.exists():
            with self._lock():
                self._stop(self.cluster.state, list(COMPONENTS.values()))

    def status(self) -> list[ComponentStatus]:
        cluster = self.cluster
        return [_component_status(cluster, component) for component in _enabled_components(cluster.state)]

    def stop(self, name: str, *, kill: bool = False) -> None:
        """Stops one component with SIGTERM, or with `kill` at once, as in a crash."""
        with self._lock():
            self._stop(self.cluster.state, [COMPONENTS[name]], grace=0 if kill else GRACE_SECONDS)

    def start(self, name: str, *arguments: str) -> None:
        """Starts or restarts one component and waits for it. `arguments` apply to this run only."""
        with self._lock():
            cluster = self.cluster
            self._stop(cluster.state, [COMPONENTS[name]])
            try:
                extra = {name: [*self._arguments.get(name, ()), *arguments]}
                self._supervisor.start(cluster, [COMPONENTS[name]], extra)
            except BaseException:
                self._stop(cluster.state, [COMPONENTS[name]], grace=0)
                raise

    def _lock(self) -> AbstractContextManager[None]:
        return locked(self.folder.lock, f"another paddle-sandbox command in {self.folder.root}", self._report)

    def _choose_kubernetes(self) -> None:
        """Records the version. Kubernetes cannot go back or skip versions, so stored data fixes it."""
        state = self.cluster.state
        if self._kubernetes is None or self._kubernetes == state.kubernetes:
            return
        if (self.folder.root / "etcd").exists():
            raise SandboxError(
                f"the sandbox in {self.folder.root} holds the data of Kubernetes {state.kubernetes}. "
                f"To run {self._kubernetes}, choose another folder with --dir."
            )
        replace(state, kubernetes=self._kubernetes).save(self.folder.state)

    def _choose_nodes(self, cluster: Cluster) -> None:
        """Records the nodes' settings, and stops the nodes if they are running with other settings."""
        state = cluster.state
        chosen = self._nodes or state.nodes
        if chosen.python:
            # The path is not resolved, because a venv's Python is a link whose location selects the venv.
            chosen = replace(chosen, python=chosen.python.absolute())
        if chosen == state.nodes and state.is_running(NODES.name):
            return
        if chosen.count and chosen.python:
            # This refuses a broken Python before the running nodes are stopped.
            images.assemble(chosen.python, self.folder.root)
        state.nodes = chosen
        state.nodes_obstacle = host_check.obstacle(cluster.programs) if chosen.count else None
        self._stop(state, [NODES])
        if state.nodes_obstacle:
            self._report(f"Going on with no nodes, so jobs will wait: {state.nodes_obstacle}")

    def _prepare_start(self, cluster: Cluster, components: Sequence[Component]) -> None:
        chosen = cluster.state.ports
        for name in (name for component in components for name in component.ports):
            chosen[name] = ports.choose(chosen.get(name), chosen.values())
        component_credentials.write_kubeconfigs(cluster)
        self.folder.kubectl.unlink(missing_ok=True)
        self.folder.kubectl.symlink_to(cluster.programs / "kubectl")

    def _run_stages(self, cluster: Cluster, needed: Sequence[Component]) -> None:
        for stage in STAGES:
            if components := [component for component in stage.components if component in needed]:
                self._report("Starting " + ", ".join(component.name for component in components))
                self._supervisor.start(cluster, components, self._arguments)
            if task := stage.afterwards:
                with self._supervisor.explain_failures(task.description, task.log_sources):
                    self._report(task.description[0].upper() + task.description[1:])
                    task.run(cluster, self._report)

    def _stop(self, state: State, components: Sequence[Component], grace: float = GRACE_SECONDS) -> None:
        with processes.deferred_signals():
            for stage in reversed(STAGES):
                self._supervisor.stop(
                    state,
                    [component.name for component in stage.components if component in components],
                    grace,
                )
            state.save(self.folder.state)


def _enabled_components(state: State) -> list[Component]:
    return [component for component in COMPONENTS.values() if component is not NODES or state.has_nodes]


def _component_status(cluster: Cluster, component: Component) -> ComponentStatus:
    state = cluster.state
    if not state.is_running(component.name):
        return ComponentStatus(component.name, "stopped")
    url = state.url(component.ports[0]) if component.ports else None
    pid = state.processes[component.name].pid
    return ComponentStatus(component.name, "ready" if component.ready(cluster) else "not ready", pid, url)


def _delete_surplus_nodes(cluster: Cluster) -> None:
    """Deletes the Node objects that an earlier `up` with more nodes left.

    kube-controller-manager then fails and deletes their pods, as it does for any node that has gone.
    """
    wanted = cluster.state.nodes.names if cluster.state.has_nodes else []
    listed = json.loads(cluster.call("kube-apiserver", f"/api/v1/nodes?labelSelector={LABEL}").expect(200))
    if surplus := {node["metadata"]["name"] for node in listed["items"]} - set(wanted):
        output(cluster.kubectl("cluster", "delete", "nodes", "--wait=false", *sorted(surplus)))
