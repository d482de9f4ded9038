"""Times as Kubernetes writes them, and times and counts as a sentence does."""

from datetime import UTC, datetime


def read(text: str | None) -> int:
    """Seconds since the epoch; 0 for none."""
    return int(datetime.fromisoformat(text).timestamp()) if text else 0


def write(seconds: float) -> str | None:
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if seconds else None


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def span(seconds: int) -> str:
    hours, minutes = seconds // 3600, seconds // 60 % 60
    if hours:
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    if minutes < 2:
        return f"{seconds} s"
    return f"{minutes} min {seconds % 60} s" if seconds % 60 else f"{minutes} min"
