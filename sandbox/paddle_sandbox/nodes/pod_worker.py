"""One pod's life on a node, from its arrival to its removal."""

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
from paddle_sandbox.nodes import bubblewrap, container_env, pod_admission, pod_status, volumes
from paddle_sandbox.nodes.bubblewrap import Launch, PodFolder
from paddle_sandbox.nodes.containers import Container
from paddle_sandbox.nodes.images import Image
from paddle_sandbox.nodes.logs import Log
from paddle_sandbox.nodes.networks import Link, Network
from paddle_sandbox.nodes.pod_status import Exit, Status
from paddle_sandbox.nodes.start_errors import NotYetError, StartError
from paddle_sandbox.nodes.status_reporter import Reporter

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_RETRY_SECONDS = 0.5
_MESSAGE_BYTES = 4096  # What a kubelet reads of a termination message file.


@dataclass(frozen=True)
class Machine:
    """What all pods share."""

    api: Api
    network: Network
    image: Image
    bwrap: Path
    pods: Path


class Run:
    def __init__(self, machine: Machine, pod: Object, write_hosts: Callable[[], None]) -> None:
        self.pod = pod
        self.folder = PodFolder(machine.pods / pod["metadata"]["uid"])
        self.log = Log(self.folder.log)
        self.status = Status(address=pod["status"].get("podIP"))
        self.address: str | None = None  # Only while it is on the network.
        self.ended = pod["status"]["phase"] in ("Succeeded", "Failed")
        self._machine = machine
        self._write_hosts = write_hosts
        self._spec: Object = pod["spec"]["containers"][0]
        self._reporter = Reporter(machine.api, lambda: self.pod)
        self._arrived = time.monotonic()
        self._kill_at = math.inf
        self._deleted = asyncio.Event()
        self._gone = asyncio.Event()
        self.update(pod)

    def update(self, pod: Object | None) -> None:
        """None says that the API server no longer has the pod."""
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
                volumes.write_fields(pod, self.folder.volumes)
            except OSError as error:
                logger.warning("updating the volumes of %s: %s", pod["metadata"]["name"], error)

    async def live(self) -> None:
        if not self.ended:
            reporting = asyncio.create_task(self._reporter.run())
            try:
                end = await self._execute()
            except (StartError, OSError) as error:
                end = Exit(128, "StartError", str(error))
            except Exception as error:  # One pod must not take the others down.
                logger.exception("running %s", self.pod["metadata"]["name"])
                end = pod_status.lost(f"The sandbox's node failed: {error!r}")
            self.ended, self.address = True, None
            self._write_hosts()
            self._report(replace(self.status, exit=end))
            await reporting
        await asyncio.to_thread(shutil.rmtree, self.folder.scratch, ignore_errors=True)
        await self._deleted.wait()
        if not self._gone.is_set():
            await self._reporter.release()
        await self._gone.wait()
        await asyncio.to_thread(shutil.rmtree, self.folder.root, ignore_errors=True)

    async def _execute(self) -> Exit:
        if self.log.path.exists() or self.pod["status"]["phase"] == "Running":
            state = self.pod["status"].get("containerStatuses", [{}])[0].get("state", {})
            self.status = replace(self.status, started_at=state.get("running", {}).get("startedAt"))
            return self._fail("NodeRestarted", "The sandbox's nodes stopped while the pod was running.")
        if refusal := pod_admission.refusal(self.pod):
            return replace(self._fail("Unsupported", refusal), code=128, reason="StartError")
        async with self._machine.network.join() as link:
            self.address = link.address
            self.status = replace(self.status, address=link.address)
            self._write_hosts()
            if launch := await self._prepare(link):
                return await self._run(launch, link)
        return pod_status.lost("The pod was stopped before its container started.")

    async def _prepare(self, link: Link) -> Launch | None:
        api, image = self._machine.api, self._machine.image
        while not self._stopping():
            try:
                volumes.write_fields(self.pod, self.folder.volumes)
                mounts = await volumes.mounts(api, self.pod, self.folder.volumes)
                variables = await container_env.resolve(api, self.pod, link.address)
                if not self._stopping():
                    return bubblewrap.prepare(self.pod, self.folder, image, mounts, variables)
            except NotYetError as error:
                self._report(replace(self.status, waiting=error.reason, waiting_message=str(error)))
            except (ApiError, UnreachableError) as error:
                logger.warning("preparing %s: %s", self.pod["metadata"]["name"], error)
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_SECONDS):
                    await self._deleted.wait()
        return None

    async def _run(self, launch: Launch, link: Link) -> Exit:
        container = Container(self._machine.bwrap, self.log)
        self.log.path.touch()
        self.status = replace(self.status, started_at=pod_status.now())
        out_of_memory = False
        if await container.start(launch, link.namespace):
            self._report(replace(self.status, ready="startupProbe" not in self._spec))
            probing = asyncio.create_task(self._probe(link))
            out_of_memory = await self._supervise(container)
            probing.cancel()
        code = await container.ended
        if code is None:
            raise StartError((await self.log.last_words()).strip())
        with self.folder.message.open("rb") as file:
            message = file.read(_MESSAGE_BYTES).decode(errors="replace")
        if code and not message and self._spec["terminationMessagePolicy"] == "FallbackToLogsOnError":
            message = await self.log.last_words()
        return Exit(code, "Completed" if code == 0 else "OOMKilled" if out_of_memory else "Error", message)

    async def _supervise(self, container: Container) -> bool:
        """Returns when the container has ended, and says whether that was for its memory."""
        limit = int(parse_quantity(self._spec.get("resources", {}).get("limits", {}).get("memory", 0)))
        asked = out_of_memory = False
        while not container.ended.done():
            out_of_memory = out_of_memory or bool(limit and container.exceeds(limit))
            if out_of_memory or time.monotonic() >= self._kill_at:
                container.send(signal.SIGKILL)
            elif self._stopping() and not asked:
                container.send(signal.SIGTERM)
                asked = True
            await asyncio.wait([container.ended], timeout=_TICK_SECONDS)
        return out_of_memory

    async def _probe(self, link: Link) -> None:
        """Asks more often than the probe's period, but gives up no sooner than a kubelet would."""
        if not (probe := self._spec.get("startupProbe")):
            return
        named = {port.get("name"): port["containerPort"] for port in self._spec.get("ports", [])}
        port = named.get(probe["tcpSocket"]["port"], probe["tcpSocket"]["port"])
        await asyncio.sleep(probe.get("initialDelaySeconds", 0))
        deadline = time.monotonic() + probe["failureThreshold"] * probe["periodSeconds"]
        while time.monotonic() < deadline:
            if isinstance(port, int) and await self._machine.network.accepts(link.address, port):
                self._report(replace(self.status, ready=True))
                return
            await asyncio.sleep(_TICK_SECONDS)
        self._stop_within(self.pod["spec"]["terminationGracePeriodSeconds"])

    def _stopping(self) -> bool:
        allowed = self.pod["spec"].get("activeDeadlineSeconds", math.inf)
        if self._kill_at == math.inf and time.monotonic() - self._arrived > allowed:
            self._fail("DeadlineExceeded", "Pod was active on the node longer than the specified deadline")
            self._stop_within(self.pod["spec"]["terminationGracePeriodSeconds"])
        return self._kill_at < math.inf

    def _stop_within(self, seconds: float) -> None:
        self._kill_at = min(self._kill_at, time.monotonic() + seconds)

    def _fail(self, reason: str, message: str) -> Exit:
        self.status = replace(self.status, reason=reason, message=message)
        return pod_status.lost(message)

    def _report(self, status: Status) -> None:
        self.status = status
        self._reporter.offer(status)
