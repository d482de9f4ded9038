"""The parts of a command line that the job commands share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from paddle_core import durations, names
from paddlectl import options
from paddlectl.errors import Failure
from paddlectl.http_client import Object
from paddlectl.jobs import handles
from paddlectl.jobs.handles import Handle

KIND_WORDS = ("job", "jobs", "tj", "trainingjob", "trainingjobs", names.JOBS, f"trainingjob.{names.GROUP}")

_F = TypeVar("_F", bound=Callable[..., Any])


def _complete(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    try:
        with context.scope(cleanup=False):
            connection = options.connect()
        known = handles.job_names(
            connection, context.params.get("namespace") or connection.settings.namespace
        )
    except Failure:
        return []
    return [name for name in known if name.startswith(start) and names.is_dns_label(name)]


def _bare(word: str) -> str:
    kind, slash, name = word.partition("/")
    return name if slash and kind in KIND_WORDS else word


def _names(_: click.Context, __: click.Parameter, words: Any) -> Any:
    """As in kubectl, `tj NAME` and `tj/NAME` mean NAME."""
    if not isinstance(words, tuple):
        return words and _bare(words)
    return tuple(dict.fromkeys(map(_bare, words[1:] if words[1:] and words[0] in KIND_WORDS else words)))


def job(*, required: bool = True) -> Callable[[_F], _F]:
    return click.argument("job", required=required, callback=_names, shell_complete=_complete)


def jobs(*, required: bool = True) -> Callable[[_F], _F]:
    return click.argument(
        "jobs",
        nargs=-1,
        required=required,
        metavar="JOB..." if required else "[JOB]...",
        callback=_names,
        shell_complete=_complete,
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


def duration(_: click.Context, __: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if (seconds := durations.parse(text)) is None:
        raise click.BadParameter("write it as 90s, 10m, 1h30m or 2d")
    return seconds


def look_up(given: Sequence[str], namespace: str | None) -> list[tuple[Handle, Object]]:
    """All are found before any is acted on, so a slip in one name changes nothing."""
    connection = options.connect()
    found = [Handle(connection, namespace or connection.home, name) for name in given]
    return [(handle, handle.get()) for handle in found]


class KindGroup(options.Group):
    """Takes options before the kind, as in `get -a jobs`, and kubectl's spellings of a kind."""

    spellings: dict[str, str]
    # The kind that is meant when none is named.
    implied = ""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return super().get_command(ctx, self.spellings.get(cmd_name, cmd_name))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        valued = ("-n", "--namespace", "-o", "--output", "-f", "--file", "--filename", "--kubeconfig")
        for index, word in enumerate(args):
            if word.startswith("-") or (index and args[index - 1] in valued):
                continue
            kind, _, name = word.partition("/")
            if self.get_command(ctx, kind):
                return super().parse_args(
                    ctx, [kind, *args[:index], *filter(None, [name]), *args[index + 1 :]]
                )
            break
        implied = [self.implied] if self.implied and set(args) - set(ctx.help_option_names) else []
        return super().parse_args(ctx, [*implied, *args])
