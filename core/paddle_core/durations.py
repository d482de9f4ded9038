"""Lengths of time, as people write and read them."""

import re

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_WORDS = {"s": "s", "m": "min", "h": "h", "d": "days"}


def parse(text: str) -> int | None:
    """Convert text such as 90, 10m or 1h30m to seconds. Return None for any other text."""
    if not re.fullmatch(r"([0-9]{1,9}[smhd])+|[0-9]{1,9}", text):
        return None
    return sum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"([0-9]+)([smhd]?)", text))


def exact(seconds: int) -> str:
    """Format a duration for a message that states a limit: `2 min 30 s`."""
    hours, minutes = seconds // 3600, seconds // 60 % 60
    if hours:
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    if minutes < 2:
        return f"{seconds} s"
    return f"{minutes} min {seconds % 60} s" if seconds % 60 else f"{minutes} min"


def rounded(seconds: float) -> str:
    """Format a duration for a page: `3 days`."""
    unit = _largest_unit(seconds)
    count = max(int(seconds), 0) if unit == "s" else round(seconds / _SECONDS[unit])
    return f"{count} {_WORDS[unit]}"


def short(seconds: float) -> str:
    """Format a duration for the AGE column of a table: `3d`."""
    unit = _largest_unit(seconds)
    return f"{max(int(seconds), 0) // _SECONDS[unit]}{unit}"


def _largest_unit(seconds: float) -> str:
    return next((unit for unit in "dhm" if seconds >= 2 * _SECONDS[unit]), "s")
