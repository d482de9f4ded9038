"""What a row of the benchmark reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One measured row.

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

    def line(self) -> str:
        reference = f"{_number(self.reference)} {self.unit}, {self.against}" if self.reference else ""
        ratio = f"{self.value:.2f}" if self.reference else ""
        unit = "" if self.reference else f" {self.unit}"
        target = f"at {'least' if self.at_least else 'most'} {self.bound:g}{unit}"
        met = "yes" if self.headroom >= 1 else "**no**"
        cells = (self.work, f"{_number(self.ours)} {self.unit}", reference, ratio, target, met)
        return f"| {' | '.join(cells)} |"


HEAD = "| Work | PaddleCloud | Reference | Ratio | Target | Met |\n|---|---|---|---|---|---|"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
