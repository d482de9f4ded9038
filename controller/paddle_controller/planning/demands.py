"""What the planner is given, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from paddle_core.amounts import Amounts
from paddle_core.jobs import Placement
from paddle_core.kube.mirrors import Key


class Room(NamedTuple):
    """What a pod takes, or what a node or a quota has."""

    millicores: int = 0
    memory: int = 0
    gpus: int = 0
    pods: int = 0

    @classmethod
    def of(cls, amounts: Amounts, pods: int = 1) -> Self:
        return cls(amounts.millicores, amounts.memory, amounts.gpus, pods)

    def plus(self, other: "Room", count: int = 1) -> "Room":
        return Room(*(mine + theirs * count for mine, theirs in zip(self, other, strict=True)))

    def lacks(self, need: "Room") -> list[int]:
        """The indexes of the resources that are too few."""
        return [index for index, amount in enumerate(need) if amount > max(0, self[index])]


@dataclass(frozen=True)
class Taint:
    key: str
    value: str = ""
    effect: str = "NoSchedule"


@dataclass(frozen=True)
class Node:
    name: str
    # What it offers, less what pods other than ours take.
    capacity: Room
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()

    def suits(self, placement: Placement) -> bool:
        return all(self.labels.get(key) == value for key, value in placement.selector) and all(
            any(
                one.key in ("", taint.key)
                and one.effect in ("", taint.effect)
                and (one.operator == "Exists" or one.value == taint.value)
                for one in placement.tolerations
            )
            for taint in self.taints
        )


# Pods of one size, and how many.
Group = tuple[Room, int]


@dataclass(frozen=True)
class Demand:
    """A job that waits."""

    key: Key
    since: int
    trainer: Room
    trainers: int
    pserver: Room = Room()
    pservers: int = 0
    placement: Placement = Placement()
    # The most trainers that it may start with, where that is more than `trainers`.
    most: int = 0
    # It can take more later without a restart.
    live: bool = False

    @property
    def groups(self) -> tuple[Group, ...]:
        both = ((self.trainer, self.trainers), (self.pserver, self.pservers))
        return tuple(group for group in both if group[1])

    @property
    def total(self) -> Room:
        return Room().plus(self.trainer, self.trainers).plus(self.pserver, self.pservers)


@dataclass(frozen=True)
class Span:
    """The part of a running job that the planner may change."""

    trainer: Room
    fewest: int
    most: int
    # How many trainers it has now, the extras included.
    trainers: int
    # The node of each extra, or "" if it has none yet. The last is the first to go.
    extras: tuple[str, ...] = ()
    live: bool = True
    # Whether it may take more extras now, and whether it may lose some merely to even out the shares.
    grows: bool = True
    shares: bool = True


@dataclass(frozen=True)
class Holding:
    """A job that was let in. `bound` and `unbound` are the pods that it keeps whatever the plan."""

    key: Key
    bound: tuple[tuple[str, Room], ...] = ()
    unbound: tuple[Group, ...] = ()
    placement: Placement = Placement()
    # Pods that were told to stop, and hold their room until they have.
    leaving: tuple[tuple[str, Room], ...] = ()
    span: Span | None = None
    # The scheduler has found no node for an unbound pod, and is preempting nothing for it.
    stuck: bool = False


@dataclass(frozen=True)
class Rival:
    """Another workload's pod that has no node yet."""

    size: Room
    placement: Placement = Placement()
    # As for a holding. Until then, taking extras back would add to those that the scheduler takes.
    stuck: bool = False


@dataclass(frozen=True)
class Cluster:
    nodes: Sequence[Node]
    # By namespace, less what pods other than ours take. A namespace that is no tenant's has none.
    quotas: Mapping[str, Room]
    holdings: Sequence[Holding] = ()
    rivals: Sequence[Rival] = ()


@dataclass(frozen=True)
class Verdict:
    """How many trainers the job is to have now, and why. 0 tells a waiting job to go on waiting."""

    trainers: int
    reason: str = ""
    message: str = ""
    # One way to place the pods that it gains, as evidence that they fit. The scheduler need not follow it.
    seats: tuple[tuple[str, Room], ...] = field(default=(), compare=False)
