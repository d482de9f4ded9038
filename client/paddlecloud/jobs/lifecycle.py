"""Changes a job, deletes it, and waits for it."""

import contextlib
import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from paddle_core import log_layout, names, sweeps
from paddle_core.job_status import Phase
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection, Object
from paddlecloud.errors import Error, NotFound, RefusedWithCauses, TimedOut
from paddlecloud.jobs import lookup, watches
from paddlecloud.progress import Progress, Reporter

# This is well above the time that a job needs to stop, apart from its grace period.
_STOP_MARGIN_SECONDS = 150
_DEFAULT_GRACE_SECONDS = 30
_MOST_NAMES = 10
_MOST_WATCHES = 2
_PARALLEL_REQUESTS = 8

_Result = TypeVar("_Result")


def patch(
    connection: Connection,
    job: TrainingJob,
    changes: Object,
    *,
    dry_run: bool = False,
    warn: Callable[[str], None] | None = None,
) -> TrainingJob:
    """Apply a merge patch. Every change to a job goes through here.

    The patch carries the job's UID, so that it cannot change a later job of the same name. The proxy's
    warnings go to `warn`, or else to the connection's reporter.
    """
    body = changes | {"metadata": changes.get("metadata", {}) | {"uid": job.uid}}
    query = {"fieldManager": "paddlectl"} | ({"dryRun": "All"} if dry_run else {})
    path = names.jobs_path(job.namespace, job.name)
    return TrainingJob.read(
        connection.call(
            "PATCH",
            path,
            body,
            query=query,
            content_type="application/merge-patch+json",
            on_warning=warn or connection.reporter.warn,
        )
    )


def scale(connection: Connection, job: TrainingJob, minimum: int | None, maximum: int | None) -> TrainingJob:
    """Set the bounds on the job's trainers. A bound of None stays as it is."""
    bounds = {"min-instance": minimum, "max-instance": maximum}
    changes = {"spec": {"trainer": {key: value for key, value in bounds.items() if value is not None}}}
    try:
        return patch(connection, job, changes)
    except RefusedWithCauses as refusal:
        raise refusal.by_key(f"{job.name} was not scaled") from None


def waiting_first(jobs: Iterable[TrainingJob]) -> list[TrainingJob]:
    """Order jobs for stopping them, so that none starts in the room that another leaves."""
    return sorted(jobs, key=_has_started)


def _has_started(job: TrainingJob) -> bool:
    return job.status.current is not None


def stop_all(
    connection: Connection,
    jobs: Iterable[TrainingJob],
    stop: Callable[[Connection, TrainingJob], _Result],
) -> list[_Result]:
    """Apply `kill`, `suspend` or `delete` to several jobs at once. The results are in `waiting_first` order.

    No running job is stopped before all the waiting ones are. An error or an interrupt drops the requests
    that are not yet sent.
    """
    groups = itertools.groupby(waiting_first(jobs), _has_started)
    return list(_change_groups(connection, (group for _, group in groups), stop))


def resume_all(connection: Connection, jobs: Iterable[TrainingJob]) -> Iterator[TrainingJob]:
    """Resume jobs, and yield the result for each, in the order given.

    Free room goes to the job that is resumed first, so jobs take turns. The trials beyond a sweep's
    `maxParallel` wait for a slot in the sweep's own order, so several of those are resumed at once.
    """
    groups: list[list[TrainingJob]] = []
    seen, follows_held_trial = Counter[tuple[str, str]](), False
    for job in jobs:
        seen[sweep := (job.namespace, sweeps.sweep_name(job))] += 1
        is_held = seen[sweep] > (sweeps.max_parallel(job) or math.inf)
        if not (is_held and follows_held_trial):
            groups.append([])
        groups[-1].append(job)
        follows_held_trial = is_held
    return _change_groups(connection, groups, resume)


def _change_groups(
    connection: Connection,
    groups: Iterable[Iterable[TrainingJob]],
    change: Callable[[Connection, TrainingJob], _Result],
) -> Iterator[_Result]:
    """Change several jobs of a group at once, and finish each group before the next."""
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(_PARALLEL_REQUESTS)
    try:
        for group in groups:
            yield from pool.map(lambda job: change(connection, job), group)
    finally:
        pool.shutdown(cancel_futures=True)


def kill(connection: Connection, job: TrainingJob) -> TrainingJob:
    """Ask for the job to be killed, unless it has ended."""
    return job if job.status.is_finished else patch(connection, job, {"spec": {"kill": True}})


def require_unfinished(job: TrainingJob) -> None:
    if job.status.is_finished:
        raise Error(f"{job.name} has ended ({job.status.phase}); `paddlectl rerun` runs it again")


def is_suspended(job: TrainingJob) -> bool:
    """Say whether the job was asked to be suspended. Its workers may still be stopping."""
    return bool(lookup.written_spec(job).get("suspend"))


def suspend(connection: Connection, job: TrainingJob) -> TrainingJob:
    require_unfinished(job)
    return patch(connection, job, {"spec": {"suspend": True}})


def resume(connection: Connection, job: TrainingJob) -> TrainingJob:
    require_unfinished(job)
    return patch(connection, job, {"spec": {"suspend": False}}) if is_suspended(job) else job


def delete(connection: Connection, job: TrainingJob, *, dry_run: bool = False) -> None:
    """Ask for the job to be deleted. A job that is already gone is no error."""
    options = {"preconditions": {"uid": job.uid}, "dryRun": ["All"] if dry_run else []}
    with contextlib.suppress(NotFound):
        connection.call("DELETE", names.jobs_path(job.namespace, job.name), options)


def remove_logs(connection: Connection, job: TrainingJob) -> None:
    """Remove the job's archived logs. The job must be gone, since they are written as it stops."""
    from paddlecloud.storage.remote_side import RemoteSide

    with contextlib.suppress(NotFound):
        RemoteSide(connection, job.namespace).remove(
            tuple(log_layout.job_folder(job).split("/")), recursive=True
        )


def wait_until_killed(connection: Connection, job: TrainingJob) -> TrainingJob:
    return _wait_for_stop(connection, job, lambda phase: phase.is_finished)


def wait_until_suspended(connection: Connection, job: TrainingJob) -> TrainingJob:
    return _wait_for_stop(connection, job, lambda phase: phase == Phase.SUSPENDED or phase.is_finished)


def wait_until_deleted(connection: Connection, job: TrainingJob) -> TrainingJob:
    return _wait_for_stop(connection, job, lambda _: False)


def wait_for_each(
    connection: Connection,
    jobs: Sequence[TrainingJob],
    until: Callable[[Connection, TrainingJob], TrainingJob],
) -> Iterator[TrainingJob]:
    """Apply one of the `wait_until` functions to jobs that were stopped in this order, and yield the results.

    A watch for each of many jobs is slow. Once the last has stopped, one list shows that most others have.
    """
    if len(jobs) <= _MOST_WATCHES:
        yield from (until(connection, job) for job in jobs)
        return
    until(connection, jobs[-1])
    namespaces = {job.namespace for job in jobs}
    present = {job.uid: job for namespace in namespaces for job in lookup.list_jobs(connection, namespace)}
    yield from (until(connection, present[job.uid]) if job.uid in present else job for job in jobs)


def _wait_for_stop(connection: Connection, job: TrainingJob, is_done: Callable[[Phase], bool]) -> TrainingJob:
    """Wait for a phase, or for the job to be gone, and return its last state."""
    state, seconds = job, _STOP_MARGIN_SECONDS + _grace_seconds(job)
    try:
        for state in watches.job_states(connection, job, time.monotonic() + seconds):
            if is_done(state.status.phase):
                break
    except TimedOut:
        raise TimedOut(
            f"{job.name} is still stopping; see `paddlectl describe {command_line_name(connection, job)}`"
        ) from None
    return state


def _grace_seconds(job: TrainingJob) -> int:
    """This reads the field as it is written, since `job.spec` would load the validator."""
    return int(lookup.written_spec(job).get("terminationGracePeriodSeconds") or _DEFAULT_GRACE_SECONDS)


def command_line_name(connection: Connection, job: TrainingJob) -> str:
    """Name a job for a paddlectl command that a message suggests."""
    return job.name + (
        f" --namespace {job.namespace}" if job.namespace != connection.settings.namespace else ""
    )


class StatusReporter:
    """Reports each change of one job's phase or message."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._last: tuple[Phase, str] | None = None

    def report(self, job: TrainingJob) -> None:
        status = job.status
        if status.current and status.current.ending and status.current.ending.phase == Phase.SUCCEEDED:
            return  # The next state says the same.
        if status.message and (status.phase, status.message) != self._last:
            self._last = status.phase, status.message
            self._reporter.send(
                Progress("status", status.message, str(status.reason), job=job.name, phase=str(status.phase))
            )


def wait_for_ends(
    connection: Connection, jobs: Sequence[TrainingJob], timeout: float | None = None
) -> Iterator[TrainingJob]:
    """Yield the last state of each job as it ends. A job that is deleted before it ends is not finished.

    All are watched at once, since a job with a time to live may be gone soon after it ends.
    """
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    waiting = {job.uid: job for job in jobs}
    reporters = {uid: StatusReporter(connection.reporter) for uid in waiting}

    def states() -> Iterator[tuple[TrainingJob, bool]]:
        yield from ((job, False) for job in jobs)
        yield from watches.watch_jobs(connection, list(waiting.values()), deadline)

    try:
        for job, deleted in states() if jobs else ():
            if job.uid in waiting:
                reporters[job.uid].report(job)
                if job.status.is_finished or deleted:
                    del waiting[job.uid]
                    yield job
            if not waiting:
                return
    except TimedOut:
        late = [job.name for job in waiting.values()]
        if len(late) > _MOST_NAMES:
            late[_MOST_NAMES - 1 :] = [f"and {len(late) - _MOST_NAMES + 1} more"]
        raise TimedOut(
            f"the time is up, and {', '.join(late)} {'have' if late[1:] else 'has'} not ended"
        ) from None
