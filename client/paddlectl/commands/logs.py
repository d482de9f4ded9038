"""`paddlectl logs`."""

import sys
from typing import Any

import click

from paddle_core import formatting, job_summary, log_layout, names
from paddle_core.problems import quote
from paddlectl import options, terminal
from paddlectl.errors import Failure
from paddlectl.http_client import Object
from paddlectl.jobs import arguments, job_log_reader
from paddlectl.jobs.handles import Handle, NoSuchJob
from paddlectl.jobs.pod_log_reader import MEMBER, Archive


class _LineCount(click.IntRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isinstance(value, str) and names.is_dns_label(value) and not value.isdigit():
            self.fail(f"here -n is a number of lines; did you mean --namespace {value}?", param, ctx)
        return super().convert(value, param, ctx)


@click.command(cls=options.Command)
@arguments.job()
@click.option("-f", "--follow", is_flag=True, help="Go on through restarts, and exit with the job's outcome.")
@options.option(
    "-n", "--lines", old=("--tail",), type=_LineCount(0, 2**31), metavar="N", help="Each worker's last N."
)
@click.option("-w", "--worker", metavar="POD", help="Only this one: trainer-1, pserver-0, or a pod's name.")
@options.option("-r", "--rank", type=click.IntRange(0), metavar="N", help="Only the trainer of this rank.")
@options.option("--attempt", type=click.IntRange(1), metavar="N", help="From 1. Default: the latest.")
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
    choice = job_log_reader.Choice(_member(job, worker, rank), lines)
    connection = options.connect()
    handle = Handle(connection, namespace or connection.home, job)
    state: Object | None
    try:
        state = handle.get()
    except NoSuchJob as missing:
        state, archive = None, _left_behind(handle, missing)
        latest = max(archive.attempts(), default=0)
    else:
        archive, latest = (
            Archive(handle, log_layout.folder_of(state)),
            job_summary.status(state)["attempt"],
        )
        if follow:
            _require_member(state, choice.member)
            sys.exit(job_log_reader.follow(archive, state, choice))
        if not latest and not (attempt or previous):
            terminal.note(f"{job} has not started. {job_summary.status(state)['message']}".strip())
            return
    attempt = attempt or latest - previous
    if not 0 < attempt <= latest:
        raise Failure(f"{job} has had {formatting.format_count(latest, 'attempt')}")
    members = archive.members(attempt)
    if state:
        job_log_reader.warn_of_missing(state, attempt, members, choice)
    if not members:
        terminal.note(
            f"Attempt {attempt} of {job} has no output; `paddlectl describe {handle.typed}` says more."
        )
    elif not choice.among(members):
        raise Failure(f"{job} has no output from {choice.member}, only from {', '.join(members)}")
    job_log_reader.show(archive, attempt, members, choice)
    if attempt == latest > 1:
        terminal.note(f"That was attempt {latest}; --previous and --attempt N show earlier ones.")


def _member(job: str, worker: str | None, rank: int | None) -> str:
    if worker is None:
        return "" if rank is None else f"trainer-{rank}"
    if rank is not None:
        raise click.UsageError("give only one of --worker and --rank")
    for member in (worker, worker.removeprefix(f"{job}-"), f"trainer-{worker}"):
        if MEMBER.fullmatch(member):
            return member
    raise click.UsageError(
        f"{quote(worker)} is not a worker of {job}; name one such as trainer-0 or pserver-0"
    )


def _require_member(job: Object, member: str) -> None:
    """Following one that can never exist would be silent for as long as the job runs."""
    if not member:
        return
    role, _, rank = member.partition("-")
    part = job["spec"].get(role, {"min-instance": 0})
    if int(rank) >= (count := max(part.get("min-instance", 1), part.get("max-instance", 0))):
        raise Failure(
            f"there is no {member}: the job has {formatting.format_count(count, role)}, counted from 0"
        )


def _left_behind(handle: Handle, missing: NoSuchJob) -> Archive:
    """The kept logs of a job that was deleted."""
    folders = log_layout.folders_named(handle.name, Archive(handle, "").names_in(log_layout.ROOT))
    if not folders:
        raise missing
    if folders[1:]:
        places = ", ".join(f"pfs:{folder}" for folder in folders)
        raise Failure(f"several deleted jobs were named {handle.name}; their logs are in {places}")
    terminal.note(f"{handle.name} was deleted. These are its kept logs.")
    return Archive(handle, folders[0])
