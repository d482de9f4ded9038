"""A sandbox as a whole: what the commands and the tests hold."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from paddle_sandbox import component_credentials, interrupts, packages, ports
from paddle_sandbox.clusters import Cluster
from paddle_sandbox.components import API_SERVER, ETCD, NODES, Part
from paddle_sandbox.file_locks import locked
from paddle_sandbox.folders import Folder
from paddle_sandbox.nodes import host_check, images, stale_nodes
from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.processes import GRACE_SECONDS, Report
from paddle_sandbox.stages import PARTS, STAGES
from paddle_sandbox.states import State
from paddle_sandbox.supervisor import Supervisor


@dataclass(frozen=True)
class PartStatus:
    name: str
    condition: Literal["ready", "not ready", "stopped"]
    pid: int | None = None
    url: str | None = None


class Sandbox:
    """`with Sandbox(root) as sandbox:` is `up` and then `down`.

    `arguments` are added to the command line of the part that they are keyed by. With `tied`, the parts
    die with the thread that started them; without it they outlive this process. Without `nodes`, the
    choice of the last `up` holds.
    """

    def __init__(
        self,
        root: Path,
        *,
        nodes: NodeSettings | None = None,
        arguments: Mapping[str, Sequence[str]] | None = None,
        tied: bool = True,
        report: Report = lambda line: None,
    ) -> None:
        self.folder = Folder(root.resolve())
        self._arguments = {PARTS[name].name: extra for name, extra in (arguments or {}).items()}
        self._nodes = nodes
        self._report = report
        self._supervisor = Supervisor(self.folder, tied=tied)

    def __enter__(self) -> Self:
        self.up()
        return self

    def __exit__(self, *exception: object) -> None:
        self.down()

    @property
    def cluster(self) -> Cluster:
        """As it is now: a start may change the ports."""
        return Cluster(self.folder, State.load(self.folder.state), packages.CONTROL_PLANE.prefix / "bin")

    @property
    def no_nodes_reason(self) -> str | None:
        """After `up`: why no pod can run in this sandbox, or None if it has nodes."""
        state = self.cluster.state
        return None if state.has_nodes else state.nodes_obstacle or "it was started with --nodes 0"

    def up(self) -> None:
        """Starts whatever is not ready. If that fails, it stops everything."""
        self.folder.claim()
        with self._lock():
            cluster = self.cluster
            packages.fetch(packages.CONTROL_PLANE, self._report)
            component_credentials.issue_certificates(self.folder)
            self._choose_nodes(cluster)
            needed = [PARTS[status.name] for status in self.status() if status.condition != "ready"]
            if ETCD in needed or API_SERVER in needed:
                needed = _parts(cluster.state)  # The others would sit out a back-off, or hold an old port.
            try:
                self._stop(cluster.state, needed)
                self._prepare(cluster, needed)
                self._run_stages(cluster, needed)
                stale_nodes.retire_surplus(cluster)
            except BaseException:
                if needed:
                    self._stop(cluster.state, list(PARTS.values()), grace=0)
                raise

    def down(self) -> None:
        if self.folder.lock.exists():
            with self._lock():
                self._stop(self.cluster.state, list(PARTS.values()))

    def status(self) -> list[PartStatus]:
        cluster = self.cluster
        return [_status(cluster, part) for part in _parts(cluster.state)]

    def stop(self, name: str, *, kill: bool = False) -> None:
        """Stops one part: politely, or with `kill` as in a crash."""
        with self._lock():
            self._stop(self.cluster.state, [PARTS[name]], grace=0 if kill else GRACE_SECONDS)

    def start(self, name: str, *arguments: str) -> None:
        """Starts or restarts one part on its port and waits for it. `arguments` hold for this run only."""
        with self._lock():
            cluster = self.cluster
            self._stop(cluster.state, [PARTS[name]])
            try:
                extra = {name: [*self._arguments.get(name, ()), *arguments]}
                self._supervisor.start(cluster, [PARTS[name]], extra)
            except BaseException:
                self._stop(cluster.state, [PARTS[name]], grace=0)
                raise

    def _lock(self) -> AbstractContextManager[None]:
        return locked(self.folder.lock, f"another paddle-sandbox command in {self.folder.root}", self._report)

    def _choose_nodes(self, cluster: Cluster) -> None:
        """Records the choice, and stops nodes that run under another."""
        state = cluster.state
        chosen = self._nodes or state.nodes
        if chosen.python:
            # Not resolved: a venv's Python is a link, and its place is what makes it the venv's.
            chosen = replace(chosen, python=chosen.python.absolute())
        if chosen == state.nodes and state.runs(NODES.name):
            return
        if chosen.count and chosen.python:
            images.assemble(chosen.python, self.folder.root)  # Refuses a bad one before anything stops.
        state.nodes = chosen
        state.nodes_obstacle = host_check.obstacle(cluster.programs) if chosen.count else None
        self._stop(state, [NODES])
        if state.nodes_obstacle:
            self._report(f"Going on with no nodes, so jobs will wait: {state.nodes_obstacle}")

    def _prepare(self, cluster: Cluster, parts: Sequence[Part]) -> None:
        chosen = cluster.state.ports
        for name in (name for part in parts for name in part.ports):
            chosen[name] = ports.choose(chosen.get(name), chosen.values())
        component_credentials.write_kubeconfigs(cluster)
        self.folder.kubectl.unlink(missing_ok=True)
        self.folder.kubectl.symlink_to(cluster.programs / "kubectl")

    def _run_stages(self, cluster: Cluster, needed: Sequence[Part]) -> None:
        for stage in STAGES:
            if parts := [part for part in stage.parts if part in needed]:
                self._report("Starting " + ", ".join(part.name for part in parts))
                self._supervisor.start(cluster, parts, self._arguments)
            if task := stage.then:
                with self._supervisor.explaining(task.doing, task.involves):
                    self._report(task.doing[0].upper() + task.doing[1:])
                    task.run(cluster, self._report)

    def _stop(self, state: State, parts: Sequence[Part], grace: float = GRACE_SECONDS) -> None:
        with interrupts.deferred():
            for stage in reversed(STAGES):
                self._supervisor.stop(state, [part.name for part in stage.parts if part in parts], grace)
            state.save(self.folder.state)


def _parts(state: State) -> list[Part]:
    return [part for part in PARTS.values() if part is not NODES or state.has_nodes]


def _status(cluster: Cluster, part: Part) -> PartStatus:
    state = cluster.state
    if not state.runs(part.name):
        return PartStatus(part.name, "stopped")
    url = state.url(part.ports[0]) if part.ports else None
    pid = state.processes[part.name].pid
    return PartStatus(part.name, "ready" if part.ready(cluster) else "not ready", pid, url)
