"""Getting a secret from the user, by a way that leaves it out of the process list and the shell's history."""

import getpass
import sys
from pathlib import Path

import click

from paddlectl import local_files
from paddlectl.errors import Failure


def on_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def ask(question: str, *, hidden: bool = False) -> str:
    """Unlike click's prompt, this lets Ctrl-C end the command with the usual exit code."""
    try:
        if hidden:
            answer = getpass.getpass(f"{question}: ")
        else:
            click.echo(f"{question}: ", nl=False, err=True)
            answer = input().strip()
        answer.encode()
    except EOFError:
        raise Failure("no answer was given") from None
    except UnicodeError:
        raise Failure("the answer is not valid text in this terminal's encoding") from None
    return answer


def confirm(question: str) -> bool:
    return ask(f"{question} [y/N]").lower() in ("y", "yes")


def piped() -> str:
    """All of standard input, less the ending of its last line."""
    return local_files.read(Path("-")).text.rstrip("\r\n")


def secret(what: str, from_stdin: bool, option: str) -> str:
    """Even with the option, a terminal gets a prompt, so that what is typed is not shown."""
    if on_terminal():
        text = ask(what[0].upper() + what[1:], hidden=True)
    elif from_stdin:
        text = piped().lstrip("\r\n")
    else:
        raise click.UsageError(f"there is no terminal to ask for the {what}; pipe it in with {option}")
    if not text:
        raise Failure(f"no {what} was given")
    return text
