"""The base classes of the programs' top commands, which turn a failure to write into a one-line error."""

import os
import sys
from typing import Any

import click


class Main(click.Command):
    """A program's top command. click itself ends quietly on a closed pipe, but not on a full disk."""

    def main(self, *args: Any, **options: Any) -> Any:
        try:
            return super().main(*args, **options)
        except OSError as error:
            try:
                sys.stdout.flush()
            except OSError:
                discard(sys.stdout.fileno())
            failure = f"cannot use {error.filename}" if error.filename else "cannot write the output"
            click.ClickException(f"{failure}: {error.strerror or error}").show()
            sys.exit(1)


def discard(descriptor: int) -> None:
    """Drop all later output, so that Python does not fail again when it flushes its buffer at exit."""
    with open(os.devnull, "wb") as devnull:  # noqa: PTH123
        os.dup2(devnull.fileno(), descriptor)


class MainGroup(Main, click.Group):
    """A top command that has subcommands."""
