"""The working state of one cycle: what is free on each node and in each quota, and each job's extras.

Free resources are counted in three ways:

- `free_now` is what a new pod would find;
- `free_soon` adds what the terminating pods hold;
- `reclaimable` also adds what the extras hold, since they can be preempted.

What other workloads' lower-priority pods hold counts as free until `exclude_preemptible` is called.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

from paddle_controller.scheduler.bin_packing import Assignments, NodeCapacity
from paddle_controller.scheduler.model import (
    CPU,
    GPUS,
    MEMORY,
    AdmittedJob,
    Cluster,
    ElasticRange,
    JobKey,
    PlacedPod,
    Resources,
)
from paddle_controller.scheduler.shares import Shares
from paddle_controller.scheduler.tally import Tally
from paddle_core import device_taints
from paddle_core.job_spec import Placement

# These stand in for a node's index: the extra is on a node that takes no new pods, or has no node yet.
UNSCHEDULABLE_NODE, UNBOUND = -1, -2
# Shares are whole numbers out of this total, so that adding and removing an extra leaves no rounding error.
_WHOLE_CLUSTER = 2**48


@dataclass(eq=False, slots=True)
class ElasticAllocation:
    """One job's extras, as the cycle changes them."""

    key: JobKey
    elastic_range: ElasticRange
    # The nodes that the job's trainers may use, and the domain in which the first of them runs.
    placement: Placement
    domain: str
    # One trainer's share of each of the cluster's resources, and the largest of those shares.
    trainer_shares: Resources
    trainer_share: int
    # How many of the job's trainers are not extras.
    base_trainers: int
    may_grow: bool
    # The job was admitted in this cycle. It has no pods yet, so changing its size costs nothing.
    is_new: bool = False
    # The node of each extra. The first `existing` extras have pods, and this cycle has added the rest.
    nodes: list[int] = field(default_factory=list)
    existing: int = 0
    # The positions in `nodes` of the added extras whose resources are not free yet.
    deferred: set[int] = field(default_factory=set)
    # Why the job's size changes; one of the causes in `explanations`.
    cause: str = ""

    @property
    def share(self) -> int:
        return self.trainer_share * len(self.nodes)

    @property
    def wants_more(self) -> bool:
        return self.may_grow and self.base_trainers + len(self.nodes) < self.elastic_range.max_trainers


@dataclass(slots=True)
class FreeQuota:
    reclaimable: Tally
    free_soon: Tally
    free_now: Tally

    @classmethod
    def of(cls, quota: Resources) -> Self:
        return cls(*(Tally(quota, is_quota=True) for _ in range(3)))


class _Ranking:
    """Keeps names sorted by their shares, largest first. Names with no share are left out."""

    def __init__(self) -> None:
        # Each entry is a negated share and a name.
        self.order: list[tuple[int, str]] = []
        self._shares: dict[str, int] = {}

    def set(self, name: str, share: int) -> None:
        if old_share := self._shares.get(name):
            del self.order[bisect_left(self.order, (-old_share, name))]
        self._shares[name] = share
        if share:
            insort(self.order, (-share, name))


class Snapshot:
    def __init__(self, cluster: Cluster) -> None:
        self.shares = Shares(cluster)
        # The nodes with none of our jobs on them.
        self.idle = NodeCapacity(cluster.nodes)
        self.reclaimable, self.free_soon, self.free_now = self.idle.copy(), self.idle.copy(), self.idle.copy()
        # A namespace that belongs to no tenant has a quota of 0.
        self.quotas: dict[str, FreeQuota] = defaultdict(lambda: FreeQuota.of(Resources()))
        self.quotas |= {namespace: FreeQuota.of(quota) for namespace, quota in cluster.quotas.items()}
        self.allocations: dict[JobKey, ElasticAllocation] = {}
        # The extras on each node, each as its allocation and its position in that allocation.
        self.extras_on_node: list[list[tuple[ElasticAllocation, int]]] = [[] for _ in cluster.nodes]
        # The share of each resource that the extras of each namespace hold.
        self.namespace_shares: dict[str, Tally] = defaultdict(lambda: Tally(Resources()))
        self._dominant_shares: dict[str, int] = {}
        self._cluster_totals: dict[str, int] = {}
        self._node_indexes = {node.name: index for index, node in enumerate(cluster.nodes)}
        self._namespace_ranking = _Ranking()
        self._job_rankings: dict[str, _Ranking] = defaultdict(_Ranking)
        self._unranked: set[ElasticAllocation] = set()
        for job in sorted(cluster.admitted_jobs, key=lambda job: job.key):
            self._add_job(job)

    def _add_job(self, job: AdmittedJob) -> None:
        namespace, indexes = job.key[0], self._node_indexes
        self.charge_quota(namespace, job.total)
        self.charge_nodes(self.locate(job.bound))
        for node, size in job.terminating:
            self.quotas[namespace].free_now.add(size, -1)
            if node in indexes:
                self.free_now.add(indexes[node], size, -1)
        if elastic_range := job.elastic_range:
            allocation = self.add_allocation(job.key, elastic_range, job.placement, job.bound)
            for node in elastic_range.extras:
                self.add_extra(allocation, indexes.get(node, UNSCHEDULABLE_NODE) if node else UNBOUND)
            allocation.existing = len(elastic_range.extras)

    def add_allocation(
        self, key: JobKey, elastic_range: ElasticRange, placement: Placement, pods: Iterable[PlacedPod]
    ) -> ElasticAllocation:
        """Start tracking a job that may have extras. `pods` are those of its minimum that have a node."""
        size, indexes = elastic_range.trainer, self._node_indexes
        shares = Resources(
            self._share_of(CPU, size.millicores),
            self._share_of(MEMORY, size.memory),
            self._share_of(GPUS, size.gpus),
            others=tuple((resource, self._share_of(resource, amount)) for resource, amount in size.others),
        )
        trainer_nodes = (indexes[node] for node, pod_size in pods if pod_size == size and node in indexes)
        self.allocations[key] = ElasticAllocation(
            key=key,
            elastic_range=elastic_range,
            placement=device_taints.tolerate(placement, size.devices),
            domain=next((self.idle.nodes[node].domain for node in trainer_nodes), ""),
            trainer_shares=shares,
            trainer_share=max(1, Tally(shares).largest()),
            base_trainers=elastic_range.trainers - len(elastic_range.extras),
            may_grow=elastic_range.may_grow,
        )
        return self.allocations[key]

    def _share_of(self, resource: str, amount: int) -> int:
        if (total := self._cluster_totals.get(resource)) is None:
            total = self._cluster_totals[resource] = self.idle.total(range(len(self.idle.nodes)), resource)
        return amount * _WHOLE_CLUSTER // total if total else 0

    def charge_quota(self, namespace: str, size: Resources, count: int = 1) -> None:
        """Charge pods that are not extras to the namespace's quota."""
        quota = self.quotas[namespace]
        for free in (quota.reclaimable, quota.free_soon, quota.free_now):
            free.add(size, -count)

    def charge_nodes(self, assignments: Assignments) -> None:
        """Charge pods that are not extras to their nodes."""
        for capacity in (self.reclaimable, self.free_soon, self.free_now):
            capacity.reserve(assignments)

    def locate(self, pods: Iterable[PlacedPod]) -> Assignments:
        """Find the nodes of these pods, leaving out those that take no new pods."""
        return [(self._node_indexes[node], size, 1) for node, size in pods if node in self._node_indexes]

    def preempt_job(self, job: AdmittedJob, cause: str) -> None:
        """Count all of the job's pods as terminating."""
        if allocation := self.allocations.get(job.key):
            self.shrink(allocation, 0, cause)
            allocation.may_grow = False
        self.shares.add(job.key[0], job.total, -1)
        quota, pods = self.quotas[job.key[0]], self.locate(job.bound)
        for free, capacity in ((quota.reclaimable, self.reclaimable), (quota.free_soon, self.free_soon)):
            free.add(job.total, 1)
            capacity.release(pods)

    def rank_again(self) -> None:
        """Take note that the minimums have changed, and with them what is left of each guarantee."""
        self._dominant_shares.clear()
        self._unranked.update(self.allocations.values())

    def exclude_preemptible(self) -> None:
        for capacity in (self.reclaimable, self.free_soon, self.free_now):
            capacity.exclude_preemptible()

    def add_extra(self, allocation: ElasticAllocation, node: int) -> None:
        allocation.nodes.append(UNBOUND)
        self.place_extra(allocation, len(allocation.nodes) - 1, node)
        namespace, size = allocation.key[0], allocation.elastic_range.trainer
        quota = self.quotas[namespace]
        quota.free_soon.add(size, -1)
        quota.free_now.add(size, -1)
        self.namespace_shares[namespace].add(allocation.trainer_shares, 1)
        self._dominant_shares.pop(namespace, None)
        self._unranked.add(allocation)

    def place_extra(self, allocation: ElasticAllocation, position: int, node: int) -> None:
        """Put an unbound extra on a node."""
        allocation.nodes[position] = node
        if node >= 0:
            self.free_soon.add(node, allocation.elastic_range.trainer, -1)
            self.free_now.add(node, allocation.elastic_range.trainer, -1)
            self.extras_on_node[node].append((allocation, position))

    def shrink(self, allocation: ElasticAllocation, keep: int, cause: str) -> None:
        """Remove all but the job's first `keep` extras."""
        namespace, size = allocation.key[0], allocation.elastic_range.trainer
        quota = self.quotas[namespace]
        while len(allocation.nodes) > keep:
            node = allocation.nodes.pop()
            position = len(allocation.nodes)
            quota.free_soon.add(size, 1)
            self.namespace_shares[namespace].add(allocation.trainer_shares, -1)
            self._dominant_shares.pop(namespace, None)
            if node >= 0:
                self.free_soon.add(node, size, 1)
                self.extras_on_node[node].remove((allocation, position))
            if position < allocation.existing:
                # If the job grew again in this cycle, it would keep the pod whose resources were promised.
                allocation.existing, allocation.may_grow, allocation.cause = position, False, cause
                continue
            # This extra was added in this cycle and has no pod, so its resources are free at once.
            allocation.deferred.discard(position)
            quota.free_now.add(size, 1)
            self.free_now.add(node, size, 1)
        self._unranked.add(allocation)

    def dominant_share(self, namespace: str) -> int:
        """The largest share that the namespace's extras hold of any one resource, weighted."""
        if (share := self._dominant_shares.get(namespace)) is None:
            share = self._dominant_shares[namespace] = self.weigh(namespace, self.namespace_shares[namespace])
        return share

    def weigh(self, namespace: str, extras: Tally) -> int:
        """Divide the dominant share of these extras by the weight. Within the guarantee it counts as 0."""
        if namespace in self.shares.guarantees:
            unused = self.shares.unused_guarantee(namespace)
            used = [name for name in unused if extras.amount(name)]
            if used and all(extras.amount(name) <= self._share_of(name, unused[name]) for name in used):
                return 0
        return int(extras.largest() / self.shares.weight(namespace))

    def guaranteed_extras(self) -> dict[str, dict[str, int]]:
        """How much of each namespace's guarantee its extras hold, by resource."""
        held: dict[str, Tally] = defaultdict(lambda: Tally(Resources()))
        for (namespace, _), allocation in self.allocations.items():
            if allocation.nodes and namespace in self.shares.guarantees:
                held[namespace].add(allocation.elastic_range.trainer, len(allocation.nodes))
        return {
            namespace: {
                name: max(0, min(unused, extras.amount(name)))
                for name, unused in self.shares.unused_guarantee(namespace).items()
            }
            for namespace, extras in held.items()
        }

    def by_largest_share(self, above: int = 0) -> Iterator[ElasticAllocation]:
        """Yield the jobs with extras, from the namespaces whose dominant share is over `above`.

        The iterator must not be used after the snapshot has changed.
        """
        self._update_rankings()
        for negated_share, namespace in self._namespace_ranking.order:
            if -negated_share <= above:
                return
            for _, name in self._job_rankings[namespace].order:
                yield self.allocations[namespace, name]

    def by_largest_share_in(self, namespace: str) -> Iterator[ElasticAllocation]:
        """Like `by_largest_share`, for one namespace."""
        self._update_rankings()
        return (self.allocations[namespace, name] for _, name in self._job_rankings[namespace].order)

    def _update_rankings(self) -> None:
        while self._unranked:
            allocation = self._unranked.pop()
            namespace, name = allocation.key
            self._job_rankings[namespace].set(name, allocation.share)
            self._namespace_ranking.set(namespace, self.dominant_share(namespace))
