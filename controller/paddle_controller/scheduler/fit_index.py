"""Narrows down the nodes that a pod may fit, without looking at each node.

A set of nodes is an integer with one bit for each node, so that intersecting two sets is one operation.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

from paddle_controller.scheduler.model import Resources
from paddle_controller.scheduler.tally import Tally

# A request is rounded down to this many leading bits, which bounds the number of sets to keep up to date.
_PRECISION_BITS = 5


class _ResourceIndex:
    """For each amount of one resource that was asked about, the nodes that have at least that much free."""

    def __init__(self, free: list[int]) -> None:
        self._free = free
        self._amounts: list[int] = []
        self._nodes: dict[int, int] = {}
        # What is free in all on each set of nodes that was asked about.
        self._totals: dict[int, int] = {}

    def total(self, nodes: int) -> int:
        if (total := self._totals.get(nodes)) is None:
            total = self._totals[nodes] = sum(self._free[node] for node in list_bits(nodes))
        return total

    def nodes_with(self, amount: int) -> int:
        if (nodes := self._nodes.get(amount)) is not None:
            return nodes
        dropped = max(0, amount.bit_length() - _PRECISION_BITS)
        amount = amount >> dropped << dropped
        if (nodes := self._nodes.get(amount)) is None:
            nodes = self._nodes[amount] = to_bits([free >= amount for free in self._free])
            self._amounts.insert(bisect_right(self._amounts, amount), amount)
        return nodes

    def update(self, node: int, free: int) -> None:
        if free != (before := self._free[node]):
            self._free[node], bit = free, 1 << node
            start, stop = sorted((bisect_right(self._amounts, before), bisect_right(self._amounts, free)))
            for amount in self._amounts[start:stop]:
                self._nodes[amount] ^= bit
            for nodes in self._totals:
                if nodes & bit:
                    self._totals[nodes] += free - before


class _Indexes(dict[str, _ResourceIndex]):
    """Builds each resource's index when it is first asked for. An overcommitted node counts as having 0."""

    def __init__(self, free: Sequence[Tally]) -> None:
        super().__init__()
        self._free = free

    def __missing__(self, resource: str) -> _ResourceIndex:
        self[resource] = _ResourceIndex([max(0, free.amount(resource)) for free in self._free])
        return self[resource]


class FitIndex:
    def __init__(self, free: Sequence[Tally]) -> None:
        self._free = free
        self._indexes = _Indexes(free)
        # The owner adds each node whose free resources it changes.
        self.changed: set[int] = set()

    def narrow(self, nodes: int, size: Resources) -> int:
        """Leave out most of the nodes that the pod does not fit, and none that it does."""
        indexes = self._catch_up()
        for resource, amount in size.items():
            if not (nodes := nodes & indexes[resource].nodes_with(amount)):
                break
        return nodes

    def shortfall(self, nodes: int, need: Resources) -> dict[str, int]:
        """Give the total of each resource of which the nodes have less than `need`."""
        indexes = self._catch_up()
        return {
            name: total for name, amount in need.items() if (total := indexes[name].total(nodes)) < amount
        }

    def _catch_up(self) -> _Indexes:
        while self.changed:
            node = self.changed.pop()
            for resource, index in self._indexes.items():
                index.update(node, max(0, self._free[node].amount(resource)))
        return self._indexes


def to_bits(is_member: Sequence[bool]) -> int:
    return int("".join(["1" if member else "0" for member in reversed(is_member)]) or "0", 2)


def list_bits(nodes: int) -> Iterator[int]:
    """Yield the nodes of a set, lowest first."""
    while nodes:
        lowest = nodes & -nodes
        yield lowest.bit_length() - 1
        nodes ^= lowest
