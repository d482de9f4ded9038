"""Output. Text from the server may be another user's, so none of it reaches the terminal as a control."""

import json
import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import click


def plain(text: object, keep: str = "") -> str:
    text = str(text)
    if text.isprintable():
        return text
    return "".join(one if one.isprintable() or one in keep else ascii(one)[1:-1] for one in text)


def note(text: str) -> None:
    """To standard error, so that standard output holds only what a script would keep."""
    click.echo(plain(text), err=True)


def warn(text: str) -> None:
    click.echo(click.style("Warning: ", fg="yellow") + plain(text), err=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [headings, *([plain(cell) if cell not in (None, "") else "-" for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for index, line in enumerate(lines):
        text = "   ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()
        click.secho(text, bold=index == 0 or None)


def data(value: object, form: str) -> None:
    if form == "json":
        click.echo(json.dumps(value, indent=2))
    else:
        import yaml

        click.echo(yaml.safe_dump(value, sort_keys=False), nl=False)


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")


def age(timestamp: str) -> str:
    seconds = max(0, int(time.time() - datetime.fromisoformat(timestamp).timestamp()))
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length}{unit}"
    return f"{seconds}s"
