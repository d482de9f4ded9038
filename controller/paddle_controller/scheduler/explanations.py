"""Explains why a job waits or changes size, with numbers. No message names anything of another tenant's."""

from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache

from paddle_controller.scheduler.bin_packing import NodeCapacity
from paddle_controller.scheduler.model import (
    CPU,
    GPUS,
    MEMORY,
    PODS,
    Decision,
    PendingJob,
    PodGroup,
    Resources,
)
from paddle_controller.scheduler.tally import Tally
from paddle_core import compute_resources, device_taints, quantities
from paddle_core.job_status import Reason

# When several resources are short, a message names a device, or else the one that comes first here.
_BY_IMPORTANCE = {CPU: 1, MEMORY: 2, PODS: 3}
_NOUNS = {GPUS: "GPU", CPU: "CPU", PODS: "pod"}

BEHIND_OLDER_JOB = Decision(
    0, Reason.QUEUED, "Waiting: an older job has waited long for the same resources, and goes first."
)
NO_TENANT = Decision(0, Reason.NEVER_FITS, "Waiting: this namespace belongs to no PaddleCloud user or team.")
MAKING_ROOM = Decision(
    0, Reason.MAKING_ROOM, "Waiting: other pods are stopping, and their room is kept for this job."
)
KEPT_FOR_A_GUARANTEE = Decision(
    0,
    Reason.WAITING_FOR_NODES,
    "Waiting: the room that it needs is guaranteed to other namespaces. "
    "Only a preemptible job may borrow it, and only while it is idle.",
)

# The causes of a job's preemption. Each ends the sentence "Preempted, because ...".
FOR_A_GUARANTEE = "another namespace needs its guaranteed share back"
FOR_A_FAIR_SHARE = "another namespace is below its fair share"
FOR_A_HIGHER_PRIORITY = "a job of this namespace has a higher priority"
FOR_LESS_SERVICE = "a job of this namespace has had much less service"
FOR_A_LONG_WAIT = "another job has waited long for the room"

# The causes of a resize. Each ends the sentence "Going from 4 to 2 trainers, because ...".
IDLE_RESOURCES = "there is room to spare"
FAIR_SHARE = "the spare room is being shared out evenly"
FOR_A_MINIMUM = "a job needs the room for its minimum"
FOR_A_FOREIGN_POD = "another workload needs the room"
NO_NODE = "no node has room for more"
OVER_QUOTA = "the namespace is over its quota"
NEW_MINIMUM = "its minimum was raised"
NEW_MAXIMUM = "its maximum was lowered"


def exceeds_quota(need: Resources, quota: Tally) -> Decision:
    """Explain that the job needs more than the namespace's whole quota."""
    resource = _most_important(quota.lacks(need))
    allowed = _number(quota.amount(resource), resource)
    return Decision(0, Reason.NEVER_FITS, f"Waiting: needs {_with_unit(need, resource)}; quota is {allowed}.")


def quota_in_use(need: Resources, quota: Tally, free: Tally) -> Decision:
    """Explain that other jobs hold too much of the namespace's quota."""
    resource = _most_important(free.lacks(need))
    allowed = _number(quota.amount(resource), resource)
    taken = _number(quota.amount(resource) - free.amount(resource), resource)
    message = f"Waiting: needs {_with_unit(need, resource)}; quota is {allowed}, with {taken} taken."
    return Decision(0, Reason.WAITING_FOR_QUOTA, message)


def does_not_fit_nodes(
    job: PendingJob, capacity: NodeCapacity, shortfall: dict[str, int], *, is_idle: bool
) -> Decision:
    """Explain why the job's pods do not fit. With `is_idle`, `capacity` has none of our jobs on it."""
    reason = Reason.NEVER_FITS if is_idle else Reason.WAITING_FOR_NODES
    return _wait(reason, _describe_shortage(job, capacity, shortfall, is_idle))


@lru_cache(maxsize=16_384)
def _wait(reason: Reason, cause: str) -> Decision:
    """A long queue gets the same decisions in one cycle after another, so they are built only once."""
    return Decision(0, reason, f"Waiting: {cause}.")


def _describe_shortage(
    job: PendingJob, capacity: NodeCapacity, shortfall: dict[str, int], is_idle: bool
) -> str:
    node_count = len(capacity.nodes)
    if not node_count:
        return "the cluster has no ready node"
    if is_idle:
        for role, group in zip(("trainer", "pserver"), job.groups, strict=False):
            if obstacle := _describe_unfit_pod(role, group, capacity):
                return obstacle
    nodes, free = _name_nodes(job.groups[0], capacity), "" if is_idle else " free"
    if shortfall:
        resource = _most_important(shortfall)
        total = _number(shortfall[resource], resource)
        return f"needs {_with_unit(job.total, resource)}; {nodes} have {total}{free}"
    groups = " and ".join(f"{group.replicas} of {_describe_pod(group.size)}" for group in job.groups)
    return f"its pods ({groups}) do not fit into what each of {nodes} has{free}"


def _describe_unfit_pod(role: str, group: PodGroup, idle: NodeCapacity) -> str:
    """Say why not even one of these pods fits an idle node. It is empty if no one resource is short."""
    if not (eligible := idle.eligible_nodes(group.placement)):
        if devices := _list_devices_that_open_nodes(group, idle):
            return f"the nodes are kept for pods that ask for {' or '.join(devices)}, and a {role} does not"
        whose = "its" if role == "trainer" else "a pserver's"
        return f"{whose} nodeSelector and tolerations match none of the {len(idle.nodes)} ready nodes"
    most = {name: max(idle.free[node].amount(name) for node in eligible) for name, _ in group.size.items()}
    if not (lacking := [name for name, amount in group.size.items() if amount > most[name]]):
        return ""
    resource = _most_important(lacking)
    need, largest = _with_unit(group.size, resource), _number(most[resource], resource)
    return f"a {role} needs {need}; the most on one of {_name_nodes(group, idle)} is {largest}"


def _list_devices_that_open_nodes(group: PodGroup, idle: NodeCapacity) -> list[str]:
    """List the devices whose taint is all that keeps these pods off a node."""
    return sorted(
        {
            device
            for node in idle.nodes
            for device in node.capacity.devices
            if node.matches(device_taints.tolerate(group.placement, (device,)))
        }
    )


def _name_nodes(group: PodGroup, capacity: NodeCapacity) -> str:
    is_all = len(capacity.eligible_nodes(group.placement)) == len(capacity.nodes)
    return "the nodes" if is_all else "the nodes that it may use"


@lru_cache(maxsize=16_384)
def _describe_pod(size: Resources) -> str:
    resources = sorted((name for name, _ in size.items() if name != PODS), key=_rank)
    return ", ".join(_with_unit(size, resource) for resource in resources)


def _rank(resource: str) -> int:
    return _BY_IMPORTANCE.get(resource, 0)


def _most_important(resources: Iterable[str]) -> str:
    return min(resources, key=_rank)


@lru_cache(maxsize=4096)
def _number(amount: int, resource: str) -> str:
    amount = max(0, amount)
    if resource == MEMORY:
        exact = quantities.format_bytes(Fraction(amount))
        return exact if len(exact) < 7 else f"{amount / 2**30:.1f}Gi"
    if resource == CPU:
        return f"{amount / 1000:g}"
    return str(amount) if resource == PODS else compute_resources.format_amount(resource, amount)


def _with_unit(amounts: Resources, resource: str) -> str:
    return _format_with_unit(amounts.amount(resource), resource)


@lru_cache(maxsize=4096)
def _format_with_unit(amount: int, resource: str) -> str:
    number = _number(amount, resource)
    if noun := _NOUNS.get(resource):
        return f"{number} {noun}{'' if number == '1' else 's'}"
    return f"{number} of {resource}"
