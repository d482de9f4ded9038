"""Trainers above rank 0 that leave and join a job that resizes live, while the rest goes on. No I/O.

A rank that waits for a pod has a Joiner in the status. That tells it from one whose pod was deleted, and
names the pod that it replaces, so that no loss or crash is counted twice.
"""

from dataclasses import replace

from paddle_controller.jobs import ending, resizing, sizing, times
from paddle_controller.jobs.members import TRAINER, Member
from paddle_controller.jobs.pods import Pod
from paddle_controller.jobs.sights import Notice, Sight
from paddle_controller.jobs.statuses import FAILED, Attempt, Ending, Joiner
from paddle_core.jobs import Job


def after_losses(sight: Sight, job: Job) -> tuple[Attempt, list[Notice]]:
    """A lost extra gives up its place, and the planner gives it back if there is room. None costs a retry."""
    attempt, notices = sight.attempt, []
    extras, joiners = set(sizing.extras(sight, job)), {one.rank: one for one in attempt.joining}
    for member in sight.roster.of(TRAINER)[1:] if job.live else ():
        pod, joiner = sight.own.get(member), joiners.get(member.rank)
        if member.rank in attempt.succeeded:
            continue
        how = pod.lost if pod else "" if joiner or not attempt.started else "was deleted"
        if member in extras:
            late = "" if how else _lateness(sight, job, pod, joiner)
            if how or late:
                # What kept it from starting is unknown to the planner, and may well last.
                until = int(sight.now) + sight.cooldown_seconds + 1 if late else sizing.hold(sight)
                attempt = replace(
                    resizing.without(attempt, [member]), held_until=max(until, attempt.held_until)
                )
                change = f"Going from {attempt.trainers + 1} to {times.count(attempt.trainers, 'trainer')}"
                notices.append(Notice("ScaledDown", f"{change}, because {member} {how or late}."))
        elif how and attempt.started:
            attempt = _awaiting(attempt, Joiner(member.rank, int(sight.now), pod.uid if pod else ""))
            notices.append(Notice("PodLost", f"Replacing {member}, which {how}."))
    return attempt, notices


def _lateness(sight: Sight, job: Job, pod: Pod | None, joiner: Joiner | None) -> str:
    """Why an extra that has not begun is no longer waited for."""
    if pod and (pod.peers or pod.exit):
        return ""
    if sight.attempt.succeeded:
        return "had not begun when another trainer succeeded"
    if pod and not pod.running and sight.now >= _due(sight, job, pod):
        return pod.obstacle or "did not start in time"
    if not pod and joiner and sight.refusal and sight.now >= joiner.not_before + sight.bind_seconds + 1:
        return f"was refused by the cluster ({sight.refusal})"
    return ""


def _due(sight: Sight, job: Job, pod: Pod) -> int:
    return pod.created + (job.start_seconds if pod.node else sight.bind_seconds) + 1


def after_crashes(sight: Sight, pods: list[Pod], pause: int) -> Attempt:
    attempt = replace(sight.attempt, failing=0)
    for pod in pods:
        attempt = _awaiting(attempt, Joiner(pod.member.rank, int(sight.now) + pause, pod.uid))
    return attempt


def _awaiting(attempt: Attempt, joiner: Joiner) -> Attempt:
    return replace(attempt, joining=(*(one for one in attempt.joining if one.rank != joiner.rank), joiner))


def still_joining(sight: Sight) -> tuple[Joiner, ...]:
    """A joiner is one until its own pod has been told to begin."""
    pods = sight.own
    return tuple(
        one
        for one in sight.attempt.joining
        if not ((pod := pods.get(Member(TRAINER, one.rank))) and pod.peers)
    )


def to_create(sight: Sight) -> tuple[Member, ...]:
    taken = {pod.member for pod in sight.pods}
    due = (Member(TRAINER, one.rank) for one in sight.attempt.joining if sight.now >= one.not_before)
    return tuple(sorted(member for member in due if member not in taken))


def wakes(sight: Sight, job: Job) -> list[float]:
    waiting = [pod for pod in sight.own.values() if not pod.peers]
    retry = [sight.now + 1] if to_create(sight) else []
    return [
        *retry,
        *(one.not_before for one in sight.attempt.joining),
        *(_due(sight, job, one) for one in waiting),
    ]


def stalled(sight: Sight, job: Job) -> Ending | None:
    """A replacement within the minimum that has a node and cannot start would be waited for for ever."""
    for joiner in sight.attempt.joining:
        pod = sight.own.get(Member(TRAINER, joiner.rank))
        if pod and pod.node and pod.obstacle and sight.now >= _due(sight, job, pod):
            message = f"Not started within {times.span(job.start_seconds)}: {pod.member} {pod.obstacle}."
            return Ending(FAILED, "StartDeadlineExceeded", message)
    return None


def remark(sight: Sight) -> str:
    """For the job's message."""
    joiners = (sight.own.get(Member(TRAINER, one.rank)) for one in sight.attempt.joining)
    if not (pods := [pod for pod in joiners if not (pod and pod.running)]):
        return ""
    obstacle = next((f": {pod.member} {pod.obstacle}" for pod in pods if pod and pod.obstacle), "")
    refusal = f": the cluster refused to make a pod ({sight.refusal})" if sight.refusal else ""
    return f" {len(pods)} more on the way{obstacle or refusal}."


def can_replace(sight: Sight, job: Job, pods: list[Pod]) -> bool:
    return bool(sight.attempt.started) and all(ending.is_replaceable(job, pod.member) for pod in pods)
