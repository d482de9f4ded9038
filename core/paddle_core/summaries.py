"""Jobs, pods, events and quotas in a researcher's words, for the client and the console. No I/O."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from paddle_core import amounts, names, quantities
from paddle_core.amounts import Amounts

Object = dict[str, Any]

_QUOTAS = {
    "requests.cpu": "CPUs",
    "requests.memory": "memory",
    f"requests.{amounts.GPU}": "GPUs",
    "pods": "workers",
    f"count/{names.JOBS}": "jobs",
    "secrets": "secrets",
}


def status(job: Object) -> Object:
    """A job has none until the controller has seen it."""
    return {"phase": "Pending", "message": "", "attempt": 0, **job.get("status", {})}


def logs_folder(job: Object) -> str:
    """Relative to the home."""
    return f"logs/{job['metadata']['name']}-{job['metadata']['uid'][:8]}"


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


def quota(quotas: Iterable[Object]) -> list[Object]:
    """Cores, bytes and counts as numbers. Of several quotas on one resource, the tightest holds."""
    found: dict[str, tuple[Fraction, Fraction]] = {}
    for one in quotas:
        used = one.get("status", {}).get("used", {})
        for key, hard in one["spec"].get("hard", {}).items():
            pair = quantities.parse(hard), quantities.parse(used.get(key, 0))
            found[key] = min(pair, found.get(key, pair))
    keys = [*(key for key in _QUOTAS if key in found), *sorted(found.keys() - _QUOTAS.keys())]
    return [
        {"resource": _QUOTAS.get(key, key), "used": _number(found[key][1]), "allowed": _number(found[key][0])}
        for key in keys
    ]


def _number(amount: Fraction) -> float:
    return int(amount) if amount.denominator == 1 else float(amount)


def size(count: float) -> str:
    for power, unit in ((40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")):
        if count >= 2**power:
            return f"{round(count / 2**power, 1):g}{unit}"
    return f"{count:g}"


def counted(count: float, noun: str) -> str:
    return f"{count:g} {noun}{'' if count == 1 else 's'}"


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
