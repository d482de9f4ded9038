"""Stands in for the kube-scheduler and the nodes. Only CPU is scarce."""

import random
from dataclasses import dataclass, replace

from paddle_controller.jobs.members import PSERVER
from paddle_controller.jobs.pod_state import Pod

TICK = 0.5


@dataclass(frozen=True)
class Assumptions:
    """docs/benchmarks.md says where each comes from."""

    cores: tuple[int, ...] = (18,) * 87 + (17,) * 46
    # The part of every node that the cluster's own pods take.
    system: float = 0.0215
    start_seconds: tuple[float, float] = (3, 7)
    stop_seconds: tuple[float, float] = (3, 7)
    listen_seconds: float = 5
    bindings_a_second: int = 50


@dataclass(eq=False)
class Tenant:
    """A pod, and what is about to happen to it. `job` is empty for another workload's."""

    job: str
    pod: Pod
    extra: bool = False
    starts: float = 0
    listens: float = 0
    stops: float = 0


class Machines:
    def __init__(self, assumptions: Assumptions, seed: int) -> None:
        self.assumptions = assumptions
        self.capacity = {
            f"n{index}": int(cores * 1000 * (1 - assumptions.system))
            for index, cores in enumerate(assumptions.cores)
        }
        self.tenants: dict[str, Tenant] = {}
        self._free = dict(self.capacity)
        self._random = random.Random(seed)

    def delete(self, tenant: Tenant, now: float, *, preempted: bool = False) -> None:
        if not tenant.pod.node:
            del self.tenants[tenant.pod.uid]
        elif not tenant.stops:
            tenant.stops = now + self._random.uniform(*self.assumptions.stop_seconds)
            how = "was preempted" if preempted else "was deleted"
            tenant.pod = replace(tenant.pod, deadline=int(now) + 30, lost=how, preempted=preempted)

    def release(self, tenant: Tenant, peers: str, now: float) -> None:
        tenant.pod = replace(tenant.pod, peers=peers)
        if tenant.pod.member.role == PSERVER:
            tenant.listens = tenant.listens or now + self.assumptions.listen_seconds

    def advance(self, now: float) -> None:
        for uid, tenant in list(self.tenants.items()):
            if 0 < tenant.stops <= now:
                self._free[tenant.pod.node] += tenant.pod.room.millicores
                del self.tenants[uid]
            elif 0 < tenant.starts <= now and not tenant.pod.running and not tenant.stops:
                tenant.pod = replace(tenant.pod, running=True, address="10.0.0.1")
            elif 0 < tenant.listens <= now and not tenant.pod.listening:
                tenant.pod = replace(tenant.pod, listening=True)
        self._schedule(now)

    def _schedule(self, now: float) -> None:
        """By priority, then age; onto the emptiest node; and not into room that is promised to another."""
        waiting = sorted(
            (one for one in self.tenants.values() if not one.pod.node), key=lambda one: one.extra
        )
        promised = dict.fromkeys(self._free, 0)
        for one in waiting:
            if one.pod.nominated:
                promised[one.pod.nominated] += one.pod.room.millicores
        budget = int(self.assumptions.bindings_a_second * TICK)
        for one in waiting:
            need, nominated = one.pod.room.millicores, one.pod.nominated
            if nominated:
                promised[nominated] -= need
            fitting = [node for node, free in self._free.items() if free - promised[node] >= need]
            if fitting:
                emptiest = max(fitting, key=lambda node: self._free[node] / self.capacity[node])
                node = nominated if nominated in fitting else emptiest
                self._free[node] -= need
                one.pod = replace(one.pod, node=node, nominated="", stuck=False)
                one.starts = now + self._random.uniform(*self.assumptions.start_seconds)
                budget -= 1
            elif nominated:
                promised[nominated] += need
            else:
                node = "" if one.extra else self._preempt(need, promised, now)
                one.pod = replace(one.pod, nominated=node, stuck=not node)
                if node:
                    promised[node] += need
                    budget -= 1
            if not budget:
                return

    def _preempt(self, need: int, promised: dict[str, int], now: float) -> str:
        """Clears the node that has the fewest victims, and of those the youngest, whatever their ranks."""
        extras: dict[str, list[Tenant]] = {}
        for one in self.tenants.values():
            if one.extra and one.pod.node:
                extras.setdefault(one.pod.node, []).append(one)
        offers = []
        for node, residents in extras.items():
            room, victims = self._free[node] - promised[node], []
            for one in sorted(residents, key=lambda one: -one.starts):
                if room < need:
                    room += one.pod.room.millicores
                    victims.append(one)
            if victims and room >= need:
                offers.append((len(victims), -victims[-1].starts, node, victims))
        if not offers:
            return ""
        *_, node, victims = min(offers)
        for victim in victims:
            self.delete(victim, now, preempted=True)
        return node
