"""Lets waiting jobs in, oldest first, each with its whole minimum or not at all. No I/O.

Extras count for nothing here: those in the way are taken back, and the job starts once they have stopped.
A younger job may pass one that does not fit, until that one has waited out its patience. From then on
nothing younger gets what it is short of. A job that could not run even on an idle cluster holds nothing back.
"""

from paddle_controller.planning import explaining, reclaiming
from paddle_controller.planning.demands import Cluster, Demand, Group, Room, Verdict
from paddle_controller.planning.ledgers import Ledger
from paddle_controller.planning.packing import Seats, fits
from paddle_core.jobs import Placement

Shape = tuple[tuple[Group, ...], Placement]


class Door:
    def __init__(self, cluster: Cluster, ledger: Ledger) -> None:
        self._cluster = cluster
        self._ledger = ledger
        # The resources that overdue jobs are short of: in a namespace's quota, and on a set of nodes.
        self._held_quota: dict[str, set[int]] = {}
        self._held_nodes: dict[Placement, set[int]] = {}
        # Many jobs have one shape, and the firm room only shrinks.
        self._hopeless: dict[Shape, Verdict | None] = {}
        self._crowded: dict[Shape, tuple[Verdict, list[int]]] = {}

    def judge(self, demand: Demand, overdue: bool) -> Verdict:
        ledger = self._ledger
        namespace, need, shape = demand.key[0], demand.total, (demand.groups, demand.placement)
        if (quota := self._cluster.quotas.get(namespace)) is None:
            return explaining.NO_TENANT
        if quota.lacks(need):
            return explaining.over_quota(need, quota)
        if hopeless := self._never_fits(demand, shape):
            return hopeless
        left = Room(*ledger.quotas[namespace].firm)
        if short := left.lacks(need):
            if overdue:
                self._held_quota.setdefault(namespace, set()).update(short)
            return explaining.quota_in_use(need, quota, left)
        if any(need[index] for index in self._held_quota.get(namespace, ())):
            return explaining.BEHIND

        proof = None if shape in self._crowded else ledger.firm.seat_all(*shape)
        if proof is None:
            verdict, short = self._no_room(demand, shape)
            if overdue:
                self._held_nodes.setdefault(demand.placement, set()).update(short)
                # Only against other minimums: extras may use the quota until the nodes have room.
                ledger.quotas[namespace].firm[:] = left.plus(need, -1)
            return verdict
        if self._would_delay_another(demand):
            ledger.firm.take(proof, -1)
            return explaining.BEHIND
        return self._let_in(demand, proof)

    def _let_in(self, demand: Demand, proof: Seats) -> Verdict:
        ledger, namespace = self._ledger, demand.key[0]
        within_quota = fits(ledger.quotas[namespace].now, demand.total)
        ledger.spend(namespace, demand.total)
        reclaiming.free_quota(ledger, namespace, explaining.FOR_A_MINIMUM)
        seats = ledger.now.seat_all(demand.groups, demand.placement)
        if seats is None:
            reclaiming.seat(ledger, demand.groups, demand.placement, proof, explaining.FOR_A_MINIMUM)
            return explaining.MAKING_ROOM
        ledger.firm.take(proof, -1)
        ledger.firm.take(seats)
        ledger.soon.take(seats)
        if not within_quota:
            return explaining.MAKING_ROOM
        nodes = self._cluster.nodes
        named = tuple((nodes[index].name, size) for index, size, count in seats for _ in range(count))
        return Verdict(demand.trainers, seats=named)

    def _never_fits(self, demand: Demand, shape: Shape) -> Verdict | None:
        if shape not in self._hopeless:
            idle = self._ledger.idle
            if (seats := idle.seat_all(*shape)) is None:
                count = len(self._cluster.nodes)
                self._hopeless[shape] = explaining.no_room(demand, idle, idle=True, nodes=count)
            else:
                idle.take(seats, -1)
                self._hopeless[shape] = None
        return self._hopeless[shape]

    def _no_room(self, demand: Demand, shape: Shape) -> tuple[Verdict, list[int]]:
        if shape not in self._crowded:
            firm = self._ledger.firm
            verdict = explaining.no_room(demand, firm, idle=False, nodes=len(self._cluster.nodes))
            # When the total would do, the room is in the wrong places, and any pod may be in the way.
            short = firm.total(demand.placement).lacks(demand.total) or list(range(len(Room._fields)))
            self._crowded[shape] = verdict, short
        return self._crowded[shape]

    def _would_delay_another(self, demand: Demand) -> bool:
        """The scheduler may put a pod on any node that suits it, so sharing one is enough."""
        need, suited = demand.total, self._ledger.firm.suited
        return any(
            any(need[index] for index in short)
            and not set(suited(placement)).isdisjoint(suited(demand.placement))
            for placement, short in self._held_nodes.items()
        )
