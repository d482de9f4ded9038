"""Draws a metric's curve with characters. This module does no I/O."""

import math

from paddle_core import metric_curves
from paddle_core.metric_curves import Axis, Curve

_ROWS = 13
_MIN_COLUMNS = 20


def draw(curve: Curve, width: int) -> list[str]:
    """A column spans all the values that fall in it, so no spike is hidden. A ! marks NaN or infinity."""
    steps, values = Axis.spanning(curve.steps), Axis.spanning(curve.values)
    labelled = (0, _ROWS // 2, _ROWS - 1) if values.low < values.high else (_ROWS // 2,)
    has_values = any(map(math.isfinite, curve.values))
    labels = {row: values.label(row / (_ROWS - 1)) for row in labelled if has_values}
    margin = max(map(len, labels.values()), default=0)
    columns = max(width - margin - 3, _MIN_COLUMNS)
    spans: dict[int, tuple[int, int]] = {}
    not_finite = set()
    for step, value in curve.points():
        column = round(steps.fraction(step) * (columns - 1))
        if math.isfinite(value):
            row = round(values.fraction(value) * (_ROWS - 1))
            low, high = spans.get(column, (row, row))
            spans[column] = min(low, row), max(high, row)
        else:
            not_finite.add(column)

    lines = []
    if not_finite:
        lines.append(" " * (margin + 2) + "".join("!" if at in not_finite else " " for at in range(columns)))
    for row in reversed(range(_ROWS)):
        cells = ("*" if at in spans and spans[at][0] <= row <= spans[at][1] else " " for at in range(columns))
        lines.append(f"{labels.get(row, ''):>{margin}} |{''.join(cells)}")
    first, last = metric_curves.format_step(steps.low), f"step {metric_curves.format_step(steps.high)}"
    ends = f"{first} {last:>{columns - len(first) - 1}}" if steps.low < steps.high else last.center(columns)
    lines += [" " * margin + " +" + "-" * columns, " " * (margin + 2) + ends]
    return [line.rstrip() for line in lines]
