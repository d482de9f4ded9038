"""Gathers the cluster's state whenever it changes, asks for a plan, and tells each job of a new answer."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable

from paddle_controller.jobs import stepping
from paddle_controller.jobs.members import PSERVER
from paddle_controller.jobs.sights import Sight
from paddle_controller.jobs.watching import JobWatcher, Record
from paddle_controller.limiting import LimitsWatcher
from paddle_controller.planning import admitting
from paddle_controller.planning.admitting import Cluster
from paddle_controller.planning.demands import Demand, Holding, Room, Verdict
from paddle_controller.planning.nodes import NodeWatcher
from paddle_core.jobs import Job
from paddle_core.kube.mirrors import Key

_MIN_PAUSE_SECONDS = 0.02
# Planning gets at most a fifth of the controller's time, however large the cluster.
_PAUSE_RATIO = 4


class Planner:
    def __init__(
        self,
        jobs: JobWatcher,
        nodes: NodeWatcher,
        limits: LimitsWatcher,
        is_tenant: Callable[[str], bool],
        patience_seconds: int,
    ) -> None:
        self.listeners: list[Callable[[Key], None]] = []
        self._jobs = jobs
        self._nodes = nodes
        self._limits = limits
        self._is_tenant = is_tenant
        self._patience_seconds = patience_seconds
        self._stirred = asyncio.Event()
        self._changed: set[Key] = set()
        self._demands: dict[Key, Demand] = {}
        self._holdings: dict[Key, Holding] = {}
        # Each is for one version of one job. A grant stands until the job takes it up, or changes.
        self._verdicts: dict[Key, tuple[object, Verdict]] = {}
        jobs.listeners.append(self.stir)
        nodes.listeners.append(self.stir)
        limits.listeners.append(self.stir)

    def stir(self, key: Key | None = None) -> None:
        if key:
            self._changed.add(key)
        self._stirred.set()

    def verdict(self, key: Key) -> Verdict | None:
        version, verdict = self._verdicts.get(key, (None, None))
        record = self._jobs.records.get(key)
        return verdict if record and version == _version(record) else None

    async def run(self) -> None:
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            began = time.process_time()
            self._plan()
            await asyncio.sleep(max(_MIN_PAUSE_SECONDS, (time.process_time() - began) * _PAUSE_RATIO))

    def _plan(self) -> None:
        while self._changed:
            self._survey(self._changed.pop())
        if not self._demands:
            return
        namespaces = {namespace for namespace, _ in self._demands}
        quotas = {name: self._quota(name) for name in namespaces if self._is_tenant(name)}
        cluster = Cluster(self._nodes.nodes(), quotas, list(self._holdings.values()))
        overdue = time.time() - self._patience_seconds - 1
        for key, verdict in admitting.plan(
            cluster, self._demands.values(), lambda one: one.since < overdue
        ).items():
            if verdict != self.verdict(key):
                self._verdicts[key] = _version(self._jobs.records[key]), verdict
                self._changed.add(key)
                for listener in self.listeners:
                    listener(key)

    def _quota(self, namespace: str) -> Room:
        quota = self._limits.current.of(namespace).quota
        return Room.of(quota.amounts, quota.pods).plus(self._nodes.by_namespace[namespace], -1)

    def _survey(self, key: Key) -> None:
        self._demands.pop(key, None)
        self._holdings.pop(key, None)
        record, verdict = self._jobs.records.get(key), self.verdict(key)
        sight = self._jobs.sight(key) if record else None
        if record and sight and sight.job and stepping.wants_room(sight):
            demand = _demand(key, sight.job, record.status.waiting_since or record.created)
            if verdict and verdict.trainers:
                self._holdings[key] = Holding(key, (), demand.groups, demand.placement)
            else:
                self._demands[key] = demand
            return
        self._verdicts.pop(key, None)
        if holding := self._holding(key, sight):
            self._holdings[key] = holding

    def _holding(self, key: Key, sight: Sight | None) -> Holding | None:
        """Its living pods, whoever owns them now, and the pods that its attempt has yet to make."""
        living = [pod for pod in self._jobs.pods.get(key, {}).values() if not pod.ended]
        bound = tuple((pod.node, pod.room) for pod in living if pod.node)
        unbound = Counter(pod.room for pod in living if not pod.node)
        if not (sight and sight.job):
            return Holding(key, bound) if bound else None
        if sight.status.current and not sight.attempt.started and not sight.attempt.ending:
            for member in sight.roster.members():
                if member not in sight.own:
                    role = sight.job.pserver if member.role == PSERVER else sight.job.trainer
                    unbound[Room.of(role.requests)] += 1
        return Holding(key, bound, tuple(unbound.items()), sight.job.placement) if bound or unbound else None


def _version(record: Record) -> object:
    metadata = record.item["metadata"]
    return metadata["uid"], metadata["generation"], record.status.attempt


def _demand(key: Key, job: Job, since: int) -> Demand:
    trainer, pserver = Room.of(job.trainer.requests), Room.of(job.pserver.requests)
    return Demand(key, since, trainer, job.min_trainers, pserver, job.pservers, job.placement)
