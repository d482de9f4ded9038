"""Waits for jobs or follows one, says what to do next, and turns the outcome into an exit code."""

import contextlib
import functools
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import click

from paddle_core.job_status import Phase
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection
from paddlecloud.errors import NotSignedIn, Unreachable
from paddlecloud.jobs import lifecycle, lookup
from paddlectl import reports, terminal

if TYPE_CHECKING:
    from paddlecloud.jobs.job_log_reader import LogLine, LogSelection

_COLOURS = ("cyan", "magenta", "green", "yellow", "blue")


def wait(connection: Connection, jobs: Sequence[TrainingJob], timeout: float | None = None) -> int:
    """Wait for the jobs to end, and return the exit code of the first one that did not succeed."""
    codes: dict[str, int] = {}
    with _explain_interruption(connection, lambda: [job for job in jobs if job.uid not in codes]):
        for ended in lifecycle.wait_for_ends(connection, jobs, timeout):
            codes[ended.uid] = _conclude(connection, ended)
    return next(filter(None, (codes[job.uid] for job in jobs)), 0)


def follow(connection: Connection, job: TrainingJob, selection: "LogSelection") -> int:
    """Show the job's output until it ends, and return its exit code."""
    # `kill` and `wait` import this module, and should not wait for the readers of logs.
    from paddlecloud.jobs import job_log_reader
    from paddlecloud.jobs.pod_log_reader import JobLogs

    last_state = job

    def remember(state: TrainingJob) -> None:
        nonlocal last_state
        last_state = state

    with _explain_interruption(connection, lambda: [] if job.status.is_finished else [job]):
        show_lines(job_log_reader.follow(JobLogs.of(connection, job), job, selection, remember), selection)
    return _conclude(connection, last_state, logs_shown=True)


def show_lines(lines: Iterable["LogLine"], selection: "LogSelection") -> None:
    for line in lines:
        click.echo(("" if selection.worker else _worker_prefix(line.worker)) + line.text)


@functools.cache
def _worker_prefix(worker: str) -> str:
    role, _, rank = worker.partition("-")
    colour = _COLOURS[int(rank) % len(_COLOURS)]
    return click.style(f"[{worker}]", fg=colour, dim=role == "pserver" or None) + " "


def _conclude(connection: Connection, job: TrainingJob, *, logs_shown: bool = False) -> int:
    """Say what to do next, and return the exit code for the job's last state."""
    if job.status.phase == Phase.SUCCEEDED:
        if folder := lookup.workspace(job):
            terminal.note(f"To copy its working folder here: paddlectl cp -r {shlex.quote(folder)} .")
        return 0
    if job.status.phase == Phase.FAILED:
        if job.status.attempt and not logs_shown:
            terminal.note(
                f"`paddlectl logs {lifecycle.command_line_name(connection, job)}` shows its output."
            )
        return reports.JOB_FAILED
    if not job.status.is_finished:
        terminal.note(
            f"{job.name} is gone, and was not seen to end. It was deleted, or its time to live passed."
        )
    return reports.JOB_KILLED


@contextlib.contextmanager
def _explain_interruption(
    connection: Connection, watched: Callable[[], Iterable[TrainingJob]]
) -> Iterator[None]:
    """Tell the user that whatever ended the watching has not ended the jobs."""
    try:
        yield
    except NotSignedIn:
        # The account may have been removed, and its jobs with it.
        for job in watched():
            terminal.note(f"Stopped watching {job.name}. Sign in again to see what has become of it.")
        raise
    except (KeyboardInterrupt, Unreachable):
        click.echo(err=True)
        for job in watched():
            name = lifecycle.command_line_name(connection, job)
            terminal.note(f"Stopped watching; {job.name} keeps running.")
            terminal.note(f"  paddlectl logs -f {name}   # to watch it again")
            terminal.note(f"  paddlectl kill {name}      # to stop it")
        raise
