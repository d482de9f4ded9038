"""The `paddlectl` command."""

import importlib
import sys
from typing import Any

import click

from paddle_core import __version__
from paddlectl import options

# Each module is imported only when its command is run.
_MODULES = {"admin": "admin", "get": "getting", "submit": "submitting"}
_INTERRUPTED = 130


class _Root(options.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(
            importlib.import_module(f"paddlectl.commands.{_MODULES[cmd_name]}"), cmd_name
        )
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
