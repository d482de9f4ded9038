"""What one job asks of the planner, or holds, read from what can be seen of it. No I/O."""

from collections import Counter

from paddle_controller.jobs import sizing
from paddle_controller.jobs.members import PSERVER, TRAINER, Member
from paddle_controller.jobs.pods import Pod
from paddle_controller.jobs.sights import Sight
from paddle_controller.jobs.statuses import Status
from paddle_controller.planning.demands import Demand, Holding, Room, Span
from paddle_core.jobs import Job
from paddle_core.kube.mirrors import Key


def demand(key: Key, job: Job, status: Status, since: int) -> Demand:
    trainer, pserver = Room.of(job.trainer.requests), Room.of(job.pserver.requests)
    most = (
        min(job.max_trainers, status.next_trainers or job.max_trainers) if job.resizable else job.min_trainers
    )
    return Demand(key, since, trainer, job.min_trainers, pserver, job.pservers, job.placement, most, job.live)


def orphans(key: Key, pods: list[Pod]) -> Holding | None:
    """Pods that no attempt accounts for. They are on their way out."""
    leaving = tuple((pod.node, pod.room) for pod in pods if not pod.ended)
    return Holding(key, leaving=leaving) if leaving else None


def holding(key: Key, sight: Sight) -> Holding | None:
    job = sight.job
    if not (job and sight.status.current) or not (members := _members(sight)):
        return orphans(key, list(sight.pods))
    # The pods of an attempt that is ending stand in for those of the next, so that nobody grows into the gap.
    pods = {member: pod for member in members if (pod := sight.own.get(member)) and not pod.ended}
    span = _span(sight, job, pods)
    extras = set(sizing.extras(sight, job)) if span else set()
    bound, unbound = [], Counter[Room]()
    for member in members:
        if member in extras:
            continue
        if (pod := pods.get(member)) and (pod.node or pod.nominated):
            bound.append((pod.node or pod.nominated, pod.room))
        else:
            unbound[Room.of((job.pserver if member.role == PSERVER else job.trainer).requests)] += 1
    leaving = tuple(
        (pod.node, pod.room) for pod in sight.pods if not pod.ended and pods.get(pod.member) is not pod
    )
    stuck = any(pod.stuck for member, pod in pods.items() if member not in extras)
    return Holding(key, tuple(bound), tuple(unbound.items()), job.placement, leaving, span, stuck)


def _members(sight: Sight) -> list[Member]:
    """The places that the job needs room for."""
    attempt, roster = sight.attempt, sight.roster
    if attempt.ending:
        coming = [Member(TRAINER, rank) for rank in range(attempt.ending.trainers)]
        return roster.of(PSERVER) + coming if coming else []
    done = {Member(TRAINER, rank) for rank in attempt.succeeded}
    return [member for member in roster.members() if member not in done]


def _span(sight: Sight, job: Job, pods: dict[Member, Pod]) -> Span | None:
    attempt = sight.attempt
    if not sizing.can_change(sight, job) or job.min_trainers == job.max_trainers == attempt.trainers:
        return None
    calm = sight.now >= sizing.calm_at(sight, job) and bool(job.live or attempt.started)
    return Span(
        Room.of(job.trainer.requests),
        min(job.min_trainers, attempt.trainers) if not sizing.can_grow(sight) else job.min_trainers,
        job.max_trainers,
        attempt.trainers,
        tuple(pods[member].node if member in pods else "" for member in sizing.extras(sight, job)),
        job.live,
        grows=calm and sizing.can_grow(sight),
        shares=calm or job.live,
    )
