"""Shares the spare room out as extras: evenly among namespaces, then among each one's jobs. No I/O.

The next trainer always goes to whoever has the smallest dominant share. An extra moves from one job to
another only if the giver is still no poorer than the taker afterwards, so the taker can never owe it back.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, islice

from paddle_controller.planning import explaining, reclaiming
from paddle_controller.planning.ledgers import UNBOUND, Ledger, Stretch
from paddle_controller.planning.packing import add, fits
from paddle_controller.planning.reclaiming import Cuts

# A move can free room that another job fits. What is left after so many rounds waits for the next plan.
_ROUNDS = 6
# Stopping trainers on other nodes only to reach the right one pays against a gross imbalance: the giver
# must still have this many times the taker's share.
_GROSS = 2


def seat_unbound(ledger: Ledger) -> None:
    """Extras that were granted earlier and have no node yet keep their claim while they fit."""
    for stretch in ledger.stretches.values():
        size, suited = stretch.span.trainer, ledger.soon.suited(stretch.placement)
        for position in [position for position, node in enumerate(stretch.nodes) if node == UNBOUND]:
            nodes = chain(ledger.now.fitting(size, suited), ledger.soon.fitting(size, suited))
            if (node := next(nodes, None)) is None:
                ledger.cut(stretch, position, explaining.NO_NODE)
                break
            ledger.place(stretch, position, node)


def share(ledger: Ledger) -> None:
    sharer = _Sharer(ledger)
    _poorest_first(ledger, sharer.fill)
    for _ in range(_ROUNDS):
        if not _poorest_first(ledger, sharer.take):
            return
        _poorest_first(ledger, sharer.fill)


def _poorest_first(ledger: Ledger, give: Callable[[Stretch], bool]) -> bool:
    """Offers each job one trainer after another until `give` fails for it. Says whether any was given."""
    jobs: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for (namespace, name), stretch in ledger.stretches.items():
        if stretch.wants_more:
            heapq.heappush(jobs[namespace], (stretch.share, name))
    namespaces = sorted((ledger.share(namespace), namespace) for namespace in jobs)
    given = False
    while namespaces:
        namespace = namespaces[0][1]
        line = jobs[namespace]
        stretch = ledger.stretches[namespace, line[0][1]]
        if stretch.wants_more and give(stretch):
            given = True
            heapq.heapreplace(line, (stretch.share, stretch.key[1]))
            heapq.heapreplace(namespaces, (ledger.share(namespace), namespace))
        else:
            heapq.heappop(line)
            if not line:
                heapq.heappop(namespaces)
    return given


class _Sharer:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        # For each job, the nodes that it has yet to find full, and how many of `_freed` it has heard of.
        self._untried: dict[Stretch, tuple[list[int], int]] = {}
        self._freed: list[int] = []
        self._suited: dict[object, set[int]] = {}

    def fill(self, stretch: Stretch) -> bool:
        """Gives the job a trainer in room that nobody has."""
        quota = self._ledger.quotas[stretch.key[0]]
        if not fits(quota.soon if _can_wait(stretch) else quota.now, stretch.span.trainer):
            return False
        if (node := self._free_node(stretch)) is None:
            return False
        self._give(stretch, node, explaining.IDLE_ROOM)
        return True

    def take(self, stretch: Stretch) -> bool:
        """Gives the job a trainer, if need be in room that a richer one gives up."""
        if self.fill(stretch):
            return True
        if not _can_wait(stretch):
            return False
        for node, cuts in self._offers(stretch):
            if self._is_fair(stretch, node, cuts):
                for giver, keep in cuts.items():
                    self._freed += giver.nodes[keep:]
                    self._ledger.cut(giver, keep, explaining.FAIR_SHARE)
                self._give(stretch, node, explaining.FAIR_SHARE)
                return True
        return False

    def _allowed(self, stretch: Stretch) -> set[int]:
        if stretch.placement not in self._suited:
            self._suited[stretch.placement] = set(self._ledger.soon.suited(stretch.placement))
        return self._suited[stretch.placement]

    def _free_node(self, stretch: Stretch) -> int | None:
        ledger, size = self._ledger, stretch.span.trainer
        floor = ledger.soon if _can_wait(stretch) else ledger.now
        if stretch in self._untried:
            nodes, heard = self._untried[stretch]
            if heard < len(self._freed):
                nodes[:0] = floor.fitting(size, sorted(self._allowed(stretch) & set(self._freed[heard:])))
        else:
            # Taken from the end: first the nodes whose room is free already.
            nodes = list(floor.fitting(size, reversed(floor.suited(stretch.placement))))
            nodes += list(ledger.now.fitting(size, nodes)) if floor is ledger.soon else ()
        self._untried[stretch] = nodes, len(self._freed)
        node = next(floor.fitting(size, reversed(nodes)), None)
        while nodes and nodes[-1] != node:
            nodes.pop()
        return node

    def _give(self, stretch: Stretch, node: int, cause: str) -> None:
        ledger, size = self._ledger, stretch.span.trainer
        if not (fits(ledger.now.rooms[node], size) and fits(ledger.quotas[stretch.key[0]].now, size)):
            stretch.late.add(len(stretch.nodes))
        ledger.push(stretch, node)
        stretch.cause = stretch.cause or cause

    def _offers(self, taker: Stretch) -> Iterator[tuple[int, Cuts]]:
        ledger, namespace, size = self._ledger, taker.key[0], taker.span.trainer
        job_after, after, allowed = taker.share + taker.unit, self._after(taker), self._allowed(taker)

        def may(giver: Stretch, keep: int) -> bool:
            if keep < giver.real and not giver.span.shares:
                return False
            if giver.key[0] == namespace:
                return giver.unit * keep >= job_after
            return ledger.share(giver.key[0]) > after

        if not fits(ledger.quotas[namespace].soon, size):
            if cuts := reclaiming.quota_clearing(ledger, namespace, size, may):
                yield from ((node, cuts) for node in self._nodes_after(taker, cuts))
            return
        siblings = (one for one in ledger.richest_of(namespace) if one.share > job_after)
        lasts = (one.nodes[-1] for one in chain(ledger.richest(after), siblings) if _can_give(one))
        nodes = ledger.firm.fitting(size, filter(allowed.__contains__, lasts))
        for node in islice(nodes, reclaiming.COMPARED):
            if cuts := reclaiming.clearing(ledger, node, size, may):
                yield node, cuts

    def _nodes_after(self, taker: Stretch, cuts: Cuts) -> Iterator[int]:
        """The nodes that the job's trainer would fit once these cuts are made."""
        if (free := self._free_node(taker)) is not None:
            yield free
        rooms: dict[int, list[int]] = {}
        for giver, keep in cuts.items():
            for node in filter(self._allowed(taker).__contains__, giver.nodes[keep:]):
                add(rooms.setdefault(node, self._ledger.soon.rooms[node].copy()), giver.span.trainer, 1)
        yield from (node for node, room in rooms.items() if fits(room, taker.span.trainer))

    def _after(self, taker: Stretch) -> int:
        return max(map(sum, zip(self._ledger.usage[taker.key[0]], taker.weights, strict=True)))

    def _is_fair(self, taker: Stretch, node: int, cuts: Cuts) -> bool:
        for_quota = not fits(self._ledger.quotas[taker.key[0]].soon, taker.span.trainer)
        wasteful = any(one != node for giver, keep in cuts.items() for one in giver.nodes[keep : giver.real])
        margin = _GROSS if wasteful and not for_quota else 1
        left: dict[str, list[int]] = {}
        for giver, keep in cuts.items():
            if (namespace := giver.key[0]) != taker.key[0]:
                usage = left.setdefault(namespace, self._ledger.usage[namespace].copy())
                add(usage, giver.weights, keep - len(giver.nodes))
            elif giver.unit * keep < margin * (taker.share + taker.unit):
                return False
        after = margin * self._after(taker)
        return all(max(usage) >= after for usage in left.values())


def _can_wait(stretch: Stretch) -> bool:
    """A job that is about to start at a size that only a restart can change takes what is free now."""
    return stretch.span.live or not stretch.new


def _can_give(stretch: Stretch) -> bool:
    return stretch.span.shares or len(stretch.nodes) > stretch.real
