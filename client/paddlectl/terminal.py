"""Output. Text from the server may be another user's, so none of it reaches the terminal as a control."""

import json
import sys
import time
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import click

from paddle_core import durations, formatting

_TINTS = {
    **dict.fromkeys(("Pending", "Restarting", "Suspended", "Stopping", "Warning"), "yellow"),
    **dict.fromkeys(("Failed", "Killed", "Deleted"), "red"),
    "Running": "cyan",
    "Succeeded": "green",
}


plain = formatting.escape_controls


def note(text: str) -> None:
    """To standard error, so that standard output holds only what a script would keep."""
    click.echo(plain(text), err=True)


def warn(text: str) -> None:
    click.echo(click.style("Warning: ", fg="yellow") + plain(text), err=True)


def width(text: str) -> int:
    """In a terminal's cells: a Chinese character takes two, and a combining accent none."""
    if text.isascii():
        return len(text)
    spacing = (one for one in text if not unicodedata.combining(one))
    return sum(2 if unicodedata.east_asian_width(one) in ("W", "F") else 1 for one in spacing)


def tinted(word: str) -> str:
    """A phase in its colour, which click removes again in a pipe."""
    return click.style(word, fg=_TINTS[word]) if word in _TINTS else word


class Table:
    """A `growing` one takes more rows later, and so leaves room for any phase."""

    def __init__(self, headings: Sequence[str], *, growing: bool = False) -> None:
        self.headings = headings
        self._widths = [max(map(len, _TINTS)) if growing and one == "PHASE" else len(one) for one in headings]
        self._begun = False

    def add(self, rows: Iterable[Sequence[object]]) -> None:
        lines = [[plain(cell) if cell not in (None, "") else "-" for cell in row] for row in rows]
        for line in lines:
            self._widths = [max(most, width(cell)) for most, cell in zip(self._widths, line, strict=True)]
        if not self._begun:
            self._begun = True
            click.secho(self._line(self.headings), bold=True)
        for line in lines:
            click.echo(self._line(line))

    def _line(self, cells: Sequence[str]) -> str:
        return "   ".join(
            (tinted(cell) if heading in ("PHASE", "TYPE") else cell) + " " * (most - width(cell))
            for cell, heading, most in zip(cells, self.headings, self._widths, strict=True)
        ).rstrip()


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    Table(headings).add(rows)


def data(value: object, form: str) -> None:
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


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")


def age(timestamp: str) -> str:
    return durations.short(time.time() - datetime.fromisoformat(timestamp).timestamp())
