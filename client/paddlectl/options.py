"""What all commands share: the common options, Go's spellings of flags, and the connection."""

import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import click

from paddle_core import durations, names
from paddlecloud import connection
from paddlecloud.config import settings
from paddlecloud.connection import Connection
from paddlecloud.progress import Reporter
from paddlectl import terminal
from paddlectl.reports import ProgressPrinter

_SETTINGS_CHOICE = "paddlectl.settings_choice"
_BOOLEANS = {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}

_F = TypeVar("_F", bound=Callable[..., Any])


@dataclass(frozen=True)
class SettingsChoice:
    """What the command line says about which settings to use."""

    kubeconfig: Path | None = None
    datacenter: str | None = None


class Option(click.Option):
    """An option that also has `old` spellings, such as the 2017 client's -jobname, which help leaves out."""

    def __init__(self, *args: Any, old: tuple[str, ...] = (), **options: Any) -> None:
        super().__init__(*args, **options)
        self.old = old


class Command(click.Command):
    """A command that takes Go's spellings of flags, and --kubeconfig and --datacenter anywhere."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.params.extend(_settings_options(hidden=True))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        by_spelling = {
            spelling: param
            for param in self.get_params(ctx)
            if isinstance(param, click.Option)
            for spelling in (*param.opts, *param.secondary_opts, *getattr(param, "old", ()))
        }
        try:
            args = _respell(args, by_spelling)
        except click.UsageError as error:
            if not ctx.resilient_parsing:
                error.ctx = ctx
                raise
        return super().parse_args(ctx, args)


class Group(click.Group):
    command_class = Command
    group_class = type

    def __init__(self, *args: Any, root: bool = False, **options: Any) -> None:
        super().__init__(*args, **options)
        self.params.extend(_settings_options(hidden=not root))


class Count(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """A whole number in a range. Unlike click's IntRange, it keeps the range out of the help."""

    name = "integer"

    def __init__(self, minimum: int, maximum: int | None = None) -> None:
        self._range = click.IntRange(minimum, maximum)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return self._range.convert(value, param, ctx)


def option(*spellings: str, **attributes: Any) -> Callable[[_F], _F]:
    return click.option(*spellings, cls=Option, **attributes)


def settings_choice() -> SettingsChoice:
    choice: SettingsChoice = click.get_current_context().meta.get(_SETTINGS_CHOICE, SettingsChoice())
    return choice


def reporter(*, verbose: bool = False) -> Reporter:
    """Make a reporter that prints. With `verbose`, it also prints each file that is copied or removed."""
    return Reporter(ProgressPrinter(verbose=verbose))


def connect(*, verbose: bool = False) -> Connection:
    """Connect as the command line says. The connection closes when the command ends."""
    choice = settings_choice()
    if choice.kubeconfig and choice.datacenter:
        raise click.UsageError("give --kubeconfig or --datacenter, not both")
    interactive = sys.stdin is not None and sys.stdin.isatty()
    opened = connection.connect(
        choice.kubeconfig, choice.datacenter, reporter(verbose=verbose), interactive=interactive
    )
    return click.get_current_context().with_resource(opened)


def warn_if_overridden() -> None:
    """Warn that a kubeconfig comes before the datacenters, or a change to them would seem to do nothing."""
    if settings_choice().kubeconfig:
        terminal.warn("a command with --kubeconfig uses that file, not the current datacenter")
    elif kubeconfig := settings.overriding_kubeconfig():
        terminal.warn(
            f"paddlectl will use {kubeconfig}, which comes before the current datacenter;"
            " to pass it over, give --datacenter NAME or set PADDLE_CONFIG=~/.paddle/config"
        )


def parse_lifetime(text: str) -> int | None:
    """Return the seconds in one number and its unit, such as 12h, or None for any other text."""
    return durations.parse(text) if re.fullmatch("[0-9]+[smhd]", text) else None


def _respell(words: list[str], by_spelling: Mapping[str, click.Option]) -> list[str]:
    """Turn Go's `-long`, `-x=value` and `-switch=false`, and old spellings, into what click reads."""
    result: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            return [*result, word, *rest]
        name, equals, value = word.partition("=")
        if name not in by_spelling and name.startswith("-") and len(name) > 2 and f"-{name}" in by_spelling:
            name = f"-{name}"
        if (param := by_spelling.get(name)) is None:
            _refuse_misspelling(name, by_spelling)
            result.append(word)
            continue
        name = param.opts[-1] if name in getattr(param, "old", ()) else name
        if not (param.is_flag or param.count):
            following = value if equals else next(rest, None)
            result += [name] if following is None else [name, following]
        elif equals and value.lower() not in _BOOLEANS:
            raise click.BadOptionUsage(name, f"{name} takes no value but true or false")
        elif not equals or _BOOLEANS[value.lower()]:
            result.append(name)
    return result


def _refuse_misspelling(name: str, by_spelling: Mapping[str, click.Option]) -> None:
    """Refuse a misspelled long flag with one dash, since click would read `-entyr` as `-e ntyr`."""
    if len(name) > 3 and name[0] == "-" and name[1] != "-":
        import difflib

        known = {spelling.lstrip("-"): spelling for spelling in by_spelling if len(spelling) > 3}
        if close := difflib.get_close_matches(name[1:], known, n=1, cutoff=0.75):
            raise click.NoSuchOption(name, possibilities=[known[close[0]]])


def _remember_choice(context: click.Context, param: click.Parameter, value: Any) -> None:
    if value == "":
        raise click.BadParameter("it is empty")
    if value:
        earlier = context.meta.get(_SETTINGS_CHOICE, SettingsChoice())
        context.meta[_SETTINGS_CHOICE] = replace(earlier, **{str(param.name): value})


def _settings_options(*, hidden: bool) -> list[click.Option]:
    shared: dict[str, Any] = {"callback": _remember_choice, "expose_value": False, "hidden": hidden}
    return [
        click.Option(
            ["--kubeconfig"],
            type=click.Path(dir_okay=False, path_type=Path),
            help="Use this kubeconfig, and no other settings.",
            **shared,
        ),
        click.Option(["--datacenter"], metavar="NAME", help="Use this one, not the current one.", **shared),
    ]


def _check_namespace(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    if value is not None and not names.is_dns_label(value):
        raise click.BadParameter("a namespace's name has only lower-case letters, digits and '-'")
    return value


namespace = click.option("-n", "--namespace", callback=_check_namespace, help="Default: your own.")
# This is for a command whose -n means something else.
long_namespace = click.option("--namespace", callback=_check_namespace, help="Default: your own.")
output = click.option("-o", "--output", type=click.Choice(["json", "yaml"]), help="Default: a table.")
