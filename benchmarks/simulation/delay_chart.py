"""Plots how many of a trace's jobs were delayed for how long."""

from collections.abc import Mapping
from pathlib import Path

from simulation.trace_replay import Outcome

_STYLES = ({"color": "#2a6fb0"}, {"color": "#d1651a", "linestyle": "--"})


def plot(path: Path, title: str, outcomes: Mapping[str, Outcome]) -> None:
    """Both axes are logarithmic, so that the few longest delays can be seen."""
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "replay", "font.size": 9})
    figure = Figure(figsize=(4.2, 2.8), layout="constrained")
    axes = figure.subplots()
    for (name, outcome), style in zip(outcomes.items(), _STYLES, strict=True):
        hours = sorted((seconds / 3600 for seconds in outcome.delay_seconds), reverse=True)
        percents = [100 * rank / len(hours) for rank in range(1, len(hours) + 1)]
        axes.plot(hours, percents, label=f"{name}: longest {hours[0]:.0f} h", **style)
    axes.set_xscale("symlog", linthresh=1, linscale=0.5)
    axes.set_title(title, fontsize="medium")
    axes.set(xlabel="delay in hours", ylabel="% of jobs delayed at least so long", yscale="log")
    axes.set_xlim(left=0)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower left")
    figure.savefig(path, format="svg", metadata={"Date": None})
