"""The meter behind the real watcher, on a clock that the test moves."""

from datetime import date
from types import SimpleNamespace

from paddle_controller.jobs.job_informer import JobInformer
from paddle_controller.usage.accountant import Meter
from paddle_core import job_status, names
from paddle_core.usage_ledger import DayRecord

START = job_status.parse_time("2026-01-31T12:00:00Z")


def pod(version, phase):
    ended = {"terminated": {"exitCode": 0, "finishedAt": job_status.format_time(START + 9)}}
    return {
        "metadata": {
            "namespace": "al",
            "name": "j-trainer-0",
            "uid": "u",
            "resourceVersion": str(version),
            "creationTimestamp": job_status.format_time(START),
            "labels": {names.JOB_LABEL: "j"},
        },
        "spec": {"nodeName": "n", "containers": [{"resources": {"requests": {"cpu": "1"}}}]},
        "status": {"phase": phase, "containerStatuses": [{"state": ended if phase == "Succeeded" else {}}]},
    }


def test_a_pod_is_counted_once_however_often_it_is_updated():
    watcher, meter = JobInformer(None, SimpleNamespace(listeners=[]), None), Meter()
    watcher.listeners.append(lambda key: meter.see(key, watcher.pods.get(key, {}).values(), START + second))
    for second in range(11):
        watcher.pods_informer.offer(pod(second + 1, "Running" if second < 9 else "Succeeded"))
    (page,) = meter.settle(DayRecord(date(2026, 1, 31), START), START + 20)
    assert page.totals["al"].cpu_seconds == 9
