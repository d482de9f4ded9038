"""When a job may change its size, and how it carries out the scheduler's decision to. No I/O."""

from dataclasses import replace
from itertools import count, islice

from paddle_controller.jobs.members import TRAINER, Member, Membership
from paddle_controller.jobs.observed import JobEvent, ObservedJob
from paddle_core import formatting, job_spec
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Attempt, Joiner, Phase, Reason, Status, Termination

# How long a job that resizes live does not grow after it has lost an extra. Whoever the room was taken for
# needs a moment to claim it, as when a Deployment makes its pods in batches.
LIVE_HOLD_SECONDS = 10


def apply_limit(job: JobSpec, status: Status, limit: int) -> JobSpec:
    """The job with its bounds held to the admin's `limit` on trainers, whoever wrote them."""
    if status.elastic and not job.fault_tolerant_is_explicit and not job.fault_tolerant:
        # Pinning an elastic job to one size must not change how it takes a fault.
        job = replace(job, fault_tolerant=True, backoff_limit=job_spec.DEFAULT_BACKOFF_LIMIT)
    if not status.current and status.phase != Phase.RESTARTING:
        return job
    # A tightened limit takes extras, but not the minimum that the job was let in with.
    fewest = min(job.min_trainers, max(1, limit, status.min_trainers or job.min_trainers))
    return replace(job, min_trainers=fewest, max_trainers=max(fewest, min(job.max_trainers, limit)))


def can_change(observed: ObservedJob, job: JobSpec) -> bool:
    """Once a trainer has succeeded, a restart would throw finished work away."""
    return (
        job.resizable and not observed.attempt.ending and (job.resizes_live or not observed.attempt.succeeded)
    )


def can_grow(observed: ObservedJob) -> bool:
    """A trainer that joined after the first success would only keep the job alive."""
    return not observed.attempt.succeeded and not observed.forbidden


def cooldown_end(observed: ObservedJob, job: JobSpec) -> int:
    """When the job may next take extras."""
    attempt = observed.attempt
    if job.resizes_live:
        return attempt.held_until
    return (attempt.start_time or attempt.admit_time) + observed.cooldown_seconds + 1


def hold_end(observed: ObservedJob) -> int:
    return int(observed.now) + min(LIVE_HOLD_SECONDS, observed.cooldown_seconds) + 1


def is_extra(job: JobSpec, membership: Membership, member: Member) -> bool:
    return job.resizable and member in membership.of(TRAINER)[job.min_trainers :]


def list_extras(observed: ObservedJob, job: JobSpec) -> list[Member]:
    """The last is the first to go: one that has no node, or else the highest rank."""
    above = observed.membership.of(TRAINER)[job.min_trainers :]
    unfinished = (member for member in above if member.rank not in observed.attempt.succeeded)
    return sorted(
        unfinished, key=lambda one: not ((pod := observed.own.get(one)) and pod.node and not pod.ended)
    )


def requested_size(observed: ObservedJob, job: JobSpec) -> int:
    """The size to change to; 0 for no change."""
    wanted, present = observed.decision.trainers if observed.decision else 0, observed.attempt.trainers
    if not wanted or wanted == present or not can_change(observed, job):
        return 0
    return wanted if wanted < present or can_grow(observed) else 0


def resize_by_restart(observed: ObservedJob, job: JobSpec) -> Termination | None:
    if job.resizes_live or not (wanted := requested_size(observed, job)):
        return None
    return Termination(
        Phase.RESTARTING,
        Reason.RESIZING,
        f"Restarting to go {_describe_change(observed, wanted)}",
        trainers=wanted,
    )


def resize_live(observed: ObservedJob, job: JobSpec) -> tuple[Attempt, list[JobEvent]]:
    attempt = observed.attempt
    if not job.resizes_live or not (wanted := requested_size(observed, job)):
        return attempt, []
    if wanted < attempt.trainers:
        going = list_extras(observed, job)[wanted - attempt.trainers :]
        if not going:
            return attempt, []
        attempt = replace(remove_trainers(attempt, going), held_until=hold_end(observed))
        return attempt, [
            JobEvent(Reason.SCALED_DOWN, f"Going {_describe_change(observed, attempt.trainers)}")
        ]
    ranks = {member.rank for member in observed.membership.of(TRAINER)}
    coming = list(islice((rank for rank in count() if rank not in ranks), wanted - attempt.trainers))
    # A pod that had the rank before may still be stopping.
    stopping = {pod.member.rank: pod.uid for pod in observed.made if pod.member.role == TRAINER}
    joining = (
        *attempt.joining,
        *(Joiner(rank, int(observed.now), stopping.get(rank, "")) for rank in coming),
    )
    attempt = replace(_with_ranks(attempt, ranks | set(coming)), joining=joining)
    return attempt, [JobEvent(Reason.SCALED_UP, f"Going {_describe_change(observed, wanted)}")]


def remove_trainers(attempt: Attempt, members: list[Member]) -> Attempt:
    gone = {member.rank for member in members}
    ranks = set(range(attempt.trainers + len(attempt.vacant))) - set(attempt.vacant) - gone
    joining = tuple(one for one in attempt.joining if one.rank not in gone)
    return replace(_with_ranks(attempt, ranks), joining=joining)


def describe_unmet_bounds(observed: ObservedJob, job: JobSpec) -> str:
    """For the job's message, when its size is outside its bounds and stays so."""
    trainers, decision = observed.attempt.trainers, observed.decision
    if job.min_trainers <= trainers <= job.max_trainers or observed.attempt.succeeded:
        return ""
    if not job.resizable:
        return " Its new size needs a restart, and it is not fault_tolerant."
    if decision and decision.trainers == trainers and decision.message:
        return f" It is {job.min_trainers - trainers} short of its minimum. {decision.message}"
    return ""


def _with_ranks(attempt: Attempt, ranks: set[int]) -> Attempt:
    vacant = tuple(rank for rank in range(max(ranks)) if rank not in ranks)
    return replace(attempt, trainers=len(ranks), vacant=vacant)


def _describe_change(observed: ObservedJob, wanted: int) -> str:
    assert observed.decision
    size = formatting.format_count(wanted, "trainer")
    return f"from {observed.attempt.trainers} to {size}, because {observed.decision.message}."
