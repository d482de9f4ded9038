"""Keeps the summary of the queue on the shared volume, from which the proxy answers `paddlectl queue`."""

import asyncio
import functools
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from paddle_controller.base import disk_calls
from paddle_controller.informers.limits_informer import LimitsInformer
from paddle_controller.jobs import holds
from paddle_controller.jobs.job_informer import CachedJob, JobInformer
from paddle_controller.jobs.scheduler_loop import SchedulerLoop
from paddle_controller.scheduler import recent_use
from paddle_controller.scheduler.model import CPU, PODS, Decision, Resources
from paddle_controller.usage.use_tracker import UseTracker
from paddle_core import homes, queue_summary
from paddle_core.compute_resources import Amounts
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Phase, Reason
from paddle_core.node_summary import MILLICORES
from paddle_core.queue_summary import Job, Summary, Tenant
from paddle_core.training_job import TrainingJob

logger = logging.getLogger(__name__)

_MIN_PAUSE_SECONDS = 1
# The pause after a summary is this many times its length, so a long queue is summed up less often.
_PAUSE_RATIO = 20
# Recent use drifts all the time, so the file is written for that only when it has moved by this much.
_NOTABLE_CHANGE = 0.005
_UNDECIDED = "Waiting for its turn."


class QueuePublisher:
    def __init__(
        self,
        jobs: JobInformer,
        scheduler: SchedulerLoop,
        limits: LimitsInformer,
        use: UseTracker,
        account_ids: Callable[[], Mapping[str, str]],
        storage: Path,
    ) -> None:
        # This stays current while the storage is away.
        self.latest = Summary(0, {})
        self._jobs = jobs
        self._scheduler = scheduler
        self._limits = limits
        self._use = use
        self._account_ids = account_ids
        self._storage = storage
        self._written = self.latest
        self._has_summary = asyncio.Event()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_summarizing())
            tasks.create_task(self._keep_writing())

    def summarize(self, now: float) -> Summary:
        waiting, use = self._list_waiting_jobs(), self._use
        accounts, recent = self._account_ids(), use.recent()
        limits = {namespace: self._limits.current.of(namespace) for namespace in accounts}
        # The namespaces that compete for the cluster divide it. An idle one is told what it would get.
        active = use.held.keys() | {name for name, jobs in waiting.items() if jobs[0].ahead is not None}
        active_weight = sum(own.share.weight for name, own in limits.items() if name in active)
        listed = _count_listed([len(jobs) for jobs in waiting.values()])
        tenants = {}
        for namespace, account in accounts.items():
            jobs, held = waiting.get(namespace, []), use.held.get(namespace, Resources())
            weight = limits[namespace].share.weight
            tenants[namespace] = Tenant(
                account=account,
                weight=weight,
                share=weight / (active_weight + (0 if namespace in active else weight)),
                use=recent_use.dominant_share(held, use.total),
                recent=round(recent[namespace], 6),
                guaranteed=_list_amounts(Resources.of(limits[namespace].capped_guarantee)),
                held=_list_amounts(held),
                waiting=len(jobs),
                oldest=min((job.since for job in jobs if job.reason not in holds.REASONS), default=0),
                jobs=tuple(jobs[:listed]),
            )
        return Summary(now, tenants)

    async def publish(self) -> None:
        """Write the latest summary if it has changed, and now and then to show that it is current."""
        summary = self.latest
        is_due = not 0 <= summary.time - self._written.time < queue_summary.REFRESH_SECONDS
        if is_due or _has_changed(self._written.tenants, summary.tenants):
            await disk_calls.run(functools.partial(_store, self._storage, summary))
            self._written = summary

    def _list_waiting_jobs(self) -> dict[str, list[Job]]:
        """List each namespace's jobs in the order of their turns, and then those that have no turn yet."""
        positions = self._scheduler.last_plan.positions
        queued, held_back = [], []
        for key, cached in self._jobs.cache.items():
            if not (cached.spec and _is_waiting(cached)):
                continue
            if (decision := self._scheduler.decision(key)) and decision.trainers:
                continue
            job = _describe_job(cached.job, cached.spec, decision)
            if key in positions and job.reason != Reason.NEVER_FITS:
                queued.append((positions[key], key, job))
            elif job.reason in (Reason.QUEUED, Reason.RESUMED):
                # The scheduler has not seen the job yet.
                queued.append((len(positions), key, job))
            else:
                held_back.append((job.since, key, job))
        jobs: defaultdict[str, list[Job]] = defaultdict(list)
        # The plan's positions have gaps where jobs have since started or gone, so they are counted again.
        for ahead, (_, (namespace, _), job) in enumerate(sorted(queued)):
            jobs[namespace].append(job._replace(ahead=ahead))
        for _, (namespace, _), job in sorted(held_back):
            jobs[namespace].append(job)
        return jobs

    async def _keep_summarizing(self) -> None:
        while True:
            began = time.process_time()
            self.latest = self.summarize(time.time())
            self._has_summary.set()
            pause = max(_MIN_PAUSE_SECONDS, (time.process_time() - began) * _PAUSE_RATIO)
            await asyncio.sleep(min(pause, queue_summary.REFRESH_SECONDS))

    async def _keep_writing(self) -> None:
        last_error = ""
        while True:
            await self._has_summary.wait()
            self._has_summary.clear()
            try:
                await self.publish()
                last_error = ""
            except OSError as error:
                if last_error != (last_error := error.strerror or str(error)):
                    logger.error("cannot write the summary of the queue: %s", last_error)


def _is_waiting(cached: CachedJob) -> bool:
    job = cached.job
    return job.status.phase in (Phase.PENDING, Phase.RESTARTING) and not (job.status.current or job.deleting)


def _describe_job(job: TrainingJob, spec: JobSpec, decision: Decision | None) -> Job:
    # In a long queue, a job's status may lag behind the scheduler's decision.
    cause = decision if decision and decision.reason != job.status.reason else job.status
    return Job(
        name=job.name,
        ahead=None,
        priority=str(spec.priority),
        preemptible=spec.preemptible,
        since=job.status.waiting_since or job.created,
        needs=_list_needs(spec.trainer.requests, spec.min_trainers, spec.pserver.requests, spec.pservers),
        reason=(cause.reason or Reason.QUEUED).value,
        message=cause.message[: queue_summary.MAX_MESSAGE] or _UNDECIDED,
    )


def _count_listed(counts: list[int]) -> int:
    """How many jobs each namespace may list. The longest queues are cut, so that none crowds out another."""
    room = queue_summary.MAX_JOBS
    for index, count in enumerate(sorted(counts)):
        if count > (even_part := room // (len(counts) - index)):
            return even_part
        room -= count
    return queue_summary.MAX_JOBS


def _has_changed(before: Mapping[str, Tenant], after: Mapping[str, Tenant]) -> bool:
    return before.keys() != after.keys() or any(
        abs(tenant.recent - before[name].recent) >= _NOTABLE_CHANGE
        or replace(tenant, recent=before[name].recent) != before[name]
        for name, tenant in after.items()
    )


# A long queue has few different sizes, and this is otherwise the most costly part of describing a job.
@functools.lru_cache(maxsize=1024)
def _list_needs(trainer: Amounts, trainers: int, pserver: Amounts, pservers: int) -> Mapping[str, int]:
    return _list_amounts(Resources.of(trainer * trainers + pserver * pservers))


def _list_amounts(resources: Resources) -> dict[str, int]:
    return {MILLICORES if name == CPU else name: amount for name, amount in resources.items() if name != PODS}


def _store(storage: Path, summary: Summary) -> None:
    with homes.folder(storage, (queue_summary.FOLDER,), create=True) as folder:
        homes.write(folder, queue_summary.FILE, queue_summary.encode(summary))
