"""A metric's values over its steps, and what a plot needs of them. No I/O."""

import math
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self


@dataclass(frozen=True)
class Curve:
    """Points in the order in which they were logged. Arrays keep a point at 16 bytes."""

    steps: "array[float]" = field(default_factory=lambda: array("d"))
    values: "array[float]" = field(default_factory=lambda: array("d"))

    def points(self) -> Iterator[tuple[float, float]]:
        """Yield each step and its value. A whole step is an int."""
        for step, value in zip(self.steps, self.values, strict=True):
            yield int(step) if step.is_integer() else step, value


def downsample(curve: Curve, buckets: int) -> Curve:
    """Keep both ends, and of each bucket its lowest point, its highest, and one that is not finite."""
    count = len(curve.values)
    if count <= 2 * buckets:
        return curve
    kept, size = {0, count - 1}, math.ceil(count / buckets)
    for start in range(0, count, size):
        values = curve.values[start : start + size]
        if finite := list(filter(math.isfinite, values)):
            kept |= {start + values.index(min(finite)), start + values.index(max(finite))}
        if len(finite) < len(values):
            kept.add(start + list(map(math.isfinite, values)).index(False))
    order = sorted(kept)
    return Curve(*(array("d", (column[index] for index in order)) for column in (curve.steps, curve.values)))


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def spanning(cls, numbers: Iterable[float]) -> Self:
        finite = list(filter(math.isfinite, numbers))
        return cls(min(finite, default=0), max(finite, default=0))

    def fraction(self, number: float) -> float:
        """Place a number from 0 to 1. Halves are used, since the span of two huge floats would overflow."""
        span = self.high / 2 - self.low / 2
        return (number / 2 - self.low / 2) / span if span else 0.5

    def label(self, fraction: float) -> str:
        """Write the number at a place, with enough digits to tell the axis's ends apart."""
        digits = next((n for n in range(3, 17) if f"{self.low:.{n}g}" != f"{self.high:.{n}g}"), 3)
        return f"{self.low * (1 - fraction) + self.high * fraction:.{digits}g}"


def format_step(step: float) -> str:
    return f"{step:,.0f}" if float(step).is_integer() else f"{step:g}"
