"""A running total of resources, which a scheduling cycle changes in place.

The usual resources are attributes, and the code for them is unrolled, because a large cycle does millions
of these sums.
"""

from paddle_controller.scheduler.model import FIELDS, Resources

_UNLIMITED = 2**62


class Tally:
    __slots__ = ("_unlisted", "gpus", "memory", "millicores", "others", "pods")

    def __init__(self, start: Resources, *, is_quota: bool = False) -> None:
        """A node has none of a resource that it does not list. A quota sets no limit on one."""
        self.millicores, self.memory, self.gpus, self.pods = (
            start.millicores,
            start.memory,
            start.gpus,
            start.pods,
        )
        self.others = dict(start.others)
        self._unlisted = _UNLIMITED if is_quota else 0

    def copy(self) -> "Tally":
        clone = Tally(Resources(self.millicores, self.memory, self.gpus, self.pods))
        clone.others, clone._unlisted = self.others.copy(), self._unlisted
        return clone

    def amount(self, resource: str) -> int:
        if field := FIELDS.get(resource):
            return int(getattr(self, field))
        return self.others.get(resource, self._unlisted)

    def add(self, size: Resources, count: int) -> None:
        self.millicores += size.millicores * count
        self.memory += size.memory * count
        self.gpus += size.gpus * count
        self.pods += size.pods * count
        for resource, amount in size.others:
            self.others[resource] = self.others.get(resource, self._unlisted) + amount * count

    def fits(self, size: Resources) -> bool:
        """Whether there is enough of each resource that `size` asks for."""
        millicores, memory, gpus, pods, others = size
        return (
            (self.millicores >= millicores or not millicores)
            and (self.memory >= memory or not memory)
            and (self.gpus >= gpus or not gpus)
            and self.pods >= pods
            and (not others or not self.lacks(size))
        )

    def lacks(self, size: Resources) -> list[str]:
        """List the resources of which there is less than `size` asks for."""
        return [resource for resource, amount in size.items() if amount > self.amount(resource)]

    def count_fitting(self, size: Resources) -> int:
        """How many pods of this size fit, given that one does."""
        millicores, memory, gpus, pods, others = size
        count = min(
            self.millicores // millicores if millicores else _UNLIMITED,
            self.memory // memory if memory else _UNLIMITED,
            self.gpus // gpus if gpus else _UNLIMITED,
            self.pods // pods if pods else _UNLIMITED,
        )
        for resource, amount in others:
            count = min(count, self.amount(resource) // amount)
        return count

    def dominant_share(self, held: "Resources | Tally") -> float:
        """The largest part that `held` is of any one resource of this total, pods aside."""
        largest = max(
            held.millicores / self.millicores if self.millicores > 0 else 0.0,
            held.memory / self.memory if self.memory > 0 else 0.0,
            held.gpus / self.gpus if self.gpus > 0 else 0.0,
        )
        for resource, whole in self.others.items():
            if whole > 0:
                largest = max(largest, held.amount(resource) / whole)
        return largest

    def overdrawn(self) -> list[str]:
        """List the resources of which more is taken than there is."""
        return [resource for resource in (*FIELDS, *self.others) if self.amount(resource) < 0]

    def largest(self) -> int:
        return max(self.millicores, self.memory, self.gpus, self.pods, *self.others.values())
