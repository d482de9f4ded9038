"""The user's own text files, and showing a fault at its place in one."""

import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from paddle_core import documents
from paddle_core.problems import InputError
from paddlectl.errors import Failure, Refused
from paddlectl.terminal import plain, width

MAX_BYTES = 2**20
# Columns of a long line to show on each side of the fault.
_AROUND = 80


@dataclass(frozen=True)
class Source:
    name: str
    text: str


def read(path: Path) -> Source:
    """`-` is standard input."""
    name = "stdin" if str(path) == "-" else str(path)
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise Failure(f"{name} is larger than {MAX_BYTES // 2**20} MiB")
        return Source(name, documents.decode(data))
    except OSError as error:
        raise Failure(f"cannot read {name}: {error.strerror}") from None
    except InputError as error:
        raise Failure("\n".join(problem.describe(name) for problem in error.problems)) from None


def show(
    causes: Iterable[Mapping[str, Any]], sources: Mapping[str, Source], *, warning: bool = False
) -> None:
    """`sources` is keyed by the name that the server gives each file, which is "" when there is only one."""
    for cause in causes:
        source = sources.get(cause.get("file", "")) or Source(cause.get("file", ""), "")
        line, column = cause.get("line", 0), cause.get("column", 0)
        place = ":".join(str(part) for part in (source.name, line, column) if part)
        said = plain(": ".join(filter(None, (cause.get("field"), cause.get("message")))))
        label = click.style("warning: ", fg="yellow") if warning else ""
        click.echo(f"{click.style(plain(place) + ':', bold=True)} {label}{said}", err=True)
        lines = re.split(r"\r\n?|\n", source.text)
        if source.text and 0 < line <= len(lines):
            start = max(0, column - 1 - _AROUND)
            text = lines[line - 1].replace("\t", " ")[start : start + 2 * _AROUND]
            indent = " " * width(plain(text[: max(0, column - 1 - start)]))
            click.echo(f"{line:>5} | {plain(text)}\n{'':>5} | {indent}{click.style('^', fg='red')}", err=True)


def explained(refusal: Refused, sources: Mapping[str, Source]) -> Failure:
    """Shows each cause in its place, and returns what is left to say."""
    if not refusal.causes:
        return refusal
    show(refusal.causes, sources)
    return Failure(refusal.message.partition(": ")[0])
