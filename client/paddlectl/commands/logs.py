"""`paddlectl logs`."""

import sys
from typing import Any

import click

from paddle_core import names
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, NotFound
from paddlecloud.jobs import job_log_reader, lookup
from paddlecloud.jobs.job_log_reader import LogSelection
from paddlecloud.jobs.pod_log_reader import JobLogs
from paddlectl import job_arguments, job_outcome, options, terminal


class _LineCount(options.Count):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isinstance(value, str) and names.is_dns_label(value) and not value.isdigit():
            self.fail(f"here -n is a number of lines; did you mean --namespace {value}?", param, ctx)
        return super().convert(value, param, ctx)


@click.command(cls=options.Command)
@job_arguments.job()
@click.option("-f", "--follow", is_flag=True, help="Go on through restarts, and exit with the job's outcome.")
@options.option(
    "-n", "--lines", old=("--tail",), type=_LineCount(0, 2**31), metavar="N", help="Each worker's last N."
)
@click.option("-w", "--worker", metavar="POD", help="Only this one: trainer-1, pserver-0, or a pod's name.")
@click.option("-r", "--rank", type=options.Count(0), metavar="N", help="Only the trainer of this rank.")
@click.option("--attempt", type=options.Count(1), metavar="N", help="From 1. Default: the latest.")
@click.option("-p", "--previous", is_flag=True, help="The attempt before the latest.")
@options.long_namespace
def logs(
    job: str,
    follow: bool,
    lines: int | None,
    worker: str | None,
    rank: int | None,
    attempt: int | None,
    previous: bool,
    namespace: str | None,
) -> None:
    """Show a job's output, even after it has ended.

    Each line starts with its worker's name, unless you choose one worker.
    """
    if follow + bool(attempt) + previous > 1:
        raise click.UsageError("give only one of --follow, --attempt and --previous")
    selection = LogSelection(_chosen_worker(job, worker, rank), lines)
    connection = options.connect()
    state, job_logs = _find(connection, namespace or connection.default_namespace(), job)
    if follow and state:
        sys.exit(job_outcome.follow(connection, state, selection))
    latest = job_log_reader.latest_attempt(job_logs, state)
    attempt = latest - 1 if previous else attempt
    job_outcome.show_lines(job_log_reader.read_attempt(job_logs, state, selection, attempt), selection)
    if attempt in (None, latest) and latest > 1:
        terminal.note(f"That was attempt {latest}; --previous and --attempt N show earlier ones.")


def _chosen_worker(job: str, worker: str | None, rank: int | None) -> str:
    if worker is None:
        return "" if rank is None else f"trainer-{rank}"
    if rank is not None:
        raise click.UsageError("give only one of --worker and --rank")
    try:
        return job_log_reader.parse_worker(job, worker)
    except Error as error:
        raise click.UsageError(error.message) from None


def _find(connection: Connection, namespace: str, name: str) -> tuple[TrainingJob | None, JobLogs]:
    """Find a job and its logs, or only the logs if the job was deleted."""
    try:
        job = lookup.get_job(connection, namespace, name)
    except NotFound:
        if not (archived := job_log_reader.find_logs_of_deleted_job(connection, namespace, name)):
            raise
        terminal.note(f"{name} was deleted. These are its kept logs.")
        return None, archived
    return job, JobLogs.of(connection, job)
