"""What all commands share: the common options, and the connection that they lead to."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from paddle_core import names
from paddlectl import settings, spellings
from paddlectl.connecting import Connection
from paddlectl.errors import Failure

_KUBECONFIG = "paddlectl.kubeconfig"

_F = TypeVar("_F", bound=Callable[..., Any])


def _remember(context: click.Context, _: click.Parameter, value: Path | None) -> None:
    if value:
        context.meta[_KUBECONFIG] = value


def _kubeconfig(*, hidden: bool) -> click.Option:
    return click.Option(
        ["--kubeconfig"],
        type=click.Path(dir_okay=False, path_type=Path),
        callback=_remember,
        expose_value=False,
        hidden=hidden,
        help="The kubeconfig that your admin gave you. Default: ours in $KUBECONFIG or ~/.kube/config.",
    )


class Command(click.Command):
    """Takes --kubeconfig too, so that it may stand anywhere on the line, as in kubectl."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.params.append(_kubeconfig(hidden=True))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        takes_value = {
            spelling: not (one.is_flag or one.count)
            for one in self.get_params(ctx)
            if isinstance(one, click.Option)
            for spelling in (*one.opts, *one.secondary_opts, *getattr(one, "old", ()))
        }
        try:
            args = spellings.respell(args, takes_value)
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
        self.params.append(_kubeconfig(hidden=not root))


class Option(click.Option):
    """Also answers to `old` spellings, such as the 2017 client's -jobname. Help shows none of those."""

    def __init__(self, *args: Any, old: tuple[str, ...] = (), **options: Any) -> None:
        super().__init__(*args, **options)
        self.old = old

    def add_to_parser(self, parser: Any, ctx: click.Context) -> None:
        shown, self.opts = self.opts, [*self.opts, *self.old]
        try:
            super().add_to_parser(parser, ctx)
        finally:
            self.opts = shown


def option(*spellings: str, **settings: Any) -> Callable[[_F], _F]:
    return click.option(*spellings, cls=Option, **settings)


def connect() -> Connection:
    return Connection(settings.load(click.get_current_context().meta.get(_KUBECONFIG)))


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


namespace = click.option("-n", "--namespace", callback=_dns_label, help="Default: your own.")
# For a command whose -n means something else.
long_namespace = click.option("--namespace", callback=_dns_label, help="Default: your own.")
output = click.option("-o", "--output", type=click.Choice(["json", "yaml"]), help="Default: a table.")
