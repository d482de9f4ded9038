"""What the controller tells Prometheus. No label names a tenant or a job."""

import contextlib
from collections import Counter
from collections.abc import Iterator

from prometheus_client import REGISTRY, Gauge
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from paddle_controller.jobs.job_informer import JobInformer
from paddle_core import names

_PHASES = ("Pending", "Running", "Restarting", "Suspended", *names.FINISHED)

LEDGER = Gauge("paddle_controller_ledger_timestamp_seconds", "How far the stored usage ledger runs.")
TASKS = Gauge("paddle_controller_tasks", "Tasks on the event loop.")
_LEADING = Gauge("paddle_controller_leading", "1 while this process holds the lease and acts.")


class _JobCollector(Collector):
    """Counts when it is asked, so that a change to a job costs nothing here."""

    def __init__(self, jobs: JobInformer) -> None:
        self._jobs = jobs

    def collect(self) -> Iterator[GaugeMetricFamily]:
        phases = Counter(record.status.phase or "Pending" for record in self._jobs.records.values())
        jobs = GaugeMetricFamily("paddle_controller_jobs", "Jobs in each phase.", labels=["phase"])
        for phase in _PHASES:
            jobs.add_metric([phase], phases[phase])
        yield jobs
        live = [pod for pods in self._jobs.pods.values() for pod in pods.values() if not pod.ended]
        pods = GaugeMetricFamily(
            "paddle_controller_pods", "Jobs' pods that have not ended.", labels=["state"]
        )
        pods.add_metric(["placed"], sum(bool(pod.node) for pod in live))
        pods.add_metric(["waiting"], sum(not pod.node for pod in live))
        yield pods


@contextlib.contextmanager
def leading(jobs: JobInformer) -> Iterator[None]:
    """A standby reports no jobs, so a sum over all controllers is right."""
    REGISTRY.register(collector := _JobCollector(jobs))
    try:
        with _LEADING.track_inprogress():
            yield
    finally:
        REGISTRY.unregister(collector)
