"""Times as Kubernetes writes them, and durations as a message does."""

from datetime import UTC, datetime


def parse(text: str | None) -> int:
    """Seconds since the epoch; 0 for none."""
    return int(datetime.fromisoformat(text).timestamp()) if text else 0


def render(seconds: float) -> str | None:
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if seconds else None


def format_duration(seconds: int) -> str:
    hours, minutes = seconds // 3600, seconds // 60 % 60
    if hours:
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    if minutes < 2:
        return f"{seconds} s"
    return f"{minutes} min {seconds % 60} s" if seconds % 60 else f"{minutes} min"
