"""A pod's status, in the form that a kubelet writes."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from paddle_core.kube.api import Object
from paddle_sandbox.nodes.container_env import HOST_IP


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass(frozen=True)
class Exit:
    code: int
    reason: str
    message: str = ""
    at: str = field(default_factory=now)


def lost(message: str) -> Exit:
    """What a kubelet says of a container that it cannot find."""
    return Exit(137, "ContainerStatusUnknown", message)


@dataclass(frozen=True)
class Status:
    address: str | None = None
    waiting: str = "ContainerCreating"
    waiting_message: str = ""
    started_at: str | None = None
    ready: bool = False
    exit: Exit | None = None
    # These two are for a pod that fails for a cause other than its command.
    reason: str = ""
    message: str = ""


def render(pod: Object, status: Status) -> Object:
    """A strategic merge patch, which leaves the conditions of others in place."""
    before, container = pod["status"], pod["spec"]["containers"][0]
    phase, state = _state(status)
    ready = status.ready and not status.exit
    unready = "ContainersNotReady"
    if status.exit:
        unready = "PodCompleted" if phase == "Succeeded" else "PodFailed"
    conditions = [
        _condition(before, "PodReadyToStartContainers", bool(status.address) and not status.exit, None),
        _condition(before, "Initialized", True, None),
        _condition(before, "ContainersReady", ready, unready),
        _condition(before, "Ready", ready, unready),
        _condition(before, "PodScheduled", True, None),
    ]
    report = {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0}
    if status.started_at:
        report["containerID"] = f"bubblewrap://{pod['metadata']['uid']}"
    result = {
        "phase": phase,
        "reason": status.reason or None,
        "message": status.message or None,
        "hostIP": HOST_IP,
        "hostIPs": [{"ip": HOST_IP}],
        "startTime": before.get("startTime") or now(),
        "conditions": conditions,
        "containerStatuses": [report | {"state": state, "ready": ready, "started": ready}],
    }
    if status.address:
        result |= {"podIP": status.address, "podIPs": [{"ip": status.address}]}
    return {"metadata": {"uid": pod["metadata"]["uid"]}, "status": result}


def _state(status: Status) -> tuple[str, Object]:
    if end := status.exit:
        times = {"startedAt": status.started_at, "finishedAt": end.at}
        terminated = {"exitCode": end.code, "reason": end.reason, "message": end.message, **times}
        return "Failed" if end.code or status.reason else "Succeeded", {"terminated": terminated}
    if status.started_at:
        return "Running", {"running": {"startedAt": status.started_at}}
    return "Pending", {"waiting": {"reason": status.waiting, "message": status.waiting_message}}


def _condition(before: Object, kind: str, holds: bool, reason_if_not: str | None) -> Object:
    same = (
        each for each in before.get("conditions", []) if (each["type"], each["status"]) == (kind, str(holds))
    )
    return {
        "type": kind,
        "status": str(holds),
        "reason": None if holds else reason_if_not,
        "lastTransitionTime": next((each.get("lastTransitionTime") for each in same), None) or now(),
    }
