"""The rules of a job's size that the planner and the steps must agree on. No I/O."""

from dataclasses import replace

from paddle_controller.jobs.members import TRAINER, Member, Roster
from paddle_controller.jobs.sights import Sight
from paddle_controller.jobs.statuses import RESTARTING, Status
from paddle_core import jobs
from paddle_core.jobs import Job

# How long a job that resizes live does not grow after it has lost an extra. Whoever the room was taken for
# needs a moment to claim it, as when a Deployment makes its pods in batches.
LIVE_HOLD_SECONDS = 10


def in_force(job: Job, status: Status, limit: int) -> Job:
    """The job with its bounds held to the admin's `limit` on trainers, whoever wrote them."""
    if status.elastic and not job.tolerance_stated and not job.fault_tolerant:
        # Pinning an elastic job to one size must not change how it takes a fault.
        job = replace(job, fault_tolerant=True, retries=jobs.RETRIES)
    if not status.current and status.phase != RESTARTING:
        return job
    # A tightened limit takes extras, but not the minimum that the job was let in with.
    fewest = min(job.min_trainers, max(1, limit, status.minimum or job.min_trainers))
    return replace(job, min_trainers=fewest, max_trainers=max(fewest, min(job.max_trainers, limit)))


def can_change(sight: Sight, job: Job) -> bool:
    """Once a trainer has succeeded, a restart would throw finished work away."""
    return job.resizable and not sight.attempt.ending and (job.live or not sight.attempt.succeeded)


def can_grow(sight: Sight) -> bool:
    """A trainer that joined after the first success would only keep the job alive."""
    return not sight.attempt.succeeded and not sight.forbidden


def calm_at(sight: Sight, job: Job) -> int:
    """When the job may next take extras."""
    attempt = sight.attempt
    if job.live:
        return attempt.held_until
    return (attempt.started or attempt.admitted) + sight.cooldown_seconds + 1


def hold(sight: Sight) -> int:
    return int(sight.now) + min(LIVE_HOLD_SECONDS, sight.cooldown_seconds) + 1


def is_extra(job: Job, roster: Roster, member: Member) -> bool:
    return job.resizable and member in roster.of(TRAINER)[job.min_trainers :]


def extras(sight: Sight, job: Job) -> list[Member]:
    """The last is the first to go: one that has no node, or else the highest rank."""
    above = sight.roster.of(TRAINER)[job.min_trainers :]
    unfinished = (member for member in above if member.rank not in sight.attempt.succeeded)
    return sorted(
        unfinished, key=lambda one: not ((pod := sight.own.get(one)) and pod.node and not pod.ended)
    )
