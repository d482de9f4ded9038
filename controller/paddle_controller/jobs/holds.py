"""Keeps a job out of the queue while it waits for other jobs, or for a slot in its sweep. No I/O."""

from dataclasses import replace

from paddle_controller.jobs.observed import ObservedJob
from paddle_core.formatting import format_count
from paddle_core.job_status import Phase, Reason, Status, Termination

REASONS = (Reason.WAITING_FOR_JOBS, Reason.WAITING_FOR_SWEEP)

_SHOWN_NAMES = 5


def check_failed(observed: ObservedJob) -> Termination | None:
    """End the job if something that it waits for will not succeed."""
    if failure := observed.dependencies.failure:
        return Termination(Phase.FAILED, Reason.DEPENDENCY_FAILED, f"Did not start, because {failure}.")
    return None


def next_status(observed: ObservedJob) -> Status | None:
    """Return the status of a job that is held, or is being let into the queue. Otherwise return None."""
    status, spec, dependencies = observed.status, observed.spec, observed.dependencies
    assert spec
    if dependencies.succeeded:
        succeeded = {*status.after_succeeded, *dependencies.succeeded}
        status = replace(status, after_succeeded=tuple(name for name in spec.after if name in succeeded))
    if names := dependencies.unfinished:
        more = f" and {len(names) - _SHOWN_NAMES} more" if len(names) > _SHOWN_NAMES else ""
        message = f"Waiting for {', '.join(names[:_SHOWN_NAMES])}{more} to succeed."
        return replace(status, reason=Reason.WAITING_FOR_JOBS, message=message)
    if spec.sweep and spec.sweep.max_parallel and not observed.has_sweep_slot:
        trials = format_count(spec.sweep.max_parallel, "trial")
        message = f"Waiting: the sweep {spec.sweep.name} runs at most {trials} at once."
        return replace(status, reason=Reason.WAITING_FOR_SWEEP, message=message)
    if dependencies.succeeded or status.reason in REASONS:
        # The time spent held earns no place in the queue.
        return replace(
            status, reason=Reason.QUEUED, message="Waiting for its turn.", waiting_since=int(observed.now)
        )
    return None
