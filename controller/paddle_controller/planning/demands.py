"""What the planner is given, and what it answers."""

from collections.abc import Mapping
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
                one.key == taint.key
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

    @property
    def groups(self) -> tuple[Group, ...]:
        both = ((self.trainer, self.trainers), (self.pserver, self.pservers))
        return tuple(group for group in both if group[1])

    @property
    def total(self) -> Room:
        return Room().plus(self.trainer, self.trainers).plus(self.pserver, self.pservers)


@dataclass(frozen=True)
class Holding:
    """A job that was let in: its pods on their nodes, and those that have no node yet."""

    key: Key
    bound: tuple[tuple[str, Room], ...] = ()
    unbound: tuple[Group, ...] = ()
    placement: Placement = Placement()


@dataclass(frozen=True)
class Verdict:
    """How many trainers the job may start with; or 0, and why."""

    trainers: int
    reason: str = ""
    message: str = ""
