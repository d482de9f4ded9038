"""Runs a scheduling cycle whenever the cluster changes, and queues each job whose decision has changed."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from paddle_controller.jobs import scheduler_input, state_machine
from paddle_controller.jobs.job_informer import CachedJob, JobInformer
from paddle_controller.limits_informer import LimitsInformer
from paddle_controller.node_informer import NodeInformer
from paddle_controller.scheduler import cycle
from paddle_controller.scheduler.model import AdmittedJob, Cluster, Decision, PendingJob, Resources
from paddle_core.kube.informer import Key

_MIN_PAUSE_SECONDS = 0.02
# Planning gets at most a fifth of the controller's time, however large the cluster.
_PAUSE_RATIO = 4


class SchedulerLoop:
    def __init__(
        self,
        jobs: JobInformer,
        nodes: NodeInformer,
        limits: LimitsInformer,
        is_tenant: Callable[[str], bool],
        patience_seconds: int,
    ) -> None:
        self.listeners: list[Callable[[Key], None]] = []
        self._jobs = jobs
        self._nodes = nodes
        self._limits = limits
        self._is_tenant = is_tenant
        self._patience_seconds = patience_seconds
        self._wakeup = asyncio.Event()
        self._changed: set[Key] = set()
        self._pending_jobs: dict[Key, PendingJob] = {}
        self._admitted_jobs: dict[Key, AdmittedJob] = {}
        # Each is for one version of one job. A decision to start or resize holds until the job acts on it.
        self._decisions: dict[Key, tuple[object, Decision]] = {}
        jobs.listeners.append(self.notify)
        nodes.listeners.append(self.notify)
        limits.listeners.append(self.notify)

    def notify(self, key: Key | None = None) -> None:
        if key:
            self._changed.add(key)
        self._wakeup.set()

    def decision(self, key: Key) -> Decision | None:
        version, decision = self._decisions.get(key, (None, None))
        record = self._jobs.records.get(key)
        return decision if record and version == _version(record) else None

    async def run(self) -> None:
        while True:
            await self._wakeup.wait()
            self._wakeup.clear()
            began = time.process_time()
            self._plan()
            await asyncio.sleep(max(_MIN_PAUSE_SECONDS, (time.process_time() - began) * _PAUSE_RATIO))

    def _plan(self) -> None:
        while self._changed:
            self._refresh_job(self._changed.pop())
        admitted_jobs = list(self._admitted_jobs.values())
        asking = [*self._pending_jobs, *(one.key for one in admitted_jobs if one.elastic_range)]
        if not asking:
            return
        quotas = {name: self._quota(name) for name in {key[0] for key in asking} if self._is_tenant(name)}
        cluster = Cluster(self._nodes.nodes(), quotas, admitted_jobs, list(self._nodes.foreign_pods.values()))
        overdue = time.time() - self._patience_seconds - 1
        decisions = cycle.plan(cluster, self._pending_jobs.values(), lambda one: one.since < overdue)
        for key, decision in decisions.items():
            if decision != self.decision(key) and not self._is_order(key):
                self._decisions[key] = _version(self._jobs.records[key]), decision
                self._changed.add(key)
                for listener in self.listeners:
                    listener(key)

    def _quota(self, namespace: str) -> Resources:
        quota = self._limits.current.of(namespace).quota
        return Resources.of(quota.amounts, quota.pods).plus(self._nodes.by_namespace[namespace], -1)

    def _is_order(self, key: Key) -> bool:
        """Whether the job's decision tells it to start or to change size."""
        if not (decision := self.decision(key)):
            return False
        current = self._jobs.records[key].status.current
        return decision.trainers != (current.trainers if current else 0)

    def _refresh_job(self, key: Key) -> None:
        self._pending_jobs.pop(key, None)
        self._admitted_jobs.pop(key, None)
        if not (record := self._jobs.records.get(key)):
            admitted_job = scheduler_input.build_orphans(key, list(self._jobs.pods.get(key, {}).values()))
        else:
            observed = self._jobs.observed(key)
            if not observed.status.current and not state_machine.is_schedulable(observed):
                self._decisions.pop(key, None)
            if self._is_order(key):
                # The job may be writing its answer at this moment, so it counts as given.
                observed = replace(
                    observed,
                    status=state_machine.next_step(replace(observed, decision=self.decision(key))).status,
                )
            if observed.job and state_machine.is_schedulable(observed):
                since = record.status.waiting_since or record.created
                self._pending_jobs[key] = scheduler_input.build_pending_job(
                    key, observed.job, observed.status, since
                )
            admitted_job = scheduler_input.build_admitted_job(key, observed)
        if admitted_job:
            self._admitted_jobs[key] = admitted_job
        if not (
            key in self._pending_jobs or (admitted_job and admitted_job.elastic_range) or self._is_order(key)
        ):
            self._decisions.pop(key, None)


def _version(record: CachedJob) -> object:
    metadata, current = record.item["metadata"], record.status.current
    size = current and (
        current.trainers,
        current.vacant,
        current.held_until,
        current.succeeded,
        current.ending,
    )
    return metadata["uid"], metadata["generation"], record.status.attempt, size
