"""`paddlectl kill`, `suspend`, `resume`, `wait` and `delete`."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from paddle_core import job_summary, log_layout, names
from paddlectl import options, terminal
from paddlectl.commands import secret
from paddlectl.errors import Failure, Refused, TimedOut
from paddlectl.http_client import Object
from paddlectl.jobs import arguments, drafts, handles, job_wait, watches
from paddlectl.jobs.handles import Handle
from paddlectl.storage import home_files as storage

# Well above a pod's grace period and the time to keep its logs.
_STOP_SECONDS = 180

_no_wait = click.option("--no-wait", is_flag=True, help="Do not wait for its workers to stop.")


@contextlib.contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        if refusal.code != 404:
            raise


def _until(handle: Handle, job: Object, done: Callable[[Object], bool]) -> Object:
    """Also returns when the job is gone."""
    try:
        for state in watches.life(handle, job, time.monotonic() + _STOP_SECONDS):
            if done(job := state):
                break
    except TimedOut:
        raise TimedOut(f"{handle.name} is still stopping; see `paddlectl describe {handle.typed}`") from None
    except KeyboardInterrupt:
        terminal.note(f"Stopped waiting; {handle.name} will still stop.")
        raise
    return job


def _set(handle: Handle, job: Object, switch: str, value: bool | None) -> Object:
    """The UID keeps the change from a later job of the same name."""
    return handle.patch({"metadata": {"uid": job["metadata"]["uid"]}, "spec": {switch: value}})


def _delete(jobs: list[tuple[Handle, Object]], *, wait: bool, erase: bool = False) -> None:
    for handle, job in jobs:
        with _unless_gone():
            handle.connection.call("DELETE", handle.path, {"preconditions": {"uid": job["metadata"]["uid"]}})
    for handle, job in jobs:
        if wait:
            _until(handle, job, lambda _: False)
        if erase:
            with _unless_gone():
                storage.remove(handle.connection, handle.namespace, log_layout.folder_of(job))
        click.echo(
            f"job {handle.name} {'deleted' if wait else 'is being deleted'}{', with its logs' * erase}"
        )
        if folder := handles.workspace(job):
            terminal.note(f"Its files stay in {folder}")


@click.command(cls=options.Command)
@arguments.jobs()
@options.option("--rm", is_flag=True, help="Also erase the job's record and its kept logs.")
@_no_wait
@options.namespace
def kill(jobs: tuple[str, ...], rm: bool, no_wait: bool, namespace: str | None) -> None:
    """Stop a job for good. Its history and logs stay."""
    if rm and no_wait:
        raise click.UsageError("--rm has to wait, since the logs are written as the job stops")
    found = arguments.look_up(jobs, namespace)
    if rm:
        _delete(found, wait=True, erase=True)
        return
    asked = [job if handles.is_finished(job) else _set(handle, job, "kill", True) for handle, job in found]
    for (handle, before), job in zip(found, asked, strict=True):
        phase = job_summary.status(job if no_wait else _until(handle, job, handles.is_finished))["phase"]
        if handles.is_finished(before) or phase in ("Succeeded", "Failed"):
            click.echo(f"job {handle.name} had already ended: {phase}")
        else:
            click.echo(f"job {handle.name} {'is being killed' if no_wait else 'killed'}")


def _unfinished(jobs: tuple[str, ...], namespace: str | None) -> list[tuple[Handle, Object]]:
    found = arguments.look_up(jobs, namespace)
    for handle, job in found:
        if handles.is_finished(job):
            raise Failure(
                f"{handle.name} has ended ({job_summary.status(job)['phase']}); submit it again to rerun it"
            )
    return found


@click.command(cls=options.Command)
@arguments.jobs()
@_no_wait
@options.namespace
def suspend(jobs: tuple[str, ...], no_wait: bool, namespace: str | None) -> None:
    """Stop a job for now, and free what it holds.

    Its code gets SIGTERM, and 30 s to save a checkpoint.
    """
    stopped = ("Suspended", *names.FINISHED)
    for handle, job in [(one, _set(one, job, "suspend", True)) for one, job in _unfinished(jobs, namespace)]:
        if no_wait:
            click.echo(f"job {handle.name} is being suspended")
            continue
        phase = job_summary.status(
            _until(handle, job, lambda one: job_summary.status(one)["phase"] in stopped)
        )["phase"]
        click.echo(f"job {handle.name} {'suspended' if phase == 'Suspended' else f'ended first: {phase}'}")


@click.command(cls=options.Command)
@arguments.jobs()
@options.namespace
def resume(jobs: tuple[str, ...], namespace: str | None) -> None:
    """Let a suspended job go on.

    Its command runs again from the start, so it should load its own checkpoint.
    """
    for handle, job in _unfinished(jobs, namespace):
        if job["spec"].get("suspend"):
            _set(handle, job, "suspend", False)
            click.echo(f"job {handle.name} resumed")
        else:
            click.echo(f"job {handle.name} was not suspended")


@click.command(cls=options.Command)
@arguments.jobs()
@click.option(
    "--timeout", callback=arguments.duration, metavar="TIME", help="Such as 90s or 2h. Default: none."
)
@options.namespace
def wait(jobs: tuple[str, ...], timeout: int | None, namespace: str | None) -> None:
    """Wait for a job to end, and exit with its outcome.

    The exit code is 0 if it succeeded, 5 if it failed, 6 if it was killed or deleted, and 7 at the timeout.
    """
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    sys.exit(job_wait.wait_for_all(arguments.look_up(jobs, namespace), deadline))


class _Delete(arguments.KindGroup):
    spellings = dict.fromkeys(arguments.KIND_WORDS, "job") | {"registries": "registry", "secrets": "secret"}
    implied = "job"


@click.group(cls=_Delete, commands=[secret.delete_registry, secret.delete_secret])
def delete() -> None:
    """Delete jobs, a registry entry or a secret.

    `delete JOB` and `delete -f FILE` are short for `delete job ...`.
    """


@delete.command("job")
@arguments.jobs(required=False)
@arguments.files(required=False)
@click.option("--ignore-not-found", is_flag=True, help="Pass over a job that does not exist.")
@_no_wait
@options.namespace
def delete_job(
    jobs: tuple[str, ...],
    paths: tuple[Path, ...],
    ignore_not_found: bool,
    no_wait: bool,
    namespace: str | None,
) -> None:
    """Stop jobs and free their names. Their files and kept logs stay."""
    if bool(jobs) == bool(paths):
        raise click.UsageError("name the jobs, or give -f FILE")
    connection = options.connect()
    own = namespace or connection.settings.namespace
    named = [Handle(connection, own, name) for name in jobs]
    for draft in drafts.read(paths, "nothing was deleted", namespace):
        name = draft.at("metadata", "name")
        if (
            draft.at("kind") != names.KIND
            or not isinstance(name, str)
            or not names.is_dns_label(draft.namespace(own))
        ):
            draft.show("metadata", f"this is not a {names.KIND} with a name, in a valid namespace")
            raise Failure("nothing was deleted")
        named.append(Handle(connection, draft.namespace(own), name))
    found = [(handle, handle.find() if ignore_not_found else handle.get()) for handle in dict.fromkeys(named)]
    _delete([(handle, job) for handle, job in found if job], wait=not no_wait)
