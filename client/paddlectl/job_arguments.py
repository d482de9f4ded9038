"""The parts of a command line that the job commands share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from paddle_core import durations, names, sweeps
from paddle_core.problems import quote
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection
from paddlecloud.errors import Error
from paddlecloud.jobs import lookup, selection
from paddlectl import options, terminal

KIND_WORDS = ("job", "jobs", "tj", "trainingjob", "trainingjobs", names.JOBS, f"trainingjob.{names.GROUP}")

_F = TypeVar("_F", bound=Callable[..., Any])


def _complete_name(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    try:
        with context.scope(cleanup=False):
            connection = options.connect()
        known = lookup.list_jobs(connection, context.params.get("namespace") or connection.settings.namespace)
    except Error:
        return []
    words = dict.fromkeys(name for job in known for name in (job.name, sweeps.sweep_name(job)))
    return [name for name in words if name.startswith(start) and names.is_dns_label(name)]


def _strip_kind(word: str) -> str:
    kind, slash, name = word.partition("/")
    return name if slash and kind in KIND_WORDS else word


def _parse_names(_: click.Context, __: click.Parameter, words: Any) -> Any:
    """Accept `tj NAME` and `tj/NAME` for NAME, as kubectl does."""
    if not isinstance(words, tuple):
        return words and _strip_kind(words)
    return tuple(
        dict.fromkeys(map(_strip_kind, words[1:] if words[1:] and words[0] in KIND_WORDS else words))
    )


def job(*, required: bool = True) -> Callable[[_F], _F]:
    return click.argument("job", required=required, callback=_parse_names, shell_complete=_complete_name)


def jobs(*, required: bool = True) -> Callable[[_F], _F]:
    return click.argument(
        "jobs",
        nargs=-1,
        required=required,
        metavar="JOB..." if required else "[JOB]...",
        callback=_parse_names,
        shell_complete=_complete_name,
    )


def files(*, required: bool = True) -> Callable[[_F], _F]:
    return options.option(
        "-f",
        "--file",
        "paths",
        old=("--filename",),
        multiple=True,
        required=required,
        type=click.Path(path_type=Path, readable=False),
        help="A YAML or JSON file of jobs, a folder of such files, or - for standard input. Repeatable.",
    )


def _parse_selector(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> str:
    # Kubernetes reads an empty selector as "all", which an unset shell variable must not ask for.
    if not all(map(str.strip, texts)):
        raise click.BadParameter("must not be empty")
    return ",".join(texts)


def _parse_phases(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> frozenset[str]:
    try:
        return selection.parse_phases(word for text in texts for word in text.split(","))
    except Error as error:
        raise click.BadParameter(error.message) from None


def filters(command: _F) -> _F:
    """Add the parameters `selector` and `phases`."""
    phases = click.option(
        "--phase",
        "phases",
        multiple=True,
        callback=_parse_phases,
        metavar="PHASE,...",
        help="Only jobs in these phases, such as Failed or Pending,Running.",
    )
    selector = click.option(
        "-l",
        "--selector",
        multiple=True,
        callback=_parse_selector,
        metavar="LABELS",
        help="Only jobs with these labels, such as team=vision.",
    )
    return selector(phases(command))


def parse_names(_: click.Context, option: click.Parameter, given: Sequence[str]) -> list[str] | None:
    """Read a repeatable flag that takes one name each time."""
    for text in given:
        if len(parts := text.replace(",", " ").split()) > 1:
            example = " ".join(f"{option.opts[0]} {part}" for part in parts)
            raise click.BadParameter(f"give one name, and repeat the flag: {terminal.plain(example)}")
    return list(given) or None


def parse_pairs(_: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise click.BadParameter(f"write {quote(text)} as {parameter.metavar}")
        pairs[name] = value
    return pairs


def parse_duration(_: click.Context, __: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if (seconds := durations.parse(text)) is None:
        raise click.BadParameter("write it as 90s, 10m, 1h30m or 2d")
    return seconds


def get_all(connection: Connection, job_names: Sequence[str], namespace: str | None) -> list[TrainingJob]:
    """Find every job before any is acted on, so that a slip in one name changes nothing."""
    return [
        lookup.get_job(connection, namespace or connection.default_namespace(), name) for name in job_names
    ]


class KindGroup(options.Group):
    """A group that takes kubectl's spellings of a kind, and options before the kind as in `get -a jobs`."""

    spellings: dict[str, str]
    # This kind is meant when none is named.
    implied = ""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return super().get_command(ctx, self.spellings.get(cmd_name, cmd_name))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options_with_value = (
            "-n",
            "--namespace",
            "-o",
            "--output",
            "-f",
            "--file",
            "--filename",
            "--kubeconfig",
            "-l",
            "--selector",
            "--phase",
        )
        for index, word in enumerate(args):
            if word.startswith("-") or (index and args[index - 1] in options_with_value):
                continue
            kind, _, name = word.partition("/")
            if self.get_command(ctx, kind):
                return super().parse_args(
                    ctx, [kind, *args[:index], *filter(None, [name]), *args[index + 1 :]]
                )
            break
        implied = [self.implied] if self.implied and set(args) - set(ctx.help_option_names) else []
        return super().parse_args(ctx, [*implied, *args])
