"""Gathers the cluster's state whenever it changes, asks for a plan, and tells each job of a new answer."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from paddle_controller.jobs import stepping
from paddle_controller.jobs.watching import JobWatcher, Record
from paddle_controller.limiting import LimitsWatcher
from paddle_controller.planning import claiming, deciding
from paddle_controller.planning.demands import Cluster, Demand, Holding, Room, Verdict
from paddle_controller.planning.nodes import NodeWatcher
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
        # Each is for one version of one job. An order stands until the job takes it up, or changes.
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
        holdings = list(self._holdings.values())
        asking = [*self._demands, *(one.key for one in holdings if one.span)]
        if not asking:
            return
        quotas = {name: self._quota(name) for name in {key[0] for key in asking} if self._is_tenant(name)}
        cluster = Cluster(self._nodes.nodes(), quotas, holdings, list(self._nodes.rivals.values()))
        overdue = time.time() - self._patience_seconds - 1
        verdicts = deciding.plan(cluster, self._demands.values(), lambda one: one.since < overdue)
        for key, verdict in verdicts.items():
            if verdict != self.verdict(key) and not self._is_order(key):
                self._verdicts[key] = _version(self._jobs.records[key]), verdict
                self._changed.add(key)
                for listener in self.listeners:
                    listener(key)

    def _quota(self, namespace: str) -> Room:
        quota = self._limits.current.of(namespace).quota
        return Room.of(quota.amounts, quota.pods).plus(self._nodes.by_namespace[namespace], -1)

    def _is_order(self, key: Key) -> bool:
        """Whether the job's verdict tells it to start or to change size."""
        if not (verdict := self.verdict(key)):
            return False
        current = self._jobs.records[key].status.current
        return verdict.trainers != (current.trainers if current else 0)

    def _survey(self, key: Key) -> None:
        self._demands.pop(key, None)
        self._holdings.pop(key, None)
        if not (record := self._jobs.records.get(key)):
            holding = claiming.orphans(key, list(self._jobs.pods.get(key, {}).values()))
        else:
            sight = self._jobs.sight(key)
            if not sight.status.current and not stepping.wants_room(sight):
                self._verdicts.pop(key, None)
            if self._is_order(key):
                # The job may be writing its answer at this moment, so it counts as given.
                sight = replace(sight, status=stepping.step(replace(sight, verdict=self.verdict(key))).status)
            if sight.job and stepping.wants_room(sight):
                since = record.status.waiting_since or record.created
                self._demands[key] = claiming.demand(key, sight.job, sight.status, since)
            holding = claiming.holding(key, sight)
        if holding:
            self._holdings[key] = holding
        if not (key in self._demands or (holding and holding.span) or self._is_order(key)):
            self._verdicts.pop(key, None)


def _version(record: Record) -> object:
    metadata, current = record.item["metadata"], record.status.current
    size = current and (
        current.trainers,
        current.vacant,
        current.held_until,
        current.succeeded,
        current.ending,
    )
    return metadata["uid"], metadata["generation"], record.status.attempt, size
