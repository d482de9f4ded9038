"""Finds nodes that pods fit on, and packs devices so that whole nodes stay free for large pods.

A node is named by its index in `Cluster.nodes`.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence

from paddle_controller.scheduler.fit_index import FitIndex, list_bits, to_bits
from paddle_controller.scheduler.model import GPUS, Node, PodGroup, Resources
from paddle_controller.scheduler.tally import Tally
from paddle_core.job_spec import Placement

# Each entry is a node, the size of a pod, and how many such pods go on that node.
Assignments = list[tuple[int, Resources, int]]
# Lists the nodes to try for a group of pods, the best first.
NodeOrder = Callable[[PodGroup], Iterable[int]]
# Stands in for a request of 0, so that the pod fits even a node that is overcommitted in that resource.
_NO_REQUEST = -(2**62)
# With fewer nodes than this, looking at each is quicker than keeping an index.
_MIN_NODES_TO_INDEX = 64


class NodeCapacity:
    """The free resources of each node."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        self.free = [Tally(node.capacity) for node in nodes]
        # What lower-priority pods hold on a node, for as long as that counts as free.
        self._preemptible = {index: node.preemptible for index, node in enumerate(nodes) if node.preemptible}
        self._avoided = {index for index, node in enumerate(nodes) if node.is_avoided}
        self._eligible: dict[Placement, list[int]] = {}
        self._eligible_bits: dict[Placement, int] = {}
        self._whole_amounts: dict[str, list[int]] = {}
        self._index = FitIndex(self.free)

    def copy(self) -> "NodeCapacity":
        """Copy the free amounts. The copy shares the caches."""
        clone = copy.copy(self)
        clone.free = [amounts.copy() for amounts in self.free]
        clone._index = FitIndex(clone.free)
        return clone

    def add(self, node: int, size: Resources, count: int) -> None:
        """Free the resources of `count` pods, or take them if it is negative. Every change goes this way."""
        self.free[node].add(size, count)
        self._index.changed.add(node)

    def exclude_preemptible(self) -> None:
        """Stop counting as free what other workloads' lower-priority pods hold."""
        for node, held in self._preemptible.items():
            self.add(node, held, -1)
        self._preemptible = {}

    def eligible_nodes(self, placement: Placement) -> list[int]:
        if (eligible := self._eligible.get(placement)) is None:
            eligible = list(list_bits(self.eligible_bits(placement)))
            self._eligible[placement] = eligible
        return eligible

    def eligible_bits(self, placement: Placement) -> int:
        """Like `eligible_nodes`, with one bit for each node."""
        if (bits := self._eligible_bits.get(placement)) is None:
            bits = self._eligible_bits[placement] = to_bits([node.matches(placement) for node in self.nodes])
        return bits

    def eligible_fitting(self, group: PodGroup) -> Iterator[int]:
        """Yield the nodes that the pods may use and that one of them fits."""
        if len(self.nodes) < _MIN_NODES_TO_INDEX:
            return self.nodes_fitting(group.size, self.eligible_nodes(group.placement))
        likely = self._index.narrow(self.eligible_bits(group.placement), group.size)
        return self.nodes_fitting(group.size, list_bits(likely)) if likely else iter(())

    def total(self, nodes: Iterable[int], resource: str) -> int:
        """Add up what is free of one resource. An overcommitted node counts as 0."""
        return sum(max(0, self.free[node].amount(resource)) for node in nodes)

    def shortfall(self, groups: Sequence[PodGroup], need: Resources) -> dict[str, int]:
        """Give the total on the groups' nodes of each resource of which they have less than `need`."""
        nodes = 0
        for group in groups:
            nodes |= self.eligible_bits(group.placement)
        return self._index.shortfall(nodes, need)

    def reserve(self, assignments: Assignments) -> None:
        for node, size, count in assignments:
            self.add(node, size, -count)

    def release(self, assignments: Assignments) -> None:
        for node, size, count in assignments:
            self.add(node, size, count)

    def nodes_fitting(self, size: Resources, nodes: Iterable[int]) -> Iterator[int]:
        """Yield those of `nodes` that the pod fits. Each is checked only when the caller asks for it."""
        free_by_node, others = self.free, size.others
        cpu, memory, gpus = (amount or _NO_REQUEST for amount in (size.millicores, size.memory, size.gpus))
        # This repeats `Tally.fits` for the usual resources, since a large cycle spends most time here.
        for node in nodes:
            free = free_by_node[node]
            fits = free.millicores >= cpu and free.gpus >= gpus and free.memory >= memory and free.pods > 0
            if fits and (not others or free.fits(size)):
                yield node

    def best_nodes(self, size: Resources, nodes: Iterable[int]) -> Iterable[int]:
        """List those of `nodes` that the pod fits, the best first.

        An avoided node is the worst, and next is one on which a pod must be preempted. For a pod with
        devices, an idle node is worse than one in use, and the node with the fewest free devices is best.
        """
        fitting = self.nodes_fitting(size, nodes)
        if devices := size.devices:
            fitting = iter(self._sort_fullest_first(fitting, devices[0]))
        if self._preemptible or self._avoided:
            return sorted(fitting, key=lambda node: (node in self._avoided, self._must_preempt(node, size)))
        return fitting

    def packing_order(self, group: PodGroup) -> Iterable[int]:
        return self.best_nodes(group.size, self.eligible_fitting(group))

    def _sort_fullest_first(self, nodes: Iterable[int], device: str) -> list[int]:
        if (whole := self._whole_amounts.get(device)) is None:
            whole = self._whole_amounts[device] = [node.capacity.amount(device) for node in self.nodes]
        free = self.free
        spare = ((free[node].gpus if device == GPUS else free[node].amount(device), node) for node in nodes)
        return [node for *_, node in sorted((amount == whole[node], amount, node) for amount, node in spare)]

    def _must_preempt(self, node: int, size: Resources) -> bool:
        if not (held := self._preemptible.get(node)):
            return False
        unused = self.free[node].copy()
        unused.add(held, -1)
        return not unused.fits(size)

    def assign(self, group: PodGroup, order: NodeOrder | None = None) -> Assignments:
        """Reserve resources for as many of these pods as fit.

        `order` must list only nodes that fit. Without it the first nodes are taken, which is quicker.
        """
        size, count, _ = group
        assignments: Assignments = []
        for node in order(group) if order else self.eligible_fitting(group):
            placed = min(count, self.free[node].count_fitting(size))
            assignments.append((node, size, placed))
            count -= placed
            if not count:
                break
        self.reserve(assignments)
        return assignments

    def _has_room_for(self, group: PodGroup) -> bool:
        remaining = group.replicas
        for node in self.eligible_fitting(group):
            remaining -= self.free[node].count_fitting(group.size)
            if remaining <= 0:
                break
        return remaining <= 0

    def assign_all(self, groups: Sequence[PodGroup], order: NodeOrder | None = None) -> Assignments | None:
        """Reserve resources for all of the pods, or for none. The largest are tried first, then last."""
        # Reserving makes work for the index, so first rule out a group that would not fit even alone.
        if len(self.nodes) >= _MIN_NODES_TO_INDEX and not all(map(self._has_room_for, groups)):
            return None
        by_size = largest_first(groups)
        for attempt in (by_size, by_size[::-1])[: len(groups)]:
            assignments: Assignments = []
            for group in attempt:
                placed = self.assign(group, order)
                assignments += placed
                if count_pods(placed) < group.replicas:
                    break
            else:
                return assignments
            self.release(assignments)
        return None


def largest_first(groups: Iterable[PodGroup]) -> list[PodGroup]:
    """Sort the pods that are hardest to place to the front."""
    return sorted(
        groups, key=lambda group: (bool(group.size.devices), group.size.gpus, group.size), reverse=True
    )


def count_pods(assignments: Assignments) -> int:
    return sum(count for _, _, count in assignments)
