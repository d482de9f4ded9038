"""Finds the trials of a sweep. A sweep is the jobs of one namespace that share `spec.sweep.name`. No I/O.

These read the spec as it is written, so they load no schema, and they work for a job that is invalid.
"""

import re
from collections.abc import Iterable
from typing import Any

from paddle_core.training_job import TrainingJob


def sweep_name(job: TrainingJob) -> str:
    """Return the name of the job's sweep. It is empty for a job that is no trial."""
    return str(_written_sweep(job).get("name") or "")


def parameters_of(job: TrainingJob) -> dict[str, str]:
    """Return the trial's parameters, sorted by name."""
    return dict(sorted((_written_sweep(job).get("parameters") or {}).items()))


def max_parallel(job: TrainingJob) -> int | None:
    """Return how many trials of the job's sweep may run at once, if there is a limit."""
    return _written_sweep(job).get("maxParallel")


def describe_membership(job: TrainingJob) -> str:
    """Such as `lr, at most 4 at once`. It is empty for a job that is no trial."""
    most = max_parallel(job)
    return sweep_name(job) + (f", at most {most} at once" if most else "")


def trials_of(jobs: Iterable[TrainingJob], name: str) -> list[TrainingJob]:
    """Return the trials of the sweep `name` among one namespace's jobs, the oldest first."""
    return sorted((job for job in jobs if name and sweep_name(job) == name), key=trial_order)


def latest_trials(trials: Iterable[TrainingJob]) -> list[TrainingJob]:
    """Return the trials that count, the oldest first.

    Of several with equal parameters only the newest counts, so a rerun that succeeds heals its sweep.
    Nothing shows that a trial with no parameters repeats another, so each of those counts.
    """
    newest = {
        tuple(parameters_of(trial).items()) or trial.name: trial for trial in sorted(trials, key=trial_order)
    }
    return sorted(newest.values(), key=trial_order)


def _written_sweep(job: TrainingJob) -> dict[str, Any]:
    return (job.manifest.get("spec") or {}).get("sweep") or {}


def trial_order(job: TrainingJob) -> tuple[int, str]:
    """Times are in whole seconds, so ties go by the name, with `lr-2` before `lr-10`."""
    return job.created, re.sub(r"[0-9]+", lambda number: number[0].zfill(10), job.name)
