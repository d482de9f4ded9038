"""`paddlectl describe`."""

from collections.abc import Iterator

import click

from paddle_core import (
    durations,
    frameworks,
    job_attribution,
    job_dependencies,
    job_folders,
    job_images,
    job_status,
    job_summary,
    launchers,
    names,
    snapshots,
    sweep_parameters,
    sweeps,
    zoo_commands,
)
from paddle_core.job_attribution import Action
from paddle_core.training_job import TrainingJob
from paddlecloud.jobs import log_filter, lookup, shards, top
from paddlectl import job_arguments, options, tables, terminal


@click.command(cls=options.Command)
@job_arguments.jobs()
@options.namespace
def describe(jobs: tuple[str, ...], namespace: str | None) -> None:
    """Show what a job runs, how it is doing, and why."""
    connection = options.connect()
    for index, job in enumerate(job_arguments.get_all(connection, jobs, namespace)):
        if index:
            click.echo()
        peaks = zip(("Peak use", "PS peak"), top.describe_peaks(connection, job), strict=True)
        for label, value in (
            *_facts(job, connection.me["datacenter"]),
            *peaks,
            ("Shards", shards.describe_progress(connection, job)),
        ):
            if value:
                click.echo(
                    click.style(f"{label + ':':<12}", bold=True)
                    + terminal.colour_phase(terminal.plain(value))
                )
        if failure := job.status.last_failure:
            heading = f"Last failure: {failure.pod}, exit code {failure.exit_code}"
            click.secho(f"\n{terminal.plain(heading)}", bold=True)
            for line in log_filter.split_lines([failure.last_lines.encode(errors="replace")]):
                click.echo(f"  {log_filter.sanitize(line)}")
        for title, kind, objects in (
            ("Workers", tables.PODS, lookup.list_pods(connection, job.namespace, job.name)),
            ("History", tables.EVENTS, lookup.list_events(connection, job)),
        ):
            if objects:
                click.secho(f"\n{title}:", bold=True)
                terminal.table(kind.headings, map(kind.row, sorted(objects, key=kind.order)))


def _facts(job: TrainingJob, datacenter: str) -> Iterator[tuple[str, object]]:
    written, status = lookup.written_spec(job), job.status
    command = written.get("trainer", {}).get("entrypoint")
    yield "Name", job.name
    yield "Namespace", job.namespace
    yield "Phase", str(status.phase)
    yield "Message", status.message
    yield "After", job_dependencies.describe(job)
    yield "Command", command
    yield "Sweep", sweeps.describe_membership(job)
    yield "Parameters", sweep_parameters.describe(sweeps.parameters_of(job))
    yield "Snapshot", snapshots.snapshot_of(job.manifest)
    yield "Commit", snapshots.describe_commit(job.manifest)
    yield "Folder", lookup.workspace(job) or "the home"
    yield "Checkpoint", job_folders.checkpoint_folder(job, names.home_path(datacenter, job.namespace))
    yield "Output", zoo_commands.output_of(job)
    yield "Image", job_images.describe(job)
    yield "Packages", written.get("requirements")
    yield "Mounts", ", ".join(f"{owner} (read-only)" for owner in written.get("mounts", ()))
    launcher = launchers.find(str(command))
    framework = written.get("framework", frameworks.PADDLE)
    yield "Framework", launcher.framework if launcher and framework != frameworks.LIGHTNING else framework
    # A job that did not come through the proxy may be invalid. Its message then says why.
    if job.spec:
        yield "Trainers", job_summary.describe_trainers(job.spec)
        yield "Resizing", job_summary.describe_resizing(job.spec)
        yield "Pservers", job_summary.describe_pservers(job.spec)
        yield "Priority", job_summary.describe_priority(job.spec)
        yield "Grace", "terminationGracePeriodSeconds" in written and durations.exact(job.spec.grace_seconds)
        yield (
            "Stall",
            job.spec.stall_seconds and f"after {durations.exact(job.spec.stall_seconds)} of silence",
        )
    variables = (
        variable["name"] + " (secret)" * ("valueFrom" in variable) for variable in written.get("env", ())
    )
    yield "Variables", ", ".join(variables)
    yield "Attempt", status.attempt
    yield "Retries", status.retries
    yield "Preempted", job_summary.describe_preemptions(status)
    for label, action in (
        ("Submitted", Action(job_attribution.submitter(job), job.created)),
        ("Started", Action("", status.start_time)),
        ("Changed", job_attribution.last_change(job)),
        ("Killed", job_attribution.kill(job)),
        ("Ended", Action("", status.completion_time)),
    ):
        if action and action.time:
            when = f"{job_status.format_time(action.time)} ({terminal.format_age(action.time)} ago)"
            yield label, f"{when} by {action.user}" if action.user else when
    yield "Kept logs", status.logs
