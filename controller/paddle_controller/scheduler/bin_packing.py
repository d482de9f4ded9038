"""Checks whether pods fit on nodes. kube-scheduler may place them differently."""

import copy
from collections.abc import Iterable, Iterator, Sequence

from paddle_controller.scheduler.model import Group, Node, Resources
from paddle_core.job_spec import Placement

# A node's index, a pod's size, and how many such pods.
Assignments = list[tuple[int, Resources, int]]
# A pod that asks for none of a resource fits even a node that is overdrawn in it.
_ANY = -(2**62)


def add(room: list[int], size: Sequence[int], count: int) -> None:
    """Written out, since a large plan does this some hundred thousand times."""
    room[0] += size[0] * count
    room[1] += size[1] * count
    room[2] += size[2] * count
    room[3] += size[3] * count


def fits(room: Sequence[int], size: Resources) -> bool:
    return (
        (room[0] >= size[0] or not size[0])
        and (room[1] >= size[1] or not size[1])
        and (room[2] >= size[2] or not size[2])
        and room[3] >= size[3]
    )


class NodeCapacity:
    """The free resources of each node."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.rooms = [list(node.capacity) for node in nodes]
        self._nodes = nodes
        self._suited: dict[Placement, list[int]] = {}

    def copy(self) -> "NodeCapacity":
        twin = copy.copy(self)
        twin.rooms = [room.copy() for room in self.rooms]
        return twin

    def suited(self, placement: Placement) -> list[int]:
        if placement not in self._suited:
            self._suited[placement] = [i for i, node in enumerate(self._nodes) if node.suits(placement)]
        return self._suited[placement]

    def total(self, placement: Placement) -> Resources:
        rooms = [self.rooms[index] for index in self.suited(placement)]
        return Resources(
            *(sum(amount for amount in column if amount > 0) for column in zip(*rooms, strict=True))
        )

    def take(self, assignments: Iterable[tuple[int, Resources, int]], sign: int = 1) -> None:
        for index, size, count in assignments:
            add(self.rooms[index], size, -count * sign)

    def fitting(self, size: Resources, indexes: Iterable[int]) -> Iterator[int]:
        """Those of the nodes that have room for the pod, each at the moment when it is asked for."""
        rooms = self.rooms
        cpu, memory, gpus, _ = (amount or _ANY for amount in size)
        for index in indexes:
            room = rooms[index]
            if room[0] >= cpu and room[2] >= gpus and room[1] >= memory and room[3] > 0:
                yield index

    def assign(self, size: Resources, count: int, placement: Placement) -> Assignments:
        """Reserves resources for as many of these pods as fit."""
        assignments: Assignments = []
        for index in self.fitting(size, self.suited(placement)):
            room = self.rooms[index]
            fitting = min(count, *(have // need for have, need in zip(room, size, strict=True) if need))
            assignments.append((index, size, fitting))
            if not (count := count - fitting):
                break
        self.take(assignments)
        return assignments

    def assign_all(self, groups: Sequence[Group], placement: Placement) -> Assignments | None:
        """Reserves resources for all of the pods, or for none."""
        largest = sorted(groups, key=lambda group: (group[0].gpus, *group[0]), reverse=True)
        for order in (largest, largest[::-1])[: len(groups)]:
            assignments = [assign for size, count in order for assign in self.assign(size, count, placement)]
            if sum(assign[2] for assign in assignments) == sum(group[1] for group in groups):
                return assignments
            self.take(assignments, -1)
        return None
