"""The controller's Prometheus metrics. No label names a tenant or a job."""

import contextlib
from collections import Counter
from collections.abc import Iterator

from prometheus_client import REGISTRY, Gauge
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from paddle_controller.jobs.job_informer import JobInformer
from paddle_core.job_status import Phase

TASKS = Gauge("paddle_controller_tasks", "Tasks on the event loop.")
_LEADING = Gauge("paddle_controller_leading", "1 while this process holds the lease and acts.")


class _JobCollector(Collector):
    """Counts jobs and pods at each scrape, so that a change to a job costs nothing here."""

    def __init__(self, jobs: JobInformer) -> None:
        self._jobs = jobs

    def collect(self) -> Iterator[GaugeMetricFamily]:
        phases = Counter(cached.job.status.phase for cached in self._jobs.cache.values())
        jobs = GaugeMetricFamily("paddle_controller_jobs", "Jobs in each phase.", labels=["phase"])
        for phase in Phase:
            jobs.add_metric([phase.value], phases[phase])
        yield jobs
        live = [pod for pods in self._jobs.pods.values() for pod in pods.values() if not pod.ended]
        pods = GaugeMetricFamily(
            "paddle_controller_pods", "Jobs' pods that have not ended.", labels=["state"]
        )
        pods.add_metric(["placed"], sum(bool(pod.node) for pod in live))
        pods.add_metric(["waiting"], sum(not pod.node for pod in live))
        yield pods


@contextlib.contextmanager
def report_as_leader(jobs: JobInformer) -> Iterator[None]:
    """Report jobs and pods only while leading, so that a sum over all controllers is right."""
    REGISTRY.register(collector := _JobCollector(jobs))
    try:
        with _LEADING.track_inprogress():
            yield
    finally:
        REGISTRY.unregister(collector)
