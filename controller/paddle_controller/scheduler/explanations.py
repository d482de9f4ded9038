"""Explains why a job waits or changes size, with numbers. No message names anything of another tenant's."""

from fractions import Fraction

from paddle_controller.scheduler.bin_packing import NodeCapacity
from paddle_controller.scheduler.model import CPU, GPUS, MEMORY, PODS, Decision, PendingJob, Resources
from paddle_core import quantities
from paddle_core.job_status import Reason

# When several resources are short, a message names the one that comes first here.
_BY_IMPORTANCE = (GPUS, CPU, MEMORY, PODS)
_NOUNS = {GPUS: "GPU", CPU: "CPU", PODS: "pod"}

BEHIND_OLDER_JOB = Decision(
    0, Reason.QUEUED, "Waiting: an older job has waited long for the same resources, and goes first."
)
NO_TENANT = Decision(0, Reason.NEVER_FITS, "Waiting: this namespace belongs to no PaddleCloud user or team.")
MAKING_ROOM = Decision(
    0, Reason.MAKING_ROOM, "Waiting: other pods are stopping, and their room is kept for this job."
)

# The causes of a resize. Each ends the sentence "Going from 4 to 2 trainers, because ...".
IDLE_RESOURCES = "there is room to spare"
FAIR_SHARE = "the spare room is being shared out evenly"
FOR_A_MINIMUM = "a job needs the room for its minimum"
FOR_A_FOREIGN_POD = "another workload needs the room"
NO_NODE = "no node has room for more"
OVER_QUOTA = "the namespace is over its quota"
NEW_MINIMUM = "its minimum was raised"
NEW_MAXIMUM = "its maximum was lowered"


def exceeds_quota(need: Resources, quota: Resources) -> Decision:
    """Explain that the job needs more than the namespace's whole quota."""
    resource = _most_important(quota.lacks(need))
    message = f"Waiting: needs {_with_unit(need, resource)}; quota is {_number(quota, resource)}."
    return Decision(0, Reason.NEVER_FITS, message)


def quota_in_use(need: Resources, quota: Resources, free: Resources) -> Decision:
    """Explain that other jobs hold too much of the namespace's quota."""
    resource = _most_important(free.lacks(need))
    allowed, taken = _number(quota, resource), _number(quota.plus(free, -1), resource)
    message = f"Waiting: needs {_with_unit(need, resource)}; quota is {allowed}, with {taken} taken."
    return Decision(0, Reason.WAITING_FOR_QUOTA, message)


def does_not_fit_nodes(job: PendingJob, capacity: NodeCapacity, *, is_idle: bool) -> Decision:
    """Explain why the job's pods do not fit. With `is_idle`, `capacity` has none of our jobs on it."""
    reason = Reason.NEVER_FITS if is_idle else Reason.WAITING_FOR_NODES
    return Decision(0, reason, f"Waiting: {_describe_shortage(job, capacity, is_idle)}.")


def _describe_shortage(job: PendingJob, capacity: NodeCapacity, is_idle: bool) -> str:
    eligible, node_count = capacity.eligible_nodes(job.placement), len(capacity.free)
    if not node_count:
        return "the cluster has no ready node"
    if not eligible:
        return f"its nodeSelector and tolerations match none of the {node_count} ready nodes"
    nodes = "the nodes" if len(eligible) == node_count else "the nodes that it may use"
    if is_idle:
        largest = Resources(*map(max, zip(*(capacity.free[node] for node in eligible), strict=True)))
        pserver = job.pserver if job.pservers else Resources()
        for role, size in (("trainer", job.trainer), ("pserver", pserver)):
            if lacking := largest.lacks(size):
                resource = _most_important(lacking)
                need, most = _with_unit(size, resource), _number(largest, resource)
                return f"a {role} needs {need}; the most on one of {nodes} is {most}"
    total, free = capacity.total(job.placement), "" if is_idle else " free"
    if lacking := total.lacks(job.total):
        resource = _most_important(lacking)
        return f"needs {_with_unit(job.total, resource)}; {nodes} have {_number(total, resource)}{free}"
    groups = " and ".join(f"{count} of {_describe_pod(size)}" for size, count in job.groups)
    return f"its pods ({groups}) do not fit into what each of {nodes} has{free}"


def _describe_pod(size: Resources) -> str:
    return ", ".join(_with_unit(size, resource) for resource in (GPUS, CPU, MEMORY) if size[resource])


def _most_important(resources: list[int]) -> int:
    return min(resources, key=_BY_IMPORTANCE.index)


def _number(amounts: Resources, resource: int) -> str:
    value = max(0, amounts[resource])
    if resource == MEMORY:
        exact = quantities.format_bytes(Fraction(value))
        return exact if len(exact) < 7 else f"{value / 2**30:.1f}Gi"
    return f"{value / 1000:g}" if resource == CPU else str(value)


def _with_unit(amounts: Resources, resource: int) -> str:
    number = _number(amounts, resource)
    if resource == MEMORY:
        return f"{number} of memory"
    return f"{number} {_NOUNS[resource]}{'' if number == '1' else 's'}"
