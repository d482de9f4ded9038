"""`paddlectl metrics`, which shows what a job has logged with paddle_job."""

import itertools
import json
import math
import shutil
from collections.abc import Iterator, Mapping

import click

from paddle_core import log_layout, metric_curves, metric_files
from paddle_core.metric_curves import Curve
from paddle_core.problems import quote, suggest
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, NotFound
from paddlecloud.jobs import job_log_reader, lookup, selection
from paddlecloud.jobs import metrics as job_metrics
from paddlectl import csv_output, job_arguments, options, terminal, terminal_plot

_MAX_PLOT_WIDTH = 120
_BATCH_POINTS = 1000
_JSON_POINT = '\n    {\n      "step": %r,\n      "value": %s\n    }'


@click.command(cls=options.Command)
@job_arguments.job()
@click.argument("metric", nargs=-1)
@click.option("--plot", is_flag=True, help="Draw each metric's curve.")
@click.option(
    "-w", "--worker", default="", metavar="POD", help="Such as trainer-1. Default: the lowest rank."
)
@click.option("-o", "--output", type=click.Choice(["csv", "json"]), help="Every point. Default: a summary.")
@options.namespace
def metrics(
    job: str, metric: tuple[str, ...], plot: bool, worker: str, output: str | None, namespace: str | None
) -> None:
    """Show or plot the values that a job has logged.

    A program logs them with `paddle_job.log(step=n, loss=x)`. With no METRIC, all are shown.
    """
    if plot and output:
        raise click.UsageError("give only one of --plot and --output")
    connection = options.connect()
    namespace = namespace or connection.default_namespace()
    folder = _find_log_folder(connection, namespace, job)
    found = job_metrics.read_job(connection, namespace, folder, worker.removeprefix(f"{job}-"))
    for name in metric:
        if name not in found.curves:
            raise Error(f"{job} has logged no metric {quote(name)}{suggest(name, found.curves)}")
    curves = {name: found.curves[name] for name in metric} or found.curves
    if output:
        for text in _as_json(curves) if output == "json" else _as_csv(curves):
            click.echo(text, nl=False)
    elif plot:
        _print_plots(curves)
    elif curves:
        headings = ("METRIC", "LAST", "MIN", "MAX", "STEP", "POINTS")
        terminal.table(headings, ((name, *_summarize(curve)) for name, curve in curves.items()))
    if not curves:
        terminal.note(f"{job} has logged no metrics. Its code can call paddle_job.log(step=n, loss=x).")
    elif found.processes[1:] and not worker:
        first, second, *_ = found.processes
        terminal.note(
            f"These are from {first}, of {len(found.processes)} that logged; --worker {second} shows another."
        )


def _find_log_folder(connection: Connection, namespace: str, name: str) -> str:
    try:
        return log_layout.job_folder(lookup.get_job(connection, namespace, name))
    except NotFound:
        if selection.select(connection, namespace, [name], missing_ok=True):
            raise Error(f"{name} is a sweep; name a trial, or run `paddlectl get sweep {name}`") from None
        if not (archived := job_log_reader.find_logs_of_deleted_job(connection, namespace, name)):
            raise
        terminal.note(f"{name} was deleted. These are its kept metrics.")
        return archived.folder


def _summarize(curve: Curve) -> tuple[object, ...]:
    low, high = (
        pick(itertools.filterfalse(math.isnan, curve.values), default=math.nan) for pick in (min, max)
    )
    values = map(metric_files.format_number, (curve.values[-1], low, high))
    return *values, metric_curves.format_step(curve.steps[-1]), f"{len(curve.steps):,}"


def _as_csv(curves: Mapping[str, Curve]) -> Iterator[str]:
    yield csv_output.as_csv([("metric", "step", "value")])
    for name, curve in curves.items():
        for batch in _batches(curve):
            yield csv_output.as_csv((name, *point) for point in batch)


def _as_json(curves: Mapping[str, Curve]) -> Iterator[str]:
    """Yield what `terminal.dump` would print for each metric's list of points."""
    yield "{"
    for index, (name, curve) in enumerate(curves.items()):
        yield "," * bool(index) + f"\n  {json.dumps(name)}: ["
        for number, batch in enumerate(_batches(curve)):
            yield "," * bool(number) + ",".join(
                _JSON_POINT % (step, json.dumps(value)) for step, value in batch
            )
        yield "\n  ]"
    yield "\n}\n" if curves else "}\n"


def _batches(curve: Curve) -> Iterator[list[tuple[float, float | str]]]:
    """A point takes far more memory as text than in its curve, so only a batch at a time becomes text."""
    points = ((step, metric_files.write_number(value)) for step, value in curve.points())
    while batch := list(itertools.islice(points, _BATCH_POINTS)):
        yield batch


def _print_plots(curves: Mapping[str, Curve]) -> None:
    width = min(shutil.get_terminal_size().columns, _MAX_PLOT_WIDTH)
    for index, (name, curve) in enumerate(curves.items()):
        last = metric_files.format_number(curve.values[-1])
        click.secho("\n" * bool(index) + f"{terminal.plain(name)}: {last}", bold=True)
        click.echo("\n".join(terminal_plot.draw(curve, width)))
