"""Why a job waits or changes size, in a sentence with numbers. It names nothing of another tenant's."""

from fractions import Fraction

from paddle_controller.planning.demands import Demand, Room, Verdict
from paddle_controller.planning.packing import Floor
from paddle_core import quantities

# GPUs first: when several things are short, that is the one to hear of.
_ORDER = (2, 0, 1, 3)

BEHIND = Verdict(0, "Queued", "Waiting: an older job has waited long for the same resources, and goes first.")
NO_TENANT = Verdict(0, "NeverFits", "Waiting: this namespace belongs to no PaddleCloud user or team.")
MAKING_ROOM = Verdict(
    0, "MakingRoom", "Waiting: other pods are stopping, and their room is kept for this job."
)

# Each ends the sentence "From 4 to 2 trainers, because ...".
IDLE_ROOM = "there is room to spare"
FAIR_SHARE = "the spare room is being shared out evenly"
FOR_A_MINIMUM = "a job needs the room for its minimum"
FOR_A_RIVAL = "another workload needs the room"
NO_NODE = "no node has room for more"
OVER_QUOTA = "the namespace is over its quota"
NEW_MINIMUM = "its minimum was raised"
NEW_MAXIMUM = "its maximum was lowered"


def over_quota(need: Room, quota: Room) -> Verdict:
    index = _first(quota.lacks(need))
    return Verdict(
        0, "NeverFits", f"Waiting: needs {_amount(need, index)}; quota is {_figure(quota, index)}."
    )


def quota_in_use(need: Room, quota: Room, left: Room) -> Verdict:
    index = _first(left.lacks(need))
    taken = _figure(quota.plus(left, -1), index)
    message = f"Waiting: needs {_amount(need, index)}; quota is {_figure(quota, index)}, with {taken} taken."
    return Verdict(0, "WaitingForQuota", message)


def no_room(demand: Demand, floor: Floor, *, idle: bool, nodes: int) -> Verdict:
    """`idle` says that `floor` is the cluster with none of our jobs on it."""
    reason, free = ("NeverFits", "") if idle else ("WaitingForNodes", " free")
    suited = floor.suited(demand.placement)
    if not suited:
        text = f"its nodeSelector and tolerations match none of the {nodes} ready nodes"
        return Verdict(0, reason, f"Waiting: {text if nodes else 'the cluster has no ready node'}.")
    which = "the nodes" if len(suited) == nodes else "the nodes that it may use"
    largest = Room(*(max(column) for column in zip(*(floor.rooms[i] for i in suited), strict=True)))
    total = floor.total(demand.placement)
    pserver = demand.pserver if demand.pservers else Room()
    for role, size in (("trainer", demand.trainer), ("pserver", pserver)):
        if idle and (short := largest.lacks(size)):
            index = _first(short)
            text = f"a {role} needs {_amount(size, index)}; the most on one of {which} is"
            return Verdict(0, reason, f"Waiting: {text} {_figure(largest, index)}.")
    if short := total.lacks(demand.total):
        index = _first(short)
        text = f"needs {_amount(demand.total, index)}; {which} have {_figure(total, index)}{free}"
    else:
        sizes = " and ".join(
            f"{count} of {', '.join(_amount(size, index) for index in _ORDER[:3] if size[index])}"
            for size, count in demand.groups
        )
        text = f"its pods ({sizes}) do not fit into what each of {which} has{free}"
    return Verdict(0, reason, f"Waiting: {text}.")


def _first(indexes: list[int]) -> int:
    return min(indexes, key=_ORDER.index)


def _figure(room: Room, index: int) -> str:
    value = max(0, room[index])
    if index == 1:
        exact = quantities.format_bytes(Fraction(value))
        return exact if len(exact) < 7 else f"{value / 2**30:.1f}Gi"
    return f"{value / 1000:g}" if index == 0 else str(value)


def _amount(room: Room, index: int) -> str:
    figure, noun = _figure(room, index), ("CPU", "", "GPU", "pod")[index]
    return f"{figure} {noun}{'' if figure == '1' else 's'}" if noun else f"{figure} of memory"
