import math
import random
from array import array

import pytest

from paddle_core.metric_curves import Axis, Curve, downsample
from paddle_proxy.console import metric_plot
from paddlectl import terminal_plot


def curve_of(values):
    return Curve(array("d", range(len(values))), array("d", values))


@pytest.mark.parametrize("seed", range(5))
def test_downsampling_keeps_the_ends_and_spikes_next_to_a_nan(seed):
    chance = random.Random(seed)
    values = [chance.random() for _ in range(chance.randrange(1000, 9000))]
    at = chance.randrange(len(values) - 3)
    values[at : at + 3] = math.nan, 50, -50
    steps = list(downsample(curve_of(values), 20).steps)
    assert {0, at, at + 1, at + 2, len(values) - 1} <= set(steps)
    assert steps == sorted(steps) and len(steps) <= 43


def test_an_axis_tells_close_ends_apart():
    axis = Axis.spanning([0.99991, math.inf, 0.99993])
    assert (axis.label(0), axis.label(1)) == ("0.99991", "0.99993")


def test_the_terminal_shows_one_spike_among_many_points():
    top, *_, bottom, _, _ = terminal_plot.draw(curve_of([0] * 3000 + [9] + [0] * 3000), 40)
    assert (top.count("*"), bottom.count("*")) == (1, 34)


@pytest.mark.parametrize(
    "values", [[1], [2, 2], [math.nan], [1.7e308, -1.7e308, math.inf], [0, 5e-324]], ids=str
)
def test_odd_curves_are_drawn_within_the_picture(values):
    lines = terminal_plot.draw(curve_of(values), 60)
    assert max(map(len, lines)) <= 60 and {"*", "!"} & set("".join(lines))
    (plot,) = metric_plot.plot({"job": {"loss": curve_of(values)}}).shown
    drawing = plot.lines[0].path + plot.lines[0].ticks
    assert drawing and set(drawing) <= set("Mhv0123456789.,- ")
