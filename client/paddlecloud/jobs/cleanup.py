"""Removes jobs that ended long ago, with the folders that were made for them."""

import contextlib
import json
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http import HTTPStatus

from paddle_core import job_attribution, own_folders, sweeps
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, NotFound, Refused
from paddlecloud.jobs import lifecycle, lookup
from paddlecloud.storage.remote_side import RemoteSide


@dataclass(frozen=True)
class OldJob:
    """A job that a clean removes. `owner` submitted it, and its `folders` in the home go with it."""

    name: str
    owner: str
    phase: str
    ended: int
    folders: tuple[str, ...]


@dataclass(frozen=True)
class Removal:
    job: TrainingJob
    # The job's own folders that exist, relative to the home.
    folders: tuple[str, ...]

    def summarize(self) -> OldJob:
        job = self.job
        return OldJob(
            job.name, job_attribution.submitter(job), str(job.status.phase), _end(job), self.folders
        )


@dataclass(frozen=True)
class Plan:
    removals: list[Removal]
    # A sentence for each job or sweep that is old enough and yet stays.
    exceptions: list[str]


def plan(connection: Connection, namespace: str, older_than: float) -> Plan:
    """Find the jobs that ended more than `older_than` seconds ago, and their folders."""
    if not older_than >= 0:
        raise Error("older_than must be a number of seconds that is not negative")
    home = RemoteSide(connection, namespace)
    jobs = sorted(lookup.list_jobs(connection, namespace), key=lambda job: (_end(job), job.name))
    readers = _list_readers(connection, namespace)
    chosen, exceptions = choose(jobs, readers, home.mount_path(()), time.time() - older_than)
    folders = {job.uid: own_folders.list_all(job, home.mount_path(())) for job in chosen}
    existing = _list_folders(home, {path.partition("/")[0] for paths in folders.values() for path in paths})
    removals = [Removal(job, tuple(path for path in folders[job.uid] if path in existing)) for job in chosen]
    return Plan(removals, exceptions)


def choose(
    jobs: Sequence[TrainingJob], readers: Sequence[TrainingJob], home: str, cutoff: float
) -> tuple[list[TrainingJob], list[str]]:
    """Return the jobs that can go, and why the other old ones cannot. `readers` are in other namespaces.

    A job stays whole while a job that stays uses one of its folders, so a later clean still finds them.
    A sweep goes whole or not at all, since it would seem to have succeeded without its failed trials.
    """
    going = {job.uid: job for job in jobs if job.status.is_finished and _end(job) <= cutoff}
    staying = [job for job in (*jobs, *readers) if job.uid not in going]
    trials: defaultdict[str, list[TrainingJob]] = defaultdict(list)
    owners: defaultdict[str, list[tuple[TrainingJob, str]]] = defaultdict(list)
    for job in going.values():
        trials[sweeps.sweep_name(job)].append(job)
        for folder in own_folders.list_all(job, home):
            owners[folder.rpartition("/")[2]].append((job, folder))
    exceptions, foreign = [], {job.uid for job in readers}
    while staying:
        user = staying.pop()
        sweep = sweeps.sweep_name(user) if user.uid not in foreign else ""
        if siblings := sweep and [trial for trial in trials.pop(sweep, ()) if going.pop(trial.uid, None)]:
            staying += siblings
            exceptions.append(f"the sweep {sweep} stays whole, because its trial {user.name} stays")
        for word in _list_words(user):
            for job, folder in owners.pop(word, ()):
                if going.pop(job.uid, None):
                    staying.append(job)
                    exceptions.append(f"{job.name} stays, because the job {user.name} uses {folder}")
    return list(going.values()), exceptions


def confirm(connection: Connection, shown: Sequence[Removal], older_than: float) -> list[Removal]:
    """Plan again, and keep only what was shown. Jobs may have come while the user thought it over."""
    current = plan(connection, shown[0].job.namespace, older_than)
    still_unused = {removal.job.uid for removal in current.removals}
    for removal in shown:
        if removal.job.uid not in still_unused:
            connection.reporter.warn(f"{removal.job.name} is left alone: it is in use by now, or was deleted")
    return [removal for removal in shown if removal.job.uid in still_unused]


def remove(connection: Connection, removals: Sequence[Removal]) -> Iterator[OldJob]:
    """Remove each job, and yield it once it is gone.

    The folders go before the record, so a clean that fails half-way can be run again.
    """
    for removal in removals:
        job = removal.job
        # Someone who may remove files, and not the job, must not lose the files.
        lifecycle.delete(connection, job, dry_run=True)
        for folder in removal.folders:
            with contextlib.suppress(NotFound):
                RemoteSide(connection, job.namespace).remove(tuple(folder.split("/")), recursive=True)
        lifecycle.delete(connection, job)
        lifecycle.wait_until_deleted(connection, job)
        if job.manifest["metadata"].get("finalizers"):
            # The job still had pods, whose logs were archived as they stopped.
            lifecycle.remove_logs(connection, job)
        yield removal.summarize()


def _end(job: TrainingJob) -> int:
    return job.status.completion_time or job.created


def _list_words(job: TrainingJob) -> list[str]:
    """List what could be a folder's name in the job's workspace, commands, variables and parameters.

    The name of a job's own folder has random letters, so it finds relative paths too, and little else.
    """
    spec = lookup.written_spec(job)
    parts = [spec.get(key) for key in ("trainer", "pserver", "env", "requirements")]
    text = json.dumps([*parts, sweeps.parameters_of(job)])
    return re.findall(r"[a-z][a-z0-9-]*", re.sub(r"\\[a-z]", " ", text))


def _list_readers(connection: Connection, namespace: str) -> list[TrainingJob]:
    """List the unfinished jobs of other namespaces that mount this home, as far as the caller sees them."""
    try:
        jobs = lookup.list_jobs(connection, "")
    except Refused as refusal:
        if refusal.code != HTTPStatus.FORBIDDEN:
            raise
        return []
    return [
        job
        for job in jobs
        if job.namespace != namespace
        and not job.status.is_finished
        and namespace in lookup.written_spec(job).get("mounts", ())
    ]


def _list_folders(home: RemoteSide, parents: set[str]) -> set[str]:
    found: set[str] = set()
    for parent in parents:
        with contextlib.suppress(NotFound):
            found.update(f"{parent}/{entry.name}" for entry in home.children((parent,)))
    return found
