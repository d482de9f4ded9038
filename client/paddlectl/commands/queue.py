"""`paddlectl queue`."""

from typing import TYPE_CHECKING

import click

from paddle_core import formatting, queue_descriptions
from paddle_core.queue_descriptions import format_amounts, format_part
from paddlectl import options, terminal

if TYPE_CHECKING:
    from paddlecloud.queue import Queue, Share, WaitingJob

_JOB_HEADINGS = ("NAMESPACE", "NAME", "AHEAD", "PRIORITY", "WAITED", "NEEDS", "MESSAGE")
_SHARE_HEADINGS = ("NAMESPACE", "WAITING", "WEIGHT", "SHARE", "USE", "RECENT USE", "GUARANTEED", "HOLDS")


@click.command("queue")
@options.namespace
@click.option("-A", "--all-namespaces", is_flag=True, help="In every namespace that you may see.")
@options.output
def show_queue(namespace: str | None, all_namespaces: bool, output: str | None) -> None:
    """Show your waiting jobs in order, and your share.

    AHEAD counts the jobs of any namespace that go first. SHARE is the part of the cluster that your weight
    entitles you to, and USE is the largest part that you hold of any one resource.
    """
    from paddlecloud import queue, records

    connection = options.connect()
    found = queue.get_queue(connection, "" if all_namespaces else namespace or connection.default_namespace())
    if found.stale:
        moment = terminal.format_time(found.updated)
        terminal.warn(f"these figures are stale: paddle-controller last wrote them at {moment}")
    if unlisted := sum(share.waiting for share in found.shares) - len(found.jobs):
        terminal.warn(
            f"the list leaves out {formatting.format_count(unlisted, 'job')} at the back of the queue"
        )
    if output:
        terminal.dump(records.to_json(found), output)
    else:
        _print_tables(found, all_namespaces)


def _print_tables(found: "Queue", all_namespaces: bool) -> None:
    if found.jobs:
        first = 0 if all_namespaces else 1
        terminal.table(_JOB_HEADINGS[first:], (_build_job_row(job)[first:] for job in found.jobs))
    else:
        terminal.echo("No job is waiting here.")
    terminal.echo("")
    shares = [own for own in found.shares if not all_namespaces or own.waiting or own.held or own.guaranteed]
    if shares:
        terminal.table(_SHARE_HEADINGS, map(_build_share_row, shares))
    if idle := len(found.shares) - len(shares):
        terminal.echo(f"This leaves out {formatting.format_count(idle, 'idle namespace')}; -o json has all.")
    if found.others.waiting or found.others.held:
        terminal.echo(queue_descriptions.describe_others(found.others.waiting, found.others.held))


def _build_job_row(job: "WaitingJob") -> tuple[object, ...]:
    priority = f"{job.priority}, preemptible" if job.preemptible else job.priority
    waited = terminal.format_age(job.since)
    return job.namespace, job.name, job.ahead, priority, waited, format_amounts(job.needs), job.message


def _build_share_row(share: "Share") -> tuple[object, ...]:
    return (
        share.namespace,
        share.waiting,
        f"{share.weight:g}",
        *map(format_part, (share.share, share.use, share.recent)),
        *map(format_amounts, (share.guaranteed, share.held)),
    )
