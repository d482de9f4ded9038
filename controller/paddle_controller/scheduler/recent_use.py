"""Recent use: a decaying average of each namespace's dominant share of the cluster. No I/O."""

from collections.abc import Mapping

from paddle_controller.scheduler.model import Resources
from paddle_controller.scheduler.tally import Tally

# Yesterday's use counts half, and last week's hardly at all.
HALF_LIFE_SECONDS = 24 * 3600
# An idle namespace is forgotten once its average is below this, which takes at most 20 half-lives.
_NEGLIGIBLE = 1e-6


def dominant_share(held: Resources, total: Resources) -> float:
    """The largest part, from 0 to 1, that `held` is of any one resource of the cluster."""
    # Pods may still hold resources on a node that has left the total.
    return min(1.0, Tally(total).dominant_share(held))


def advance(
    recent: Mapping[str, float],
    held: Mapping[str, float],
    seconds: float,
    half_life_seconds: float = HALF_LIFE_SECONDS,
) -> dict[str, float]:
    """Return the averages after `seconds` in which each namespace had the dominant share in `held`.

    One long step gives the same result as many short ones. A half-life of 0 remembers nothing.
    """
    if not half_life_seconds:
        return {}
    kept = 0.5 ** (max(0.0, seconds) / half_life_seconds)
    averages = {
        name: recent.get(name, 0.0) * kept + held.get(name, 0.0) * (1 - kept) for name in {**recent, **held}
    }
    return {name: average for name, average in averages.items() if average >= _NEGLIGIBLE or held.get(name)}
