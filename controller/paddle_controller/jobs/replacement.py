"""Trainers above rank 0 that leave and join a job that resizes live, while the rest goes on. No I/O.

A rank that waits for a pod has a Joiner in the status. That tells it from one whose pod was deleted, and
names the pod that it replaces, so that no loss or crash is counted twice.
"""

from dataclasses import replace

from paddle_controller.jobs import resize, termination
from paddle_controller.jobs.members import TRAINER, Member
from paddle_controller.jobs.observed import JobEvent, ObservedJob
from paddle_controller.jobs.pod_state import Pod
from paddle_core import durations, formatting
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Attempt, Joiner, Phase, Reason, Termination


def handle_lost_trainers(observed: ObservedJob, job: JobSpec) -> tuple[Attempt, list[JobEvent]]:
    """A lost extra is dropped, and the scheduler adds it again if it fits. No loss costs a retry."""
    attempt, notices = observed.attempt, []
    extras, joiners = set(resize.list_extras(observed, job)), {one.rank: one for one in attempt.joining}
    for member in observed.membership.of(TRAINER)[1:] if job.resizes_live else ():
        pod, joiner = observed.own.get(member), joiners.get(member.rank)
        if member.rank in attempt.succeeded:
            continue
        how = pod.lost if pod else "" if joiner or not attempt.start_time else "was deleted"
        if member in extras:
            late = "" if how else _describe_lateness(observed, job, pod, joiner)
            if how or late:
                # What kept it from starting is unknown to the scheduler, and may well last.
                until = (
                    int(observed.now) + observed.cooldown_seconds + 1 if late else resize.hold_end(observed)
                )
                attempt = replace(
                    resize.remove_trainers(attempt, [member]), held_until=max(until, attempt.held_until)
                )
                left = formatting.format_count(attempt.trainers, "trainer")
                change = f"Going from {attempt.trainers + 1} to {left}"
                notices.append(JobEvent(Reason.SCALED_DOWN, f"{change}, because {member} {how or late}."))
        elif how and attempt.start_time:
            attempt = _add_joiner(attempt, Joiner(member.rank, int(observed.now), pod.uid if pod else ""))
            notices.append(JobEvent(Reason.POD_LOST, f"Replacing {member}, which {how}."))
    return attempt, notices


def _describe_lateness(observed: ObservedJob, job: JobSpec, pod: Pod | None, joiner: Joiner | None) -> str:
    """Why an extra that has not begun is no longer waited for."""
    if pod and (pod.peers or pod.exit):
        return ""
    if observed.attempt.succeeded:
        return "had not begun when another trainer succeeded"
    if pod and not pod.running and observed.now >= _start_deadline(observed, job, pod):
        return pod.obstacle or "did not start in time"
    if (
        not pod
        and joiner
        and observed.refusal
        and observed.now >= joiner.not_before + observed.bind_seconds + 1
    ):
        return f"was refused by the cluster ({observed.refusal})"
    return ""


def _start_deadline(observed: ObservedJob, job: JobSpec, pod: Pod) -> int:
    return pod.created + (job.start_deadline_seconds if pod.node else observed.bind_seconds) + 1


def replace_crashed(observed: ObservedJob, pods: list[Pod], pause: int) -> Attempt:
    attempt = replace(observed.attempt, fail_time=0)
    for pod in pods:
        attempt = _add_joiner(attempt, Joiner(pod.member.rank, int(observed.now) + pause, pod.uid))
    return attempt


def _add_joiner(attempt: Attempt, joiner: Joiner) -> Attempt:
    return replace(attempt, joining=(*(one for one in attempt.joining if one.rank != joiner.rank), joiner))


def still_joining(observed: ObservedJob) -> tuple[Joiner, ...]:
    """A joiner is one until its own pod has been told to begin."""
    pods = observed.own
    return tuple(
        one
        for one in observed.attempt.joining
        if not ((pod := pods.get(Member(TRAINER, one.rank))) and pod.peers)
    )


def to_create(observed: ObservedJob) -> tuple[Member, ...]:
    taken = {pod.member for pod in observed.pods}
    due = (Member(TRAINER, one.rank) for one in observed.attempt.joining if observed.now >= one.not_before)
    return tuple(sorted(member for member in due if member not in taken))


def list_wake_times(observed: ObservedJob, job: JobSpec) -> list[float]:
    waiting = [pod for pod in observed.own.values() if not pod.peers]
    retry = [observed.now + 1] if to_create(observed) else []
    return [
        *retry,
        *(one.not_before for one in observed.attempt.joining),
        *(_start_deadline(observed, job, one) for one in waiting),
    ]


def check_stalled(observed: ObservedJob, job: JobSpec) -> Termination | None:
    """A replacement within the minimum that has a node and cannot start would be waited for for ever."""
    for joiner in observed.attempt.joining:
        pod = observed.own.get(Member(TRAINER, joiner.rank))
        if pod and pod.node and pod.obstacle and observed.now >= _start_deadline(observed, job, pod):
            deadline = durations.exact(job.start_deadline_seconds)
            message = f"Not started within {deadline}: {pod.member} {pod.obstacle}."
            return Termination(Phase.FAILED, Reason.START_DEADLINE_EXCEEDED, message)
    return None


def describe_joiners(observed: ObservedJob) -> str:
    """For the job's message."""
    joiners = (observed.own.get(Member(TRAINER, one.rank)) for one in observed.attempt.joining)
    if not (pods := [pod for pod in joiners if not (pod and pod.running)]):
        return ""
    obstacle = next((f": {pod.member} {pod.obstacle}" for pod in pods if pod and pod.obstacle), "")
    refusal = f": the cluster refused to make a pod ({observed.refusal})" if observed.refusal else ""
    return f" {len(pods)} more on the way{obstacle or refusal}."


def can_replace(observed: ObservedJob, job: JobSpec, pods: list[Pod]) -> bool:
    return bool(observed.attempt.start_time) and all(
        termination.is_replaceable(job, pod.member) for pod in pods
    )
