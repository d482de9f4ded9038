"""The record of how many trainers a job has had. It is in the status, since events last only an hour."""

from paddle_controller.jobs import timestamps
from paddle_core.kube.api import Object

# About 5 KB, in every list of jobs.
MAX_SIZES = 100


def append_size(stored: list[Object], trainers: int, now: float) -> list[Object]:
    """When it is full, the size that lasted the shortest time goes, so that it still spans the job's life."""
    if trainers == (stored[-1]["trainers"] if stored else 0):
        return stored
    # Another replica's clock may have been ahead.
    moment = max(now, timestamps.parse(stored[-1]["time"])) if stored else now
    sizes = [*stored, {"time": timestamps.render(moment), "trainers": trainers}]
    if len(sizes) > MAX_SIZES:
        starts = [timestamps.parse(one["time"]) for one in sizes]
        del sizes[min(range(1, len(sizes) - 1), key=lambda at: starts[at + 1] - starts[at])]
    return sizes
