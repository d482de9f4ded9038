"""The lines that mark a gap in a pod's log, and which workers should have one. No I/O."""

import itertools
from collections.abc import Collection
from typing import Any

from paddle_core import job_summary

# Starts the first line of every log that does not begin at its pod's first line.
NO_BEGINNING = b"[paddlecloud] the earlier part"
TOO_LONG = NO_BEGINNING + b" of this log was too long to keep\n"
ROTATED = NO_BEGINNING + b" of this log was dropped by its node\n"
GAP = b"[paddlecloud] some lines are missing here\n"
UNFINISHED = (
    b"[paddlecloud] this copy was made before the pod had stopped, so its last lines may be missing\n"
)
# A kubelet serves only its newest log file, and does not say that there were others.
LATE_START_SECONDS = 120


def late_start(seconds: float) -> bytes:
    """For a log whose first line came this long after its container started. Empty if that is not late."""
    if seconds <= LATE_START_SECONDS:
        return b""
    said = b" of this log may have been dropped by its node: it begins %d minutes after the start\n"
    return NO_BEGINNING + said % (seconds // 60)


def missing(job: dict[str, Any], attempt: int, present: Collection[str]) -> list[str]:
    """The workers that began in this attempt, as far as the job tells, and whose logs are not `present`."""
    status = job_summary.status(job)
    current = status.get("current", {}) if attempt == status["attempt"] else {}
    if "startTime" not in (current or status):
        return []
    pserver = job["spec"].get("pserver")
    counts = {
        "trainer": status.get("minTrainers", 1),
        "pserver": 0 if pserver is None else pserver.get("min-instance", 1),
    }
    # The bounds may have changed since. The job's sizes, which fall to 0 between attempts, show what it had.
    sizes = (one.get("trainers", 0) for one in status.get("sizes", ()))
    peaks = [max(run) for running, run in itertools.groupby(sizes, bool) if running] or [1]
    counts["trainer"] = min(counts["trainer"], *(peaks[-1:] if attempt == status["attempt"] else peaks))
    joining = {f"trainer-{one.get('rank', 0)}" for one in current.get("joining", ())}
    expected = (f"{role}-{rank}" for role, count in counts.items() for rank in range(count))
    return [worker for worker in expected if worker not in present and worker not in joining]


def describe_missing(workers: list[str]) -> str:
    more = f" and {len(workers) - 10} more" if len(workers) > 10 else ""
    return (
        f"there is no log of {', '.join(workers[:10])}{more}: a pod that is lost takes its log with it,"
        " and none is kept while the storage is full or away"
    )
