"""A job's trainer count over time, in percent of the plot's width and height. No I/O."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from paddle_core.job_status import Status


@dataclass(frozen=True)
class Step:
    """`start` is in seconds since the plot's start. `before` is the `top` of the previous step."""

    trainers: int
    start: float
    seconds: float
    left: float
    width: float
    top: float
    before: float


@dataclass(frozen=True)
class Plot:
    steps: Sequence[Step]
    # Each line of the grid, as its count and its height.
    levels: Sequence[tuple[int, float]]
    seconds: float


def plot(status: Status, now: float) -> Plot | None:
    points = [(float(size.time), size.trainers) for size in status.sizes]
    if not points:
        return None
    # Times are in whole seconds, and a size that lasted less than one must still show.
    points = list(itertools.accumulate(points, lambda old, new: (max(new[0], old[0] + 0.25), new[1])))
    began, last = points[0][0], points[-1]
    # A job that has ended is not followed by days of nothing.
    end = max(last[0] if status.completion_time and not last[1] else now, last[0], began + 1)
    grid_step = max(1, math.ceil(max(count for _, count in points) / 4))
    ceiling = max(1, math.ceil(max(count for _, count in points) / grid_step)) * grid_step

    def height(count: int) -> float:
        return round(100 - 100 * count / ceiling, 2)

    steps, before = [], 0
    for (start, count), (stop, _) in itertools.pairwise([*points, (end, 0)]):
        left, width = (round(100 * span / (end - began), 2) for span in (start - began, max(stop - start, 0)))
        steps.append(Step(count, start - began, stop - start, left, width, height(count), height(before)))
        before = count
    return Plot(steps, [(count, height(count)) for count in range(0, ceiling + 1, grid_step)], end - began)
