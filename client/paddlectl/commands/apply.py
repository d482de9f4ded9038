"""`paddlectl create`, `apply` and `validate`: kubectl's way with files."""

from dataclasses import replace
from pathlib import Path

import click

from paddle_core import job_folders, names
from paddlectl import options, terminal
from paddlectl.errors import Failure, Refused
from paddlectl.http_client import Object
from paddlectl.jobs import arguments, client_side_apply, drafts
from paddlectl.jobs.drafts import Draft
from paddlectl.jobs.handles import Handle

_NOTHING = "nothing was applied"

_dry_run = click.option("--dry-run", is_flag=True, help="Check with the server, and change nothing.")


def _say(name: str, what: str, dry_run: bool) -> None:
    click.echo(terminal.plain(f"job {name} {what}{' (dry run)' * dry_run}"))


@click.command(cls=options.Command)
@arguments.files()
@_dry_run
@options.namespace
def create(paths: tuple[Path, ...], dry_run: bool, namespace: str | None) -> None:
    """Create the jobs in a file. All are checked first."""
    jobs, connection = drafts.read(paths, namespace=namespace), options.connect()
    for job in drafts.send(
        connection, jobs, namespace or connection.settings.namespace, dry_run=dry_run, workspaces="warn"
    ):
        _say(job["metadata"]["name"], "created", dry_run)


@click.command(cls=options.Command)
@arguments.files()
@_dry_run
@options.namespace
def apply(paths: tuple[Path, ...], dry_run: bool, namespace: str | None) -> None:
    """Create the jobs in a file, or update them to match it."""
    jobs = drafts.read(paths, _NOTHING, namespace)
    drafts.check(jobs, _NOTHING)
    connection = options.connect()
    namespace = namespace or connection.settings.namespace
    new: list[Draft] = []
    old: list[tuple[Draft, Handle, Object]] = []
    for draft in jobs:
        handle = Handle(connection, draft.namespace(namespace), draft.at("metadata", "name"))
        if not handle.name or not names.is_dns_label(handle.namespace):
            draft.show("metadata", "apply needs a name, in a valid namespace; `create` takes a generateName")
            raise Failure(_NOTHING)
        wanted = client_side_apply.recorded(draft.value, handle.namespace)
        if live := handle.find():
            old.append((draft, handle, client_side_apply.patch(wanted, live)))
        else:
            new.append(replace(draft, item=replace(draft.item, value=wanted)))
    for draft, handle, patch in old:
        _patch(draft, handle, patch, _NOTHING, dryRun="All")
    for job in drafts.send(connection, new, namespace, dry_run=dry_run, warn=False) if new else ():
        _say(job["metadata"]["name"], "created", dry_run)
    for draft, handle, patch in old:
        if not dry_run:
            _patch(draft, handle, patch, f"{handle.name} was not changed")
        _say(handle.name, "configured" if patch else "unchanged", dry_run)


def _patch(draft: Draft, handle: Handle, patch: Object, headline: str, **query: str) -> None:
    try:
        if patch:
            handle.patch(patch, **query)
    except Refused as refusal:
        for cause in refusal.causes or [{"message": refusal.message}]:
            draft.show(cause.get("field", ""), cause.get("message", ""))
        raise Failure(headline) from None


@click.command(cls=options.Command)
@click.argument("file", nargs=-1, type=click.Path(path_type=Path, readable=False))
@arguments.files(required=False)
def validate(file: tuple[Path, ...], paths: tuple[Path, ...]) -> None:
    """Check job files, with no server.

    `submit --dry-run` also checks them against your admin's limits.
    """
    if not (file or paths):
        raise click.UsageError("name a file or a folder, or - for standard input")
    jobs = drafts.read([*file, *paths], "not valid")
    drafts.check(jobs, "not valid")
    placed = [(draft, folder) for draft in jobs if (folder := draft.at("spec", "trainer", "workspace"))]
    for draft, folder in placed:
        if fault := job_folders.unmounted(folder, draft.namespace(""), datacenter=""):
            draft.show("spec.trainer.workspace", fault)
            raise Failure("not valid")
    if placed:
        terminal.note("Only `submit --dry-run` can tell whether a workspace is there.")
    for draft in jobs:
        name = draft.at("metadata", "name") or f"{draft.at('metadata', 'generateName')}*"
        click.echo(terminal.plain(f"{draft.source.name}: job {name} is valid"))
