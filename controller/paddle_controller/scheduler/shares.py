"""What each namespace's minimums hold during a cycle, measured against its weight and its guarantee.

Extras are left out, since they make way for any minimum.
"""

from collections import Counter, defaultdict
from functools import cache

from paddle_controller.scheduler.model import PODS, Cluster, Resources, Share
from paddle_controller.scheduler.tally import Tally

_DEFAULT_SHARE = Share()


class Shares:
    def __init__(self, cluster: Cluster) -> None:
        self._shares = cluster.shares
        self._total = Tally(Resources())
        for node in cluster.nodes:
            self._total.add(node.capacity, 1)
        self._held: dict[str, Tally] = defaultdict(lambda: Tally(Resources()))
        # The part of `_held` that is not preemptible.
        self._pinned: dict[str, Tally] = defaultdict(lambda: Tally(Resources()))
        # Each guarantee, as far as the quota allows it. A namespace that has none is left out.
        self.guarantees: dict[str, dict[str, int]] = {}
        # The sum of the guarantees, and of what is pinned beyond them. Both are by resource.
        self._guaranteed, self._pinned_beyond = Counter[str](), Counter[str]()
        for namespace, share in cluster.shares.items():
            quota = Tally(cluster.quotas.get(namespace, Resources()), is_quota=True)
            capped = {name: min(amount, quota.amount(name)) for name, amount in share.guaranteed.items()}
            if guarantee := {name: amount for name, amount in capped.items() if amount > 0}:
                self.guarantees[namespace] = guarantee
                self._guaranteed.update(guarantee)
        # The dominant share of some resources.
        self.size_of = cache(self._total.dominant_share)
        for job in cluster.admitted_jobs:
            self.add(job.key[0], job.total, preemptible=job.preemptible)

    def add(self, namespace: str, minimum: Resources, count: int = 1, *, preemptible: bool = True) -> None:
        """Count a job's minimum as held, or with a `count` of -1 as given back."""
        self._held[namespace].add(minimum, count)
        if not preemptible:
            for name in self._guaranteed:
                self._pinned_beyond[name] += self._beyond_guarantee(namespace, name, minimum.amount(name))
            self._pinned[namespace].add(minimum, count)

    def weight(self, namespace: str) -> float:
        return self._shares.get(namespace, _DEFAULT_SHARE).weight

    def rank(self, namespace: str, change: Resources | None = None, count: int = 1) -> float:
        """The weighted use, now and lately, after an optional change. The lowest has the next turn."""
        held, share = self._held[namespace], self._shares.get(namespace, _DEFAULT_SHARE)
        if change:
            held = held.copy()
            held.add(change, count)
        return (self._total.dominant_share(held) + share.recent_use) / share.weight

    def unused_guarantee(self, namespace: str) -> dict[str, int]:
        """What is left of each guaranteed resource. It is negative where the namespace borrows."""
        held = self._held[namespace]
        return {
            name: amount - held.amount(name) for name, amount in self.guarantees.get(namespace, {}).items()
        }

    def _unused_of(self, namespace: str, need: Resources) -> list[tuple[int, int]]:
        """Pair what is left of the guarantee with what is needed, for each resource that both list."""
        if namespace not in self.guarantees:
            return []
        unused = self.unused_guarantee(namespace)
        return [(unused[name], amount) for name, amount in need.items() if name in unused and name != PODS]

    def is_guaranteed(self, namespace: str, need: Resources) -> bool:
        """Whether a waiting job asks for something guaranteed, and for no more than is left of it."""
        pairs = self._unused_of(namespace, need)
        return bool(pairs) and all(amount <= unused for unused, amount in pairs)

    def is_borrowing(self, namespace: str, minimum: Resources, *, wholly: bool) -> bool:
        """Whether a running job lies outside its namespace's guarantee, wholly or at least in part."""
        pairs = self._unused_of(namespace, minimum)
        return not pairs or any(-unused >= (amount if wholly else 1) for unused, amount in pairs)

    def would_pin_a_guarantee(self, namespace: str, need: Resources) -> bool:
        """Whether a job that is not preemptible would hold what another namespace is guaranteed."""
        for name, guaranteed in self._guaranteed.items():
            beyond = self._beyond_guarantee(namespace, name, need.amount(name))
            if beyond and guaranteed + self._pinned_beyond[name] + beyond > self._total.amount(name):
                return True
        return False

    def always_pins_a_guarantee(self, namespace: str, need: Resources) -> bool:
        """Like `would_pin_a_guarantee`, on an idle cluster."""
        own = self.guarantees.get(namespace, {})
        return any(
            need.amount(name) - own.get(name, 0) > max(0, self._total.amount(name) - guaranteed)
            for name, guaranteed in self._guaranteed.items()
        )

    def list_guaranteed_in(self, need: Resources) -> list[str]:
        """List the resources of `need` of which any namespace has a guarantee."""
        return [name for name in self._guaranteed if need.amount(name)]

    def _beyond_guarantee(self, namespace: str, resource: str, amount: int) -> int:
        """How much of a further pinned amount the namespace's own guarantee would not cover."""
        guaranteed = self.guarantees.get(namespace, {}).get(resource, 0)
        return max(0, amount - max(0, guaranteed - self._pinned[namespace].amount(resource)))
