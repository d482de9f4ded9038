"""What all commands share: the common options, and the connection that they lead to."""

import dataclasses
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import click

from paddle_core import durations, names
from paddlectl import go_flags, settings, terminal
from paddlectl.errors import Failure
from paddlectl.http_client import Connection

_CHOSEN = "paddlectl.chosen"

_F = TypeVar("_F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Chosen:
    """What the command line says about which settings to use."""

    kubeconfig: Path | None = None
    datacenter: str | None = None


def _remember(context: click.Context, option: click.Parameter, value: Any) -> None:
    if value == "":
        raise click.BadParameter("it is empty")
    if value:
        context.meta[_CHOSEN] = replace(context.meta.get(_CHOSEN, Chosen()), **{str(option.name): value})


def _common(*, hidden: bool) -> list[click.Option]:
    shared: dict[str, Any] = {"callback": _remember, "expose_value": False, "hidden": hidden}
    return [
        click.Option(
            ["--kubeconfig"],
            type=click.Path(dir_okay=False, path_type=Path),
            help="Use this kubeconfig, and no other settings.",
            **shared,
        ),
        click.Option(["--datacenter"], metavar="NAME", help="Use this one, not the current one.", **shared),
    ]


class Command(click.Command):
    """Takes --kubeconfig and --datacenter too, so that they may stand anywhere on the line, as in kubectl."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.params.extend(_common(hidden=True))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        takes_value = {
            spelling: not (one.is_flag or one.count)
            for one in self.get_params(ctx)
            if isinstance(one, click.Option)
            for spelling in (*one.opts, *one.secondary_opts, *getattr(one, "old", ()))
        }
        try:
            args = go_flags.respell(args, takes_value)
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
        self.params.extend(_common(hidden=not root))


class Option(click.Option):
    """Also answers to `old` spellings, such as the 2017 client's -jobname. Help shows none of those."""

    def __init__(self, *args: Any, old: tuple[str, ...] = (), **options: Any) -> None:
        super().__init__(*args, **options)
        self.old = old

    def get_help_extra(self, ctx: click.Context) -> Any:
        """Leaves out a number's range, which is noise until it is broken."""
        return {key: value for key, value in super().get_help_extra(ctx).items() if key != "range"}

    def add_to_parser(self, parser: Any, ctx: click.Context) -> None:
        shown, self.opts = self.opts, [*self.opts, *self.old]
        try:
            super().add_to_parser(parser, ctx)
        finally:
            self.opts = shown


def option(*spellings: str, **settings: Any) -> Callable[[_F], _F]:
    return click.option(*spellings, cls=Option, **settings)


def chosen() -> Chosen:
    found: Chosen = click.get_current_context().meta.get(_CHOSEN, Chosen())
    return found


def connect() -> Connection:
    given = chosen()
    if given.kubeconfig and given.datacenter:
        raise click.UsageError("give --kubeconfig or --datacenter, not both")
    connection = Connection(used := settings.load(given.kubeconfig, given.datacenter))
    # An outside identity's name is no namespace, and the proxy knows whether it was granted one.
    if not used.namespace and not connection.token.startswith("paddle."):
        connection.settings = dataclasses.replace(used, namespace=connection.me.get("namespace", ""))
    return connection


def warn_if_shadowed() -> None:
    """For a command that changes the datacenters, which would otherwise seem to have done nothing."""
    if chosen().kubeconfig:
        terminal.warn("a command with --kubeconfig uses that file, not the current datacenter")
    elif shadow := settings.shadow():
        terminal.warn(
            f"paddlectl will use {shadow}, which comes before the current datacenter;"
            " to pass it over, give --datacenter NAME or set PADDLE_CONFIG=~/.paddle/config"
        )


def _dns_label(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    if value is not None and not names.is_dns_label(value):
        raise click.BadParameter("a namespace's name has only lower-case letters, digits and '-'")
    return value


def account(argument: str) -> Callable[[_F], _F]:
    """An argument that names a user or a team. It goes into a URL, so it is checked before it is sent."""

    def check(_: click.Context, __: click.Parameter, name: str) -> str:
        if fault := names.account_name_fault(name):
            raise Failure(fault)
        return name

    return click.argument(argument, callback=check)


def lifetime_seconds(text: str) -> int | None:
    """None unless `text` is one number and its unit, such as 12h."""
    return durations.parse(text) if re.fullmatch("[0-9]+[smhd]", text) else None


namespace = click.option("-n", "--namespace", callback=_dns_label, help="Default: your own.")
# For a command whose -n means something else.
long_namespace = click.option("--namespace", callback=_dns_label, help="Default: your own.")
output = click.option("-o", "--output", type=click.Choice(["json", "yaml"]), help="Default: a table.")
