"""Builds a pod's status in the form that a kubelet writes, and sends it to the API server."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from paddle_core.kube.api import JSON, Api, ApiError, Object, UnreachableError
from paddle_sandbox.nodes.pod_spec import HOST_IP

logger = logging.getLogger(__name__)


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass(frozen=True)
class ContainerExit:
    code: int
    reason: str
    message: str = ""
    at: str = field(default_factory=now)


def unknown_exit(message: str) -> ContainerExit:
    """Returns the exit that a kubelet reports for a container that it cannot find."""
    return ContainerExit(137, "ContainerStatusUnknown", message)


@dataclass(frozen=True)
class PodStatus:
    address: str | None = None
    waiting: str = "ContainerCreating"
    waiting_message: str = ""
    started_at: str | None = None
    ready: bool = False
    exit: ContainerExit | None = None
    # The reason and message are set when something other than its command makes the pod fail.
    reason: str = ""
    message: str = ""


def status_patch(pod: Object, status: PodStatus) -> Object:
    """Returns the status as a strategic merge patch, which keeps the conditions that others have set."""
    old_status, container = pod["status"], pod["spec"]["containers"][0]
    phase, state = _phase_and_state(status)
    ready = status.ready and not status.exit
    unready = "ContainersNotReady"
    if status.exit:
        unready = "PodCompleted" if phase == "Succeeded" else "PodFailed"
    conditions = [
        _condition(old_status, "PodReadyToStartContainers", bool(status.address) and not status.exit, None),
        _condition(old_status, "Initialized", True, None),
        _condition(old_status, "ContainersReady", ready, unready),
        _condition(old_status, "Ready", ready, unready),
        _condition(old_status, "PodScheduled", True, None),
    ]
    container_status = {
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "restartCount": 0,
    }
    if status.started_at:
        container_status["containerID"] = f"bubblewrap://{pod['metadata']['uid']}"
    result = {
        "phase": phase,
        "reason": status.reason or None,
        "message": status.message or None,
        "hostIP": HOST_IP,
        "hostIPs": [{"ip": HOST_IP}],
        "startTime": old_status.get("startTime") or now(),
        "conditions": conditions,
        "containerStatuses": [container_status | {"state": state, "ready": ready, "started": ready}],
    }
    if status.address:
        result |= {"podIP": status.address, "podIPs": [{"ip": status.address}]}
    return {"metadata": {"uid": pod["metadata"]["uid"]}, "status": result}


def _phase_and_state(status: PodStatus) -> tuple[str, Object]:
    if end := status.exit:
        times = {"startedAt": status.started_at, "finishedAt": end.at}
        terminated = {"exitCode": end.code, "reason": end.reason, "message": end.message, **times}
        return "Failed" if end.code or status.reason else "Succeeded", {"terminated": terminated}
    if status.started_at:
        return "Running", {"running": {"startedAt": status.started_at}}
    return "Pending", {"waiting": {"reason": status.waiting, "message": status.waiting_message}}


def _condition(old_status: Object, kind: str, holds: bool, reason_if_not: str | None) -> Object:
    unchanged = (
        old for old in old_status.get("conditions", []) if (old["type"], old["status"]) == (kind, str(holds))
    )
    return {
        "type": kind,
        "status": str(holds),
        "reason": None if holds else reason_if_not,
        "lastTransitionTime": next((old.get("lastTransitionTime") for old in unchanged), None) or now(),
    }


STRATEGIC_PATCH = "application/strategic-merge-patch+json"
_RETRY_SECONDS = 1
# These codes are not retried: the pod is gone, another pod has its name, or the request is invalid.
_FINAL_CODES = (404, 409, 422)


class StatusReporter:
    """Writes a pod's status in the background, retrying through outages, so that the pod never waits."""

    def __init__(self, api: Api, pod: Callable[[], Object]) -> None:
        self._api = api
        self._pod = pod
        self._queue: asyncio.Queue[PodStatus] = asyncio.Queue()

    def report(self, status: PodStatus) -> None:
        self._queue.put_nowait(status)

    async def run(self) -> None:
        """Writes each new status in order, and returns once the container's exit has been written."""
        written = None
        while not (written and written.exit):
            if (status := await self._queue.get()) != written:
                await self._send("PATCH", "/status", status_patch(self._pod(), status), STRATEGIC_PATCH)
                written = status

    async def finish_deletion(self) -> None:
        """Deletes the pod object, which is the last step of a graceful deletion."""
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self._pod()["metadata"]["uid"]}}
        await self._send("DELETE", "", options, JSON)

    async def _send(self, method: str, suffix: str, body: Object, content_type: str) -> None:
        metadata = self._pod()["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}{suffix}"
        while True:
            try:
                await self._api.call(method, path, body, content_type=content_type)
                return
            except (ApiError, UnreachableError) as error:
                code = error.code if isinstance(error, ApiError) else None
                if code != 404:
                    logger.warning("%s %s: %s", method, path, error)
                if code in _FINAL_CODES:
                    return
            await asyncio.sleep(_RETRY_SECONDS)
