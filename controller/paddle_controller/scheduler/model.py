"""The scheduler's input and output types."""

import functools
import operator
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from paddle_core import compute_resources, device_taints
from paddle_core.compute_resources import Amounts
from paddle_core.job_spec import Placement
from paddle_core.job_status import Reason

# A job's namespace and name.
JobKey = tuple[str, str]

CPU, MEMORY, GPUS, PODS = "cpu", "memory", compute_resources.GPU, "pods"
# The resources that have a field of their own in `Resources`.
FIELDS = {CPU: "millicores", MEMORY: "memory", GPUS: "gpus", PODS: "pods"}
_AMOUNT = operator.itemgetter(1)


class Resources(NamedTuple):
    """What a pod requests, or what a node or a quota offers."""

    millicores: int = 0
    memory: int = 0
    gpus: int = 0
    pods: int = 0
    # Any other resources, sorted by name. Only a quota lists an amount of 0.
    others: tuple[tuple[str, int], ...] = ()

    @classmethod
    def of(cls, amounts: Amounts, pods: int = 1) -> Self:
        return cls(amounts.millicores, amounts.memory, amounts.gpus, pods, amounts.others)

    def items(self) -> Iterator[tuple[str, int]]:
        """Yield the name and the amount of each resource whose amount is not 0."""
        usual = (CPU, self.millicores), (MEMORY, self.memory), (GPUS, self.gpus), (PODS, self.pods)
        return filter(_AMOUNT, usual + self.others)

    def amount(self, resource: str) -> int:
        if name := FIELDS.get(resource):
            return int(getattr(self, name))
        return dict(self.others).get(resource, 0)

    @property
    def devices(self) -> tuple[str, ...]:
        """The names of the devices among these resources, GPUs first."""
        others = (name for name, _ in self.others if compute_resources.is_device(name))
        return (GPUS, *others) if self.gpus else tuple(others)

    def plus(self, other: "Resources", count: int = 1) -> "Resources":
        others = dict(self.others)
        for name, amount in other.others:
            others[name] = others.get(name, 0) + amount * count
        return Resources(
            self.millicores + other.millicores * count,
            self.memory + other.memory * count,
            self.gpus + other.gpus * count,
            self.pods + other.pods * count,
            compute_resources.sort_others(others) if others else (),
        )

    def at_least(self, other: "Resources") -> "Resources":
        """Take the larger amount of each resource."""
        others = Counter(dict(self.others)) | Counter(dict(other.others))
        millicores, memory, gpus, pods = map(max, self[:4], other[:4])
        return Resources(millicores, memory, gpus, pods, compute_resources.sort_others(others))


@dataclass(frozen=True)
class Taint:
    key: str
    value: str = ""
    effect: str = "NoSchedule"


@dataclass(frozen=True)
class Node:
    name: str
    # What the node offers, less what is requested by those of other workloads' pods that ours cannot preempt.
    capacity: Resources
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    # The part of `capacity` that other workloads' lower-priority pods hold, if there are any.
    preemptible: Resources | None = None
    # The node's value of the label that --topology-label names, if it has one.
    domain: str = ""
    # The node has lately refused a pod.
    is_avoided: bool = False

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


class PodGroup(NamedTuple):
    """Pods of one size, and the nodes that they may use."""

    size: Resources
    replicas: int
    placement: Placement

    @classmethod
    def of_job(cls, size: Resources, replicas: int, placement: Placement) -> Self:
        """Unlike another workload's pods, a job's pods also tolerate the taints of their devices."""
        return cls(size, replicas, device_taints.tolerate(placement, size.devices))


# A node's name, and the size of a pod on it.
PlacedPod = tuple[str, Resources]

# A job's priority. It orders the jobs of one namespace, and means nothing outside it.
LOW, NORMAL, HIGH = -1, 0, 1


@dataclass(frozen=True)
class PendingJob:
    """A job that waits to be admitted."""

    key: JobKey
    # When the job last joined the queue. Being preempted puts it there anew.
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
    # The nodes that the pservers may use, if they differ from the trainers'.
    pserver_placement: Placement | None = None
    priority: int = NORMAL
    preemptible: bool = False
    # The job's attained service: how long all of its attempts have run.
    run_seconds: float = 0
    # The job's last decision had the reason MakingRoom, so what is being freed is kept for it.
    is_making_room: bool = False
    # The job has stopped only to change its size, and may not lose its room, since it is not preemptible.
    keeps_its_room: bool = False

    @functools.cached_property
    def groups(self) -> tuple[PodGroup, ...]:
        """The pods of the job's minimum."""
        trainers = PodGroup.of_job(self.trainer, self.min_trainers, self.placement)
        pservers = PodGroup.of_job(self.pserver, self.pservers, self.pserver_placement or self.placement)
        return (trainers, pservers) if self.pservers else (trainers,)

    @functools.cached_property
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
    """A job that holds resources. `bound` and `unbound` are the pods of its minimum."""

    key: JobKey
    bound: tuple[PlacedPod, ...] = ()
    unbound: tuple[PodGroup, ...] = ()
    # The nodes that its extras may use.
    placement: Placement = Placement()
    # Pods that were told to stop. They hold their resources until they have stopped.
    terminating: tuple[PlacedPod, ...] = ()
    elastic_range: ElasticRange | None = None
    # kube-scheduler has found no node for an unbound pod, and is preempting nothing for it.
    unschedulable: bool = False
    priority: int = NORMAL
    # Whether the whole job may be stopped for another.
    preemptible: bool = False
    # How long the job had run before `started_at`.
    run_seconds: float = 0
    # When the job was admitted, and since when it had waited for that.
    started_at: float = 0
    waiting_since: float | None = None

    @functools.cached_property
    def total(self) -> Resources:
        """What the job's minimum requests."""
        total = Resources()
        for size, count in Counter(size for _, size in self.bound).items():
            total = total.plus(size, count)
        for size, count, _ in self.unbound:
            total = total.plus(size, count)
        return total


@dataclass(frozen=True)
class ForeignPendingPod:
    """Another workload's pod that has no node yet."""

    size: Resources
    placement: Placement = Placement()
    # kube-scheduler has found no node for the pod. Until then we preempt nothing for it, because
    # kube-scheduler may be preempting for it too.
    unschedulable: bool = False


@dataclass(frozen=True)
class Share:
    """A namespace's claim on the cluster."""

    # It is above 0.
    weight: float = 1
    # What the namespace can always have. An amount of 0 guarantees nothing of that resource.
    guaranteed: Resources = Resources()
    # The decaying average of the namespace's dominant share, from 0 to 1. It is not divided by the weight.
    recent_use: float = 0


@dataclass(frozen=True)
class Timing:
    """The scheduler's time limits. The defaults are the shipped settings."""

    # A job that has run for less than this is preempted only for a guarantee.
    min_run_seconds: float = 600
    # A job that has waited this long is promoted: it goes ahead of the jobs that have not.
    promotion_seconds: float = 72 * 3600


@dataclass(frozen=True)
class Cluster:
    nodes: Sequence[Node]
    # Each tenant's quota, less what other workloads' pods request. Other namespaces are left out.
    # A quota sets no limit on a resource that it does not list.
    quotas: Mapping[str, Resources]
    admitted_jobs: Sequence[AdmittedJob] = ()
    foreign_pods: Sequence[ForeignPendingPod] = ()
    # A namespace that is left out has the default share.
    shares: Mapping[str, Share] = field(default_factory=dict)
    # The time, on the clock of the jobs' `waiting_since` and `started_at`.
    now: float = 0
    timing: Timing = Timing()


@dataclass(frozen=True)
class Decision:
    """How many trainers a job is to have, and why. 0 tells a pending job to keep waiting.

    For an admitted job, 0 with the reason Preempted tells it to stop and go back to the queue.
    """

    trainers: int
    reason: Reason = Reason.NONE
    message: str = ""
    # The planned node of each of the job's new pods. kube-scheduler need not follow the plan.
    assignments: tuple[PlacedPod, ...] = field(default=(), compare=False)
    # The job waits only for nodes, and fits its quota together with the other jobs that do.
    needs_nodes: bool = False


class Plan(dict[JobKey, Decision]):
    """The decision for each job, and what else a cycle has found out."""

    def __init__(self) -> None:
        super().__init__()
        # How many jobs of any namespace are ahead of each job that still waits.
        self.positions: dict[JobKey, int] = {}
        # When to plan again even if nothing changes. It is after `Cluster.now`, or None if there is no need.
        self.replan_at: float | None = None
