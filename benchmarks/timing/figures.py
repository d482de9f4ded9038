"""What a row of the benchmark reports."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One row, as measured in one run.

    `bound` limits ours divided by the reference, or ours itself if there is no reference.
    """

    work: str
    unit: str
    ours: float
    reference: float | None
    against: str
    bound: float
    at_least: bool = False
    note: str = ""

    @property
    def value(self) -> float:
        return self.ours / self.reference if self.reference else self.ours

    @property
    def headroom(self) -> float:
        """Return 1 at the target, and more than 1 when the figure is better than the target."""
        return self.value / self.bound if self.at_least else self.bound / self.value


@dataclass(frozen=True)
class Series:
    """One row's figures from several runs."""

    figures: Sequence[Figure]

    @property
    def median(self) -> Figure:
        """Return the run with the median ratio, or the worse of the two in the middle."""
        ranked = sorted(self.figures, key=lambda figure: figure.headroom)
        return ranked[(len(ranked) - 1) // 2]

    def line(self) -> str:
        figure = self.median
        ours, unit = f"{_number(figure.ours)} {figure.unit}", f" {figure.unit}"
        reference = ratio = spread = ""
        if figure.reference:
            reference = f"{_number(figure.reference)}{unit}, {figure.against}"
            ratio, unit = f"{figure.value:.2f}", ""
        if len(values := [each.value for each in self.figures]) > 1:
            spread = f"{min(values):.2f} to {max(values):.2f}{unit}"
        target = f"at {'least' if figure.at_least else 'most'} {figure.bound:g}{unit}"
        met = "yes" if figure.headroom >= 1 else "**no**"
        return f"| {' | '.join((figure.work, ours, reference, ratio, spread, target, met))} |"


def group_by_work(figures: Iterable[Figure]) -> list[Series]:
    groups: dict[str, list[Figure]] = {}
    for figure in figures:
        groups.setdefault(figure.work, []).append(figure)
    return [Series(group) for group in groups.values()]


HEAD = "| Work | PaddleCloud | Reference | Ratio | Range | Target | Met |\n|---|---|---|---|---|---|---|"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
