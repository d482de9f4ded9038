"""Times as Kubernetes writes them."""

from datetime import UTC, datetime


def parse(text: str | None) -> int:
    """Seconds since the epoch; 0 for none."""
    return int(datetime.fromisoformat(text).timestamp()) if text else 0


def render(seconds: float) -> str | None:
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if seconds else None
