"""Turns names of jobs and sweeps, a label selector and phases into jobs."""

import functools
from collections.abc import Iterable, Sequence
from http import HTTPStatus

from paddle_core import names, sweeps
from paddle_core.job_status import Phase
from paddle_core.problems import quote, suggest
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, NotFound, Refused
from paddlecloud.jobs import lookup


def select(
    connection: Connection,
    namespace: str,
    job_names: Sequence[str] = (),
    *,
    selector: str = "",
    phases: Iterable[str] = (),
    latest_only: bool = False,
    missing_ok: bool = False,
) -> list[TrainingJob]:
    """Return the jobs that match all that is given, each once. With no names, every job is a candidate.

    A sweep's name stands for its trials, and `latest_only` leaves out those that a rerun has replaced.
    `selector` is a Kubernetes label selector. A name that does not exist raises NotFound, unless
    `missing_ok`. An empty namespace means all of them, and then takes no names.
    """
    wanted_phases = parse_phases(phases)
    if job_names:
        found = _find_named(connection, namespace, job_names, latest_only, missing_ok)
        if selector:
            labelled = {job.uid for job in _list_labelled(connection, namespace, selector)}
            found = [job for job in found if job.uid in labelled]
    else:
        found = _list_labelled(connection, namespace, selector)
    return [job for job in found if not wanted_phases or job.status.phase in wanted_phases]


def parse_phases(words: Iterable[str]) -> frozenset[Phase]:
    """Read the names of phases, in any letter case."""
    known, phases = {phase.lower(): phase for phase in Phase}, set()
    for word in words:
        if (phase := known.get(str(word).strip().lower())) is None:
            raise Error(f"{quote(str(word))} is not a phase; the phases are {', '.join(Phase)}")
        phases.add(phase)
    return frozenset(phases)


def get_trials(connection: Connection, namespace: str, name: str) -> list[TrainingJob]:
    """Return all trials of a sweep, the oldest first, or raise NotFound."""
    jobs = lookup.list_jobs(connection, namespace)
    if trials := sweeps.trials_of(jobs, name):
        return trials
    advice = suggest(name, set(map(sweeps.sweep_name, jobs)) - {""})
    if any(job.name == name for job in jobs):
        advice = "; that is the name of a job"
    raise NotFound(f"there is no sweep {quote(name)} in {namespace}{advice}")


def _find_named(
    connection: Connection, namespace: str, job_names: Sequence[str], latest_only: bool, missing_ok: bool
) -> list[TrainingJob]:
    @functools.cache
    def all_jobs() -> list[TrainingJob]:
        # A role may get jobs, and yet not list them.
        try:
            return lookup.list_jobs(connection, namespace)
        except Refused as refusal:
            if refusal.code != HTTPStatus.FORBIDDEN:
                raise
            return []

    found: list[TrainingJob] = []
    for name in job_names:
        if job := lookup.find_job(connection, namespace, name):
            found.append(job)
        elif trials := sweeps.trials_of(all_jobs(), name):
            found += sweeps.latest_trials(trials) if latest_only else trials
        elif not missing_ok:
            raise lookup.no_such_job(namespace, name, all_jobs())
    return list({job.uid: job for job in found}.values())


def _list_labelled(connection: Connection, namespace: str, selector: str) -> list[TrainingJob]:
    listed = connection.items(names.jobs_path(namespace), **({"labelSelector": selector} if selector else {}))
    return sorted(map(TrainingJob.read, listed), key=sweeps.trial_order)
