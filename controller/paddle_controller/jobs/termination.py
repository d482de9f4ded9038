"""Decides whether an attempt has ended, why, and whether the job is retried. No I/O."""

import re
import signal
from dataclasses import replace

from paddle_controller.jobs import resize
from paddle_controller.jobs.members import PSERVER, TRAINER, Member
from paddle_controller.jobs.observed import ObservedJob
from paddle_controller.jobs.pod_state import EVICTED, Exit, Pod
from paddle_core import durations
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Failure, Phase, Reason, Status, Termination

# A node reports a pod's end up to a second or two late, so the first failure seen may not be the first.
SETTLE_SECONDS = 3
NO_ROLE = (
    "If your code has no parameter-server role, submit the job again with `-s 0`, or without spec.pserver"
)
_MAX_BACKOFF_SECONDS = 300
_MESSAGE_LINE = 200
# How paddle_shards says that a shard keeps failing, which no retry would mend.
_GIVING_UP = re.compile(r"\[paddlecloud\] giving up: (shard .{1,500})")


def check_requested(observed: ObservedJob) -> Termination | None:
    """Ends the attempt if the job was deleted, killed or suspended, or is not valid."""
    if observed.deleting:
        return Termination(Phase.KILLED, Reason.DELETED, "The job was deleted.")
    if observed.job is None:
        return Termination(Phase.FAILED, Reason.INVALID, f"The job is not valid: {observed.faults}")
    if observed.job.kill:
        return Termination(Phase.KILLED, Reason.KILLED, "The job was killed.")
    if observed.job.suspend:
        return Termination(
            Phase.SUSPENDED, Reason.SUSPENDED, "Suspended; set spec.suspend to false to go on."
        )
    return None


def check_success(observed: ObservedJob) -> Termination | None:
    attempt = observed.attempt
    if not attempt.start_time or len(attempt.succeeded) < attempt.trainers:
        return None
    who = "The trainer" if attempt.trainers == 1 else f"All {attempt.trainers} trainers"
    return Termination(
        Phase.SUCCEEDED,
        Reason.SUCCEEDED,
        f"{who} succeeded, after {durations.exact(observed.status.total_run_seconds(observed.now))}.",
    )


def run_limit(status: Status, job: JobSpec) -> int:
    """The user's own deadline was checked against the admin's limit when they set it."""
    return job.active_deadline_seconds or status.run_limit_seconds


def check_deadline(observed: ObservedJob, job: JobSpec) -> Termination | None:
    if not 0 < (limit := run_limit(observed.status, job)) < observed.status.total_run_seconds(observed.now):
        return None
    whose = "its activeDeadlineSeconds" if job.active_deadline_seconds else "the admin's limit"
    return Termination(
        Phase.FAILED,
        Reason.DEADLINE_EXCEEDED,
        f"Stopped after running for {durations.exact(limit)}, {whose}.",
    )


def is_replaceable(job: JobSpec, member: Member) -> bool:
    """A new trainer 0 would silently reset the model, and a new pserver would not have it."""
    return job.resizes_live and member.role == TRAINER and member.rank > 0


def check_lost_pods(observed: ObservedJob, job: JobSpec) -> Termination | None:
    """Comes before any crash, since the peers of a lost pod crash too. It costs no retry."""
    attempt, extras = observed.attempt, set(resize.list_extras(observed, job) if job.resizes_live else ())
    joining = {one.rank for one in attempt.joining}
    for member in observed.membership.members():
        pod = observed.own.get(member)
        if member.role == TRAINER and member.rank in attempt.succeeded:
            continue
        # A preempted extra is not a failure.
        if member in extras and (not attempt.start_time or (pod and pod.preempted)):
            continue
        if not attempt.start_time:
            # No code has run. A pod that is merely gone is made again.
            if pod and pod.lost and not pod.deadline:
                return requeue(observed, Reason.POD_LOST, f"{member} {pod.lost}")
        elif is_replaceable(job, member) and (job.fault_tolerant or member.rank in joining):
            continue
        elif how := pod.lost if pod else "was deleted":
            if job.fault_tolerant:
                return Termination(Phase.RESTARTING, Reason.POD_LOST, f"{member} {how}.")
            return Termination(
                Phase.FAILED, Reason.POD_LOST, f"{member} {how}, and the job is not fault_tolerant."
            )
    return None


def requeue(observed: ObservedJob, reason: Reason, cause: str) -> Termination:
    """Frees the job's resources, and pauses it for long enough that other jobs can use them."""
    return Termination(
        Phase.PENDING, reason, f"Back to waiting, because {cause}.", pause_seconds=observed.bind_seconds // 2
    )


def find_crashed_pods(observed: ObservedJob) -> list[Pod]:
    """The first to fail comes first. A pserver may exit, but not before the trainers have begun."""

    def order(pod: Pod) -> tuple[object, ...]:
        assert pod.exit
        # A pod that the kernel killed could not print the time, and was no victim of a peer.
        when = pod.exit.time[:19], pod.exit.reason != "OOMKilled", pod.exit.time, pod.member
        # A trainer that a shard has killed cannot name it, but its peers do.
        return not _GIVING_UP.search(pod.exit.last_lines), *when

    early = not observed.attempt.start_time
    found = (pod for pod in observed.own.values() if pod.failed or (early and pod.succeeded))
    return sorted((pod for pod in found if not pod.lost), key=order)


def retry_or_fail(observed: ObservedJob, job: JobSpec, pod: Pod) -> tuple[Termination, Status]:
    assert pod.exit
    status, text = observed.status, f"{pod.member} {_describe_exit(job, pod, pod.exit)}"
    if pod.exit.last_lines and pod.exit.reason != "OOMKilled":
        text += ": " + pod.exit.last_lines.rpartition("\n")[2].strip()[:_MESSAGE_LINE]
    status = replace(
        status, last_failure=Failure(pod.name, pod.exit.code, pod.exit.reason, pod.exit.last_lines)
    )
    reason = Reason.OUT_OF_MEMORY if pod.exit.reason == "OOMKilled" else Reason.POD_FAILED
    if given_up := _GIVING_UP.search(pod.exit.last_lines):
        return Termination(Phase.FAILED, Reason.SHARD_FAILED, f"The {given_up[1]}"), status
    if status.retries >= job.backoff_limit:
        spent = f"After {status.retries + 1} tries, " if status.retries else ""
        return Termination(Phase.FAILED, reason, spent + text), status
    retry = status.retries + 1
    pause = min(2**retry, _MAX_BACKOFF_SECONDS)
    ending = Termination(
        Phase.RESTARTING, reason, f"Retry {retry} of {job.backoff_limit}, because {text}", pause
    )
    return ending, replace(status, retries=retry)


def _describe_exit(job: JobSpec, pod: Pod, ending: Exit) -> str:
    if ending.reason == "OOMKilled":
        role = job.pserver if pod.member.role == PSERVER else job.trainer
        return f"ran out of memory, and was killed at its limit of {role.limits.write()['memory']}"
    if ending.reason == EVICTED:
        return "used more storage than it may"
    if ending.reason in ("StartError", "ContainerCannotRun"):
        return "could not be started; its image needs /bin/sh"
    if ending.code == 0:
        return (
            f"exited before the trainers began; a pserver must listen on port {job.port} and stay. {NO_ROLE}"
        )
    named = {128 + number: number.name for number in signal.Signals}.get(ending.code)
    return f"exited with code {ending.code}" + (f" ({named})" if named else "")
