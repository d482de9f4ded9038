"""Hours of use over time as stacked bars, in percent of the plot's width and height. No I/O."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from paddle_proxy.services.usage import Hours, UsageReport

# The style sheet has this many colours. The other namespaces are summed, in grey.
_NAMED = 5
# No namespace can have this name.
_OTHERS = "all others"
_GRID_LINES = 4


@dataclass(frozen=True)
class Bar:
    """One namespace's part of one period's stack. `series` is its index in the plot's `series`."""

    period: str
    series: int
    hours: float
    left: float
    top: float
    height: float


@dataclass(frozen=True)
class Plot:
    title: str
    # Each namespace with its total hours, the largest first.
    series: Sequence[tuple[str, float]]
    periods: Sequence[str]
    bars: Sequence[Bar]
    bar_width: float
    # Each line of the grid, as its label and its height.
    levels: Sequence[tuple[str, float]]


def plot(report: UsageReport) -> list[Plot]:
    """Plot GPUs and CPUs, and leave out one that nobody used."""
    plots = (
        _plot_resource(report, "GPU", lambda row: row.gpu_hours),
        _plot_resource(report, "CPU", lambda row: row.cpu_hours),
    )
    return [one for one in plots if one]


def _plot_resource(report: UsageReport, resource: str, hours_of: Callable[[Hours], float]) -> Plot | None:
    if not (rows := [row for row in report.items if hours_of(row)]):
        return None
    totals: defaultdict[str, float] = defaultdict(float)
    for row in rows:
        totals[row.namespace] += hours_of(row)
    ranked = sorted(totals.items(), key=lambda item: (-item[1], item[0]))
    series = ranked[:_NAMED]
    indexes = {namespace: index for index, (namespace, _) in enumerate(series)}
    if rest := ranked[_NAMED:]:
        series.append(rest[0] if len(rest) == 1 else (_OTHERS, sum(hours for _, hours in rest)))
    stacks = {period: [0.0] * len(series) for period in _list_periods(report)}
    for row in rows:
        stacks[row.period][indexes.get(row.namespace, _NAMED)] += hours_of(row)

    highest = max(map(sum, stacks.values()))
    step = _round_up(highest / _GRID_LINES)
    lines, slot = math.ceil(highest / step), 100 / len(stacks)
    width, bars = min(0.8 * slot, 12), []
    for column, (period, stack) in enumerate(stacks.items()):
        left, top = round((column + 0.5) * slot - width / 2, 2), 100.0
        for index, hours in enumerate(stack):
            if hours:
                top -= (height := 100 * hours / (lines * step))
                bars.append(Bar(period, index, hours, left, round(top, 2), round(height, 2)))
    levels = [(_format_level(line * step), round(100 - 100 * line / lines, 2)) for line in range(lines + 1)]
    return Plot(f"{resource} hours by {report.by}", series, list(stacks), bars, round(width, 2), levels)


def _list_periods(report: UsageReport) -> list[str]:
    """List idle periods too, so that the axis is even. Years span only those in the ledger."""
    if report.by == "year":
        years = [int(row.period) for row in report.items]
        return [f"{year:04}" for year in range(min(years), max(years) + 1)]
    days = (report.first + timedelta(offset) for offset in range((report.last - report.first).days + 1))
    return list(dict.fromkeys(str(day) if report.by == "day" else str(day)[:-3] for day in days))


def _round_up(hours: float) -> float:
    """Round up to 1, 2 or 5 times a power of ten, and to at least the hundredth that the page shows."""
    power = 10.0 ** math.floor(math.log10(max(hours, 0.01)))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= hours)


def _format_level(hours: float) -> str:
    return f"{hours / 1000:g}k" if hours >= 1000 else f"{hours:g}"
