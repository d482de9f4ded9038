"""What the client and the console show of a job, its pods and its events. No I/O."""

from typing import TYPE_CHECKING, Any

from paddle_core import job_pods
from paddle_core.formatting import format_count, format_size
from paddle_core.job_status import Status

if TYPE_CHECKING:
    from paddle_core.job_spec import JobSpec, Role

Object = dict[str, Any]


def describe_trainers(spec: "JobSpec") -> str:
    """Such as `2 to 4 trainers (1 CPU, 1Gi each)`."""
    prefix = f"{spec.min_trainers} to " if spec.max_trainers > spec.min_trainers else ""
    return prefix + _describe_role(spec.trainer, spec.max_trainers, "trainer")


def describe_resizing(spec: "JobSpec") -> str:
    """What a new size does to an Elastic job; empty for any other job."""
    if not spec.regroups:
        return ""
    if not spec.resizable:
        return "none, because the job is not fault_tolerant"
    return "Elastic: its pods stay, and their processes go on from the checkpoint"


def describe_pservers(spec: "JobSpec") -> str:
    """Such as `1 parameter server (1 CPU, 1Gi)`; empty if the job has none."""
    return _describe_role(spec.pserver, spec.pservers, "parameter server") if spec.pservers else ""


def describe_priority(spec: "JobSpec") -> str:
    """Such as `low, preemptible`."""
    return f"{spec.priority!s}, {'preemptible' if spec.preemptible else 'not preemptible'}"


def describe_preemptions(status: Status) -> str:
    """Such as `2 times, last in attempt 3. Preempted, because ...`; empty if the job has had none."""
    if not (last := status.last_preemption):
        return ""
    return f"{format_count(status.preemptions, 'time')}, last in attempt {last.attempt}. {last.message}"


def _describe_role(role: "Role", count: int, noun: str) -> str:
    # This import loads the arithmetic of quantities, for which a list of jobs should not wait.
    from paddle_core.compute_resources import format_amount

    requests = role.requests
    needs = [format_count(requests.millicores / 1000, "CPU"), format_size(requests.memory)]
    needs += [format_count(requests.gpus, "GPU")] if requests.gpus else []
    needs += [f"{format_amount(name, amount)} {name}" for name, amount in requests.others]
    return f"{format_count(count, noun)} ({', '.join(needs)}{' each' if count > 1 else ''})"


def pod_state(pod: Object) -> tuple[str, str | None]:
    """The pod's phase, and a detail such as why its node stopped it, its exit code or why it waits."""
    status = pod.get("status", {})
    state = job_pods.container_state(pod)
    phase, detail = status.get("phase", "Pending"), state.get("waiting", {}).get("reason")
    if ended := state.get("terminated"):
        detail = "out of memory" if ended.get("reason") == "OOMKilled" else f"exit code {ended['exitCode']}"
    elif "deletionTimestamp" in pod["metadata"]:
        phase = "Stopping"
    return phase, status.get("reason") or detail


def pod_order(pod: Object) -> tuple[object, ...]:
    """A sort key that puts `trainer-2` before `trainer-10`."""
    prefix, _, rank = pod["metadata"]["name"].rpartition("-")
    return prefix, len(rank), rank


def event_time(event: Object) -> str:
    return str(event.get("lastTimestamp") or event["metadata"]["creationTimestamp"])


def event_order(event: Object) -> tuple[object, ...]:
    """A sort key. Timestamps are in whole seconds, so ties go by the name, which ends in nanoseconds."""
    return event_time(event), event["metadata"]["name"].rpartition(".")[2]
