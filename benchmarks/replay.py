"""Replays a trace of jobs through the controller's scheduler, on nodes of 8 GPUs, in simulated time.

TRACE is a CSV file with the columns submission_time and duration, in seconds, and num_gpu. All jobs share one
namespace. The trace runs twice: with every job preemptible, and with none, which is oldest first.
"""

import importlib.util
import json
from pathlib import Path

import click
from simulation import delay_chart
from simulation.trace_file import TraceError, read_trace
from simulation.trace_replay import GPUS_PER_NODE, replay

_MAX_GPUS = 80_000
# The label and the format of each figure in the table.
_ROWS = {
    "mean_delay_hours": ("mean delay", "{:.2f} h"),
    "median_delay_hours": ("median delay", "{:.2f} h"),
    "p99_delay_hours": ("99th percentile", "{:.2f} h"),
    "longest_delay_hours": ("longest delay", "{:.2f} h"),
    "preemptions_per_job": ("preemptions a job", "{:.2f}"),
    "utilisation": ("utilisation", "{:.1%}"),
}


@click.command(help=__doc__)
@click.argument("trace", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--gpus",
    type=click.IntRange(GPUS_PER_NODE, _MAX_GPUS),
    required=True,
    help=f"The size of the cluster, a multiple of {GPUS_PER_NODE}.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@click.option("--svg", type=click.Path(dir_okay=False, path_type=Path), help="Plot the delays in this file.")
def main(trace: Path, gpus: int, as_json: bool, svg: Path | None) -> None:
    if gpus % GPUS_PER_NODE:
        message = f"a node has {GPUS_PER_NODE} GPUs, and {gpus} is not a multiple of {GPUS_PER_NODE}."
        raise click.BadParameter(message, param_hint="--gpus")
    if svg and svg.suffix.lower() != ".svg":
        raise click.BadParameter("the file's name must end in .svg.", param_hint="--svg")
    if svg and not importlib.util.find_spec("matplotlib"):
        raise click.ClickException("--svg needs matplotlib; install it with: pip install -e '.[bench]'")
    try:
        jobs = read_trace(trace)
        fair, oldest_first = (replay(jobs, gpus, preemptible=preemptible) for preemptible in (True, False))
    except TraceError as error:
        raise click.ClickException(f"{trace}: {error}") from None

    title = f"{trace.name}: {len(jobs):,} jobs on {gpus} GPUs (simulated)"
    figures, baseline = fair.figures(), oldest_first.figures()
    if as_json:
        report = {"trace": trace.name, "jobs": len(jobs), "gpus": gpus, **figures, "oldest_first": baseline}
        click.echo(json.dumps(report, indent=2))
    else:
        click.echo(f"{title}\n{'':18}{'all preemptible':>17}{'oldest first (none preemptible)':>34}")
        for name, (label, form) in _ROWS.items():
            click.echo(f"{label:18}{form.format(figures[name]):>17}{form.format(baseline[name]):>34}")
    if svg:
        try:
            delay_chart.plot(svg, title, {"all preemptible": fair, "oldest first": oldest_first})
        except OSError as error:
            raise click.ClickException(f"cannot write {svg}: {error.strerror}") from None


if __name__ == "__main__":
    main()
