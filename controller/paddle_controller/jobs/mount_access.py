"""Decides whether a job may have the other homes that it names. No I/O.

The limits come from the proxy, so a name in them counts only if the controller has made that tenant.
"""

from collections.abc import Callable

from paddle_controller.jobs.observed import ObservedJob
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Phase, Reason, Termination
from paddle_core.limits import JobLimits


def find_denial(spec: JobSpec, limits: JobLimits, has_home: Callable[[str], bool]) -> str:
    """Say which home the job may not read, and why. The result is empty if it may read them all."""
    for owner in spec.mounts:
        if owner not in limits.mounts:
            return f'it mounts "{owner}", which the admin does not list in job.mounts for {spec.namespace}'
        if not has_home(owner):
            return f'it mounts "{owner}", and no user or team has that name'
    return ""


def check_withdrawn(observed: ObservedJob, spec: JobSpec) -> Termination | None:
    """Stop a job that may no longer read a home, since a mount cannot be taken from a running pod."""
    if not observed.mount_denial:
        return None
    message = f"Stopped, because {observed.mount_denial}"
    if observed.attempt.start_time and spec.fault_tolerant_is_explicit and not spec.fault_tolerant:
        return Termination(Phase.FAILED, Reason.OVER_LIMITS, f"{message}. The job is not fault_tolerant.")
    return Termination(Phase.PENDING, Reason.OVER_LIMITS, f"{message}.")
