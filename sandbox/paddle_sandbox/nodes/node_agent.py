"""The one process that serves all the nodes. It watches for their pods and starts a `PodWorker` for each."""

import asyncio
import logging
import shutil
from pathlib import Path

from paddle_core.kube.api import Api, Object
from paddle_core.kube.cluster_credentials import Credentials
from paddle_core.kube.informer import Informer, Key
from paddle_sandbox.clusters import State
from paddle_sandbox.folders import Folder
from paddle_sandbox.nodes import images, kubelet_server, networks, registration, volumes
from paddle_sandbox.nodes.containers import PodFolder
from paddle_sandbox.nodes.networks import Network
from paddle_sandbox.nodes.pod_worker import NodeRuntime, PodWorker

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
        agent = NodeAgent(NodeRuntime(api, network, image, bwrap, folder.pods), settings.names, tasks)
        await agent.start()
        await kubelet_server.serve(folder, port, agent.find)
        await registration.register(api, settings, port)
        logger.info("ready")
        await registration.keep_alive(api, settings, port)


class NodeAgent:
    def __init__(self, runtime: NodeRuntime, nodes: list[str], tasks: asyncio.TaskGroup) -> None:
        self._runtime = runtime
        self._nodes = nodes
        self._tasks = tasks
        # The key is the pod's UID, because a new pod can take the name of a pod that is still running.
        self._workers: dict[str, PodWorker] = {}
        self._pods = Informer(
            runtime.api, "/api/v1/pods", self._on_pod_change, fieldSelector="spec.nodeName!="
        )
        self._services = Informer(runtime.api, "/api/v1/services", lambda *_: self._write_hosts())

    async def start(self) -> None:
        for informer in (self._services, self._pods):
            self._tasks.create_task(informer.run())
            await informer.synced.wait()
        for folder in self._runtime.pods.glob("*"):
            if folder.name not in self._workers:
                shutil.rmtree(folder, ignore_errors=True)

    def find(self, key: Key) -> PodWorker | None:
        pod = self._pods.objects.get(key)
        return self._workers.get(pod["metadata"]["uid"]) if pod else None

    def _write_hosts(self) -> None:
        workers = {worker.address: worker for worker in self._workers.values() if worker.address}
        pods = {address: worker.pod for address, worker in workers.items()}
        for address, text in networks.hosts_files(pods, self._services.objects).items():
            try:
                volumes.write_atomically(workers[address].folder.etc / "hosts", text.encode())
            except OSError as error:
                logger.warning("writing a hosts file: %s", error)

    def _is_own_pod(self, pod: Object) -> bool:
        """A pod is ours if it is bound to one of our nodes, or ran on a node that has since been removed."""
        has_run = PodFolder(self._runtime.pods / pod["metadata"]["uid"]).log.exists
        return pod["spec"]["nodeName"] in self._nodes or has_run()

    def _on_pod_change(self, old: Object | None, new: Object | None) -> None:
        uid = new["metadata"]["uid"] if new else None
        if (
            old
            and old["metadata"]["uid"] != uid
            and (worker := self._workers.pop(old["metadata"]["uid"], None))
        ):
            worker.update(None)
            self._write_hosts()
        if not new or not self._is_own_pod(new):
            return
        if (uid := new["metadata"]["uid"]) in self._workers:
            self._workers[uid].update(new)
            if old and old["metadata"].get("labels") != new["metadata"].get("labels"):
                self._write_hosts()
        else:
            self._workers[uid] = PodWorker(self._runtime, new, self._write_hosts)
            self._tasks.create_task(self._workers[uid].run())
