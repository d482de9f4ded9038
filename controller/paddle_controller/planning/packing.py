"""Whether pods fit on nodes. The scheduler may place them otherwise; this only shows that it can."""

from collections.abc import Iterable, Sequence

from paddle_controller.planning.demands import Group, Node, Room
from paddle_core.jobs import Placement

# A node's index, a pod's size, and how many such pods.
Seats = list[tuple[int, Room, int]]


class Floor:
    """The room left on each node."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.rooms = [list(node.capacity) for node in nodes]
        self._nodes = nodes
        self._suited: dict[Placement, list[int]] = {}

    def suited(self, placement: Placement) -> list[int]:
        if placement not in self._suited:
            self._suited[placement] = [i for i, node in enumerate(self._nodes) if node.suits(placement)]
        return self._suited[placement]

    def total(self, placement: Placement) -> Room:
        rooms = [self.rooms[index] for index in self.suited(placement)]
        return Room(*(sum(amount for amount in column if amount > 0) for column in zip(*rooms, strict=True)))

    def take(self, seats: Iterable[tuple[int, Room, int]], sign: int = 1) -> None:
        for index, size, count in seats:
            room = self.rooms[index]
            for resource, amount in enumerate(size):
                room[resource] -= amount * count * sign

    def seat(self, size: Room, count: int, placement: Placement) -> Seats:
        """Takes room for as many of these pods as fit."""
        seats: Seats = []
        cpu, memory, gpus, _ = size
        for index in self.suited(placement):
            room = self.rooms[index]
            if room[0] < cpu or (gpus and room[2] < gpus) or room[1] < memory or room[3] < 1:
                continue
            fitting = min(count, *(have // need for have, need in zip(room, size, strict=True) if need))
            seats.append((index, size, fitting))
            if not (count := count - fitting):
                break
        self.take(seats)
        return seats

    def seat_all(self, groups: Sequence[Group], placement: Placement) -> Seats | None:
        """Takes room for all of the pods, or for none."""
        largest = sorted(groups, key=lambda group: (group[0].gpus, *group[0]), reverse=True)
        for order in (largest, largest[::-1])[: len(groups)]:
            seats = [seat for size, count in order for seat in self.seat(size, count, placement)]
            if sum(seat[2] for seat in seats) == sum(group[1] for group in groups):
                return seats
            self.take(seats, -1)
        return None
