"""Metrics' curves over their steps, in percent of the plot's width and height. No I/O."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from paddle_core import metric_curves, metric_files
from paddle_core.metric_curves import Axis, Curve

# A page has at most this many plots. Any other metric is shown when it is chosen.
MAX_PLOTS = 12
_GRID = (0, 0.5, 1)


@dataclass(frozen=True)
class Line:
    """One job's curve. `series` is the job's index, which gives its colour."""

    job: str
    series: int
    path: str
    # A path with a tick along the top for each value that is NaN or infinite.
    ticks: str
    last: str


@dataclass(frozen=True)
class Plot:
    metric: str
    lines: Sequence[Line]
    # Each line of the grid, as its label and its height.
    levels: Sequence[tuple[str, float]]
    first_step: str
    last_step: str


@dataclass(frozen=True)
class Plots:
    shown: Sequence[Plot]
    metrics: Sequence[str]


def plot(curves_by_job: Mapping[str, Mapping[str, Curve]], chosen: str = "") -> Plots:
    """Plot each metric with all jobs' curves over each other. `chosen` comes first."""
    metrics = sorted({metric for curves in curves_by_job.values() for metric in curves})
    shown = sorted(metrics, key=lambda metric: metric != chosen)[:MAX_PLOTS]
    return Plots([_plot_metric(metric, curves_by_job) for metric in shown], metrics)


def _plot_metric(metric: str, curves_by_job: Mapping[str, Mapping[str, Curve]]) -> Plot:
    curves = {job: each[metric] for job, each in curves_by_job.items() if metric in each}
    steps = Axis.spanning(step for curve in curves.values() for step in curve.steps)
    values = Axis.spanning(value for curve in curves.values() for value in curve.values)
    lines = [
        _draw(job, series, curves[job], steps, values)
        for series, job in enumerate(curves_by_job)
        if job in curves
    ]
    grid = _GRID if values.low < values.high else (0.5,) if any(line.path for line in lines) else ()
    levels = [(values.label(fraction), 100 - 100 * fraction) for fraction in grid]
    return Plot(metric, lines, levels, *map(metric_curves.format_step, (steps.low, steps.high)))


def _draw(job: str, series: int, curve: Curve, steps: Axis, values: Axis) -> Line:
    path, ticks = [], []
    for is_finite, points in itertools.groupby(curve.points(), lambda point: math.isfinite(point[1])):
        places = [(100 * steps.fraction(step), 100 - 100 * values.fraction(value)) for step, value in points]
        if is_finite:
            # The h0 draws a point that has no neighbour as a dot.
            path.append("M" + " ".join(f"{left:.1f},{top:.1f}" for left, top in places) + "h0")
        else:
            ticks += [f"M{left:.1f},-6v4" for left, _ in places]
    return Line(job, series, "".join(path), "".join(ticks), metric_files.format_number(curve.values[-1]))
