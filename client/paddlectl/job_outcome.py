"""Waits for jobs or follows one, says what to do next, and turns the outcome into an exit code."""

import contextlib
import functools
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import click

from paddle_core import sweep_parameters, sweeps, zoo_commands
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
    ended: dict[str, TrainingJob] = {}
    with _explain_interruption(connection, lambda: [job for job in jobs if job.uid not in ended]):
        for job in lifecycle.wait_for_ends(connection, jobs, timeout):
            ended[job.uid] = job
            if len(jobs) == 1 or not sweeps.sweep_name(job) or job.status.phase != Phase.SUCCEEDED:
                _advise(connection, job)
    return _summarize([ended[job.uid] for job in jobs])


def follow(connection: Connection, job: TrainingJob, selection: "LogSelection") -> int:
    """Show the job's output until it ends, and return its exit code."""
    with _explain_interruption(connection, lambda: [] if job.status.is_finished else [job]):
        last_state = _show_output(connection, job, selection)
    _advise(connection, last_state, logs_shown=True)
    return _exit_code(last_state)


def follow_trials(connection: Connection, trials: Sequence[TrainingJob], selection: "LogSelection") -> int:
    """Show the whole output of one trial after the other, and return the sweep's exit code."""
    ended = []
    with _explain_interruption(connection, lambda: trials):
        for trial in trials:
            parameters = sweep_parameters.describe(sweeps.parameters_of(trial))
            click.secho(terminal.plain(f"==> {trial.name}: {parameters}"), bold=True)
            ended.append(_show_output(connection, trial, selection))
    return _summarize(ended)


def _show_output(connection: Connection, job: TrainingJob, selection: "LogSelection") -> TrainingJob:
    """Show the job's output until it ends, and return its last state."""
    # `kill` and `wait` import this module, and should not wait for the readers of logs.
    from paddlecloud.jobs import job_log_reader
    from paddlecloud.jobs.pod_log_reader import JobLogs

    last_state = job

    def remember(state: TrainingJob) -> None:
        nonlocal last_state
        last_state = state

    show_lines(job_log_reader.follow(JobLogs.of(connection, job), job, selection, remember), selection)
    return last_state


def show_lines(lines: Iterable["LogLine"], selection: "LogSelection") -> None:
    for line in lines:
        click.echo(("" if selection.worker else _worker_prefix(line.worker)) + line.text)


@functools.cache
def _worker_prefix(worker: str) -> str:
    role, _, rank = worker.partition("-")
    colour = _COLOURS[int(rank) % len(_COLOURS)]
    return click.style(f"[{worker}]", fg=colour, dim=role == "pserver" or None) + " "


def _summarize(jobs: Sequence[TrainingJob]) -> int:
    """Count each sweep's outcomes, and return the exit code of the first job that did not succeed."""
    for name in dict.fromkeys(map(sweeps.sweep_name, jobs)):
        if len(trials := sweeps.trials_of(jobs, name)) > 1:
            outcomes = Counter(job.status.phase if job.status.is_finished else "deleted" for job in trials)
            counts = ", ".join(f"{count} {outcome.lower()}" for outcome, count in outcomes.most_common())
            terminal.note(f"Trials of {name}: {counts}.")
    return next(filter(None, map(_exit_code, jobs)), 0)


def _exit_code(job: TrainingJob) -> int:
    return {Phase.SUCCEEDED: 0, Phase.FAILED: reports.JOB_FAILED}.get(job.status.phase, reports.JOB_KILLED)


def _advise(connection: Connection, job: TrainingJob, *, logs_shown: bool = False) -> None:
    """Say what to do next about a job's last state."""
    if job.status.phase == Phase.SUCCEEDED:
        if (output := zoo_commands.output_of(job)) and not output.startswith(f"{lookup.workspace(job)}/"):
            terminal.note(f"`paddlectl cp -r {shlex.quote(output)} .` fetches its output.")
        elif lookup.workspace(job):
            name = lifecycle.command_line_name(connection, job)
            terminal.note(f"`paddlectl download {name}` fetches what it wrote.")
    elif job.status.phase == Phase.FAILED:
        if job.status.attempt and not logs_shown:
            terminal.note(
                f"`paddlectl logs {lifecycle.command_line_name(connection, job)}` shows its output."
            )
    elif not job.status.is_finished:
        terminal.note(
            f"{job.name} is gone, and was not seen to end. It was deleted, or its time to live passed."
        )


@contextlib.contextmanager
def _explain_interruption(
    connection: Connection, watched: Callable[[], Iterable[TrainingJob]]
) -> Iterator[None]:
    """Tell the user that whatever ended the watching has not ended the jobs."""
    try:
        yield
    except NotSignedIn:
        # The account may have been removed, and its jobs with it.
        for name in _group_by_sweep(watched()):
            terminal.note(f"Stopped watching {name}. Sign in again to see what has become of it.")
        raise
    except (KeyboardInterrupt, Unreachable):
        click.echo(err=True)
        for name, job in _group_by_sweep(watched()).items():
            words = name + lifecycle.command_line_name(connection, job).removeprefix(job.name)
            again = f"logs -f {words}" if name == job.name else f"wait {words}   "
            terminal.note(f"Stopped watching; {name} keeps running.")
            terminal.note(f"  paddlectl {again}   # to watch it again")
            terminal.note(f"  paddlectl kill {words}      # to stop it")
        raise


def _group_by_sweep(jobs: Iterable[TrainingJob]) -> dict[str, TrainingJob]:
    """Key the jobs by name. Several trials of one sweep get a single entry, under the sweep's name."""
    jobs = list(jobs)
    sizes = Counter(filter(None, map(sweeps.sweep_name, jobs)))
    return {sweeps.sweep_name(job) if sizes[sweeps.sweep_name(job)] > 1 else job.name: job for job in jobs}
