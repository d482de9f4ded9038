"""Runs one pod, from when it is bound to a node until it is deleted."""

import asyncio
import logging
import math
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from kubernetes.utils.quantity import parse_quantity

from paddle_core.kube.api import Api, ApiError, Object, UnreachableError
from paddle_sandbox.nodes import containers, pod_spec, pod_status, volumes
from paddle_sandbox.nodes.containers import BubblewrapCommand, Container, PodFolder
from paddle_sandbox.nodes.images import Image
from paddle_sandbox.nodes.logs import ContainerLog
from paddle_sandbox.nodes.networks import Network, PodNetwork
from paddle_sandbox.nodes.pod_spec import MissingDependencyError, StartError
from paddle_sandbox.nodes.pod_status import ContainerExit, PodStatus, StatusReporter

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_RETRY_SECONDS = 0.5
_MESSAGE_BYTES = 4096  # A kubelet reads this much of a termination message file.


@dataclass(frozen=True)
class NodeRuntime:
    """The things that all pod workers share."""

    api: Api
    network: Network
    image: Image
    bwrap: Path
    pods: Path


class PodWorker:
    def __init__(self, runtime: NodeRuntime, pod: Object, write_hosts: Callable[[], None]) -> None:
        self.pod = pod
        self.folder = PodFolder(runtime.pods / pod["metadata"]["uid"])
        self.log = ContainerLog(self.folder.log)
        self.status = PodStatus(address=pod["status"].get("podIP"))
        self.address: str | None = None  # This is set only while the pod is on the network.
        self.ended = pod["status"]["phase"] in ("Succeeded", "Failed")
        self._runtime = runtime
        self._write_hosts = write_hosts
        self._container_spec: Object = pod["spec"]["containers"][0]
        self._reporter = StatusReporter(runtime.api, lambda: self.pod)
        self._arrived = time.monotonic()
        self._kill_at = math.inf
        self._deleted = asyncio.Event()
        self._gone = asyncio.Event()
        self.update(pod)

    def update(self, pod: Object | None) -> None:
        """Takes the latest version of the pod, or None if the API server no longer has it."""
        if pod is None:
            self._gone.set()
            self._deleted.set()
            self._stop_within(0)
            return
        self.pod = pod
        if "deletionTimestamp" in pod["metadata"]:
            self._deleted.set()
            self._stop_within(pod["metadata"].get("deletionGracePeriodSeconds", 0))
        if self.address:
            try:
                volumes.write_downward_api(pod, self.folder.volumes)
            except OSError as error:
                logger.warning("updating the volumes of %s: %s", pod["metadata"]["name"], error)

    async def run(self) -> None:
        if not self.ended:
            reporting = asyncio.create_task(self._reporter.run())
            try:
                container_exit = await self._start_and_wait()
            except (StartError, OSError) as error:
                container_exit = ContainerExit(128, "StartError", str(error))
            except Exception as error:  # An error in one pod must not stop the others.
                logger.exception("running %s", self.pod["metadata"]["name"])
                container_exit = pod_status.unknown_exit(f"The sandbox's node failed: {error!r}")
            self.ended, self.address = True, None
            self._write_hosts()
            self._report(replace(self.status, exit=container_exit))
            await reporting
        await asyncio.to_thread(shutil.rmtree, self.folder.scratch, ignore_errors=True)
        await self._deleted.wait()
        if not self._gone.is_set():
            await self._reporter.finish_deletion()
        await self._gone.wait()
        await asyncio.to_thread(shutil.rmtree, self.folder.root, ignore_errors=True)

    async def _start_and_wait(self) -> ContainerExit:
        if self.log.path.exists() or self.pod["status"]["phase"] == "Running":
            state = self.pod["status"].get("containerStatuses", [{}])[0].get("state", {})
            self.status = replace(self.status, started_at=state.get("running", {}).get("startedAt"))
            return self._fail("NodeRestarted", "The sandbox's nodes stopped while the pod was running.")
        if message := pod_spec.unsupported_message(self.pod):
            return replace(self._fail("Unsupported", message), code=128, reason="StartError")
        async with self._runtime.network.join() as pod_network:
            self.address = pod_network.address
            self.status = replace(self.status, address=pod_network.address)
            self._write_hosts()
            if launch := await self._prepare(pod_network):
                return await self._run_container(launch, pod_network)
        return pod_status.unknown_exit("The pod was stopped before its container started.")

    async def _prepare(self, pod_network: PodNetwork) -> BubblewrapCommand | None:
        api, image = self._runtime.api, self._runtime.image
        while not self._should_stop():
            try:
                volumes.write_downward_api(self.pod, self.folder.volumes)
                mounts = await volumes.mounts(api, self.pod, self.folder.volumes)
                variables = await pod_spec.resolve_env(api, self.pod, pod_network.address)
                if not self._should_stop():
                    return containers.prepare_command(self.pod, self.folder, image, mounts, variables)
            except MissingDependencyError as error:
                self._report(replace(self.status, waiting=error.reason, waiting_message=str(error)))
            except (ApiError, UnreachableError) as error:
                logger.warning("preparing %s: %s", self.pod["metadata"]["name"], error)
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_SECONDS):
                    await self._deleted.wait()
        return None

    async def _run_container(self, launch: BubblewrapCommand, pod_network: PodNetwork) -> ContainerExit:
        container = Container(self._runtime.bwrap, self.log)
        self.log.path.touch()
        self.status = replace(self.status, started_at=pod_status.now())
        out_of_memory = False
        if await container.start(launch, pod_network.namespace):
            self._report(replace(self.status, ready="startupProbe" not in self._container_spec))
            probing = asyncio.create_task(self._probe(pod_network))
            out_of_memory = await self._supervise(container)
            probing.cancel()
        code = await container.ended
        if code is None:
            raise StartError((await self.log.termination_message()).strip())
        with self.folder.message.open("rb") as file:
            message = file.read(_MESSAGE_BYTES).decode(errors="replace")
        if (
            code
            and not message
            and self._container_spec["terminationMessagePolicy"] == "FallbackToLogsOnError"
        ):
            message = await self.log.termination_message()
        return ContainerExit(
            code, "Completed" if code == 0 else "OOMKilled" if out_of_memory else "Error", message
        )

    async def _supervise(self, container: Container) -> bool:
        """Waits for the container to end, and returns True if it was killed for using too much memory."""
        limit = int(
            parse_quantity(self._container_spec.get("resources", {}).get("limits", {}).get("memory", 0))
        )
        sigterm_sent = out_of_memory = False
        while not container.ended.done():
            out_of_memory = out_of_memory or bool(limit and container.exceeds_memory(limit))
            if out_of_memory or time.monotonic() >= self._kill_at:
                container.send(signal.SIGKILL)
            elif self._should_stop() and not sigterm_sent:
                container.send(signal.SIGTERM)
                sigterm_sent = True
            await asyncio.wait([container.ended], timeout=_TICK_SECONDS)
        return out_of_memory

    async def _probe(self, pod_network: PodNetwork) -> None:
        """Runs the startup probe more often than its period, but gives up no sooner than a kubelet would."""
        if not (probe := self._container_spec.get("startupProbe")):
            return
        named_ports = {
            port.get("name"): port["containerPort"] for port in self._container_spec.get("ports", [])
        }
        port = named_ports.get(probe["tcpSocket"]["port"], probe["tcpSocket"]["port"])
        await asyncio.sleep(probe.get("initialDelaySeconds", 0))
        deadline = time.monotonic() + probe["failureThreshold"] * probe["periodSeconds"]
        while time.monotonic() < deadline:
            if isinstance(port, int) and await self._runtime.network.accepts(pod_network.address, port):
                self._report(replace(self.status, ready=True))
                return
            await asyncio.sleep(_TICK_SECONDS)
        self._stop_within(self.pod["spec"]["terminationGracePeriodSeconds"])

    def _should_stop(self) -> bool:
        """Says whether the pod is being stopped, and starts to stop it if its active deadline has passed."""
        deadline_seconds = self.pod["spec"].get("activeDeadlineSeconds", math.inf)
        if self._kill_at == math.inf and time.monotonic() - self._arrived > deadline_seconds:
            self._fail("DeadlineExceeded", "Pod was active on the node longer than the specified deadline")
            self._stop_within(self.pod["spec"]["terminationGracePeriodSeconds"])
        return self._kill_at < math.inf

    def _stop_within(self, seconds: float) -> None:
        self._kill_at = min(self._kill_at, time.monotonic() + seconds)

    def _fail(self, reason: str, message: str) -> ContainerExit:
        self.status = replace(self.status, reason=reason, message=message)
        return pod_status.unknown_exit(message)

    def _report(self, status: PodStatus) -> None:
        self.status = status
        self._reporter.report(status)
