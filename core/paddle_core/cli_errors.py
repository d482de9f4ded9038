"""What every command does when it cannot write its output."""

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
            what = f"cannot use {error.filename}" if error.filename else "cannot write the output"
            click.ClickException(f"{what}: {error.strerror or error}").show()
            sys.exit(1)


def discard(descriptor: int) -> None:
    """Drops all later output, so that Python does not fail again on what it still holds when it exits."""
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), descriptor)


class MainGroup(Main, click.Group):
    pass
