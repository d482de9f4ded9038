"""Lengths of time."""

import pytest

from paddle_core import durations


@pytest.mark.parametrize(
    ("seconds", "exact", "rounded", "short"),
    [
        (0, "0 s", "0 s", "0s"),
        (119, "119 s", "119 s", "119s"),
        (150, "2 min 30 s", "2 min", "2m"),
        (1800, "30 min", "30 min", "30m"),
        (5400, "1 h 30 min", "90 min", "90m"),
        (10_000, "2 h 46 min", "3 h", "2h"),
        (259_200, "72 h", "3 days", "3d"),
    ],
)
def test_a_duration_reads_as_people_say_it(seconds, exact, rounded, short):
    assert (durations.exact(seconds), durations.rounded(seconds), durations.short(seconds)) == (
        exact,
        rounded,
        short,
    )


def test_a_clock_that_is_ahead_gives_no_negative_age():
    assert (durations.rounded(-5), durations.short(-5)) == ("0 s", "0s")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90),
        ("0s", 0),
        ("1h30m", 5400),
        ("2d", 172_800),
        *((bad, None) for bad in ("", "1h30", "-1s", "1.5h", "9" * 10)),
    ],
)
def test_a_duration_is_read_or_refused(text, seconds):
    assert durations.parse(text) == seconds
