"""Plots one bar for each figure, against its target."""

from collections.abc import Sequence
from pathlib import Path

from timing.figures import Figure


def plot(path: Path, figures: Sequence[Figure]) -> None:
    import matplotlib
    import matplotlib.figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "speed", "font.size": 9})
    canvas = matplotlib.figure.Figure(figsize=(7, 0.8 + 0.24 * len(figures)), layout="constrained")
    axes = canvas.subplots()
    colours = ["#2a6fb0" if figure.headroom >= 1 else "#d1651a" for figure in figures]
    labels = [figure.work.replace("`", "") for figure in figures]
    axes.barh(labels, [figure.headroom - 1 for figure in figures], left=1, height=0.6, color=colours)
    axes.set_xscale("log", base=2)
    ticks = (0.125, 0.25, 0.5, 1, 2, 4, 8)
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_xlabel("times better than the target (left of the line: missed)")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    canvas.savefig(path, metadata={"Date": None})
