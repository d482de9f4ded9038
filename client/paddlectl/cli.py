"""The `paddlectl` command."""

import importlib
import sys
from typing import Any

import click

from paddle_core import __version__
from paddlectl import options

# Where each command is, under paddlectl.commands. A module is imported only when its command is run.
_COMMANDS = {
    "admin": "admin:admin",
    "get": "getting:get",
    "registry": "credentials:registry",
    "secret": "credentials:secret",
    "submit": "submitting:submit",
}
# Other spellings, which help leaves out.
_ALIASES: dict[str, str] = {}
_INTERRUPTED = 130


class _Root(options.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if not (place := _COMMANDS.get(cmd_name) or _ALIASES.get(cmd_name)):
            return None
        module, _, name = place.partition(":")
        command: click.Command = getattr(importlib.import_module(f"paddlectl.commands.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo(err=True)
            sys.exit(_INTERRUPTED)


@click.group("paddlectl", _Root, root=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Run training jobs on a PaddleCloud cluster."""
