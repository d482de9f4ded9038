"""The one process behind all nodes: it watches for their pods and gives each a `Run`."""

import asyncio
import logging
import shutil
from pathlib import Path

from paddle_core.kube.api import Api, Object
from paddle_core.kube.cluster_credentials import Credentials
from paddle_core.kube.informer import Informer, Key
from paddle_sandbox.folders import Folder
from paddle_sandbox.nodes import hosts_files, images, kubelet_server, registration, volumes
from paddle_sandbox.nodes.bubblewrap import PodFolder
from paddle_sandbox.nodes.networks import Network
from paddle_sandbox.nodes.pod_worker import Machine, Run
from paddle_sandbox.states import State

logger = logging.getLogger(__name__)


async def serve(folder: Folder, bwrap: Path) -> None:
    state = State.load(folder.state)
    settings, port = state.nodes, state.ports["nodes"]
    image = images.assemble(settings.python, folder.root)
    network = Network()
    await network.open()
    async with (
        Api(Credentials(folder.secret("nodes.kubeconfig")), "paddle-sandbox-nodes") as api,
        asyncio.TaskGroup() as tasks,
    ):
        agent = Agent(Machine(api, network, image, bwrap, folder.pods), settings.names, tasks)
        await agent.start()
        await kubelet_server.serve(folder, port, agent.find)
        await registration.register(api, settings, port)
        logger.info("ready")
        await registration.keep_alive(api, settings, port)


class Agent:
    def __init__(self, machine: Machine, nodes: list[str], tasks: asyncio.TaskGroup) -> None:
        self._machine = machine
        self._nodes = nodes
        self._tasks = tasks
        self._runs: dict[str, Run] = {}  # By UID, as a new pod can take the name of one that still runs.
        self._pods = Informer(machine.api, "/api/v1/pods", self._changed, fieldSelector="spec.nodeName!=")
        self._services = Informer(machine.api, "/api/v1/services", lambda *_: self._write_hosts())

    async def start(self) -> None:
        for informer in (self._services, self._pods):
            self._tasks.create_task(informer.run())
            await informer.synced.wait()
        for folder in self._machine.pods.glob("*"):
            if folder.name not in self._runs:
                shutil.rmtree(folder, ignore_errors=True)

    def find(self, key: Key) -> Run | None:
        pod = self._pods.objects.get(key)
        return self._runs.get(pod["metadata"]["uid"]) if pod else None

    def _write_hosts(self) -> None:
        runs = {run.address: run for run in self._runs.values() if run.address}
        pods = {address: run.pod for address, run in runs.items()}
        for address, text in hosts_files.hosts_files(pods, self._services.objects).items():
            try:
                volumes.publish(runs[address].folder.etc / "hosts", text.encode())
            except OSError as error:
                logger.warning("writing a hosts file: %s", error)

    def _is_ours(self, pod: Object) -> bool:
        """That includes a pod that ran on a node which the sandbox no longer has."""
        has_run = PodFolder(self._machine.pods / pod["metadata"]["uid"]).log.exists
        return pod["spec"]["nodeName"] in self._nodes or has_run()

    def _changed(self, old: Object | None, new: Object | None) -> None:
        uid = new["metadata"]["uid"] if new else None
        if old and old["metadata"]["uid"] != uid and (run := self._runs.pop(old["metadata"]["uid"], None)):
            run.update(None)
            self._write_hosts()
        if not new or not self._is_ours(new):
            return
        if (uid := new["metadata"]["uid"]) in self._runs:
            self._runs[uid].update(new)
            if old and old["metadata"].get("labels") != new["metadata"].get("labels"):
                self._write_hosts()
        else:
            self._runs[uid] = Run(self._machine, new, self._write_hosts)
            self._tasks.create_task(self._runs[uid].live())
