"""Shares idle resources out as extras: by weight among namespaces, then evenly among a namespace's jobs.

The next trainer goes to the job with the smallest dominant share. An extra moves between two jobs only if the
donor's share is still at least the recipient's afterwards. That keeps it from moving back and forth.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, islice

from paddle_controller.scheduler import explanations, preemption
from paddle_controller.scheduler.cluster_snapshot import UNBOUND, ElasticAllocation, Snapshot
from paddle_controller.scheduler.model import PodGroup
from paddle_controller.scheduler.preemption import Victims
from paddle_controller.scheduler.tally import Tally
from paddle_core.job_spec import Placement

# Moving an extra can free resources that another job fits. After this many rounds the rest waits for the
# next cycle.
_MAX_ROUNDS = 6
# Preempting an extra may also stop its job's higher ranks on other nodes. That is worth the waste only if
# the donor keeps this many times the recipient's share.
_WASTEFUL_MOVE_MARGIN = 2


def place_unbound_extras(snapshot: Snapshot) -> None:
    """Reserve nodes for the extras that were granted earlier and are unbound. Drop those that fit nowhere."""
    for allocation in snapshot.allocations.values():
        size = allocation.elastic_range.trainer
        eligible = snapshot.free_soon.eligible_nodes(allocation.placement)
        for position in [position for position, node in enumerate(allocation.nodes) if node == UNBOUND]:
            nodes = chain(
                snapshot.free_now.best_nodes(size, eligible),
                snapshot.free_soon.nodes_fitting(size, eligible),
            )
            if (node := next(nodes, None)) is None:
                snapshot.shrink(allocation, position, explanations.NO_NODE)
                break
            snapshot.place_extra(allocation, position, node)


def distribute_extras(snapshot: Snapshot) -> None:
    """Hand out the idle resources, then move extras from larger shares to smaller ones."""
    snapshot.rank_again()
    distributor = _Distributor(snapshot)
    if snapshot.shares.guarantees:
        _offer_by_smallest_share(snapshot, distributor.grow_within_guarantee)
    _offer_by_smallest_share(snapshot, distributor.grow_into_idle)
    for _ in range(_MAX_ROUNDS):
        if not _offer_by_smallest_share(snapshot, distributor.grow_by_preempting):
            return
        _offer_by_smallest_share(snapshot, distributor.grow_into_idle)


def _offer_by_smallest_share(snapshot: Snapshot, grow: Callable[[ElasticAllocation], bool]) -> bool:
    """Offer each job one trainer after another until `grow` fails for it. Return whether any job grew."""
    job_heaps: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for (namespace, name), allocation in snapshot.allocations.items():
        if allocation.wants_more:
            heapq.heappush(job_heaps[namespace], (allocation.share, name))
    namespace_heap = sorted((snapshot.dominant_share(namespace), namespace) for namespace in job_heaps)
    any_grew = False
    while namespace_heap:
        _, namespace = namespace_heap[0]
        job_heap = job_heaps[namespace]
        _, name = job_heap[0]
        allocation = snapshot.allocations[namespace, name]
        if allocation.wants_more and grow(allocation):
            any_grew = True
            heapq.heapreplace(job_heap, (allocation.share, name))
            heapq.heapreplace(namespace_heap, (snapshot.dominant_share(namespace), namespace))
        else:
            heapq.heappop(job_heap)
            if not job_heap:
                heapq.heappop(namespace_heap)
    return any_grew


class _Distributor:
    """Adds one extra at a time, and remembers which nodes are full so that it does not search them again."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        # The nodes on which extras were preempted, in order.
        self._freed_nodes: list[int] = []
        # For each job: the nodes that it has not yet found full, and how many of `_freed_nodes` it has seen.
        self._untried_nodes: dict[ElasticAllocation, tuple[list[int], int]] = {}
        self._eligible_sets: dict[Placement, set[int]] = {}

    def grow_into_idle(self, allocation: ElasticAllocation) -> bool:
        """Give the job one trainer from idle resources, and return whether that was possible."""
        quota = self._snapshot.quotas[allocation.key[0]]
        free_quota = quota.free_soon if _can_wait(allocation) else quota.free_now
        if not free_quota.fits(allocation.elastic_range.trainer):
            return False
        if (node := self._find_free_node(allocation)) is None:
            return False
        self._add_extra(allocation, node, explanations.IDLE_RESOURCES)
        return True

    def grow_within_guarantee(self, allocation: ElasticAllocation) -> bool:
        """Like `grow_into_idle`, if the namespace's guarantee covers the trainer."""
        return not self._namespace_share_after(allocation) and self.grow_into_idle(allocation)

    def grow_by_preempting(self, allocation: ElasticAllocation) -> bool:
        """Like `grow_into_idle`, but preempt an extra of a job with a larger share if nothing is idle."""
        if self.grow_into_idle(allocation):
            return True
        if not _can_wait(allocation):
            return False
        for node, victims in self._list_moves(allocation):
            if self._is_fair(allocation, node, victims):
                for donor, keep in victims.items():
                    self._freed_nodes += donor.nodes[keep:]
                    self._snapshot.shrink(donor, keep, explanations.FAIR_SHARE)
                self._add_extra(allocation, node, explanations.FAIR_SHARE)
                return True
        return False

    def _eligible_set(self, allocation: ElasticAllocation) -> set[int]:
        placement = allocation.placement
        if (eligible := self._eligible_sets.get(placement)) is None:
            eligible = self._eligible_sets[placement] = set(
                self._snapshot.free_soon.eligible_nodes(placement)
            )
        return eligible

    def _find_free_node(self, allocation: ElasticAllocation) -> int | None:
        snapshot, size = self._snapshot, allocation.elastic_range.trainer
        capacity = snapshot.free_soon if _can_wait(allocation) else snapshot.free_now
        if allocation in self._untried_nodes:
            nodes, seen = self._untried_nodes[allocation]
            if seen < len(self._freed_nodes):
                newly_freed = sorted(self._eligible_set(allocation) & set(self._freed_nodes[seen:]))
                nodes[:0] = capacity.nodes_fitting(size, newly_freed)
        else:
            # The list is used from its end, so the best nodes go last: those whose resources are already
            # free, and among them those in the job's domain.
            nodes = list(capacity.packing_order(PodGroup(size, 1, allocation.placement)))[::-1]
            if allocation.domain:
                nodes.sort(key=lambda node: capacity.nodes[node].domain == allocation.domain)
            if capacity is snapshot.free_soon:
                nodes += list(snapshot.free_now.nodes_fitting(size, nodes))
        self._untried_nodes[allocation] = nodes, len(self._freed_nodes)
        node = next(capacity.nodes_fitting(size, reversed(nodes)), None)
        while nodes and nodes[-1] != node:
            nodes.pop()
        return node

    def _add_extra(self, allocation: ElasticAllocation, node: int, cause: str) -> None:
        snapshot, size = self._snapshot, allocation.elastic_range.trainer
        quota = snapshot.quotas[allocation.key[0]]
        if not (snapshot.free_now.free[node].fits(size) and quota.free_now.fits(size)):
            allocation.deferred.add(len(allocation.nodes))
        snapshot.add_extra(allocation, node)
        allocation.cause = allocation.cause or cause

    def _list_moves(self, recipient: ElasticAllocation) -> Iterator[tuple[int, Victims]]:
        """Yield the nodes that the recipient's next trainer could go on, each with the extras to preempt."""
        snapshot, namespace, size = self._snapshot, recipient.key[0], recipient.elastic_range.trainer
        job_share_after = recipient.share + recipient.trainer_share
        namespace_share_after = self._namespace_share_after(recipient)

        def may_shrink(donor: ElasticAllocation, keep: int) -> bool:
            if keep < donor.existing and not donor.elastic_range.may_donate:
                return False
            if donor.key[0] == namespace:
                return donor.trainer_share * keep >= job_share_after
            return snapshot.dominant_share(donor.key[0]) > namespace_share_after

        if not snapshot.quotas[namespace].free_soon.fits(size):
            if victims := preemption.find_quota_victims(snapshot, namespace, size, may_shrink):
                yield from ((node, victims) for node in self._nodes_fitting_after(recipient, victims))
            return
        siblings = (job for job in snapshot.by_largest_share_in(namespace) if job.share > job_share_after)
        donors = chain(snapshot.by_largest_share(namespace_share_after), siblings)
        last_extras = (donor.nodes[-1] for donor in donors if _can_donate(donor))
        eligible = filter(self._eligible_set(recipient).__contains__, last_extras)
        for node in islice(snapshot.reclaimable.nodes_fitting(size, eligible), preemption.MAX_CANDIDATES):
            if victims := preemption.find_node_victims(snapshot, node, size, may_shrink):
                yield node, victims

    def _nodes_fitting_after(self, recipient: ElasticAllocation, victims: Victims) -> Iterator[int]:
        """Yield the nodes that the recipient's trainer would fit once these victims are preempted."""
        if (free_node := self._find_free_node(recipient)) is not None:
            yield free_node
        free_after: dict[int, Tally] = {}
        for donor, keep in victims.items():
            for node in filter(self._eligible_set(recipient).__contains__, donor.nodes[keep:]):
                free = free_after.setdefault(node, self._snapshot.free_soon.free[node].copy())
                free.add(donor.elastic_range.trainer, 1)
        yield from (node for node, free in free_after.items() if free.fits(recipient.elastic_range.trainer))

    def _namespace_share_after(self, recipient: ElasticAllocation) -> int:
        """The dominant share of the recipient's namespace once the recipient has one more trainer."""
        shares = self._snapshot.namespace_shares[recipient.key[0]].copy()
        shares.add(recipient.trainer_shares, 1)
        return self._snapshot.weigh(recipient.key[0], shares)

    def _is_fair(self, recipient: ElasticAllocation, node: int, victims: Victims) -> bool:
        """Whether every donor would keep a share at least as large as the recipient's new one."""
        snapshot = self._snapshot
        lacks_quota = not snapshot.quotas[recipient.key[0]].free_soon.fits(recipient.elastic_range.trainer)
        is_wasteful = any(
            other != node for donor, keep in victims.items() for other in donor.nodes[keep : donor.existing]
        )
        margin = _WASTEFUL_MOVE_MARGIN if is_wasteful and not lacks_quota else 1
        shares_after: dict[str, Tally] = {}
        for donor, keep in victims.items():
            if (namespace := donor.key[0]) != recipient.key[0]:
                shares = shares_after.setdefault(namespace, snapshot.namespace_shares[namespace].copy())
                shares.add(donor.trainer_shares, keep - len(donor.nodes))
            elif donor.trainer_share * keep < margin * (recipient.share + recipient.trainer_share):
                return False
        least = margin * self._namespace_share_after(recipient)
        return all(snapshot.weigh(name, shares) >= least for name, shares in shares_after.items())


def _can_wait(allocation: ElasticAllocation) -> bool:
    """Whether the job can count on resources that terminating pods still hold.

    A job that is about to start, and would need a restart to grow, takes only what is already free.
    """
    return allocation.elastic_range.resizes_live or not allocation.is_new


def _can_donate(allocation: ElasticAllocation) -> bool:
    return allocation.elastic_range.may_donate or len(allocation.nodes) > allocation.existing
