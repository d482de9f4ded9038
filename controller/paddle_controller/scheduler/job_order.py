"""The order of one namespace's jobs, and when one of them has had much less service than another.

The scheduler knows no durations. A job that has run long is likely to run long again, so the jobs with the
least attained service go first, as in Tiresias. `size` is the dominant share of a job's minimum.
"""

import math

from paddle_controller.scheduler.model import AdmittedJob, PendingJob, Timing

# Counts as time that every job has already run, so that of two new jobs the smaller goes first.
_PRIOR_SECONDS = 4 * 3600
# A job yields to one whose index is this many times smaller. Near 1, equal jobs would keep swapping.
_INDEX_RATIO = 3
# It must also have had this many times the other's service.
_SERVICE_RATIO = 2
# A promoted job may run undisturbed for this part of the time that earns a promotion.
_PROMOTED_RUN_FRACTION = 1 / 18


def service_index(size: float, run_seconds: float) -> float:
    """The lower a job's index, the sooner it runs."""
    return math.sqrt(size) * (run_seconds + _PRIOR_SECONDS)


def queue_key(job: PendingJob, size: float) -> tuple[int, float, int, str]:
    """Sort by priority. Jobs that are not preemptible then go oldest first, ahead of those that are."""
    index = service_index(size, job.run_seconds) if job.preemptible else 0
    return -job.priority, index, job.waiting_since, job.key[1]


def outserved_at(running: AdmittedJob, running_size: float, waiting: PendingJob, size: float) -> float:
    """The time from which the waiting job has had much less service than the running one."""
    if not running_size:
        return math.inf
    by_index = _INDEX_RATIO * service_index(size, waiting.run_seconds) / math.sqrt(running_size)
    by_service = _SERVICE_RATIO * size * waiting.run_seconds / running_size
    return running.started_at - running.run_seconds + max(by_index - _PRIOR_SECONDS, by_service)


def promoted_until(job: AdmittedJob, timing: Timing) -> float:
    """When the undisturbed run of a job that was promoted ends. For another job, that is long ago."""
    if job.waiting_since is None or job.started_at - job.waiting_since < timing.promotion_seconds:
        return -math.inf
    return job.started_at + timing.promotion_seconds * _PROMOTED_RUN_FRACTION


def protected_until(job: AdmittedJob, timing: Timing) -> float:
    """The time before which only a guarantee can preempt the job."""
    return max(job.started_at + timing.min_run_seconds, promoted_until(job, timing))
