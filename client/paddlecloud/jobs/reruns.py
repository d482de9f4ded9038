"""Runs a job or a sweep again, with its code and spec as they were submitted."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from paddle_core import file_paths, job_reruns, names, own_folders, sweeps
from paddle_core.job_folders import CHECKPOINT_VARIABLE
from paddle_core.job_reruns import CannotResumeError, Rerun
from paddle_core.problems import quote
from paddle_core.training_job import TrainingJob
from paddlecloud import argument_types
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, NotFound
from paddlecloud.jobs import command_warnings, drafts, lookup, overrides, zoo_reruns
from paddlecloud.jobs.drafts import Draft
from paddlecloud.jobs.overrides import Overrides
from paddlecloud.storage.remote_side import RemoteSide


def read_arguments(fields: Mapping[str, Any]) -> Overrides:
    """Check the types of the SDK's keyword arguments, as `Client.submit` does."""
    return argument_types.check_calls(Overrides)(**vars(overrides.from_arguments(**fields)))


def plan_job(connection: Connection, job: TrainingJob, arguments: Overrides, *, resume: bool) -> list[Rerun]:
    rerun = job_reruns.plan_job(job, _home(connection, job), arguments.name)
    if not resume:
        return [rerun]
    if not (resumed := _resume(connection, rerun, arguments)):
        raise Error(job_reruns.describe_missing_checkpoint(job))
    return [resumed]


def plan_sweep(
    connection: Connection, trials: Sequence[TrainingJob], arguments: Overrides, *, resume: bool, failed: bool
) -> list[Rerun]:
    """Plan a new sweep, or with `failed` further trials of this one."""
    home, name = _home(connection, trials[0]), arguments.name
    if failed and name is not None:
        raise Error("the failures are repeated in their own sweep, so they take no other name")
    if name and sweeps.trials_of(lookup.list_jobs(connection, trials[0].namespace), name):
        raise Error(f"a sweep named {quote(name)} already exists; delete it or choose another name")
    reruns = job_reruns.plan_failures(trials, home) if failed else job_reruns.plan_sweep(trials, home, name)
    for index, rerun in enumerate(reruns if resume else ()):
        if resumed := _resume(connection, rerun, arguments):
            reruns[index] = resumed
        else:
            missing = job_reruns.describe_missing_checkpoint(rerun.original)
            connection.reporter.warn(f"{missing}, so its rerun starts from the beginning")
    return reruns


def check(connection: Connection, reruns: Sequence[Rerun], arguments: Overrides) -> list[Draft]:
    """Apply the arguments, and check the jobs with the server. Nothing is copied or created."""
    namespace = reruns[0].original.namespace
    jobs = [zoo_reruns.adapt(connection, namespace, _to_draft(rerun, arguments)) for rerun in reruns]
    drafts.create(connection, jobs, namespace, dry_run=True)
    warnings = [warning for rerun in reruns for warning in rerun.warnings]
    if arguments.entry is not None:
        warnings += command_warnings.check_paths(jobs[0])
    for warning in dict.fromkeys(warnings):
        connection.reporter.warn(warning)
    return jobs


def submit(connection: Connection, reruns: Sequence[Rerun], arguments: Overrides) -> list[TrainingJob]:
    """Check the jobs, copy the folders that they need, and create them. A failure leaves no unused copy."""
    jobs, namespace = check(connection, reruns, arguments), reruns[0].original.namespace
    home, started = RemoteSide(connection, namespace), list[Rerun]()
    try:
        for rerun in filter(lambda rerun: rerun.copies, reruns):
            started.append(rerun)
            for copy in rerun.copies:
                source, target = file_paths.split(copy.source), file_paths.split(copy.target)
                connection.reporter.note(f"Copying {home.show(source)} to {home.show(target)}")
                home.copy_folder(source, target)
        return drafts.create(connection, jobs, namespace, dry_run=False, warn="none")
    except BaseException:
        for rerun in started:
            _remove_unused_copies(home, rerun)
        raise


def _home(connection: Connection, job: TrainingJob) -> str:
    return names.home_path(connection.me["datacenter"], job.namespace)


def _resume(connection: Connection, rerun: Rerun, arguments: Overrides) -> Rerun | None:
    """Return None if the first run left no checkpoint."""
    if CHECKPOINT_VARIABLE in {*(arguments.env or ()), *(arguments.secrets or ())}:
        raise Error(f"a resumed job gets a checkpoint folder of its own, so do not set {CHECKPOINT_VARIABLE}")
    job, home = rerun.original, _home(connection, rerun.original)
    try:
        folder = job_reruns.find_checkpoints(job, home)
        is_empty = not RemoteSide(connection, job.namespace).children(tuple(folder.split("/")))
    except CannotResumeError as error:
        raise Error(str(error)) from None
    except NotFound:
        return None
    return None if is_empty else job_reruns.resume_from(rerun, folder, home)


def _to_draft(rerun: Rerun, arguments: Overrides) -> Draft:
    """The plan has the name already, which for a sweep is not each job's."""
    draft = overrides.apply(replace(arguments, name=None), Draft.of(rerun.manifest, rerun.original.name))
    if arguments.name is None:
        return draft
    return draft.attribute_to("name", ("metadata", "name")).attribute_to("name", ("spec", "sweep", "name"))


def _remove_unused_copies(home: RemoteSide, rerun: Rerun) -> None:
    """Remove the copies, unless a request with a lost answer made the job after all."""
    connection, folders = home.connection, [copy.target for copy in rerun.copies]
    try:
        job = lookup.find_job(connection, rerun.original.namespace, rerun.name)
        if job and folders[0] in own_folders.list_all(job, home.mount_path(())):
            connection.reporter.note(f"{job.name} was submitted, and keeps running.")
            return
        for folder in folders:
            with contextlib.suppress(NotFound):
                home.remove(file_paths.split(folder), recursive=True)
    except Error as error:
        connection.reporter.warn(f"{' and '.join(folders)} may be left in the home: {error.message}")
