"""Turns jobs, pods and events into the rows of a table. This module does no I/O."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from paddle_core import durations, job_status, job_summary, names, sweeps
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Object
from paddlecloud.jobs import lookup
from paddlectl import terminal

Row = tuple[object, ...]


@dataclass(frozen=True)
class Kind:
    """How to list one kind of object. `order` gives the key that its rows are sorted by."""

    plural: str
    headings: tuple[str, ...]
    row: Callable[[Object], Row]
    order: Callable[[Object], tuple[object, ...]]

    def path(self, namespace: str) -> str:
        is_job = self.plural == "jobs"
        return names.jobs_path(namespace) if is_job else lookup.core_path(namespace, self.plural)


def _job_row(manifest: Object) -> Row:
    job = TrainingJob.read(manifest)
    return (
        job.name,
        str(job.status.phase),
        job.status.trainers,
        terminal.format_age(job.created),
        job.status.message,
    )


def _wide_job_row(manifest: Object) -> Row:
    from paddle_core import job_attribution

    job, (*cells, message) = TrainingJob.read(manifest), _job_row(manifest)
    run_time = durations.short(job.status.total_run_seconds(time.time())) if job.status.start_time else None
    return *cells, job_attribution.submitter(job) or None, _count_gpus(job), run_time, message


def _count_gpus(job: TrainingJob) -> int | None:
    """Count the GPUs of all of a job's pods: at its present size while it runs, and else at its minimum."""
    if not (spec := job.spec):
        return None
    trainers = job.status.current.trainers if job.status.current else spec.min_trainers
    return trainers * spec.trainer.requests.accelerators + spec.pservers * spec.pserver.requests.accelerators


def _pod_row(pod: Object) -> Row:
    metadata, (phase, detail) = pod["metadata"], job_summary.pod_state(pod)
    attempt = metadata.get("labels", {}).get(names.ATTEMPT_LABEL)
    age = terminal.format_age(job_status.parse_time(metadata["creationTimestamp"]))
    return metadata["name"], phase, attempt, pod["spec"].get("nodeName"), age, detail


def _event_row(event: Object) -> Row:
    age = terminal.format_age(job_status.parse_time(job_summary.event_time(event)))
    return (
        age,
        event.get("type"),
        event.get("reason"),
        event["involvedObject"].get("name"),
        event.get("message"),
    )


JOBS = Kind(
    "jobs",
    ("NAME", "PHASE", "TRAINERS", "AGE", "MESSAGE"),
    _job_row,
    lambda job: sweeps.trial_order(TrainingJob.read(job)),
)
WIDE_JOBS = Kind(
    "jobs", (*JOBS.headings[:-1], "OWNER", "GPUS", "RUNTIME", "MESSAGE"), _wide_job_row, JOBS.order
)
PODS = Kind("pods", ("NAME", "PHASE", "ATTEMPT", "NODE", "AGE", "DETAIL"), _pod_row, job_summary.pod_order)
EVENTS = Kind("events", ("AGE", "TYPE", "REASON", "ABOUT", "MESSAGE"), _event_row, job_summary.event_order)
