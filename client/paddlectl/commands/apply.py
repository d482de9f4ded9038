"""`paddlectl create`, `apply` and `validate`, which treat job files as kubectl does."""

from pathlib import Path

import click

from paddle_core import job_folders
from paddlecloud.errors import Invalid
from paddlecloud.jobs import client_side_apply, drafts
from paddlectl import job_arguments, options, terminal

_NOT_VALID = "not valid"

_dry_run = click.option("--dry-run", is_flag=True, help="Check with the server, and change nothing.")


@click.command(cls=options.Command)
@job_arguments.files()
@_dry_run
@options.namespace
def create(paths: tuple[Path, ...], dry_run: bool, namespace: str | None) -> None:
    """Create the jobs in a file. All are checked first."""
    jobs, connection = drafts.read(paths, namespace=namespace), options.connect()
    namespace = namespace or connection.settings.namespace
    for job in drafts.create(connection, jobs, namespace, dry_run=dry_run, workspaces="warn"):
        _show_outcome(job.name, "created", dry_run)


@click.command(cls=options.Command)
@job_arguments.files()
@_dry_run
@options.namespace
def apply(paths: tuple[Path, ...], dry_run: bool, namespace: str | None) -> None:
    """Create the jobs in a file, or update them to match it."""
    jobs = drafts.read(paths, client_side_apply.NOTHING_APPLIED, namespace)
    drafts.validate(jobs, client_side_apply.NOTHING_APPLIED, options.reporter())
    connection = options.connect()
    namespace = namespace or connection.settings.namespace
    for name, outcome in client_side_apply.apply(connection, jobs, namespace, dry_run=dry_run):
        _show_outcome(name, outcome, dry_run)


@click.command(cls=options.Command)
@click.argument("file", nargs=-1, type=click.Path(path_type=Path, readable=False))
@job_arguments.files(required=False)
def validate(file: tuple[Path, ...], paths: tuple[Path, ...]) -> None:
    """Check job files, with no server.

    `submit --dry-run` also checks them against your admin's limits.
    """
    if not (file or paths):
        raise click.UsageError("name a file or a folder, or - for standard input")
    jobs = drafts.read([*file, *paths], _NOT_VALID)
    drafts.validate(jobs, _NOT_VALID, options.reporter())
    with_workspace = [draft for draft in jobs if draft.get(*drafts.WORKSPACE)]
    for draft in with_workspace:
        folder, namespace = draft.get(*drafts.WORKSPACE), draft.namespace("")
        if job_folders.is_in_other_mounted_home(folder, draft.get("spec", "mounts"), namespace):
            continue
        if fault := job_folders.unmounted(folder, namespace, datacenter=""):
            raise Invalid(_NOT_VALID, [draft.problem(".".join(drafts.WORKSPACE), fault)])
    if with_workspace:
        terminal.note("Only `submit --dry-run` can tell whether a workspace is there.")
    for draft in jobs:
        name = draft.get("metadata", "name") or f"{draft.get('metadata', 'generateName')}*"
        terminal.echo(f"{draft.file.name}: job {name} is valid")


def _show_outcome(name: str, outcome: str, dry_run: bool) -> None:
    terminal.echo(f"job {name} {outcome}{' (dry run)' * dry_run}")
