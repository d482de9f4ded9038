"""`paddlectl describe` and `paddlectl logs`."""

import contextlib
import re
import sys
from collections.abc import Iterator
from typing import Any

import click

from paddle_core import launchers, names, summaries
from paddle_core.problems import quote
from paddlectl import options, printing
from paddlectl.connecting import Object
from paddlectl.errors import Failure
from paddlectl.jobs import arguments, following, handles, progress, rows, screening
from paddlectl.jobs.handles import Handle, NoSuchJob
from paddlectl.jobs.tailing import MEMBER, Archive


@click.command(cls=options.Command)
@arguments.jobs()
@options.namespace
def describe(jobs: tuple[str, ...], namespace: str | None) -> None:
    """Show what a job runs, how it is doing, and why."""
    for index, (handle, job) in enumerate(arguments.look_up(jobs, namespace)):
        if index:
            click.echo()
        for label, value in (*_facts(job), ("Shards", progress.describe(handle, job))):
            if value:
                click.echo(
                    click.style(f"{label + ':':<12}", bold=True) + printing.tinted(printing.plain(value))
                )
        if failure := summaries.status(job).get("lastFailure"):
            heading = f"Last failure: {failure.get('pod')}, exit code {failure.get('exitCode', 0)}"
            click.secho(f"\n{printing.plain(heading)}", bold=True)
            for line in screening.lines([failure.get("lastLines", "").encode(errors="replace")]):
                click.echo(f"  {screening.screen(line)}")
        about = f"involvedObject.uid={job['metadata']['uid']}"
        events = list(handle.connection.items(rows.EVENTS.path(handle.namespace), fieldSelector=about))
        for title, kind, found in (("Workers", rows.PODS, handle.pods()), ("History", rows.EVENTS, events)):
            if found:
                click.secho(f"\n{title}:", bold=True)
                printing.table(kind.headings, map(kind.row, sorted(found, key=kind.order)))


def _facts(job: Object) -> Iterator[tuple[str, object]]:
    metadata, spec, status = job["metadata"], job["spec"], summaries.status(job)
    yield "Name", metadata["name"]
    yield "Namespace", metadata["namespace"]
    yield "Phase", status["phase"]
    yield "Message", status["message"]
    yield "Command", spec.get("trainer", {}).get("entrypoint")
    yield "Folder", handles.workspace(job) or "the home"
    yield "Image", spec.get("image")
    launcher = launchers.find(str(spec.get("trainer", {}).get("entrypoint")))
    yield "Framework", launcher.framework if launcher else spec.get("framework", "paddle")
    # A job that did not come through the proxy may hold anything; its message then says what.
    with contextlib.suppress(ValueError):
        yield "Trainers", summaries.shape(job, "trainer")
        yield "Pservers", summaries.shape(job, "pserver")
    yield (
        "Variables",
        ", ".join(one["name"] + " (secret)" * ("valueFrom" in one) for one in spec.get("env", ())),
    )
    yield "Attempt", status["attempt"]
    yield "Retries", status.get("retries")
    for label, moment in (
        ("Submitted", metadata["creationTimestamp"]),
        ("Started", status.get("startTime")),
        ("Ended", status.get("completionTime")),
    ):
        yield label, moment and f"{moment} ({printing.age(moment)} ago)"
    yield "Kept logs", status.get("logs")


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
    choice = following.Choice(_member(job, worker, rank), lines)
    connection = options.connect()
    handle = Handle(connection, namespace or connection.home, job)
    state: Object | None
    try:
        state = handle.get()
    except NoSuchJob as missing:
        state, archive = None, _left_behind(handle, missing)
        latest = max(archive.attempts(), default=0)
    else:
        archive, latest = Archive(handle, summaries.logs_folder(state)), summaries.status(state)["attempt"]
        if follow:
            _require_member(state, choice.member)
            sys.exit(following.follow(archive, state, choice))
        if not latest and not (attempt or previous):
            printing.note(f"{job} has not started. {summaries.status(state)['message']}".strip())
            return
    attempt = attempt or latest - previous
    if not 0 < attempt <= latest:
        raise Failure(f"{job} has had {summaries.counted(latest, 'attempt')}")
    members = archive.members(attempt)
    if state:
        following.warn_of_missing(state, attempt, members, choice)
    if not members:
        printing.note(
            f"Attempt {attempt} of {job} has no output; `paddlectl describe {handle.typed}` says more."
        )
    elif not choice.among(members):
        raise Failure(f"{job} has no output from {choice.member}, only from {', '.join(members)}")
    following.show(archive, attempt, members, choice)
    if attempt == latest > 1:
        printing.note(f"That was attempt {latest}; --previous and --attempt N show earlier ones.")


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
        raise Failure(f"there is no {member}: the job has {summaries.counted(count, role)}, counted from 0")


def _left_behind(handle: Handle, missing: NoSuchJob) -> Archive:
    """The kept logs of a job that was deleted."""
    pattern = re.compile(rf"{re.escape(handle.name)}-[0-9a-f]{{8}}")
    folders = [f"logs/{name}" for name in Archive(handle, "").names_in("logs") if pattern.fullmatch(name)]
    if not folders:
        raise missing
    if folders[1:]:
        places = ", ".join(f"pfs:{folder}" for folder in folders)
        raise Failure(f"several deleted jobs were named {handle.name}; their logs are in {places}")
    printing.note(f"{handle.name} was deleted. These are its kept logs.")
    return Archive(handle, folders[0])
