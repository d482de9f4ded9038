"""Shares idle resources out as extras: evenly among namespaces, then among their jobs. No I/O.

The next trainer goes to the job with the smallest dominant share. An extra moves between two jobs only if the
donor's share is still at least the recipient's afterwards. That keeps it from moving back and forth.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, islice

from paddle_controller.scheduler import preemption, reasons
from paddle_controller.scheduler.bin_packing import add, fits
from paddle_controller.scheduler.cluster_snapshot import UNBOUND, ElasticAllocation, Snapshot
from paddle_controller.scheduler.preemption import Cuts

# A move can free room that another job fits. What is left after so many rounds waits for the next plan.
_ROUNDS = 6
# Reaching an extra may also stop higher ranks on other nodes. That is worth it only if the donor keeps
# this many times the recipient's share.
_GROSS = 2


def assign_unbound(snapshot: Snapshot) -> None:
    """Extras that were granted earlier and have no node yet keep their claim while they fit."""
    for allocation in snapshot.allocations.values():
        size, suited = allocation.elastic_range.trainer, snapshot.soon.suited(allocation.placement)
        for position in [position for position, node in enumerate(allocation.nodes) if node == UNBOUND]:
            nodes = chain(snapshot.now.fitting(size, suited), snapshot.soon.fitting(size, suited))
            if (node := next(nodes, None)) is None:
                snapshot.cut(allocation, position, reasons.NO_NODE)
                break
            snapshot.place(allocation, position, node)


def share(snapshot: Snapshot) -> None:
    sharer = _FairSharer(snapshot)
    _offer_by_smallest_share(snapshot, sharer.fill)
    for _ in range(_ROUNDS):
        if not _offer_by_smallest_share(snapshot, sharer.take):
            return
        _offer_by_smallest_share(snapshot, sharer.fill)


def _offer_by_smallest_share(snapshot: Snapshot, give: Callable[[ElasticAllocation], bool]) -> bool:
    """Offers each job one trainer after another until `give` fails for it. Says whether any was given."""
    jobs: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for (namespace, name), allocation in snapshot.allocations.items():
        if allocation.wants_more:
            heapq.heappush(jobs[namespace], (allocation.share, name))
    namespaces = sorted((snapshot.share(namespace), namespace) for namespace in jobs)
    given = False
    while namespaces:
        namespace = namespaces[0][1]
        line = jobs[namespace]
        allocation = snapshot.allocations[namespace, line[0][1]]
        if allocation.wants_more and give(allocation):
            given = True
            heapq.heapreplace(line, (allocation.share, allocation.key[1]))
            heapq.heapreplace(namespaces, (snapshot.share(namespace), namespace))
        else:
            heapq.heappop(line)
            if not line:
                heapq.heappop(namespaces)
    return given


class _FairSharer:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        # For each job, the nodes that it has yet to find full, and how many of `_freed` it has heard of.
        self._untried: dict[ElasticAllocation, tuple[list[int], int]] = {}
        self._freed: list[int] = []
        self._suited: dict[object, set[int]] = {}

    def fill(self, allocation: ElasticAllocation) -> bool:
        """Gives the job a trainer from idle resources."""
        quota = self._snapshot.quotas[allocation.key[0]]
        if not fits(quota.soon if _can_wait(allocation) else quota.now, allocation.elastic_range.trainer):
            return False
        if (node := self._free_node(allocation)) is None:
            return False
        self._give(allocation, node, reasons.IDLE_ROOM)
        return True

    def take(self, allocation: ElasticAllocation) -> bool:
        """Gives the job a trainer, if need be by preempting an extra of a job with a larger share."""
        if self.fill(allocation):
            return True
        if not _can_wait(allocation):
            return False
        for node, cuts in self._offers(allocation):
            if self._is_fair(allocation, node, cuts):
                for donor, keep in cuts.items():
                    self._freed += donor.nodes[keep:]
                    self._snapshot.cut(donor, keep, reasons.FAIR_SHARE)
                self._give(allocation, node, reasons.FAIR_SHARE)
                return True
        return False

    def _allowed(self, allocation: ElasticAllocation) -> set[int]:
        if allocation.placement not in self._suited:
            self._suited[allocation.placement] = set(self._snapshot.soon.suited(allocation.placement))
        return self._suited[allocation.placement]

    def _free_node(self, allocation: ElasticAllocation) -> int | None:
        snapshot, size = self._snapshot, allocation.elastic_range.trainer
        node_capacity = snapshot.soon if _can_wait(allocation) else snapshot.now
        if allocation in self._untried:
            nodes, heard = self._untried[allocation]
            if heard < len(self._freed):
                nodes[:0] = node_capacity.fitting(
                    size, sorted(self._allowed(allocation) & set(self._freed[heard:]))
                )
        else:
            # Taken from the end: first the nodes whose room is free already.
            nodes = list(node_capacity.fitting(size, reversed(node_capacity.suited(allocation.placement))))
            nodes += list(snapshot.now.fitting(size, nodes)) if node_capacity is snapshot.soon else ()
        self._untried[allocation] = nodes, len(self._freed)
        node = next(node_capacity.fitting(size, reversed(nodes)), None)
        while nodes and nodes[-1] != node:
            nodes.pop()
        return node

    def _give(self, allocation: ElasticAllocation, node: int, cause: str) -> None:
        snapshot, size = self._snapshot, allocation.elastic_range.trainer
        if not (fits(snapshot.now.rooms[node], size) and fits(snapshot.quotas[allocation.key[0]].now, size)):
            allocation.late.add(len(allocation.nodes))
        snapshot.push(allocation, node)
        allocation.cause = allocation.cause or cause

    def _offers(self, recipient: ElasticAllocation) -> Iterator[tuple[int, Cuts]]:
        snapshot, namespace, size = self._snapshot, recipient.key[0], recipient.elastic_range.trainer
        job_after, after, allowed = (
            recipient.share + recipient.unit,
            self._after(recipient),
            self._allowed(recipient),
        )

        def may(donor: ElasticAllocation, keep: int) -> bool:
            if keep < donor.real and not donor.elastic_range.shares:
                return False
            if donor.key[0] == namespace:
                return donor.unit * keep >= job_after
            return snapshot.share(donor.key[0]) > after

        if not fits(snapshot.quotas[namespace].soon, size):
            if cuts := preemption.find_quota_victims(snapshot, namespace, size, may):
                yield from ((node, cuts) for node in self._nodes_after(recipient, cuts))
            return
        siblings = (one for one in snapshot.by_largest_share_in(namespace) if one.share > job_after)
        lasts = (one.nodes[-1] for one in chain(snapshot.by_largest_share(after), siblings) if _can_give(one))
        nodes = snapshot.firm.fitting(size, filter(allowed.__contains__, lasts))
        for node in islice(nodes, preemption.COMPARED):
            if cuts := preemption.find_node_victims(snapshot, node, size, may):
                yield node, cuts

    def _nodes_after(self, recipient: ElasticAllocation, cuts: Cuts) -> Iterator[int]:
        """The nodes that the job's trainer would fit once these cuts are made."""
        if (free := self._free_node(recipient)) is not None:
            yield free
        rooms: dict[int, list[int]] = {}
        for donor, keep in cuts.items():
            for node in filter(self._allowed(recipient).__contains__, donor.nodes[keep:]):
                add(
                    rooms.setdefault(node, self._snapshot.soon.rooms[node].copy()),
                    donor.elastic_range.trainer,
                    1,
                )
        yield from (node for node, room in rooms.items() if fits(room, recipient.elastic_range.trainer))

    def _after(self, recipient: ElasticAllocation) -> int:
        return max(map(sum, zip(self._snapshot.usage[recipient.key[0]], recipient.weights, strict=True)))

    def _is_fair(self, recipient: ElasticAllocation, node: int, cuts: Cuts) -> bool:
        for_quota = not fits(self._snapshot.quotas[recipient.key[0]].soon, recipient.elastic_range.trainer)
        wasteful = any(one != node for donor, keep in cuts.items() for one in donor.nodes[keep : donor.real])
        margin = _GROSS if wasteful and not for_quota else 1
        left: dict[str, list[int]] = {}
        for donor, keep in cuts.items():
            if (namespace := donor.key[0]) != recipient.key[0]:
                usage = left.setdefault(namespace, self._snapshot.usage[namespace].copy())
                add(usage, donor.weights, keep - len(donor.nodes))
            elif donor.unit * keep < margin * (recipient.share + recipient.unit):
                return False
        after = margin * self._after(recipient)
        return all(max(usage) >= after for usage in left.values())


def _can_wait(allocation: ElasticAllocation) -> bool:
    """A job that is about to start at a size that only a restart can change takes what is free now."""
    return allocation.elastic_range.live or not allocation.new


def _can_give(allocation: ElasticAllocation) -> bool:
    return allocation.elastic_range.shares or len(allocation.nodes) > allocation.real
