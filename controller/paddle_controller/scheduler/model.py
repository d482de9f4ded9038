"""The scheduler's input and output types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from paddle_core.compute_resources import Amounts
from paddle_core.job_spec import Placement
from paddle_core.job_status import Reason

# A job's namespace and name.
JobKey = tuple[str, str]

# The index of each resource in `Resources`, and in the mutable lists that a cycle keeps its sums in.
CPU, MEMORY, GPUS, PODS = ALL_RESOURCES = range(4)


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
        """List the resources, such as CPU and GPUS, of which there is less than `need`."""
        return [resource for resource, amount in enumerate(need) if amount > max(0, self[resource])]


@dataclass(frozen=True)
class Taint:
    key: str
    value: str = ""
    effect: str = "NoSchedule"


@dataclass(frozen=True)
class Node:
    name: str
    # What the node offers, less what other workloads' pods request.
    capacity: Resources
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()

    def matches(self, placement: Placement) -> bool:
        """Whether the node has every label that `placement` selects, and only taints that it tolerates."""
        return all(self.labels.get(key) == value for key, value in placement.selector) and all(
            any(
                toleration.key in ("", taint.key)
                and toleration.effect in ("", taint.effect)
                and (toleration.operator == "Exists" or toleration.value == taint.value)
                for toleration in placement.tolerations
            )
            for taint in self.taints
        )


# The size of a pod, and how many pods there are of that size.
PodGroup = tuple[Resources, int]
# A node's name, and the size of a pod on it.
PlacedPod = tuple[str, Resources]


@dataclass(frozen=True)
class PendingJob:
    """A job that waits to be admitted."""

    key: JobKey
    waiting_since: int
    trainer: Resources
    min_trainers: int
    pserver: Resources = Resources()
    pservers: int = 0
    placement: Placement = Placement()
    # The most trainers that the job may start with. It has no effect unless it is above `min_trainers`.
    max_trainers: int = 0
    # Whether the job can take more trainers later without a restart.
    resizes_live: bool = False

    @property
    def groups(self) -> tuple[PodGroup, ...]:
        """The pods of the job's minimum."""
        groups = ((self.trainer, self.min_trainers), (self.pserver, self.pservers))
        return tuple((size, count) for size, count in groups if count)

    @property
    def total(self) -> Resources:
        """What the job's minimum requests."""
        return Resources().plus(self.trainer, self.min_trainers).plus(self.pserver, self.pservers)


@dataclass(frozen=True)
class ElasticRange:
    """The part of a running job that the scheduler may change."""

    trainer: Resources
    min_trainers: int
    max_trainers: int
    # How many trainers the job has, including the extras.
    trainers: int
    # The node of each extra, or "" for one that has no node yet. The last extra is preempted first.
    extras: tuple[str, ...] = ()
    resizes_live: bool = True
    # Whether the job may take more extras in this cycle.
    may_grow: bool = True
    # Whether the job may lose extras in this cycle only to even out the shares.
    may_donate: bool = True


@dataclass(frozen=True)
class AdmittedJob:
    """A job that holds resources. `bound` and `unbound` are its pods that are never preempted."""

    key: JobKey
    bound: tuple[PlacedPod, ...] = ()
    unbound: tuple[PodGroup, ...] = ()
    placement: Placement = Placement()
    # Pods that were told to stop. They hold their resources until they have stopped.
    terminating: tuple[PlacedPod, ...] = ()
    elastic_range: ElasticRange | None = None
    # kube-scheduler has found no node for an unbound pod, and is preempting nothing for it.
    unschedulable: bool = False


@dataclass(frozen=True)
class ForeignPendingPod:
    """Another workload's pod that has no node yet."""

    size: Resources
    placement: Placement = Placement()
    # kube-scheduler has found no node for the pod. Until then we preempt nothing for it, because
    # kube-scheduler may be preempting for it too.
    unschedulable: bool = False


@dataclass(frozen=True)
class Cluster:
    nodes: Sequence[Node]
    # Each tenant's quota, less what other workloads' pods request. Other namespaces are left out.
    quotas: Mapping[str, Resources]
    admitted_jobs: Sequence[AdmittedJob] = ()
    foreign_pods: Sequence[ForeignPendingPod] = ()


@dataclass(frozen=True)
class Decision:
    """How many trainers a job is to have, and why. 0 tells a pending job to keep waiting."""

    trainers: int
    reason: Reason = Reason.NONE
    message: str = ""
    # One way to place the job's new pods, which shows that they fit. kube-scheduler need not follow it.
    assignments: tuple[PlacedPod, ...] = field(default=(), compare=False)
