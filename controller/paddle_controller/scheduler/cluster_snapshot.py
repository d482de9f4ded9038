"""The working state of one cycle: what is free on each node and in each quota, and each job's extras.

Free resources are counted three ways. `firm` assumes that every extra is preempted. `soon` assumes that the
pods that are stopping have gone. `now` is what a new pod would find.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from paddle_controller.scheduler.bin_packing import Assignments, NodeCapacity, add
from paddle_controller.scheduler.model import AdmittedJob, Cluster, ElasticRange, Resources
from paddle_core.job_spec import Placement
from paddle_core.kube.informer import Key

# In place of a node's index: on a node that takes no new pods, and on none yet.
ELSEWHERE, UNBOUND = -1, -2
# Shares are whole numbers, so that giving and taking back leaves no rounding behind.
_WHOLE_CLUSTER = 2**48


@dataclass(eq=False, slots=True)
class ElasticAllocation:
    """One job's extras, as the plan changes them."""

    key: Key
    elastic_range: ElasticRange
    placement: Placement
    # One trainer's part of the cluster's CPU, memory and GPUs, and the largest of the three.
    weights: Resources
    unit: int
    # The trainers that are not extras.
    base: int
    grows: bool
    # It has no pods yet, so any size is as good as another.
    new: bool = False
    # The node of each extra. The first `real` exist already, and the plan has added the rest.
    nodes: list[int] = field(default_factory=list)
    real: int = 0
    # The positions of added extras whose room is not free yet.
    late: set[int] = field(default_factory=set)
    cause: str = ""

    @property
    def share(self) -> int:
        return self.unit * len(self.nodes)

    @property
    def wants_more(self) -> bool:
        return self.grows and self.base + len(self.nodes) < self.elastic_range.most


@dataclass(slots=True)
class Quota:
    firm: list[int]
    soon: list[int]
    now: list[int]


class _Ranking:
    """Names in the order of their shares, largest first."""

    def __init__(self) -> None:
        self.order: list[tuple[int, str]] = []
        self._shares: dict[str, int] = {}

    def set(self, name: str, share: int) -> None:
        if old := self._shares.get(name):
            del self.order[bisect_left(self.order, (-old, name))]
        self._shares[name] = share
        if share:
            insort(self.order, (-share, name))


class Snapshot:
    def __init__(self, cluster: Cluster) -> None:
        self.idle = NodeCapacity(cluster.nodes)
        self.firm, self.soon, self.now = self.idle.copy(), self.idle.copy(), self.idle.copy()
        # A namespace that is no tenant's has nothing to spend.
        self.quotas: dict[str, Quota] = defaultdict(lambda: Quota([0] * 4, [0] * 4, [0] * 4))
        self.quotas |= {name: Quota([*one], [*one], [*one]) for name, one in cluster.quotas.items()}
        self.allocations: dict[Key, ElasticAllocation] = {}
        # The extras on each node, by job and position.
        self.residents: list[list[tuple[ElasticAllocation, int]]] = [[] for _ in cluster.nodes]
        # The weights of each namespace's extras, added up.
        self.usage: dict[str, list[int]] = defaultdict(lambda: [0] * 4)
        self._total = [sum(max(0, node.capacity[i]) for node in cluster.nodes) for i in range(3)]
        self._indexes = {node.name: index for index, node in enumerate(cluster.nodes)}
        self._namespaces = _Ranking()
        self._jobs: dict[str, _Ranking] = defaultdict(_Ranking)
        self._unranked: set[ElasticAllocation] = set()
        for admitted_job in sorted(cluster.admitted_jobs, key=lambda one: one.key):
            self._enter(admitted_job)

    def _enter(self, admitted_job: AdmittedJob) -> None:
        namespace = admitted_job.key[0]
        for node, size in admitted_job.bound:
            self.spend(namespace, size)
            if node in self._indexes:
                self.settle([(self._indexes[node], size, 1)])
        for size, count in admitted_job.unbound:
            self.spend(namespace, size, count)
        for node, size in admitted_job.leaving:
            add(self.quotas[namespace].now, size, -1)
            if node in self._indexes:
                add(self.now.rooms[self._indexes[node]], size, -1)
        if elastic_range := admitted_job.elastic_range:
            allocation = self.open(admitted_job.key, elastic_range, admitted_job.placement)
            for node in elastic_range.extras:
                self.push(allocation, self._indexes.get(node, ELSEWHERE) if node else UNBOUND)
            allocation.real = len(elastic_range.extras)

    def open(self, key: Key, elastic_range: ElasticRange, placement: Placement) -> ElasticAllocation:
        parts = zip(elastic_range.trainer, self._total, strict=False)
        weights = Resources(*(amount * _WHOLE_CLUSTER // total if total else 0 for amount, total in parts))
        base = elastic_range.trainers - len(elastic_range.extras)
        self.allocations[key] = ElasticAllocation(
            key, elastic_range, placement, weights, max(1, *weights), base, elastic_range.grows
        )
        return self.allocations[key]

    def spend(self, namespace: str, size: Resources, count: int = 1) -> None:
        """Charges pods that are not extras to the quota."""
        quota = self.quotas[namespace]
        for left in (quota.firm, quota.soon, quota.now):
            add(left, size, -count)

    def settle(self, assignments: Assignments) -> None:
        """Charges pods that are not extras to their nodes."""
        for node_capacity in (self.firm, self.soon, self.now):
            node_capacity.take(assignments)

    def push(self, allocation: ElasticAllocation, node: int) -> None:
        allocation.nodes.append(UNBOUND)
        self.place(allocation, len(allocation.nodes) - 1, node)
        namespace, size = allocation.key[0], allocation.elastic_range.trainer
        quota = self.quotas[namespace]
        add(quota.soon, size, -1)
        add(quota.now, size, -1)
        add(self.usage[namespace], allocation.weights, 1)
        self._unranked.add(allocation)

    def place(self, allocation: ElasticAllocation, position: int, node: int) -> None:
        allocation.nodes[position] = node
        if node >= 0:
            add(self.soon.rooms[node], allocation.elastic_range.trainer, -1)
            add(self.now.rooms[node], allocation.elastic_range.trainer, -1)
            self.residents[node].append((allocation, position))

    def cut(self, allocation: ElasticAllocation, keep: int, cause: str) -> None:
        """Leaves the job its first `keep` extras."""
        namespace, size = allocation.key[0], allocation.elastic_range.trainer
        quota = self.quotas[namespace]
        while len(allocation.nodes) > keep:
            node = allocation.nodes.pop()
            position = len(allocation.nodes)
            add(quota.soon, size, 1)
            add(self.usage[namespace], allocation.weights, -1)
            if node >= 0:
                add(self.soon.rooms[node], size, 1)
                self.residents[node].remove((allocation, position))
            if position < allocation.real:
                # Growing again in this plan would keep the very pod whose room was promised.
                allocation.real, allocation.grows, allocation.cause = position, False, cause
                continue
            allocation.late.discard(position)
            add(quota.now, size, 1)
            add(self.now.rooms[node], size, 1)
        self._unranked.add(allocation)

    def share(self, namespace: str) -> int:
        """The dominant share: the largest part that its extras have of any one resource."""
        return max(self.usage[namespace])

    def by_largest_share(self, above: int = 0) -> Iterator[ElasticAllocation]:
        """The jobs with extras, of the namespaces whose share is over `above`. Any change ends the order."""
        self._rank()
        for share, namespace in self._namespaces.order:
            if -share <= above:
                return
            for _, name in self._jobs[namespace].order:
                yield self.allocations[namespace, name]

    def by_largest_share_in(self, namespace: str) -> Iterator[ElasticAllocation]:
        self._rank()
        return (self.allocations[namespace, name] for _, name in self._jobs[namespace].order)

    def _rank(self) -> None:
        while self._unranked:
            allocation = self._unranked.pop()
            namespace, name = allocation.key
            self._jobs[namespace].set(name, allocation.share)
            self._namespaces.set(namespace, self.share(namespace))
