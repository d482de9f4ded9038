"""Stands in for the kube-scheduler and the nodes. Only CPU is scarce."""

import random
from dataclasses import dataclass, replace

from paddle_controller.jobs.pod_state import PSERVER, PodState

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
class SimulatedPod:
    """A pod, and what is about to happen to it. `job` is empty for another workload's."""

    job: str
    pod: PodState
    extra: bool = False
    starts_at: float = 0
    listens_at: float = 0
    stops_at: float = 0


class SimulatedCluster:
    def __init__(self, assumptions: Assumptions, seed: int) -> None:
        self.assumptions = assumptions
        self.capacity = {
            f"n{index}": int(cores * 1000 * (1 - assumptions.system))
            for index, cores in enumerate(assumptions.cores)
        }
        self.pods: dict[str, SimulatedPod] = {}
        self._free = dict(self.capacity)
        self._random = random.Random(seed)

    def delete(self, simulated: SimulatedPod, now: float, *, preempted: bool = False) -> None:
        if not simulated.pod.node:
            del self.pods[simulated.pod.uid]
        elif not simulated.stops_at:
            simulated.stops_at = now + self._random.uniform(*self.assumptions.stop_seconds)
            how = "was preempted" if preempted else "was deleted"
            simulated.pod = replace(simulated.pod, deletion_time=int(now) + 30, loss=how, preempted=preempted)

    def release(self, simulated: SimulatedPod, peers: str, now: float) -> None:
        simulated.pod = replace(simulated.pod, peers=peers)
        if simulated.pod.member.role == PSERVER:
            simulated.listens_at = simulated.listens_at or now + self.assumptions.listen_seconds

    def advance(self, now: float) -> None:
        for uid, simulated in list(self.pods.items()):
            if 0 < simulated.stops_at <= now:
                self._free[simulated.pod.node] += simulated.pod.requests.millicores
                del self.pods[uid]
            elif 0 < simulated.starts_at <= now and not simulated.pod.running and not simulated.stops_at:
                simulated.pod = replace(simulated.pod, running=True, ip="10.0.0.1")
            elif 0 < simulated.listens_at <= now and not simulated.pod.listening:
                simulated.pod = replace(simulated.pod, listening=True)
        self._schedule(now)

    def _schedule(self, now: float) -> None:
        """By priority, then age; onto the emptiest node; and not into room that is promised to another."""
        waiting = sorted(
            (simulated for simulated in self.pods.values() if not simulated.pod.node),
            key=lambda simulated: simulated.extra,
        )
        promised = dict.fromkeys(self._free, 0)
        for simulated in waiting:
            if simulated.pod.nominated_node:
                promised[simulated.pod.nominated_node] += simulated.pod.requests.millicores
        budget = int(self.assumptions.bindings_a_second * TICK)
        for simulated in waiting:
            need, nominated = simulated.pod.requests.millicores, simulated.pod.nominated_node
            if nominated:
                promised[nominated] -= need
            fitting = [node for node, free in self._free.items() if free - promised[node] >= need]
            if fitting:
                emptiest = max(fitting, key=lambda node: self._free[node] / self.capacity[node])
                node = nominated if nominated in fitting else emptiest
                self._free[node] -= need
                simulated.pod = replace(simulated.pod, node=node, nominated_node="", unschedulable=False)
                simulated.starts_at = now + self._random.uniform(*self.assumptions.start_seconds)
                budget -= 1
            elif nominated:
                promised[nominated] += need
            else:
                node = "" if simulated.extra else self._preempt(need, promised, now)
                simulated.pod = replace(simulated.pod, nominated_node=node, unschedulable=not node)
                if node:
                    promised[node] += need
                    budget -= 1
            if not budget:
                return

    def _preempt(self, need: int, promised: dict[str, int], now: float) -> str:
        """Clears the node that has the fewest victims, and of those the youngest, whatever their ranks."""
        extras: dict[str, list[SimulatedPod]] = {}
        for simulated in self.pods.values():
            if simulated.extra and simulated.pod.node:
                extras.setdefault(simulated.pod.node, []).append(simulated)
        offers = []
        for node, residents in extras.items():
            room, victims = self._free[node] - promised[node], []
            for simulated in sorted(residents, key=lambda simulated: -simulated.starts_at):
                if room < need:
                    room += simulated.pod.requests.millicores
                    victims.append(simulated)
            if victims and room >= need:
                offers.append((len(victims), -victims[-1].starts_at, node, victims))
        if not offers:
            return ""
        *_, node, victims = min(offers)
        for victim in victims:
            self.delete(victim, now, preempted=True)
        return node
