"""Chooses the extras to preempt so that a pod fits. No I/O.

A job gives up its highest ranks first, so preempting one extra also stops all of that job's higher ranks.
The search therefore starts at the nodes that run the last extras of the jobs with the largest shares.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from paddle_controller.scheduler.bin_packing import Assignments, add, fits
from paddle_controller.scheduler.cluster_snapshot import ElasticAllocation, Snapshot
from paddle_controller.scheduler.model import Group, Resources
from paddle_core.job_spec import Placement

# How many extras each job is to keep.
Cuts = dict[ElasticAllocation, int]

# How many nodes are compared for one pod. It bounds a plan's time on a large cluster.
COMPARED = 12


def assign(
    snapshot: Snapshot, groups: Sequence[Group], placement: Placement, proof: Assignments, cause: str
) -> None:
    """Assigns pods that are not extras to nodes. `proof` is one assignment, already reserved in `firm`.

    Each group's part of `proof` is released only when that group is assigned, so the later ones still fit.
    """
    suited = snapshot.firm.suited(placement)
    allowed = set(suited)
    for size in dict.fromkeys(size for size, _ in groups):
        own = [one for one in proof if one[1] == size]
        snapshot.firm.take(own, -1)
        count = sum(one[2] for one in own)
        for node in snapshot.soon.fitting(size, suited):
            while count and fits(snapshot.soon.rooms[node], size) and fits(snapshot.firm.rooms[node], size):
                snapshot.settle([(node, size, 1)])
                count -= 1
            if not count:
                break
        freed: list[int] = []
        for _ in range(count):
            node, cuts = _cheapest(snapshot, size, _candidates(snapshot, size, freed, allowed, suited))
            freed = [
                node,
                *(one for allocation, keep in cuts.items() for one in allocation.nodes[keep:]),
                *freed,
            ]
            for allocation, keep in cuts.items():
                snapshot.cut(allocation, keep, cause)
            snapshot.settle([(node, size, 1)])
            freed = list(snapshot.soon.fitting(size, (one for one in dict.fromkeys(freed) if one in allowed)))


def _candidates(
    snapshot: Snapshot, size: Resources, freed: list[int], allowed: set[int], suited: list[int]
) -> Iterator[int]:
    """The same node may come twice."""
    lasts = (allocation.nodes[-1] for allocation in snapshot.by_largest_share())
    likely = snapshot.firm.fitting(size, filter(allowed.__contains__, chain(freed, lasts)))
    return islice(chain(likely, snapshot.firm.fitting(size, suited)), COMPARED)


def _cheapest(snapshot: Snapshot, size: Resources, nodes: Iterable[int]) -> tuple[int, Cuts]:
    """The first node that costs no trainer elsewhere; failing that, the one that costs fewest."""
    offers = []
    for node in nodes:
        cuts = find_node_victims(snapshot, node, size, lambda *_: True)
        assert cuts is not None
        elsewhere = sum(len(one.nodes) - keep - one.nodes[keep:].count(node) for one, keep in cuts.items())
        if not elsewhere:
            return node, cuts
        offers.append((elsewhere, node, cuts))
    return min(offers, key=lambda offer: offer[0])[1:]


def find_node_victims(
    snapshot: Snapshot, node: int, size: Resources, may: Callable[[ElasticAllocation, int], bool]
) -> Cuts | None:
    """The cuts that make the pod fit this node. `may` says whether a job can be left with so few extras."""
    room = snapshot.soon.rooms[node].copy()
    cuts: Cuts = {}
    residents = [one for one in snapshot.residents[node] if may(*one)]
    residents.sort(
        key=lambda one: (len(one[0].nodes) - one[1], -snapshot.share(one[0].key[0]), -one[0].share)
    )
    for allocation, position in residents:
        if fits(room, size):
            break
        if _helps(room, size, allocation.elastic_range.trainer):
            cuts[allocation] = position
            add(room, allocation.elastic_range.trainer, 1)
    return cuts if fits(room, size) else None


def free_quota(snapshot: Snapshot, namespace: str, cause: str) -> None:
    """Preempts the namespace's extras for as long as that brings it closer to its quota."""
    left = snapshot.quotas[namespace].soon
    while min(left) < 0:
        for allocation in snapshot.by_largest_share_in(namespace):
            if any(
                have < 0 < amount for have, amount in zip(left, allocation.elastic_range.trainer, strict=True)
            ):
                snapshot.cut(allocation, len(allocation.nodes) - 1, cause)
                break
        else:
            return


def find_quota_victims(
    snapshot: Snapshot, namespace: str, size: Resources, may: Callable[[ElasticAllocation, int], bool]
) -> Cuts | None:
    """The cuts that make the pod fit the namespace's quota. `may` is as in `find_node_victims`."""
    left = snapshot.quotas[namespace].soon.copy()
    cuts: Cuts = {}
    for allocation in snapshot.by_largest_share_in(namespace):
        keep = len(allocation.nodes)
        while keep and _helps(left, size, allocation.elastic_range.trainer) and may(allocation, keep - 1):
            cuts[allocation] = keep = keep - 1
            add(left, allocation.elastic_range.trainer, 1)
        if fits(left, size):
            return cuts
    return None


def _helps(room: list[int], need: Resources, freed: Resources) -> bool:
    return any(need[i] and freed[i] and room[i] < need[i] for i in range(4))
