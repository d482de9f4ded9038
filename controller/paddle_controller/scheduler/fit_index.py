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

    def nodes_with(self, amount: int) -> int:
        dropped = max(0, amount.bit_length() - _PRECISION_BITS)
        amount = amount >> dropped << dropped
        if (nodes := self._nodes.get(amount)) is None:
            nodes = self._nodes[amount] = to_bits([free >= amount for free in self._free])
            self._amounts.insert(bisect_right(self._amounts, amount), amount)
        return nodes

    def update(self, node: int, free: int) -> None:
        if free != (before := self._free[node]):
            self._free[node] = free
            start, stop = sorted((bisect_right(self._amounts, before), bisect_right(self._amounts, free)))
            for amount in self._amounts[start:stop]:
                self._nodes[amount] ^= 1 << node


class FitIndex:
    def __init__(self, free: Sequence[Tally]) -> None:
        self._free = free
        self._resources: dict[str, _ResourceIndex] = {}
        # The owner adds each node whose free resources it changes.
        self.changed: set[int] = set()

    def narrow(self, nodes: int, size: Resources) -> int:
        """Leave out most of the nodes that the pod does not fit, and none that it does."""
        while self.changed:
            node = self.changed.pop()
            for resource, known in self._resources.items():
                known.update(node, self._free[node].amount(resource))
        for resource, amount in size.items():
            if (index := self._resources.get(resource)) is None:
                index = _ResourceIndex([free.amount(resource) for free in self._free])
                self._resources[resource] = index
            nodes &= index.nodes_with(amount)
        return nodes


def to_bits(is_member: Sequence[bool]) -> int:
    return int("".join(["1" if member else "0" for member in reversed(is_member)]) or "0", 2)


def list_bits(nodes: int) -> Iterator[int]:
    """Yield the nodes of a set, lowest first."""
    while nodes:
        lowest = nodes & -nodes
        yield lowest.bit_length() - 1
        nodes ^= lowest
