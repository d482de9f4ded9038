"""`paddlectl admin usage` and `paddlectl admin top`."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

import click

from paddlectl import options, terminal
from paddlectl.http_client import Object, path

_DAY = click.DateTime(["%Y-%m-%d"])
_AMOUNTS = ("pods", "millicores", "memory", "gpus")

_output = click.option("-o", "--output", type=click.Choice(["csv", "json", "yaml"]), help="Default: a table.")


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(cell: object) -> str:
    """A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first."""
    text = terminal.plain(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _fetch(target: str, query: dict[str, str]) -> list[Object]:
    answer = options.connect().call("GET", target, query=query)
    for warning in answer["warnings"]:
        terminal.warn(warning)
    return list(answer["items"])


@click.command(cls=options.Command)
@click.option("--from", "first", type=_DAY, metavar="DATE", help="Default: the first of --to's month.")
@click.option("--to", "last", type=_DAY, metavar="DATE", help="The last day counted. Default: today, in UTC.")
@click.option(
    "--by", type=click.Choice(["day", "month", "year", "total"]), default="total", help="Default: total."
)
@click.option("-n", "--namespace", default="", help="Default: all.")
@_output
def usage(first: datetime | None, last: datetime | None, by: str, namespace: str, output: str | None) -> None:
    """Show CPU-hours and GPU-hours by namespace and period."""
    query = {"from": first and first.date(), "to": last and last.date(), "by": by, "namespace": namespace}
    items = _fetch(path("usage"), {name: str(value) for name, value in query.items() if value})
    if output in ("json", "yaml"):
        terminal.data(items, output)
        return
    digits = 6 if output else 2
    rows = [
        (one["period"], one["namespace"], f"{one['cpuHours']:.{digits}f}", f"{one['gpuHours']:.{digits}f}")
        for one in items
    ]
    if output:
        click.echo(as_csv([("period", "namespace", "cpu_hours", "gpu_hours"), *rows]), nl=False)
    else:
        terminal.table(("PERIOD", "NAMESPACE", "CPU-HOURS", "GPU-HOURS"), rows)


@click.command(cls=options.Command)
@click.option("--jobs", "by_job", is_flag=True, help="A row for each job, not for each namespace.")
@_output
def top(by_job: bool, output: str | None) -> None:
    """Show who holds what now, with the most GPUs first."""
    items = _fetch(path("usage", "now"), {})
    if not by_job:
        sums: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for one in items:
            sums[one["namespace"]].update({"jobs": 1} | {amount: one[amount] for amount in _AMOUNTS})
        items = [{"namespace": namespace, **amounts} for namespace, amounts in sums.items()]
    items.sort(key=lambda one: (-one["gpus"], -one["millicores"]))
    fields = ("namespace", "job" if by_job else "jobs", *_AMOUNTS)
    rows = [[one[field] for field in fields] for one in items]
    if output == "csv":
        click.echo(as_csv([fields, *rows]), nl=False)
    elif output:
        terminal.data(items, output)
    else:
        terminal.table(
            ("NAMESPACE", fields[1].upper(), "PODS", "CPUS", "MEMORY", "GPUS"),
            ((*row[:3], f"{row[3] / 1000:g}", f"{row[4] / 2**30:.1f}Gi", row[5]) for row in rows),
        )
