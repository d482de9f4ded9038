"""`paddlectl kill`, `suspend`, `resume`, `scale`, `wait` and `delete`."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from paddle_core import formatting, names, sweeps
from paddle_core.job_status import Phase
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, Invalid
from paddlecloud.jobs import drafts, lifecycle, lookup, selection
from paddlectl import job_arguments, job_outcome, options, terminal
from paddlectl.commands import secret

_NOTHING_DELETED = "nothing was deleted"
_COUNT = click.IntRange(min=1)

_no_wait = click.option("--no-wait", is_flag=True, help="Do not wait for its workers to stop.")


@click.command(cls=options.Command)
@job_arguments.jobs(required=False)
@job_arguments.filters
@click.option("--rm", is_flag=True, help="Also erase the job's record and its kept logs.")
@_no_wait
@options.namespace
def kill(
    jobs: tuple[str, ...],
    selector: str,
    phases: frozenset[str],
    rm: bool,
    no_wait: bool,
    namespace: str | None,
) -> None:
    """Stop a job or a sweep for good. Its history and logs stay."""
    if not (jobs or selector or phases):
        raise click.UsageError("name the jobs, or give -l or --phase")
    if rm and no_wait:
        raise click.UsageError("--rm has to wait, since the logs are written as the job stops")
    connection = options.connect()
    found = lifecycle.waiting_first(_select(connection, jobs, namespace, selector, phases))
    if rm:
        _delete(connection, found, wait=True, with_logs=True)
        return
    wanted = [job for job in found if job.name in jobs or not job.status.is_finished]
    if ended := len(found) - len(wanted):
        terminal.note(f"{formatting.format_count(ended, 'job')} had already ended.")
    killed = lifecycle.stop_all(connection, wanted, lifecycle.kill)
    states = killed if no_wait else _wait(lifecycle.wait_until_killed, connection, killed)
    for before, job in zip(wanted, states, strict=True):
        phase = job.status.phase
        if before.status.is_finished or phase in (Phase.SUCCEEDED, Phase.FAILED):
            click.echo(f"job {job.name} had already ended: {phase}")
        else:
            click.echo(f"job {job.name} {'is being killed' if no_wait else 'killed'}")


@click.command(cls=options.Command)
@job_arguments.jobs()
@_no_wait
@options.namespace
def suspend(jobs: tuple[str, ...], no_wait: bool, namespace: str | None) -> None:
    """Stop a job or a sweep for now, and free what it holds.

    Its code gets SIGTERM, and its grace period (30 s by default) to save a checkpoint.
    """
    connection = options.connect()
    found = lifecycle.stop_all(connection, _get_unfinished(connection, jobs, namespace), lifecycle.suspend)
    for job in found if no_wait else _wait(lifecycle.wait_until_suspended, connection, found):
        if no_wait:
            click.echo(f"job {job.name} is being suspended")
            continue
        phase = job.status.phase
        click.echo(f"job {job.name} {'suspended' if phase == Phase.SUSPENDED else f'ended first: {phase}'}")


@click.command(cls=options.Command)
@job_arguments.jobs()
@options.namespace
def resume(jobs: tuple[str, ...], namespace: str | None) -> None:
    """Let a suspended job or sweep go on.

    Its command runs again from the start, so it should load its own checkpoint.
    """
    connection = options.connect()
    found = _get_unfinished(connection, jobs, namespace)
    for job, _ in zip(found, lifecycle.resume_all(connection, found), strict=True):
        click.echo(f"job {job.name} {'resumed' if lifecycle.is_suspended(job) else 'was not suspended'}")


@click.command(cls=options.Command)
@click.argument("job")
@click.argument("count", type=_COUNT, required=False)
@click.option("--min", "minimum", type=_COUNT, help="The fewest trainers that it runs with.")
@click.option("--max", "maximum", type=_COUNT, help="The most trainers that it may be given.")
@options.namespace
def scale(
    job: str, count: int | None, minimum: int | None, maximum: int | None, namespace: str | None
) -> None:
    """Change how many trainers a job has.

    Give a fixed COUNT, or one or both of its bounds.
    """
    # The other commands of this module should not wait for the schema.
    from paddle_core import job_spec

    if bool(count) == bool(minimum or maximum):
        raise click.UsageError("give either COUNT, or one or both of --min and --max")
    if not names.is_dns_label(job):
        raise click.BadParameter("a job's name has only lower-case letters, digits and '-'", param_hint="JOB")
    if minimum and maximum and maximum < minimum:
        raise Error(f"--max {maximum} is below --min {minimum}")
    connection = options.connect()
    (found,) = job_arguments.get_all(connection, [job], namespace)
    spec = job_spec.read(lifecycle.scale(connection, found, count or minimum, count or maximum).manifest)
    lower = f"{spec.min_trainers} to " if spec.max_trainers > spec.min_trainers else ""
    click.echo(f"{job} is to run with {lower}{formatting.format_count(spec.max_trainers, 'trainer')}.")


@click.command(cls=options.Command)
@job_arguments.jobs()
@click.option(
    "--timeout",
    callback=job_arguments.parse_duration,
    metavar="TIME",
    help="Such as 90s or 2h. Default: none.",
)
@options.namespace
def wait(jobs: tuple[str, ...], timeout: int | None, namespace: str | None) -> None:
    """Wait for a job or a sweep to end, and exit with its outcome.

    The exit code is 0 if it succeeded, 5 if it failed, 6 if it was killed or deleted, and 7 at the timeout.
    """
    connection = options.connect()
    found = selection.select(connection, namespace or connection.default_namespace(), jobs, latest_only=True)
    sys.exit(job_outcome.wait(connection, found, timeout))


class _Delete(job_arguments.KindGroup):
    spellings = dict.fromkeys(job_arguments.KIND_WORDS, "job") | {
        "registries": "registry",
        "secrets": "secret",
    }
    implied = "job"


@click.group(cls=_Delete, commands=[secret.delete_registry, secret.delete_secret])
def delete() -> None:
    """Delete jobs, a registry entry or a secret.

    `delete JOB` and `delete -f FILE` are short for `delete job ...`.
    """


@delete.command("job")
@job_arguments.jobs(required=False)
@job_arguments.files(required=False)
@job_arguments.filters
@click.option("--ignore-not-found", is_flag=True, help="Pass over a job that does not exist.")
@_no_wait
@options.namespace
def delete_job(
    jobs: tuple[str, ...],
    paths: tuple[Path, ...],
    selector: str,
    phases: frozenset[str],
    ignore_not_found: bool,
    no_wait: bool,
    namespace: str | None,
) -> None:
    """Stop jobs or sweeps and free their names. Their files and kept logs stay."""
    if bool(jobs or selector or phases) == bool(paths):
        raise click.UsageError("name the jobs, or give -f FILE, or choose them with -l or --phase")
    connection = options.connect()
    if not paths:
        found = _select(connection, jobs, namespace, selector, phases, missing_ok=ignore_not_found)
        _delete(connection, found, wait=not no_wait)
        return
    default = namespace or connection.settings.namespace
    named = []
    for draft in drafts.read(paths, _NOTHING_DELETED, namespace):
        name = draft.get("metadata", "name")
        if (
            draft.get("kind") != names.KIND
            or not isinstance(name, str)
            or not names.is_dns_label(draft.namespace(default))
        ):
            message = f"this is not a {names.KIND} with a name, in a valid namespace"
            raise Invalid(_NOTHING_DELETED, [draft.problem("metadata", message)])
        named.append((draft.namespace(default), name))
    look_up = lookup.find_job if ignore_not_found else lookup.get_job
    found = [job for key in dict.fromkeys(named) if (job := look_up(connection, *key))]
    _delete(connection, found, wait=not no_wait)


def _select(
    connection: Connection,
    jobs: tuple[str, ...],
    namespace: str | None,
    selector: str = "",
    phases: frozenset[str] = frozenset(),
    *,
    missing_ok: bool = False,
) -> list[TrainingJob]:
    """Find every job before any is acted on, so that a slip in one name changes nothing."""
    namespace = namespace or connection.default_namespace()
    found = selection.select(
        connection, namespace, jobs, selector=selector, phases=phases, missing_ok=missing_ok
    )
    if not found and (selector or phases):
        terminal.note(f"No job in {namespace} matches.")
    return found


def _get_unfinished(
    connection: Connection, jobs: tuple[str, ...], namespace: str | None
) -> list[TrainingJob]:
    """A sweep's finished trials are passed over, but each name must stand for something unfinished."""
    found = _select(connection, jobs, namespace)
    for job in found:
        if job.name in jobs:
            lifecycle.require_unfinished(job)
    for name in jobs:
        if (trials := sweeps.trials_of(found, name)) and all(trial.status.is_finished for trial in trials):
            raise Error(f"every trial of {name} has ended")
    return [job for job in found if not job.status.is_finished]


def _wait(
    until: Callable[[Connection, TrainingJob], TrainingJob], connection: Connection, jobs: list[TrainingJob]
) -> Iterator[TrainingJob]:
    try:
        yield from lifecycle.wait_for_each(connection, jobs, until)
    except KeyboardInterrupt:
        terminal.note(f"Stopped waiting; {'the jobs' if jobs[1:] else jobs[0].name} will still stop.")
        raise


def _delete(connection: Connection, jobs: list[TrainingJob], *, wait: bool, with_logs: bool = False) -> None:
    lifecycle.stop_all(connection, jobs, lifecycle.delete)
    for job in _wait(lifecycle.wait_until_deleted, connection, jobs) if wait else jobs:
        if with_logs:
            lifecycle.remove_logs(connection, job)
        click.echo(
            f"job {job.name} {'deleted' if wait else 'is being deleted'}{', with its logs' * with_logs}"
        )
        # A trial that never started has no folder.
        if (folder := lookup.workspace(job)) and (job.status.attempt or not sweeps.sweep_name(job)):
            terminal.note(f"Its files stay in {folder}")
