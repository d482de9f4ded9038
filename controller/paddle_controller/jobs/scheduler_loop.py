"""Runs a scheduling cycle whenever the cluster changes, and reports each job whose decision has changed."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from paddle_controller.base.settings import Settings
from paddle_controller.informers.limits_informer import LimitsInformer
from paddle_controller.informers.node_informer import NodeInformer
from paddle_controller.jobs import scheduler_input, state_machine
from paddle_controller.jobs.job_informer import JobInformer
from paddle_controller.scheduler import cycle
from paddle_controller.scheduler.model import (
    AdmittedJob,
    Cluster,
    Decision,
    JobKey,
    PendingJob,
    PlacedPod,
    Plan,
    Resources,
    Share,
    Timing,
)
from paddle_core.compute_resources import Amounts
from paddle_core.training_job import TrainingJob

_MIN_PAUSE_SECONDS = 0.02
# The pause after a cycle is this many times its length, so scheduling takes at most a fifth of the time.
_PAUSE_RATIO = 4
# A node with a broken device refuses pods and still looks ready, so packing would choose it again and again.
_AVOID_SECONDS = 600
_NOTHING = Amounts()


class SchedulerLoop:
    def __init__(
        self,
        jobs: JobInformer,
        nodes: NodeInformer,
        limits: LimitsInformer,
        is_tenant: Callable[[str], bool],
        list_tenants: Callable[[], Iterable[str]],
        settings: Settings,
    ) -> None:
        # Each listener is called with the key of a job whose decision has changed.
        self.listeners: list[Callable[[JobKey], None]] = []
        # This gives each namespace's decaying average of its dominant share.
        self.recent_use: Callable[[], Mapping[str, float]] = dict
        self.last_plan = Plan()
        self._jobs = jobs
        self._nodes = nodes
        self._limits = limits
        self._is_tenant = is_tenant
        self._list_tenants = list_tenants
        self._timing = Timing(min_run_seconds=settings.min_run_seconds)
        self._patience_seconds = settings.patience_seconds
        self._has_topology = bool(settings.topology_label)
        self._wakeup = asyncio.Event()
        self._changed_jobs: set[JobKey] = set()
        self._pending_jobs: dict[JobKey, PendingJob] = {}
        self._admitted_jobs: dict[JobKey, AdmittedJob] = {}
        # Each decision is for one version of a job. One to change it stands until the job acts on it.
        self._decisions: dict[JobKey, tuple[object, Decision]] = {}
        # The planned nodes of the pods that each job has yet to create. After a restart of the controller,
        # kube-scheduler places those pods by itself.
        self._planned_pods: dict[JobKey, list[PlacedPod]] = {}
        # Until when each node that has refused a pod is avoided.
        self._avoided_until: dict[str, float] = {}
        jobs.listeners.append(self.notify)
        nodes.listeners.append(self.notify)
        limits.listeners.append(self.notify)

    def notify(self, key: JobKey | None = None) -> None:
        """Ask for a cycle, because this job or the cluster has changed."""
        if key:
            self._changed_jobs.add(key)
        self._wakeup.set()

    def decision(self, key: JobKey) -> Decision | None:
        """The job's decision, unless it was made for an earlier version of the job."""
        version, decision = self._decisions.get(key, (None, None))
        cached = self._jobs.cache.get(key)
        return decision if cached and version == _scheduling_version(cached.job) else None

    def planned_node(self, key: JobKey, size: Resources) -> str:
        """The node to steer the job's next pod of this size to, or "" to leave it to kube-scheduler."""
        return next((node for node, planned in self._planned_pods.get(key, ()) if planned == size), "")

    def note_pod_created(self, key: JobKey, pod: PlacedPod) -> None:
        if pod in self._planned_pods.get(key, ()):
            self._planned_pods[key].remove(pod)

    def avoid_node(self, node: str) -> None:
        """For a while, plan pods on this node only if they fit on no other."""
        self._avoided_until[node] = time.monotonic() + _AVOID_SECONDS

    async def run(self) -> None:
        while True:
            replan_at = self.last_plan.replan_at
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None if replan_at is None else replan_at - time.time()):
                    await self._wakeup.wait()
            self._wakeup.clear()
            began = time.process_time()
            self._run_cycle()
            await asyncio.sleep(max(_MIN_PAUSE_SECONDS, (time.process_time() - began) * _PAUSE_RATIO))

    def _run_cycle(self) -> None:
        while self._changed_jobs:
            self._refresh_job(self._changed_jobs.pop())
        admitted_jobs = list(self._admitted_jobs.values())
        undecided = [*self._pending_jobs, *(job.key for job in admitted_jobs if job.elastic_range)]
        if not undecided:
            self.last_plan = Plan()
            return
        shares = self._build_shares()
        quotas = {namespace: self._quota_for_jobs(namespace) for namespace in shares}
        now = time.monotonic()
        avoided = self._avoided_until = {node: end for node, end in self._avoided_until.items() if end > now}
        nodes = [
            replace(node, is_avoided=True) if node.name in avoided else node for node in self._nodes.nodes()
        ]
        steers_all = self._has_topology or bool(avoided)
        foreign_pods = list(self._nodes.pending_pods.values())
        cluster = Cluster(
            nodes, quotas, admitted_jobs, foreign_pods, shares=shares, now=time.time(), timing=self._timing
        )
        overdue_before = cluster.now - self._patience_seconds - 1
        decisions = self.last_plan = cycle.plan(
            cluster, self._pending_jobs.values(), lambda job: job.waiting_since < overdue_before
        )
        for key, decision in decisions.items():
            if decision != self.decision(key) and not self._is_told_to_change(key):
                self._decisions[key] = _scheduling_version(self._jobs.cache[key].job), decision
                if steered := [pod for pod in decision.assignments if steers_all or pod[1].devices]:
                    self._planned_pods[key] = steered
                self._changed_jobs.add(key)
                for listener in self.listeners:
                    listener(key)

    def _build_shares(self) -> dict[str, Share]:
        """Describe each tenant that has a job or a guarantee. A guarantee holds while it is idle too."""
        limits, recent_use = self._limits.current, self.recent_use()
        with_jobs = {namespace for namespace, _ in (*self._pending_jobs, *self._admitted_jobs)}
        owners = (name for name in self._list_tenants() if limits.of(name).share.guaranteed != _NOTHING)
        shares = {}
        for name in sorted({*filter(self._is_tenant, with_jobs), *owners}):
            share = limits.of(name).share
            shares[name] = Share(share.weight, Resources.of(share.guaranteed, 0), recent_use.get(name, 0))
        return shares

    def _quota_for_jobs(self, namespace: str) -> Resources:
        quota = self._limits.current.of(namespace).quota
        taken = self._nodes.requests_by_namespace[namespace]
        others = tuple(
            (name, amount - taken.amount(name)) for name, amount in sorted(quota.resources.items())
        )
        return Resources.of(quota.amounts, quota.pods).plus(taken, -1)._replace(others=others)

    def _is_told_to_change(self, key: JobKey) -> bool:
        """Whether the job's decision tells it to start, to resize or to stop."""
        if not (decision := self.decision(key)):
            return False
        current = self._jobs.cache[key].job.status.current
        return decision.trainers != (current.trainers if current else 0)

    def _refresh_job(self, key: JobKey) -> None:
        """Rebuild the scheduler's input for one job, and drop its decision if it needs none."""
        self._pending_jobs.pop(key, None)
        self._admitted_jobs.pop(key, None)
        if not (cached := self._jobs.cache.get(key)):
            admitted = scheduler_input.build_orphans(key, self._jobs.pods.get(key, {}).values())
        else:
            observed = self._jobs.observe(key)
            if not observed.status.current and not state_machine.is_schedulable(observed):
                self._decisions.pop(key, None)
            if self._is_told_to_change(key):
                # The reconciler may be writing the new status at this moment, so count it as written.
                step = state_machine.next_step(replace(observed, decision=self.decision(key)))
                observed = replace(observed, status=step.status)
            if observed.spec:
                observed = replace(observed, spec=self._jobs.runtime_classes.add_overhead(observed.spec))
            waiting_since = observed.status.waiting_since or cached.job.created
            if observed.spec and state_machine.is_schedulable(observed):
                self._pending_jobs[key] = scheduler_input.build_pending_job(
                    key, observed.spec, observed.status, waiting_since, self.decision(key)
                )
            admitted = scheduler_input.build_admitted_job(key, observed, waiting_since)
        if admitted:
            self._admitted_jobs[key] = admitted
        else:
            self._planned_pods.pop(key, None)
        is_elastic = admitted and admitted.elastic_range
        if not (key in self._pending_jobs or is_elastic or self._is_told_to_change(key)):
            self._decisions.pop(key, None)


def _scheduling_version(job: TrainingJob) -> object:
    """The parts of a job that a decision depends on. A change to any of them voids the decision."""
    attempt = job.status.current
    size = attempt and (
        attempt.trainers,
        attempt.vacant,
        attempt.held_until,
        attempt.succeeded,
        attempt.ending,
    )
    return job.uid, job.generation, job.status.attempt, size
