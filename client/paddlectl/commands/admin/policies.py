"""`paddlectl admin policy`."""

import contextlib
import difflib
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import click

from paddle_core.revisions import KEPT_NOTE, LIMITS, POLICY, TESTS
from paddlecloud import policy_drafts
from paddlecloud.admin import Admin
from paddlecloud.admin_records import PolicyChange
from paddlecloud.errors import Error, Refused
from paddlectl import options, reports, terminal
from paddlectl.commands.admin import policy_reports, policy_tests

_limits = click.option("--limits", is_flag=True, help=f"{LIMITS}, in place of {POLICY}.")
_tests = click.option("--tests", is_flag=True, help=f"{TESTS}, in place of {POLICY}.")
_note = click.option("-m", "--note", default="", help="Why, for the history.")
_PATH = click.Path(path_type=Path)
_FILES_HELP = f"A folder with {POLICY}, {LIMITS} or {TESTS}, one such file, or - for stdin."


@click.group(cls=options.Group, commands=[policy_tests.test, policy_reports.who_can])
def policy() -> None:
    """Read and change the policy and the limits."""


@policy.command()
@_limits
@_tests
@click.option("--revision", type=click.IntRange(min=1), help="An earlier one, from `history`.")
@click.option("--dir", "folder", type=_PATH, help="Write all the files into this folder.")
@click.option("--force", is_flag=True, help="With --dir, replace files that differ.")
def get(limits: bool, tests: bool, revision: int | None, folder: Path | None, force: bool) -> None:
    """Print the live policy, or write it into a folder."""
    if (folder and (limits or tests)) or (force and not folder):
        raise click.UsageError(
            "--dir writes every file and takes no --limits or --tests, and --force needs --dir"
        )
    name, admin = _choose_file(limits, tests), Admin(options.connect())
    if folder:
        for path in admin.save_policy(folder, revision=revision, overwrite=force):
            click.echo(terminal.plain(str(path)))
    else:
        click.echo(policy_drafts.with_base_line(admin.policy(revision), name).encode(), nl=False)


@policy.command()
@click.option("-f", "--file", "paths", type=_PATH, multiple=True, required=True, help=_FILES_HELP)
@_limits
@_tests
@_note
@click.option("--dry-run", is_flag=True, help="Check it and show the change, but do not make it.")
@click.option("--force", is_flag=True, help="Apply them even if that undoes somebody else's change.")
def apply(paths: tuple[Path, ...], limits: bool, tests: bool, note: str, dry_run: bool, force: bool) -> None:
    """Put files in force. A file that is not given stays as it is."""
    admin, draft = Admin(options.connect()), policy_drafts.read(paths, _choose_file(limits, tests))
    _show_change(admin.apply_policy(draft, note=note, dry_run=dry_run, force=force), dry_run)


@policy.command()
@_limits
@_tests
@_note
def edit(limits: bool, tests: bool, note: str) -> None:
    """Edit the policy in $VISUAL or $EDITOR, and put it in force."""
    name, admin = _choose_file(limits, tests), Admin(options.connect())
    live = admin.policy()
    text = policy_drafts.with_base_line(live, name)
    file = Path(tempfile.mkdtemp(prefix="paddle-policy-"), name)
    file.write_bytes(text.encode())
    try:
        while True:
            _run_editor(file)
            try:
                draft = policy_drafts.read((file,), name)
                _show_change(admin.apply_policy(draft, bases=live.digests, note=note), dry_run=False)
                break
            except Error as error:
                if isinstance(error, Refused) or not sys.stdin.isatty():
                    raise
                reports.show_problems(error)
                if not click.confirm(f"{terminal.plain(error.message)}. Edit again?", True, err=True):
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
@_tests
@click.option("--revision", type=click.IntRange(min=1), help="Compare this revision with the live one.")
@click.option(
    "--effect", is_flag=True, help="Also say who gains or loses access, and what is over the limits."
)
@click.option("-o", "--output", type=click.Choice(["json", "yaml"]), help="Print the effect alone, as data.")
@click.option(
    "--exit-code", is_flag=True, help="Exit with 0 for no difference, 1 for one, and 2 for any error."
)
def diff(
    paths: tuple[Path, ...],
    limits: bool,
    tests: bool,
    revision: int | None,
    effect: bool,
    output: str | None,
    exit_code: bool,
) -> None:
    """Show what files would change, or what changed since a revision. By default, the last change.

    With -f, it exits with 1 when they differ from the live ones.
    """
    if (effect and (revision or not paths)) or (output and not effect):
        raise click.UsageError("--effect needs -f and takes no --revision, and -o needs --effect")
    name = _choose_file(limits, tests)
    with _errors_exit_with_2() if exit_code else contextlib.nullcontext():
        differs = _compare(paths, name, revision, effect, output)
    sys.exit(int(differs and bool(paths or exit_code)))


@policy.command()
@options.output
def history(output: str | None) -> None:
    """List the kept revisions."""
    revisions = Admin(options.connect()).policy_history()
    terminal.listing(
        revisions,
        output,
        ("REVISION", "TIME", "AUTHOR", "NOTE"),
        lambda entry: (entry.revision, terminal.format_time(entry.time), entry.author, entry.note),
    )
    if not output and revisions and len(revisions) < revisions[-1].revision:
        terminal.note(KEPT_NOTE)


@policy.command()
@click.argument("revision", type=click.IntRange(min=1), required=False)
@click.option("--dry-run", is_flag=True, help="Show the change, but do not make it.")
def rollback(revision: int | None, dry_run: bool) -> None:
    """Put an earlier revision in force, as a new one. By default, the one before the last."""
    _show_change(Admin(options.connect()).rollback_policy(revision, dry_run=dry_run), dry_run)


@policy.command()
@click.argument("user")
@click.argument("verb")
@click.argument("resource")
@click.option("-n", "--namespace", default="", help="Default: the user's own.")
@click.option("--group", "groups", multiple=True, help="A group of an oidc: or cert: USER. Repeatable.")
@policy_reports.draft_option
def check(
    user: str, verb: str, resource: str, namespace: str, groups: tuple[str, ...], paths: tuple[Path, ...]
) -> None:
    """Say whether USER may do VERB to RESOURCE, and by which rule. Exits with 1 if not."""
    draft, admin = policy_drafts.read(paths), Admin(options.connect())
    decision = admin.check_access(user, verb, resource, namespace=namespace, groups=groups, files=draft)
    word = click.style("allowed", fg="green") if decision.allowed else click.style("denied", fg="red")
    click.echo(f"{word}: {terminal.plain('; '.join(filter(None, (decision.rule, decision.reason))))}")
    sys.exit(0 if decision.allowed else 1)


def _choose_file(limits: bool, tests: bool) -> str:
    if limits and tests:
        raise click.UsageError("give --limits or --tests, not both")
    return LIMITS if limits else TESTS if tests else POLICY


@contextlib.contextmanager
def _errors_exit_with_2() -> Iterator[None]:
    try:
        yield
    except Error as error:
        reports.CommandError(error).show()
        sys.exit(2)


def _compare(
    paths: tuple[Path, ...], name: str, revision: int | None, effect: bool, output: str | None
) -> bool:
    """Print what `diff` shows, and return whether there is a difference."""
    admin = Admin(options.connect())
    live = admin.policy()
    if paths:
        before = admin.policy(revision) if revision else live
        draft = policy_drafts.read(paths, name)
        report = admin.policy_effect(draft) if effect else None
        if output:
            differs = any(
                before.files[file].splitlines() != text.splitlines() for file, text in draft.items()
            )
        else:
            differs = _show_diff(before.files, draft)
        if report:
            policy_reports.show_effect(report, output)
        return differs
    return _show_diff(admin.policy(revision or max(1, live.revision - 1)).files, live.files)


def _show_change(change: PolicyChange, dry_run: bool) -> None:
    if not _show_diff(change.before, change.files):
        click.echo(f"no change; revision {change.revision} is in force")
    else:
        click.echo("valid, and not applied" if dry_run else f"revision {change.revision} is in force")


def _show_diff(before: Mapping[str, str], after: Mapping[str, str]) -> bool:
    """Print how the files differ, and return whether they do."""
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
        result = subprocess.run([*shlex.split(editor, posix=os.name != "nt"), str(file)], check=False)
    except (OSError, ValueError):
        raise Error(f"cannot run the editor {editor}; set $EDITOR") from None
    if result.returncode:
        raise Error(f"the editor exited with {result.returncode}, so nothing was changed")
