"""Chooses the extras to preempt so that a pod fits.

A job gives up its highest ranks first, so preempting one extra also stops all of that job's higher ranks.
The search therefore starts at the nodes that run the last extras of the jobs with the largest shares.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from paddle_controller.scheduler.bin_packing import Assignments, count_pods
from paddle_controller.scheduler.cluster_snapshot import ElasticAllocation, Snapshot
from paddle_controller.scheduler.model import PodGroup, Resources
from paddle_controller.scheduler.tally import Tally

# The jobs that lose extras, each with the number of extras that it keeps.
Victims = dict[ElasticAllocation, int]
# Says whether a job may be left with only this many extras.
MayShrink = Callable[[ElasticAllocation, int], bool]

# How many nodes are compared for one pod. This bounds the time of a cycle on a large cluster.
MAX_CANDIDATES = 12


def assign_by_preempting(
    snapshot: Snapshot, groups: Sequence[PodGroup], reservation: Assignments, cause: str
) -> None:
    """Assign pods that are not extras to nodes, preempting extras where that is needed.

    `reservation` is one possible assignment, which the caller has reserved in `snapshot.reclaimable`. Each
    group's part of it is released only when that group is assigned, so that the later groups still fit.
    """
    reclaimable, free_soon = snapshot.reclaimable, snapshot.free_soon
    for size, placement in {group.size: group.placement for group in groups}.items():
        eligible = reclaimable.eligible_nodes(placement)
        eligible_set = set(eligible)
        reserved = [(node, size, count) for node, pod_size, count in reservation if pod_size == size]
        reclaimable.release(reserved)
        remaining = count_pods(reserved)
        # What is already free comes first. Otherwise a later job takes it, and leaves this one to wait for
        # the pods that were preempted for the later job.
        for capacity in (snapshot.free_now, free_soon):
            for node in capacity.eligible_fitting(PodGroup(size, remaining, placement)):
                while remaining and all(
                    one.free[node].fits(size) for one in (capacity, free_soon, reclaimable)
                ):
                    snapshot.charge_nodes([(node, size, 1)])
                    remaining -= 1
                if not remaining:
                    break
        # The nodes on which an earlier preemption has left enough for one more pod.
        freed: list[int] = []
        for _ in range(remaining):
            candidates = _list_candidates(snapshot, size, freed, eligible, eligible_set)
            node, victims = _choose_cheapest(snapshot, size, candidates)
            vacated = [other for victim, keep in victims.items() for other in victim.nodes[keep:]]
            for victim, keep in victims.items():
                snapshot.shrink(victim, keep, cause)
            snapshot.charge_nodes([(node, size, 1)])
            touched = filter(eligible_set.__contains__, dict.fromkeys([node, *vacated, *freed]))
            freed = list(free_soon.nodes_fitting(size, touched))


def _list_candidates(
    snapshot: Snapshot, size: Resources, freed: list[int], eligible: list[int], eligible_set: set[int]
) -> Iterator[int]:
    """Yield the nodes worth comparing, the likeliest first. A node may come twice."""
    last_extras = (allocation.nodes[-1] for allocation in snapshot.by_largest_share())
    likely = filter(eligible_set.__contains__, chain(freed, last_extras))
    return islice(snapshot.reclaimable.nodes_fitting(size, chain(likely, eligible)), MAX_CANDIDATES)


def _choose_cheapest(snapshot: Snapshot, size: Resources, nodes: Iterable[int]) -> tuple[int, Victims]:
    """Choose the first node that costs no trainer on another node, or else the one that costs the fewest."""
    options = []
    for node in nodes:
        victims = find_node_victims(snapshot, node, size, lambda *_: True)
        assert victims is not None
        lost_elsewhere = sum(
            len(victim.nodes) - keep - victim.nodes[keep:].count(node) for victim, keep in victims.items()
        )
        if not lost_elsewhere:
            return node, victims
        options.append((lost_elsewhere, node, victims))
    _, node, victims = min(options, key=lambda option: option[0])
    return node, victims


def find_node_victims(
    snapshot: Snapshot, node: int, size: Resources, may_shrink: MayShrink
) -> Victims | None:
    """Find the extras to preempt so that the pod fits this node, or return None if there are too few."""

    def preemption_order(extra: tuple[ElasticAllocation, int]) -> tuple[int, int, int]:
        allocation, position = extra
        trainers_lost = len(allocation.nodes) - position
        return trainers_lost, -snapshot.dominant_share(allocation.key[0]), -allocation.share

    free = snapshot.free_soon.free[node].copy()
    victims: Victims = {}
    extras = [extra for extra in snapshot.extras_on_node[node] if may_shrink(*extra)]
    for allocation, position in sorted(extras, key=preemption_order):
        if free.fits(size):
            break
        if _frees_what_is_lacking(free, size, allocation.elastic_range.trainer):
            victims[allocation] = position
            free.add(allocation.elastic_range.trainer, 1)
    return victims if free.fits(size) else None


def shrink_to_quota(snapshot: Snapshot, namespace: str, cause: str) -> None:
    """Preempt the extras of a namespace that is over its quota, for as long as that helps."""
    free = snapshot.quotas[namespace].free_soon
    while overdrawn := free.overdrawn():
        for allocation in snapshot.by_largest_share_in(namespace):
            trainer = allocation.elastic_range.trainer
            if any(map(trainer.amount, overdrawn)):
                snapshot.shrink(allocation, len(allocation.nodes) - 1, cause)
                break
        else:
            return


def find_quota_victims(
    snapshot: Snapshot, namespace: str, size: Resources, may_shrink: MayShrink
) -> Victims | None:
    """Find the extras to preempt so that the pod fits the quota, or return None if there are too few."""
    free = snapshot.quotas[namespace].free_soon.copy()
    victims: Victims = {}
    for allocation in snapshot.by_largest_share_in(namespace):
        keep, trainer = len(allocation.nodes), allocation.elastic_range.trainer
        while keep and _frees_what_is_lacking(free, size, trainer) and may_shrink(allocation, keep - 1):
            victims[allocation] = keep = keep - 1
            free.add(trainer, 1)
        if free.fits(size):
            return victims
    return None


def _frees_what_is_lacking(free: Tally, need: Resources, victim: Resources) -> bool:
    return any(map(victim.amount, free.lacks(need)))
