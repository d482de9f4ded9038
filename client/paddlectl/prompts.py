"""Asks the user. Secrets come by ways that keep them out of the process list and the shell's history."""

import sys
from pathlib import Path

import click

from paddlecloud.errors import Error


def on_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def ask(question: str, *, hidden: bool = False) -> str:
    """Ask a question. Unlike click's prompt, this lets Ctrl-C end the command with the usual exit code."""
    try:
        if hidden:
            import getpass

            answer = getpass.getpass(f"{question}: ")
        else:
            click.echo(f"{question}: ", nl=False, err=True)
            answer = input().strip()
        answer.encode()
    except EOFError:
        raise Error("no answer was given") from None
    except UnicodeError:
        raise Error("the answer is not valid text in this terminal's encoding") from None
    return answer


def confirm(question: str) -> bool:
    return ask(f"{question} [y/N]").lower() in ("y", "yes")


def read_stdin() -> str:
    """Read all of standard input, without its last newline."""
    from paddlecloud import text_files

    return text_files.read(Path("-")).text.rstrip("\r\n")


def secret(what: str, from_stdin: bool, option: str) -> str:
    """Get a secret from the terminal or standard input. A terminal gets a prompt even with `option`.

    That keeps what is typed off the screen.
    """
    if on_terminal():
        text = ask(what[0].upper() + what[1:], hidden=True)
    elif from_stdin:
        text = read_stdin().lstrip("\r\n")
    else:
        raise click.UsageError(f"there is no terminal to ask for the {what}; pipe it in with {option}")
    if not text:
        raise Error(f"no {what} was given")
    return text
