"""`paddlectl admin policy`."""

import difflib
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import click

from paddle_core.revisions import KEPT_NOTE, LIMITS, POLICY
from paddlectl import local_files, options, terminal
from paddlectl.commands.admin import working_copies
from paddlectl.commands.admin.working_copies import Copy
from paddlectl.errors import Failure, Refused
from paddlectl.http_client import Connection, Object, path

_limits = click.option(
    "--limits", "name", flag_value=LIMITS, default=POLICY, help=f"{LIMITS}, in place of {POLICY}."
)
_note = click.option("-m", "--note", default="", help="Why, for the history.")
_PATH = click.Path(path_type=Path)
_FILES_HELP = f"A policy, a limits file (*.yaml), a folder with {POLICY} or {LIMITS}, or - for stdin."


@click.group(cls=options.Group)
def policy() -> None:
    """Read and change the policy and the limits."""


@policy.command()
@_limits
@click.option("--revision", type=click.IntRange(min=1), help="An earlier one, from `history`.")
def get(name: str, revision: int | None) -> None:
    """Print the live policy."""
    found = _fetch(options.connect(), revision)
    click.echo(
        working_copies.marked(found["files"][name], found["revision"], found["digests"][name]).encode(),
        nl=False,
    )


@policy.command()
@click.option("-f", "--file", "paths", type=_PATH, multiple=True, required=True, help=_FILES_HELP)
@_limits
@_note
@click.option("--dry-run", is_flag=True, help="Check it and show the change, but do not make it.")
@click.option("--force", is_flag=True, help="Overwrite what other admins changed since your copy was taken.")
def apply(paths: tuple[Path, ...], name: str, note: str, dry_run: bool, force: bool) -> None:
    """Put files in force."""
    _apply(options.connect(), working_copies.read(paths, name), note, dry_run=dry_run, force=force)


@policy.command()
@_limits
@_note
def edit(name: str, note: str) -> None:
    """Edit the policy in $VISUAL or $EDITOR, and put it in force."""
    connection = options.connect()
    found = _fetch(connection)
    text = working_copies.marked(found["files"][name], found["revision"], found["digests"][name])
    file = Path(tempfile.mkdtemp(prefix="paddle-policy-"), name)
    file.write_bytes(text.encode())
    try:
        while True:
            _run_editor(file)
            try:
                _apply(connection, working_copies.read((file,), name), note)
                break
            except Refused:
                raise
            except Failure as failure:
                if not (
                    sys.stdin.isatty() and click.confirm(f"{failure.message}. Edit again?", True, err=True)
                ):
                    raise
    except BaseException:
        terminal.note(f"Your edit is kept in {file}")
        raise
    file.unlink()
    if not any(file.parent.iterdir()):
        file.parent.rmdir()


@policy.command()
@click.option("-f", "--file", "paths", type=_PATH, multiple=True, help=_FILES_HELP)
@_limits
@click.option("--revision", type=click.IntRange(min=1), help="Compare this revision with the live one.")
def diff(paths: tuple[Path, ...], name: str, revision: int | None) -> None:
    """Show what files would change, or what changed since a revision. By default, the last change.

    With -f, it exits with 1 when they differ from the live ones.
    """
    connection = options.connect()
    live = _fetch(connection)
    if paths:
        before = _fetch(connection, revision) if revision else live
        sys.exit(
            _show_diff(before["files"], {copy.name: copy.text for copy in working_copies.read(paths, name)})
        )
    _show_diff(_fetch(connection, revision or max(1, live["revision"] - 1))["files"], live["files"])


@policy.command()
@options.output
def history(output: str | None) -> None:
    """List the kept revisions."""
    found = options.connect().call("GET", path("policy", "revisions"))["items"]
    if output:
        terminal.data(found, output)
        return
    rows = ((one["revision"], terminal.moment(one["time"]), one["author"], one["note"]) for one in found)
    terminal.table(("REVISION", "TIME", "AUTHOR", "NOTE"), rows)
    if found and len(found) < found[-1]["revision"]:
        terminal.note(KEPT_NOTE)


@policy.command()
@click.argument("revision", type=click.IntRange(min=1), required=False)
@click.option("--dry-run", is_flag=True, help="Show the change, but do not make it.")
def rollback(revision: int | None, dry_run: bool) -> None:
    """Put an earlier revision in force, as a new one. By default, the one before the last."""
    query = {"dryRun": "All"} if dry_run else None
    answer = options.connect().call(
        "POST", path("policy", "rollback"), {"revision": revision or 0}, query=query
    )
    _report(answer, {}, dry_run=dry_run)


@policy.command()
@click.argument("user")
@click.argument("verb")
@click.argument("resource")
@click.option("-n", "--namespace", default="", help="Default: the user's own.")
@click.option("--group", "groups", multiple=True, help="A group of an oidc: or cert: USER. Repeatable.")
def check(user: str, verb: str, resource: str, namespace: str, groups: tuple[str, ...]) -> None:
    """Say whether USER may do VERB to RESOURCE, and by which rule. Exits with 1 if not."""
    query = {"user": user, "verb": verb, "resource": resource, "namespace": namespace}
    query |= {"groups": ",".join(group.replace(",", "%2C") for group in groups)} if groups else {}
    answer = options.connect().call("GET", path("policy", "check"), query=query)
    word = click.style("allowed", fg="green") if answer["allowed"] else click.style("denied", fg="red")
    click.echo(f"{word}: {terminal.plain('; '.join(filter(None, (answer['rule'], answer['reason']))))}")
    sys.exit(0 if answer["allowed"] else 1)


def _fetch(connection: Connection, revision: int | None = None) -> Object:
    found = connection.call("GET", path("policy"), query={"revision": str(revision)} if revision else None)
    if found["fault"] and not revision:
        terminal.warn(
            f"the ConfigMap in the cluster is broken, so this last good revision holds: {found['fault']}"
        )
    return found


def _apply(
    connection: Connection, given: list[Copy], note: str, *, dry_run: bool = False, force: bool = False
) -> None:
    sources = {copy.name: copy.source for copy in given}
    body = {
        "files": {copy.name: copy.text for copy in given},
        "bases": {copy.name: copy.base for copy in given if copy.base},
        "force": force,
        "note": note,
    }
    try:
        answer = connection.call("PUT", path("policy"), body, query={"dryRun": "All"} if dry_run else None)
    except Refused as refusal:
        raise local_files.explained(refusal, sources) from None
    _report(answer, sources, dry_run=dry_run)
    for copy in () if dry_run else given:
        working_copies.advance(copy, answer["revision"], answer["digests"][copy.name])


def _report(answer: Object, sources: Mapping[str, local_files.Source], *, dry_run: bool = False) -> None:
    changed = _show_diff(answer["before"], answer["files"])
    live = {name: local_files.Source(name, text) for name, text in answer["files"].items()}
    local_files.show(answer["warnings"], {**live, **sources}, warning=True)
    if not changed:
        click.echo(f"no change; revision {answer['revision']} is in force")
    else:
        click.echo("valid, and not applied" if dry_run else f"revision {answer['revision']} is in force")


def _show_diff(before: Mapping[str, str], after: Mapping[str, str]) -> bool:
    changed = False
    for name, text in after.items():
        old, new = before[name].splitlines(), text.splitlines()
        for line in difflib.unified_diff(old, new, name, name, n=1, lineterm=""):
            colour = {"+": "green", "-": "red", "@": "cyan"}.get(line[0])
            click.secho(terminal.plain(line, keep="\t"), fg=colour)
            changed = True
    return changed


def _run_editor(file: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if os.name == "nt" else "vi")
    try:
        done = subprocess.run([*shlex.split(editor, posix=os.name != "nt"), str(file)], check=False)
    except (OSError, ValueError):
        raise Failure(f"cannot run the editor {editor}; set $EDITOR") from None
    if done.returncode:
        raise Failure(f"the editor exited with {done.returncode}, so nothing was changed")
