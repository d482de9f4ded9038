"""`paddlectl top`."""

import time

import click

from paddle_core import worker_use
from paddlecloud import records
from paddlecloud.jobs import lookup
from paddlecloud.jobs.top import read_use
from paddlectl import job_arguments, options, terminal


@click.command(cls=options.Command)
@job_arguments.job()
@options.namespace
@options.output
def top(job: str, namespace: str | None, output: str | None) -> None:
    """Show the CPU, memory and GPUs that a job's workers use.

    Each figure stands beside what the worker asked for. The peaks stay after the job has ended.
    """
    connection = options.connect()
    found = lookup.get_job(connection, namespace or connection.settings.namespace, job)
    uses = read_use(connection, found)
    if warning := worker_use.describe_staleness(uses, time.time()):
        terminal.warn(warning)
    if output:
        terminal.dump(records.to_json(uses), output)
    elif uses:
        headings, rows = worker_use.tabulate(uses)
        terminal.table([heading.upper() for heading in headings], rows)
    elif found.status.is_finished:
        terminal.note(f"No figures were kept for {job}.")
    else:
        terminal.note(f"{job} has no figures yet. They appear once its command runs.")
