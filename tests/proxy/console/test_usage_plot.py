from datetime import date

import pytest

from paddle_proxy.console import usage_plot
from paddle_proxy.services.usage import Hours, UsageReport


def plot(first, last, by, *rows):
    items = [Hours(period, namespace, 0, gpu_hours, {}) for period, namespace, gpu_hours in rows]
    (only,) = usage_plot.plot(UsageReport(date.fromisoformat(first), date.fromisoformat(last), by, items, []))
    return only


def test_bars_are_stacked_on_their_day_and_an_idle_day_keeps_its_place():
    rows = ("2026-01-01", "ann", 10), ("2026-01-01", "bob", 30), ("2026-01-04", "ann", 4)
    drawn = plot("2026-01-01", "2026-01-04", "day", *rows)
    assert (drawn.title, drawn.series) == ("GPU hours by day", [("bob", 30), ("ann", 14)])
    assert [(bar.series, bar.left + drawn.bar_width / 2, bar.top, bar.height) for bar in drawn.bars] == [
        (0, 12.5, 25, 75),
        (1, 12.5, 0, 25),
        (1, 87.5, 90, 10),
    ]
    assert drawn.levels == [("0", 100), ("10", 75), ("20", 50), ("30", 25), ("40", 0)]


def test_the_smallest_namespaces_are_summed_and_no_hour_is_lost():
    drawn = plot("2025-11-30", "2026-02-01", "month", *(("2026-01", f"n{n}", n) for n in range(1, 9)))
    assert drawn.periods == ["2025-11", "2025-12", "2026-01", "2026-02"]
    assert drawn.series[4:] == [("n4", 4), ("all others", 6)]
    assert sum(bar.hours for bar in drawn.bars) == 36


@pytest.mark.parametrize("hours", [1e-9, 0.03, 0.4, 1, 999, 4001, 7e6])
def test_any_amount_fits_under_a_few_short_labels(hours):
    drawn = plot("0001-01-01", "9999-12-31", "year", ("2026", "ann", hours))
    assert drawn.periods == ["2026"] and 0 <= drawn.bars[0].top <= 100
    assert 2 <= len(drawn.levels) <= 5 and max(len(label) for label, _ in drawn.levels) <= 5
