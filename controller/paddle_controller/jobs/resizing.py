"""Carries out the planner's order to change a job's size. No I/O."""

from dataclasses import replace
from itertools import count, islice

from paddle_controller.jobs import sizing, times
from paddle_controller.jobs.members import TRAINER, Member
from paddle_controller.jobs.sights import Notice, Sight
from paddle_controller.jobs.statuses import RESTARTING, Attempt, Ending, Joiner
from paddle_core.jobs import Job


def ordered(sight: Sight, job: Job) -> int:
    """The size to change to; 0 for no change."""
    wanted, present = sight.verdict.trainers if sight.verdict else 0, sight.attempt.trainers
    if not wanted or wanted == present or not sizing.can_change(sight, job):
        return 0
    return wanted if wanted < present or sizing.can_grow(sight) else 0


def by_restart(sight: Sight, job: Job) -> Ending | None:
    if job.live or not (wanted := ordered(sight, job)):
        return None
    return Ending(RESTARTING, "Resizing", f"Restarting to go {_change(sight, wanted)}", trainers=wanted)


def live(sight: Sight, job: Job) -> tuple[Attempt, list[Notice]]:
    attempt = sight.attempt
    if not job.live or not (wanted := ordered(sight, job)):
        return attempt, []
    if wanted < attempt.trainers:
        going = sizing.extras(sight, job)[wanted - attempt.trainers :]
        if not going:
            return attempt, []
        attempt = replace(without(attempt, going), held_until=sizing.hold(sight))
        return attempt, [Notice("ScaledDown", f"Going {_change(sight, attempt.trainers)}")]
    ranks = {member.rank for member in sight.roster.of(TRAINER)}
    coming = list(islice((rank for rank in count() if rank not in ranks), wanted - attempt.trainers))
    # A pod that had the rank before may still be stopping.
    stopping = {pod.member.rank: pod.uid for pod in sight.made if pod.member.role == TRAINER}
    joining = (*attempt.joining, *(Joiner(rank, int(sight.now), stopping.get(rank, "")) for rank in coming))
    attempt = replace(_with_ranks(attempt, ranks | set(coming)), joining=joining)
    return attempt, [Notice("ScaledUp", f"Going {_change(sight, wanted)}")]


def without(attempt: Attempt, members: list[Member]) -> Attempt:
    gone = {member.rank for member in members}
    ranks = set(range(attempt.trainers + len(attempt.vacant))) - set(attempt.vacant) - gone
    joining = tuple(one for one in attempt.joining if one.rank not in gone)
    return replace(_with_ranks(attempt, ranks), joining=joining)


def remark(sight: Sight, job: Job) -> str:
    """For the job's message, when its size is outside its bounds and stays so."""
    trainers, verdict = sight.attempt.trainers, sight.verdict
    if job.min_trainers <= trainers <= job.max_trainers or sight.attempt.succeeded:
        return ""
    if not job.resizable:
        return " Its new size needs a restart, and it is not fault_tolerant."
    if verdict and verdict.trainers == trainers and verdict.message:
        return f" It is {job.min_trainers - trainers} short of its minimum. {verdict.message}"
    return ""


def _with_ranks(attempt: Attempt, ranks: set[int]) -> Attempt:
    vacant = tuple(rank for rank in range(max(ranks)) if rank not in ranks)
    return replace(attempt, trainers=len(ranks), vacant=vacant)


def _change(sight: Sight, wanted: int) -> str:
    assert sight.verdict
    return (
        f"from {sight.attempt.trainers} to {times.count(wanted, 'trainer')}, because {sight.verdict.message}."
    )
