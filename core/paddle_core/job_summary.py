"""What the client and the console show of a job, its pods and its events. No I/O."""

from typing import Any

from paddle_core import amounts
from paddle_core.amounts import Amounts
from paddle_core.plain_numbers import counted, size

Object = dict[str, Any]


def status(job: Object) -> Object:
    """A job has none until the controller has seen it."""
    return {"phase": "Pending", "message": "", "attempt": 0, **job.get("status", {})}


def pod_state(pod: Object) -> tuple[str, str | None]:
    """Its phase, and what more there is to say."""
    status = pod.get("status", {})
    state = (status.get("containerStatuses") or [{}])[0].get("state", {})
    phase, detail = status.get("phase", "Pending"), state.get("waiting", {}).get("reason")
    if ended := state.get("terminated"):
        detail = "out of memory" if ended.get("reason") == "OOMKilled" else f"exit code {ended['exitCode']}"
    elif "deletionTimestamp" in pod["metadata"]:
        phase = "Stopping"
    return phase, detail or status.get("reason")


def pod_order(pod: Object) -> tuple[object, ...]:
    start, _, rank = pod["metadata"]["name"].rpartition("-")
    return start, len(rank), rank


def event_time(event: Object) -> str:
    return str(event.get("lastTimestamp") or event["metadata"]["creationTimestamp"])


def event_order(event: Object) -> tuple[object, ...]:
    """Times are in whole seconds. An event's name ends with its time in nanoseconds."""
    return event_time(event), event["metadata"]["name"].rpartition(".")[2]


def shape(job: Object, role: str) -> str:
    """Such as `2 to 4 trainers (1 CPU, 1Gi each)`; empty if the job has none. The job must be valid."""
    if (part := job["spec"].get(role)) is None or not (fewest := part.get("min-instance", 1)):
        return ""
    most = part.get("max-instance", fewest) if role == "trainer" else fewest
    resources = part.get("resources", {})
    each = Amounts.read(
        resources.get("requests", {}), Amounts.read(resources.get("limits", {}), amounts.DEFAULT)
    )
    needs = [counted(each.millicores / 1000, "CPU"), size(each.memory)]
    needs += [counted(each.gpus, "GPU")] if each.gpus else []
    count = counted(most, "trainer" if role == "trainer" else "parameter server")
    return (
        f"{f'{fewest} to ' if most > fewest else ''}{count} ({', '.join(needs)}{' each' if most > 1 else ''})"
    )
