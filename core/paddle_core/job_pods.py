"""Finds the job's own container in one of its pods. No I/O.

A service mesh may inject other containers, and a kubelet sorts their statuses by name, so ours need not be
the first, and the pod's phase need not follow it.
"""

from typing import Any

Object = dict[str, Any]

CONTAINER = "main"
# kubectl's logs and exec use the container that this annotation names.
DEFAULT_CONTAINER_ANNOTATION = "kubectl.kubernetes.io/default-container"


def container_spec(pod: Object) -> Object:
    return _find(pod["spec"]["containers"])


def container_status(pod: Object) -> Object:
    """The status of the job's container; empty until the kubelet has reported one."""
    return _find(pod.get("status", {}).get("containerStatuses") or [])


def container_state(pod: Object) -> Object:
    return dict(container_status(pod).get("state", {}))


def has_started(pod: Object) -> bool:
    """Whether the job's container may have a log. A pod is Pending until all its containers have started."""
    state = container_state(pod)
    return "running" in state or "terminated" in state or _phase(pod) != "Pending"


def has_ended(pod: Object) -> bool:
    """Whether the job's container will print no more. A pod is Running while any of its containers is."""
    return "terminated" in container_state(pod) or _phase(pod) in ("Succeeded", "Failed")


def _phase(pod: Object) -> str:
    return str(pod.get("status", {}).get("phase", "Pending"))


def _find(containers: list[Object]) -> Object:
    return next((container for container in containers if container["name"] == CONTAINER), {})
