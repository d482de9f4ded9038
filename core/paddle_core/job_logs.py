"""The lines that mark a gap in a pod's log, and which workers should have a log. No I/O."""

import itertools
from collections.abc import Collection

from paddle_core.training_job import TrainingJob

# Every log that lacks its pod's first line starts with this.
NO_BEGINNING = b"[paddlecloud] the earlier part"
TOO_LONG = NO_BEGINNING + b" of this log was too long to keep\n"
ROTATED = NO_BEGINNING + b" of this log was dropped by its node\n"
GAP = b"[paddlecloud] some lines are missing here\n"
UNFINISHED = (
    b"[paddlecloud] this copy was made before the pod had stopped, so its last lines may be missing\n"
)
# A kubelet serves only its newest log file, and does not say that there were others. A log whose first line
# came later than this may therefore have been rotated.
LATE_START_SECONDS = 120
_SHOWN_WORKERS = 10


def late_start(seconds: float) -> bytes:
    """The warning for a log whose first line came this long after its container started, if that is late."""
    if seconds <= LATE_START_SECONDS:
        return b""
    warning = b" of this log may have been dropped by its node: it begins %d minutes after the start\n"
    return NO_BEGINNING + warning % (seconds // 60)


def find_missing(job: TrainingJob, attempt: int, present: Collection[str]) -> list[str]:
    """List the workers that, by the job's status, began in this attempt but whose logs are not `present`."""
    from paddle_core import job_spec

    status = job.status
    is_latest = attempt == status.attempt
    current = status.current if is_latest else None
    if not (current or status).start_time:
        return []
    # The job's bounds may have changed since the attempt. Its size history, which falls to 0 between
    # attempts, shows how many trainers it had.
    sizes = (size.trainers for size in status.sizes)
    peaks = [max(run) for is_running, run in itertools.groupby(sizes, bool) if is_running] or [1]
    counts = {
        "trainer": min(status.min_trainers or 1, *(peaks[-1:] if is_latest else peaks)),
        "pserver": job_spec.count_pservers(job.manifest.get("spec", {})),
    }
    joining = {f"trainer-{joiner.rank}" for joiner in current.joining} if current else set()
    expected = (f"{role}-{rank}" for role, count in counts.items() for rank in range(count))
    return [worker for worker in expected if worker not in present and worker not in joining]


def describe_missing(workers: list[str]) -> str:
    more = f" and {len(workers) - _SHOWN_WORKERS} more" if len(workers) > _SHOWN_WORKERS else ""
    return (
        f"there is no log of {', '.join(workers[:_SHOWN_WORKERS])}{more}: a pod that is lost takes its log"
        " with it, and none is kept while the storage is full or away"
    )
