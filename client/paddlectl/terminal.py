"""Prints text, tables and data. The server's text may be another user's, so its controls are escaped."""

import json
import sys
import time
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import TypeVar

import click

from paddle_core import durations, formatting

_R = TypeVar("_R")

_PHASE_COLOURS = {
    **dict.fromkeys(("Pending", "Restarting", "Suspended", "Stopping", "Warning"), "yellow"),
    **dict.fromkeys(("Failed", "Killed", "Deleted"), "red"),
    "Running": "cyan",
    "Succeeded": "green",
}


plain = formatting.escape_controls


def echo(text: object) -> None:
    click.echo(plain(text))


def note(text: str) -> None:
    """Print to standard error, so that standard output holds only what a script would keep."""
    click.echo(plain(text), err=True)


def warn(text: str) -> None:
    click.echo(click.style("Warning: ", fg="yellow") + plain(text), err=True)


def width(text: str) -> int:
    """Count a text's cells on a terminal. A Chinese character takes two, and a combining accent none."""
    if text.isascii():
        return len(text)
    spacing = (letter for letter in text if not unicodedata.combining(letter))
    return sum(2 if unicodedata.east_asian_width(letter) in ("W", "F") else 1 for letter in spacing)


def colour_phase(word: str) -> str:
    """Give a phase its colour, which click removes again in a pipe."""
    return click.style(word, fg=_PHASE_COLOURS[word]) if word in _PHASE_COLOURS else word


class Table:
    """A table with aligned columns.

    A `growing` one takes more rows later, and so leaves room for any phase.
    """

    def __init__(self, headings: Sequence[str], *, growing: bool = False) -> None:
        self.headings = headings
        self._widths = [
            max(map(len, _PHASE_COLOURS)) if growing and heading == "PHASE" else len(heading)
            for heading in headings
        ]
        self._has_heading = False

    def add(self, rows: Iterable[Sequence[object]]) -> None:
        lines = [[plain(cell) if cell not in (None, "") else "-" for cell in row] for row in rows]
        for line in lines:
            self._widths = [
                max(column_width, width(cell)) for column_width, cell in zip(self._widths, line, strict=True)
            ]
        if not self._has_heading:
            self._has_heading = True
            click.secho(self._line(self.headings), bold=True)
        for line in lines:
            click.echo(self._line(line))

    def _line(self, cells: Sequence[str]) -> str:
        return "   ".join(
            (colour_phase(cell) if heading in ("PHASE", "TYPE") else cell)
            + " " * (column_width - width(cell))
            for cell, heading, column_width in zip(cells, self.headings, self._widths, strict=True)
        ).rstrip()


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    Table(headings).add(rows)


def listing(
    items: Sequence[_R],
    output: str | None,
    headings: Sequence[str],
    row: Callable[[_R], Sequence[object]],
    *,
    empty: str = "",
) -> None:
    """Print the SDK's records as `output` says, or else as a table. `empty` stands in for a table of none."""
    from paddlecloud import records

    if output:
        dump(records.to_json(items), output)
    elif items or not empty:
        table(headings, map(row, items))
    else:
        note(empty)


def dump(value: object, form: str) -> None:
    """Print a value as "json" or "yaml"."""
    if form == "json":
        click.echo(json.dumps(value, indent=2))
    else:
        from paddle_core import yaml_writer

        text = yaml_writer.dump(value)
        if plain(text, keep="\n") != text or not (text.isascii() or _takes_unicode()):
            text = yaml_writer.dump(value, ascii_only=True)
        click.echo(text, nl=False)


def _takes_unicode() -> bool:
    return (sys.stdout.encoding or "").lower() == "utf-8"


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")


def format_age(since: float) -> str:
    return durations.short(time.time() - since)
