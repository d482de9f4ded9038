"""`paddlectl describe`."""

import contextlib
from collections.abc import Iterator

import click

from paddle_core import job_summary, launchers
from paddlectl import options, terminal
from paddlectl.http_client import Object
from paddlectl.jobs import arguments, handles, log_filter, progress, rows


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
                    click.style(f"{label + ':':<12}", bold=True) + terminal.tinted(terminal.plain(value))
                )
        if failure := job_summary.status(job).get("lastFailure"):
            heading = f"Last failure: {failure.get('pod')}, exit code {failure.get('exitCode', 0)}"
            click.secho(f"\n{terminal.plain(heading)}", bold=True)
            for line in log_filter.lines([failure.get("lastLines", "").encode(errors="replace")]):
                click.echo(f"  {log_filter.screen(line)}")
        about = f"involvedObject.uid={job['metadata']['uid']}"
        events = list(handle.connection.items(rows.EVENTS.path(handle.namespace), fieldSelector=about))
        for title, kind, found in (("Workers", rows.PODS, handle.pods()), ("History", rows.EVENTS, events)):
            if found:
                click.secho(f"\n{title}:", bold=True)
                terminal.table(kind.headings, map(kind.row, sorted(found, key=kind.order)))


def _facts(job: Object) -> Iterator[tuple[str, object]]:
    metadata, spec, status = job["metadata"], job["spec"], job_summary.status(job)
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
        yield "Trainers", job_summary.shape(job, "trainer")
        yield "Pservers", job_summary.shape(job, "pserver")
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
        yield label, moment and f"{moment} ({terminal.age(moment)} ago)"
    yield "Kept logs", status.get("logs")
