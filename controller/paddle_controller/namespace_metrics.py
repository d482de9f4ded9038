"""The metrics by namespace, which the leader adds with `--namespace-metrics`. No label names a job."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from prometheus_client import REGISTRY
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from paddle_controller.jobs.job_informer import JobInformer
from paddle_controller.scheduler.model import JobKey
from paddle_core.compute_resources import GPU
from paddle_core.job_status import Phase, Reason, Status
from paddle_core.queue_summary import Job, Summary, Tenant

# A scrape runs on the event loop, and each namespace adds 18 series to it.
MAX_NAMESPACES = 1000
_WAIT_BUCKETS = (10, 60, 600, 3600, 6 * 3600, 24 * 3600)
_LABELS = ("namespace",)


class _SeenJob(NamedTuple):
    uid: str
    status: Status


@dataclass
class _Counts:
    """What has happened to one namespace's jobs while this process has led."""

    preemptions: int = 0
    starts: int = 0
    waited_seconds: int = 0
    # How many of those starts came within each bucket's bound.
    within: list[int] = field(default_factory=lambda: [0] * len(_WAIT_BUCKETS))

    def add_start(self, waited_seconds: int) -> None:
        self.starts += 1
        self.waited_seconds += waited_seconds
        for index, bound in enumerate(_WAIT_BUCKETS):
            self.within[index] += waited_seconds <= bound


class NamespaceCollector(Collector):
    """Takes the gauges from the queue's summary, so that they agree with `paddlectl queue`."""

    def __init__(self, jobs: JobInformer, get_summary: Callable[[], Summary]) -> None:
        self._jobs = jobs
        self._get_summary = get_summary
        # What the jobs' statuses already say happened under an earlier leader, which counted it.
        self._seen = {key: _SeenJob(cached.job.uid, cached.job.status) for key, cached in jobs.cache.items()}
        self._counts: dict[str, _Counts] = {}
        self._account_ids: dict[str, str] = {}
        jobs.listeners.append(self._on_job_change)

    def collect(self) -> Iterator[Metric]:
        summary = self._get_summary()
        self._forget_removed_accounts(summary.tenants)
        busiest = sorted(summary.tenants.items(), key=lambda item: _rank(*item))[:MAX_NAMESPACES]
        yield GaugeMetricFamily(
            "paddle_controller_omitted_namespaces",
            "Namespaces past the limit, which have no metrics of their own.",
            value=len(summary.tenants) - len(busiest),
        )
        for name, description, measure in _list_gauges(summary.time):
            gauge = GaugeMetricFamily(f"paddle_namespace_{name}", description, labels=_LABELS)
            for namespace, tenant in busiest:
                gauge.add_metric([namespace], measure(tenant))
            yield gauge
        preemptions = CounterMetricFamily("paddle_namespace_preemptions", "Jobs preempted.", labels=_LABELS)
        waits = HistogramMetricFamily(
            "paddle_namespace_wait_seconds", "How long jobs waited before they started.", labels=_LABELS
        )
        for namespace, _ in busiest:
            counts = self._counts.get(namespace) or _Counts()
            preemptions.add_metric([namespace], counts.preemptions)
            buckets = [
                (f"{bound}.0", count) for bound, count in zip(_WAIT_BUCKETS, counts.within, strict=True)
            ]
            waits.add_metric([namespace], [*buckets, ("+Inf", counts.starts)], counts.waited_seconds)
        yield preemptions
        yield waits

    def _on_job_change(self, key: JobKey) -> None:
        seen = self._seen.pop(key, None)
        if not (cached := self._jobs.cache.get(key)):
            return
        job, status = cached.job, cached.job.status
        self._seen[key] = _SeenJob(job.uid, status)
        before = seen.status if seen and seen.uid == job.uid else Status()
        if status.preemptions > before.preemptions:
            self._counts.setdefault(key[0], _Counts()).preemptions += status.preemptions - before.preemptions
        # A restart to resize or to retry is not a wait in the queue.
        if status.current and status.attempt > before.attempt and before.phase == Phase.PENDING:
            waited_seconds = status.current.admit_time - (before.waiting_since or job.created)
            self._counts.setdefault(key[0], _Counts()).add_start(max(0, waited_seconds))

    def _forget_removed_accounts(self, tenants: Mapping[str, Tenant]) -> None:
        """Drop their counts, so that a new account of the same name starts from zero."""
        current = {namespace: tenant.account for namespace, tenant in tenants.items()}
        for namespace, _ in self._account_ids.items() - current.items():
            self._counts.pop(namespace, None)
        self._account_ids = current


def _list_gauges(now: float) -> list[tuple[str, str, Callable[[Tenant], float]]]:
    return [
        ("gpus_held", "GPUs that its pods hold.", lambda tenant: tenant.held.get(GPU, 0)),
        ("gpus_guaranteed", "GPUs that it is guaranteed.", lambda tenant: tenant.guaranteed.get(GPU, 0)),
        ("share_ratio", "The part of the cluster that its weight gives it.", lambda tenant: tenant.share),
        ("use_ratio", "Its dominant share of the cluster now.", lambda tenant: tenant.use),
        ("recent_use_ratio", "The decaying average of its dominant share.", lambda tenant: tenant.recent),
        ("waiting_jobs", "Jobs that wait to start.", lambda tenant: tenant.waiting),
        (
            "waiting_jobs_within_guarantee",
            "Waiting jobs that would fit in the unused part of its guarantee.",
            lambda tenant: sum(_fits_guarantee(job, tenant) for job in tenant.jobs),
        ),
        (
            "longest_wait_seconds",
            "How long its oldest waiting job has waited.",
            lambda tenant: max(0, now - tenant.oldest) if tenant.waiting else 0,
        ),
    ]


def _fits_guarantee(job: Job, tenant: Tenant) -> bool:
    if not tenant.guaranteed or job.ahead is None or job.reason == Reason.WAITING_FOR_QUOTA:
        return False
    covered = [name for name in tenant.guaranteed if job.needs.get(name)]
    return bool(covered) and all(
        tenant.held.get(name, 0) + job.needs[name] <= tenant.guaranteed[name] for name in covered
    )


def _rank(namespace: str, tenant: Tenant) -> tuple[bool, float, str]:
    """Put the namespaces that have jobs first, and then those that had them lately."""
    return not (tenant.waiting or tenant.use), -tenant.recent, namespace


@contextlib.contextmanager
def report(jobs: JobInformer, get_summary: Callable[[], Summary]) -> Iterator[None]:
    """Report for one term as the leader. The jobs' cache must have synced."""
    REGISTRY.register(collector := NamespaceCollector(jobs, get_summary))
    try:
        yield
    finally:
        REGISTRY.unregister(collector)
