"""Why a job waits or changes size, in a sentence with numbers. It names nothing of another tenant's."""

from fractions import Fraction

from paddle_controller.scheduler.bin_packing import NodeCapacity
from paddle_controller.scheduler.model import Decision, PendingJob, Resources
from paddle_core import quantities
from paddle_core.job_status import Reason

# GPUs first: when several things are short, that is the one to hear of.
_ORDER = (2, 0, 1, 3)

BEHIND = Decision(
    0, Reason.QUEUED, "Waiting: an older job has waited long for the same resources, and goes first."
)
NO_TENANT = Decision(0, Reason.NEVER_FITS, "Waiting: this namespace belongs to no PaddleCloud user or team.")
MAKING_ROOM = Decision(
    0, Reason.MAKING_ROOM, "Waiting: other pods are stopping, and their room is kept for this job."
)

# Each ends the sentence "From 4 to 2 trainers, because ...".
IDLE_ROOM = "there is room to spare"
FAIR_SHARE = "the spare room is being shared out evenly"
FOR_A_MINIMUM = "a job needs the room for its minimum"
FOR_A_FOREIGN_POD = "another workload needs the room"
NO_NODE = "no node has room for more"
OVER_QUOTA = "the namespace is over its quota"
NEW_MINIMUM = "its minimum was raised"
NEW_MAXIMUM = "its maximum was lowered"


def over_quota(need: Resources, quota: Resources) -> Decision:
    index = _first(quota.lacks(need))
    return Decision(
        0, Reason.NEVER_FITS, f"Waiting: needs {_amount(need, index)}; quota is {_figure(quota, index)}."
    )


def quota_in_use(need: Resources, quota: Resources, left: Resources) -> Decision:
    index = _first(left.lacks(need))
    taken = _figure(quota.plus(left, -1), index)
    message = f"Waiting: needs {_amount(need, index)}; quota is {_figure(quota, index)}, with {taken} taken."
    return Decision(0, Reason.WAITING_FOR_QUOTA, message)


def no_room(pending_job: PendingJob, node_capacity: NodeCapacity, *, idle: bool, nodes: int) -> Decision:
    """`idle` says that `node_capacity` is the cluster with none of our jobs on it."""
    reason, free = (Reason.NEVER_FITS, "") if idle else (Reason.WAITING_FOR_NODES, " free")
    suited = node_capacity.suited(pending_job.placement)
    if not suited:
        text = f"its nodeSelector and tolerations match none of the {nodes} ready nodes"
        return Decision(0, reason, f"Waiting: {text if nodes else 'the cluster has no ready node'}.")
    which = "the nodes" if len(suited) == nodes else "the nodes that it may use"
    largest = Resources(
        *(max(column) for column in zip(*(node_capacity.rooms[i] for i in suited), strict=True))
    )
    total = node_capacity.total(pending_job.placement)
    pserver = pending_job.pserver if pending_job.pservers else Resources()
    for role, size in (("trainer", pending_job.trainer), ("pserver", pserver)):
        if idle and (short := largest.lacks(size)):
            index = _first(short)
            text = f"a {role} needs {_amount(size, index)}; the most on one of {which} is"
            return Decision(0, reason, f"Waiting: {text} {_figure(largest, index)}.")
    if short := total.lacks(pending_job.total):
        index = _first(short)
        text = f"needs {_amount(pending_job.total, index)}; {which} have {_figure(total, index)}{free}"
    else:
        sizes = " and ".join(
            f"{count} of {', '.join(_amount(size, index) for index in _ORDER[:3] if size[index])}"
            for size, count in pending_job.groups
        )
        text = f"its pods ({sizes}) do not fit into what each of {which} has{free}"
    return Decision(0, reason, f"Waiting: {text}.")


def _first(indexes: list[int]) -> int:
    return min(indexes, key=_ORDER.index)


def _figure(room: Resources, index: int) -> str:
    value = max(0, room[index])
    if index == 1:
        exact = quantities.format_bytes(Fraction(value))
        return exact if len(exact) < 7 else f"{value / 2**30:.1f}Gi"
    return f"{value / 1000:g}" if index == 0 else str(value)


def _amount(room: Resources, index: int) -> str:
    figure, noun = _figure(room, index), ("CPU", "", "GPU", "pod")[index]
    return f"{figure} {noun}{'' if figure == '1' else 's'}" if noun else f"{figure} of memory"
