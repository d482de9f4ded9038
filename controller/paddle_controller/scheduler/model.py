"""The scheduler's input and output types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from paddle_core.compute_resources import Amounts
from paddle_core.job_spec import Placement
from paddle_core.job_status import Reason
from paddle_core.kube.informer import Key


class Resources(NamedTuple):
    """What a pod requests, or what a node or a quota offers."""

    millicores: int = 0
    memory: int = 0
    gpus: int = 0
    pods: int = 0

    @classmethod
    def of(cls, amounts: Amounts, pods: int = 1) -> Self:
        return cls(amounts.millicores, amounts.memory, amounts.gpus, pods)

    def plus(self, other: "Resources", count: int = 1) -> "Resources":
        return Resources(*(mine + theirs * count for mine, theirs in zip(self, other, strict=True)))

    def lacks(self, need: "Resources") -> list[int]:
        """The indexes of the resources of which there is less than `need`."""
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
    capacity: Resources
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
Group = tuple[Resources, int]


@dataclass(frozen=True)
class PendingJob:
    """A job that waits to be admitted."""

    key: Key
    since: int
    trainer: Resources
    trainers: int
    pserver: Resources = Resources()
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
    def total(self) -> Resources:
        return Resources().plus(self.trainer, self.trainers).plus(self.pserver, self.pservers)


@dataclass(frozen=True)
class ElasticRange:
    """The part of a running job that the scheduler may change."""

    trainer: Resources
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
class AdmittedJob:
    """A job that was admitted. `bound` and `unbound` are its pods that are never preempted."""

    key: Key
    bound: tuple[tuple[str, Resources], ...] = ()
    unbound: tuple[Group, ...] = ()
    placement: Placement = Placement()
    # Pods that were told to stop, and hold their room until they have.
    leaving: tuple[tuple[str, Resources], ...] = ()
    elastic_range: ElasticRange | None = None
    # kube-scheduler has found no node for an unbound pod, and is preempting nothing for it.
    stuck: bool = False


@dataclass(frozen=True)
class ForeignPendingPod:
    """Another workload's pod that has no node yet."""

    size: Resources
    placement: Placement = Placement()
    # kube-scheduler has found no node for it. Before that, we would preempt on top of what it preempts.
    stuck: bool = False


@dataclass(frozen=True)
class Cluster:
    nodes: Sequence[Node]
    # By namespace, less what pods other than ours take. A namespace that is no tenant's has none.
    quotas: Mapping[str, Resources]
    admitted_jobs: Sequence[AdmittedJob] = ()
    foreign_pods: Sequence[ForeignPendingPod] = ()


@dataclass(frozen=True)
class Decision:
    """How many trainers the job is to have now, and why. 0 tells a waiting job to go on waiting."""

    trainers: int
    reason: Reason = Reason.NONE
    message: str = ""
    # One way to place the pods that it gains, as evidence that they fit. kube-scheduler need not follow it.
    assignments: tuple[tuple[str, Resources], ...] = field(default=(), compare=False)
