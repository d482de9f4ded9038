"""The books of one plan: what is left on each node and in each quota, and who has which extras.

Room is counted three ways. `firm` is what would be left with no extra anywhere, `soon` is what will be left
once the pods that are stopping have gone, and `now` is what a new pod would find.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from paddle_controller.planning.demands import Cluster, Holding, Room, Span
from paddle_controller.planning.packing import Floor, Seats, add
from paddle_core.jobs import Placement
from paddle_core.kube.mirrors import Key

# In place of a node's index: on a node that takes no new pods, and on none yet.
ELSEWHERE, UNBOUND = -1, -2
# Shares are whole numbers, so that giving and taking back leaves no rounding behind.
_WHOLE_CLUSTER = 2**48


@dataclass(eq=False, slots=True)
class Stretch:
    """One job's extras, as the plan changes them."""

    key: Key
    span: Span
    placement: Placement
    # One trainer's part of the cluster's CPU, memory and GPUs, and the largest of the three.
    weights: Room
    unit: int
    # The trainers that are not extras.
    base: int
    grows: bool
    # It has no pods yet, so any size is as good as another.
    new: bool = False
    # The node of each extra. The first `real` exist already, and the plan has added the rest.
    nodes: list[int] = field(default_factory=list)
    real: int = 0
    # The positions of added extras whose room is not free yet.
    late: set[int] = field(default_factory=set)
    cause: str = ""

    @property
    def share(self) -> int:
        return self.unit * len(self.nodes)

    @property
    def wants_more(self) -> bool:
        return self.grows and self.base + len(self.nodes) < self.span.most


@dataclass(slots=True)
class Quota:
    firm: list[int]
    soon: list[int]
    now: list[int]


class _Ranking:
    """Names in the order of their shares, largest first."""

    def __init__(self) -> None:
        self.order: list[tuple[int, str]] = []
        self._shares: dict[str, int] = {}

    def set(self, name: str, share: int) -> None:
        if old := self._shares.get(name):
            del self.order[bisect_left(self.order, (-old, name))]
        self._shares[name] = share
        if share:
            insort(self.order, (-share, name))


class Ledger:
    def __init__(self, cluster: Cluster) -> None:
        self.idle = Floor(cluster.nodes)
        self.firm, self.soon, self.now = self.idle.copy(), self.idle.copy(), self.idle.copy()
        # A namespace that is no tenant's has nothing to spend.
        self.quotas: dict[str, Quota] = defaultdict(lambda: Quota([0] * 4, [0] * 4, [0] * 4))
        self.quotas |= {name: Quota([*one], [*one], [*one]) for name, one in cluster.quotas.items()}
        self.stretches: dict[Key, Stretch] = {}
        # The extras on each node, by job and position.
        self.residents: list[list[tuple[Stretch, int]]] = [[] for _ in cluster.nodes]
        # The weights of each namespace's extras, added up.
        self.usage: dict[str, list[int]] = defaultdict(lambda: [0] * 4)
        self._total = [sum(max(0, node.capacity[i]) for node in cluster.nodes) for i in range(3)]
        self._indexes = {node.name: index for index, node in enumerate(cluster.nodes)}
        self._namespaces = _Ranking()
        self._jobs: dict[str, _Ranking] = defaultdict(_Ranking)
        self._unranked: set[Stretch] = set()
        for holding in sorted(cluster.holdings, key=lambda one: one.key):
            self._enter(holding)

    def _enter(self, holding: Holding) -> None:
        namespace = holding.key[0]
        for node, size in holding.bound:
            self.spend(namespace, size)
            if node in self._indexes:
                self.settle([(self._indexes[node], size, 1)])
        for size, count in holding.unbound:
            self.spend(namespace, size, count)
        for node, size in holding.leaving:
            add(self.quotas[namespace].now, size, -1)
            if node in self._indexes:
                add(self.now.rooms[self._indexes[node]], size, -1)
        if span := holding.span:
            stretch = self.open(holding.key, span, holding.placement)
            for node in span.extras:
                self.push(stretch, self._indexes.get(node, ELSEWHERE) if node else UNBOUND)
            stretch.real = len(span.extras)

    def open(self, key: Key, span: Span, placement: Placement) -> Stretch:
        parts = zip(span.trainer, self._total, strict=False)
        weights = Room(*(amount * _WHOLE_CLUSTER // total if total else 0 for amount, total in parts))
        base = span.trainers - len(span.extras)
        self.stretches[key] = Stretch(key, span, placement, weights, max(1, *weights), base, span.grows)
        return self.stretches[key]

    def spend(self, namespace: str, size: Room, count: int = 1) -> None:
        """Charges pods that are no extras to the quota."""
        quota = self.quotas[namespace]
        for left in (quota.firm, quota.soon, quota.now):
            add(left, size, -count)

    def settle(self, seats: Seats) -> None:
        """Charges pods that are no extras to their nodes."""
        for floor in (self.firm, self.soon, self.now):
            floor.take(seats)

    def push(self, stretch: Stretch, node: int) -> None:
        stretch.nodes.append(UNBOUND)
        self.place(stretch, len(stretch.nodes) - 1, node)
        namespace, size = stretch.key[0], stretch.span.trainer
        quota = self.quotas[namespace]
        add(quota.soon, size, -1)
        add(quota.now, size, -1)
        add(self.usage[namespace], stretch.weights, 1)
        self._unranked.add(stretch)

    def place(self, stretch: Stretch, position: int, node: int) -> None:
        stretch.nodes[position] = node
        if node >= 0:
            add(self.soon.rooms[node], stretch.span.trainer, -1)
            add(self.now.rooms[node], stretch.span.trainer, -1)
            self.residents[node].append((stretch, position))

    def cut(self, stretch: Stretch, keep: int, cause: str) -> None:
        """Leaves the job its first `keep` extras."""
        namespace, size = stretch.key[0], stretch.span.trainer
        quota = self.quotas[namespace]
        while len(stretch.nodes) > keep:
            node = stretch.nodes.pop()
            position = len(stretch.nodes)
            add(quota.soon, size, 1)
            add(self.usage[namespace], stretch.weights, -1)
            if node >= 0:
                add(self.soon.rooms[node], size, 1)
                self.residents[node].remove((stretch, position))
            if position < stretch.real:
                # Growing again in this plan would keep the very pod whose room was promised.
                stretch.real, stretch.grows, stretch.cause = position, False, cause
                continue
            stretch.late.discard(position)
            add(quota.now, size, 1)
            add(self.now.rooms[node], size, 1)
        self._unranked.add(stretch)

    def share(self, namespace: str) -> int:
        """The dominant share: the largest part that its extras have of any one resource."""
        return max(self.usage[namespace])

    def richest(self, above: int = 0) -> Iterator[Stretch]:
        """The jobs with extras, of the namespaces whose share is over `above`. Any change ends the order."""
        self._rank()
        for share, namespace in self._namespaces.order:
            if -share <= above:
                return
            for _, name in self._jobs[namespace].order:
                yield self.stretches[namespace, name]

    def richest_of(self, namespace: str) -> Iterator[Stretch]:
        self._rank()
        return (self.stretches[namespace, name] for _, name in self._jobs[namespace].order)

    def _rank(self) -> None:
        while self._unranked:
            stretch = self._unranked.pop()
            namespace, name = stretch.key
            self._jobs[namespace].set(name, stretch.share)
            self._namespaces.set(namespace, self.share(namespace))
