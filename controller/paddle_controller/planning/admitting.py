"""Lets waiting jobs in, oldest first, each with its whole minimum or not at all. No I/O.

A younger job may pass one that does not fit, until that one has waited out its patience. From then on
nothing younger gets what it is short of. A job that could not run even on an idle cluster holds nothing back.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from paddle_controller.planning import explaining
from paddle_controller.planning.demands import Demand, Group, Holding, Node, Room, Verdict
from paddle_controller.planning.packing import Floor
from paddle_core.jobs import Placement
from paddle_core.kube.mirrors import Key

Shape = tuple[tuple[Group, ...], Placement]


@dataclass(frozen=True)
class Cluster:
    nodes: Sequence[Node]
    # By namespace, less what pods other than ours take. A namespace that is no tenant's has none.
    quotas: Mapping[str, Room]
    holdings: Sequence[Holding] = ()


def plan(
    cluster: Cluster, demands: Iterable[Demand], overdue: Callable[[Demand], bool]
) -> dict[Key, Verdict]:
    ledger = _Ledger(cluster)
    ordered = sorted(demands, key=lambda demand: (demand.since, demand.key))
    return {demand.key: ledger.judge(demand, overdue(demand)) for demand in ordered}


class _Ledger:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._idle, self._free = Floor(cluster.nodes), Floor(cluster.nodes)
        self._left = dict(cluster.quotas)
        # The resources that overdue jobs are short of: in a namespace's quota, and on a set of nodes.
        self._held_quota: dict[str, set[int]] = {}
        self._held_nodes: dict[Placement, set[int]] = {}
        # Many jobs have one shape, and the free room only shrinks.
        self._hopeless: dict[Shape, Verdict | None] = {}
        self._crowded: dict[Shape, tuple[Verdict, list[int]]] = {}
        indexes = {node.name: index for index, node in enumerate(cluster.nodes)}
        for holding in cluster.holdings:
            self._free.take((indexes[node], size, 1) for node, size in holding.bound if node in indexes)
            self._spend(holding.key[0], [*((size, 1) for _, size in holding.bound), *holding.unbound])
        for holding in cluster.holdings:
            for size, count in holding.unbound:
                self._free.seat(size, count, holding.placement)

    def judge(self, demand: Demand, overdue: bool) -> Verdict:
        namespace, need, shape = demand.key[0], demand.total, (demand.groups, demand.placement)
        if (quota := self._cluster.quotas.get(namespace)) is None:
            return explaining.NO_TENANT
        if quota.lacks(need):
            return explaining.over_quota(need, quota)
        if hopeless := self._never_fits(demand, shape):
            return hopeless
        if short := self._left[namespace].lacks(need):
            if overdue:
                self._held_quota.setdefault(namespace, set()).update(short)
            return explaining.quota_in_use(need, quota, self._left[namespace])
        if any(need[index] for index in self._held_quota.get(namespace, ())):
            return explaining.BEHIND

        seats = None if shape in self._crowded else self._free.seat_all(*shape)
        if seats is None:
            verdict, short = self._no_room(demand, shape)
            if overdue:
                self._held_nodes.setdefault(demand.placement, set()).update(short)
                self._spend(namespace, demand.groups)
            return verdict
        if self._would_delay_another(demand):
            self._free.take(seats, -1)
            return explaining.BEHIND
        self._spend(namespace, demand.groups)
        return Verdict(demand.trainers)

    def _spend(self, namespace: str, groups: Iterable[Group]) -> None:
        for size, count in groups if namespace in self._left else ():
            self._left[namespace] = self._left[namespace].plus(size, -count)

    def _never_fits(self, demand: Demand, shape: Shape) -> Verdict | None:
        if shape not in self._hopeless:
            if (seats := self._idle.seat_all(*shape)) is None:
                count = len(self._cluster.nodes)
                self._hopeless[shape] = explaining.no_room(demand, self._idle, idle=True, nodes=count)
            else:
                self._idle.take(seats, -1)
                self._hopeless[shape] = None
        return self._hopeless[shape]

    def _no_room(self, demand: Demand, shape: Shape) -> tuple[Verdict, list[int]]:
        if shape not in self._crowded:
            verdict = explaining.no_room(demand, self._free, idle=False, nodes=len(self._cluster.nodes))
            # When the total would do, the room is in the wrong places, and any pod may be in the way.
            short = self._free.total(demand.placement).lacks(demand.total) or list(range(len(Room._fields)))
            self._crowded[shape] = verdict, short
        return self._crowded[shape]

    def _would_delay_another(self, demand: Demand) -> bool:
        """The scheduler may put a pod on any node that suits it, so sharing one is enough."""
        need, suited = demand.total, self._free.suited(demand.placement)
        return any(
            any(need[index] for index in short) and not set(self._free.suited(placement)).isdisjoint(suited)
            for placement, short in self._held_nodes.items()
        )
