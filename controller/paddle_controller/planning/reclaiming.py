"""Which extras to take back so that a pod fits. No I/O.

A job gives up its highest ranks first, so reaching an extra on some node costs all of those above it too.
The search therefore starts at the nodes that hold the richest jobs' last extras.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from paddle_controller.planning.demands import Group, Room
from paddle_controller.planning.ledgers import Ledger, Stretch
from paddle_controller.planning.packing import Seats, add, fits
from paddle_core.jobs import Placement

# How many extras each job is to keep.
Cuts = dict[Stretch, int]

# How many nodes are compared for one pod. It bounds a plan's time on a large cluster.
COMPARED = 12


def seat(ledger: Ledger, groups: Sequence[Group], placement: Placement, proof: Seats, cause: str) -> None:
    """Seats pods that are no extras. `proof` is one way in which they fit the firm room, and has taken it.

    A group's part of the proof is given back only in its own turn, so no group can crowd out a later one.
    """
    suited = ledger.firm.suited(placement)
    allowed = set(suited)
    for size in dict.fromkeys(size for size, _ in groups):
        own = [one for one in proof if one[1] == size]
        ledger.firm.take(own, -1)
        count = sum(one[2] for one in own)
        for node in ledger.soon.fitting(size, suited):
            while count and fits(ledger.soon.rooms[node], size) and fits(ledger.firm.rooms[node], size):
                ledger.settle([(node, size, 1)])
                count -= 1
            if not count:
                break
        freed: list[int] = []
        for _ in range(count):
            node, cuts = _cheapest(ledger, size, _candidates(ledger, size, freed, allowed, suited))
            freed = [node, *(one for stretch, keep in cuts.items() for one in stretch.nodes[keep:]), *freed]
            for stretch, keep in cuts.items():
                ledger.cut(stretch, keep, cause)
            ledger.settle([(node, size, 1)])
            freed = list(ledger.soon.fitting(size, (one for one in dict.fromkeys(freed) if one in allowed)))


def _candidates(
    ledger: Ledger, size: Room, freed: list[int], allowed: set[int], suited: list[int]
) -> Iterator[int]:
    """The same node may come twice."""
    lasts = (stretch.nodes[-1] for stretch in ledger.richest())
    likely = ledger.firm.fitting(size, filter(allowed.__contains__, chain(freed, lasts)))
    return islice(chain(likely, ledger.firm.fitting(size, suited)), COMPARED)


def _cheapest(ledger: Ledger, size: Room, nodes: Iterable[int]) -> tuple[int, Cuts]:
    """The first node that costs no trainer elsewhere; failing that, the one that costs fewest."""
    offers = []
    for node in nodes:
        cuts = clearing(ledger, node, size, lambda *_: True)
        assert cuts is not None
        elsewhere = sum(len(one.nodes) - keep - one.nodes[keep:].count(node) for one, keep in cuts.items())
        if not elsewhere:
            return node, cuts
        offers.append((elsewhere, node, cuts))
    return min(offers, key=lambda offer: offer[0])[1:]


def clearing(ledger: Ledger, node: int, size: Room, may: Callable[[Stretch, int], bool]) -> Cuts | None:
    """The cuts that make the pod fit this node. `may` says whether a job can be left with so few extras."""
    room = ledger.soon.rooms[node].copy()
    cuts: Cuts = {}
    residents = [one for one in ledger.residents[node] if may(*one)]
    residents.sort(key=lambda one: (len(one[0].nodes) - one[1], -ledger.share(one[0].key[0]), -one[0].share))
    for stretch, position in residents:
        if fits(room, size):
            break
        if _helps(room, size, stretch.span.trainer):
            cuts[stretch] = position
            add(room, stretch.span.trainer, 1)
    return cuts if fits(room, size) else None


def free_quota(ledger: Ledger, namespace: str, cause: str) -> None:
    """Takes the namespace's extras back for as long as that lessens what it is overdrawn by."""
    left = ledger.quotas[namespace].soon
    while min(left) < 0:
        for stretch in ledger.richest_of(namespace):
            if any(have < 0 < amount for have, amount in zip(left, stretch.span.trainer, strict=True)):
                ledger.cut(stretch, len(stretch.nodes) - 1, cause)
                break
        else:
            return


def quota_clearing(
    ledger: Ledger, namespace: str, size: Room, may: Callable[[Stretch, int], bool]
) -> Cuts | None:
    """As `clearing`, for room in a quota."""
    left = ledger.quotas[namespace].soon.copy()
    cuts: Cuts = {}
    for stretch in ledger.richest_of(namespace):
        keep = len(stretch.nodes)
        while keep and _helps(left, size, stretch.span.trainer) and may(stretch, keep - 1):
            cuts[stretch] = keep = keep - 1
            add(left, stretch.span.trainer, 1)
        if fits(left, size):
            return cuts
    return None


def _helps(room: list[int], need: Room, freed: Room) -> bool:
    return any(need[i] and freed[i] and room[i] < need[i] for i in range(4))
