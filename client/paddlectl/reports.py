"""Shows the SDK's errors and progress reports, with advice that names paddlectl's own flags."""

import contextlib
import sys
from typing import IO, TYPE_CHECKING, Any, NoReturn

import click

from paddlecloud.errors import Error, Invalid, NotSignedIn, Problem, TimedOut, Unreachable
from paddlecloud.progress import Hint, Progress
from paddlectl import terminal

if TYPE_CHECKING:
    from tqdm import tqdm

# The exit codes are documented, and scripts rely on them. Any other error gives 1.
_EXIT_CODES = {Unreachable: 3, NotSignedIn: 4, TimedOut: 7}
JOB_FAILED = 5
JOB_KILLED = 6

# This is added to a message that has one of these reasons.
_ADVICE: dict[str, str] = {
    Hint.FOLDER_NOT_COPIED: "; add -r to copy it",
    Hint.FOLDER_NOT_REMOVED: "; add -r to remove it and all that it holds",
    Hint.GIT_IGNORED_FILES: (
        "; --gitignore leaves those out, and so does the line #!include:.gitignore in .paddleignore"
    ),
    Hint.NO_PARAMETER_SERVERS: " If its code has that role, give `-s N`.",
    Hint.DEFAULT_PARAMETER_SERVERS: " If your code has no such role, give `-s 0`.",
    Hint.UNUSED_PARAMETER_SERVERS: "; add `-s 0` to run trainers alone",
    Hint.NO_NAMESPACE: "; name one with --namespace",
    Hint.KEYS_DROPPED: "; --add keeps a secret's other keys",
    Hint.STILL_SIGNED_IN: ", and --force forgets the token without revoking it",
    Hint.FILES_DIFFER: "; add --force to do so",
}
# These are the flags of `submit` that are not the SDK's argument with dashes.
_FLAGS = {
    "package": "PACKAGE",
    "trainers": "--parallelism",
    "min_trainers": "--min-instance",
    "max_trainers": "--max-instance",
    "gpus": "--gpu",
    "resources": "--resource",
    "pserver_cpu": "--pscpu",
    "pserver_memory": "--psmemory",
    "fault_tolerant": "--fault-tolerant",
    "resize_policy": "--resize-policy",
    "secrets": "--secret",
    "labels": "--label",
    "mounts": "--mount",
    "grid": "--sweep",
    "trials": "--sweep-file",
    "max_parallel": "--max-parallel",
}
# This many columns of a long line are shown on each side of a fault.
_COLUMNS_AROUND = 80


class CommandError(click.ClickException):
    """An error of the SDK, in the form that click shows before it exits."""

    def __init__(self, error: Error) -> None:
        super().__init__(terminal.plain(describe(error), keep="\n"))
        self.exit_code = next((code for kind, code in _EXIT_CODES.items() if isinstance(error, kind)), 1)  # type: ignore[misc]
        self._error = error

    def show(self, file: IO[Any] | None = None) -> None:
        show_problems(self._error)
        super().show(file)


def describe(error: Error) -> str:
    return error.message + _ADVICE.get(error.reason, "")


def show_problems(error: Error) -> None:
    for problem in error.problems if isinstance(error, Invalid) else ():
        show_problem(problem)


def show_problem(problem: Problem, *, warning: bool = False) -> None:
    """Show a fault at its flag, or at its place in a file with a caret under it."""
    if problem.argument:
        place, text = _FLAGS.get(problem.argument, f"--{problem.argument}"), problem.message
        if problem.argument == "resources" and problem.field:
            # The flag may be repeated, so the resource is named too.
            place += " " + problem.field.partition(".resources.limits")[2].strip('.["]')
        elif problem.argument == "labels" and problem.field:
            place += " " + problem.field.removeprefix("metadata.labels").strip('.["]')
    else:
        place = ":".join(str(part) for part in (problem.file, problem.line, problem.column) if part)
        text = ": ".join(filter(None, (problem.field, problem.message)))
    label = click.style("warning: ", fg="yellow") if warning else ""
    prefix = click.style(f"{terminal.plain(place)}:", bold=True) + " " if place else ""
    click.echo(f"{prefix}{label}{terminal.plain(text)}", err=True)
    if problem.excerpt:
        start = max(0, problem.column - 1 - _COLUMNS_AROUND)
        excerpt = problem.excerpt.replace("\t", " ")[start : start + 2 * _COLUMNS_AROUND]
        indent = " " * terminal.width(terminal.plain(excerpt[: max(0, problem.column - 1 - start)]))
        caret = click.style("^", fg="red")
        click.echo(f"{problem.line:>5} | {terminal.plain(excerpt)}\n{'':>5} | {indent}{caret}", err=True)


class ProgressPrinter:
    """The SDK's progress callback. A transfer gets a bar on a terminal, and nothing in a pipe."""

    def __init__(self, *, verbose: bool = False) -> None:
        self._verbose = verbose
        self._bar: tqdm[NoReturn] | None = None

    def __call__(self, progress: Progress) -> None:
        if progress.kind == "transfer":
            if self._bar is not None:
                self._bar.update(progress.done - self._bar.n)
                # tqdm skips an update that follows another closely, and the last one stays on the screen.
                if progress.done == progress.total:
                    self._bar.refresh()
            elif sys.stderr.isatty():
                self._bar = _start_bar(progress)
        elif progress.kind == "transfer-end":
            if self._bar is not None:
                self._bar.close()
                self._bar = None
        elif progress.kind != "file" or self._verbose:
            # The bar is wiped, and drawn again under the new line.
            with contextlib.nullcontext() if self._bar is None else self._bar.external_write_mode():
                self._show(progress)

    def _show(self, progress: Progress) -> None:
        message = progress.message + _ADVICE.get(progress.reason, "")
        match progress.kind:
            case "warning" if progress.problem:
                show_problem(progress.problem, warning=True)
            case "warning":
                terminal.warn(message)
            case "note":
                terminal.note(message)
            case "status":
                name, phase, message = map(terminal.plain, (progress.job, progress.phase, message))
                click.echo(
                    f"{click.style(name, bold=True)}  {terminal.colour_phase(phase)}  {message}",
                    err=True,
                )
            case "file":
                click.echo(terminal.plain(message))


def _start_bar(transfer: Progress) -> "tqdm[NoReturn]":
    import shutil

    from tqdm import tqdm

    # A container's terminal may give its size as 0. shutil then assumes a size, and tqdm would draw nothing.
    columns, rows = shutil.get_terminal_size()
    return tqdm(
        desc=terminal.plain(transfer.message)[-40:],
        total=transfer.total,
        initial=transfer.done,
        unit="B",
        unit_scale=True,
        unit_divisor=1024,
        miniters=1,
        ncols=columns - 1,
        nrows=rows,
        leave=False,
    )
