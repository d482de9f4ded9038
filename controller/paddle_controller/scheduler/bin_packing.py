"""Checks whether pods fit on nodes. kube-scheduler may place them differently.

A node is named by its index in `Cluster.nodes`.
"""

import copy
from collections.abc import Iterable, Iterator, Sequence

from paddle_controller.scheduler.model import CPU, GPUS, MEMORY, PODS, Node, PodGroup, Resources
from paddle_core.job_spec import Placement

# Each entry is a node, the size of a pod, and how many such pods go on that node.
Assignments = list[tuple[int, Resources, int]]
# Stands in for a request of 0, so that the pod fits even a node that is overcommitted in that resource.
_NO_REQUEST = -(2**62)


def add(amounts: list[int], size: Sequence[int], count: int) -> None:
    """Add `count` times `size` in place. The loop is unrolled because a large cycle calls this very often."""
    amounts[CPU] += size[CPU] * count
    amounts[MEMORY] += size[MEMORY] * count
    amounts[GPUS] += size[GPUS] * count
    amounts[PODS] += size[PODS] * count


def fits(free: Sequence[int], size: Resources) -> bool:
    cpu, memory, gpus, pods = size
    return (
        (free[CPU] >= cpu or not cpu)
        and (free[MEMORY] >= memory or not memory)
        and (free[GPUS] >= gpus or not gpus)
        and free[PODS] >= pods
    )


class NodeCapacity:
    """The free resources of each node."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.free = [list(node.capacity) for node in nodes]
        self._nodes = nodes
        self._eligible: dict[Placement, list[int]] = {}

    def copy(self) -> "NodeCapacity":
        """Copy the free amounts. The copy shares the cache of eligible nodes."""
        clone = copy.copy(self)
        clone.free = [amounts.copy() for amounts in self.free]
        return clone

    def eligible_nodes(self, placement: Placement) -> list[int]:
        if (eligible := self._eligible.get(placement)) is None:
            eligible = [index for index, node in enumerate(self._nodes) if node.matches(placement)]
            self._eligible[placement] = eligible
        return eligible

    def total(self, placement: Placement) -> Resources:
        """Add up what is free on the eligible nodes. An overcommitted node counts as 0."""
        columns = zip(*(self.free[node] for node in self.eligible_nodes(placement)), strict=True)
        return Resources(*(sum(amount for amount in column if amount > 0) for column in columns))

    def reserve(self, assignments: Assignments) -> None:
        for node, size, count in assignments:
            add(self.free[node], size, -count)

    def release(self, assignments: Assignments) -> None:
        for node, size, count in assignments:
            add(self.free[node], size, count)

    def nodes_fitting(self, size: Resources, nodes: Iterable[int]) -> Iterator[int]:
        """Yield those of `nodes` that the pod fits. Each is checked only when the caller asks for it."""
        free_by_node = self.free
        cpu, memory, gpus, _ = (amount or _NO_REQUEST for amount in size)
        for node in nodes:
            free = free_by_node[node]
            if free[CPU] >= cpu and free[GPUS] >= gpus and free[MEMORY] >= memory and free[PODS] > 0:
                yield node

    def assign(self, size: Resources, count: int, placement: Placement) -> Assignments:
        """Reserve resources for as many of these pods as fit."""
        assignments: Assignments = []
        for node in self.nodes_fitting(size, self.eligible_nodes(placement)):
            placed = min(
                count, *(free // need for free, need in zip(self.free[node], size, strict=True) if need)
            )
            assignments.append((node, size, placed))
            count -= placed
            if not count:
                break
        self.reserve(assignments)
        return assignments

    def assign_all(self, groups: Sequence[PodGroup], placement: Placement) -> Assignments | None:
        """Reserve resources for all of the pods, or for none. The largest are tried first, then last."""
        largest_first = sorted(groups, key=lambda group: (group[0].gpus, *group[0]), reverse=True)
        for order in (largest_first, largest_first[::-1])[: len(groups)]:
            assignments = [entry for size, count in order for entry in self.assign(size, count, placement)]
            if count_pods(assignments) == sum(count for _, count in groups):
                return assignments
            self.release(assignments)
        return None


def count_pods(assignments: Assignments) -> int:
    return sum(count for _, _, count in assignments)
