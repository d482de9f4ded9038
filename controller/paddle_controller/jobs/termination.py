"""Decides whether an attempt ends, why, and whether a failed pod is retried. No I/O.

Each `check_` function returns the `Termination` that ends the attempt, or None if the attempt goes on.
"""

import re
import signal
from dataclasses import replace

from paddle_controller.jobs import requirements, resize, torchrun
from paddle_controller.jobs.observed import ObservedJob
from paddle_controller.jobs.pod_state import EVICTED, OOM_KILLED, PSERVER, TRAINER, Exit, PodState
from paddle_core import durations, frameworks
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Failure, Phase, Reason, Status, Termination

NO_PSERVER_ADVICE = (
    "If your code has no parameter-server role, submit the job again with `-s 0`, or without spec.pserver"
)
_MAX_BACKOFF_SECONDS = 300
_MAX_QUOTED_LINE = 200
# A node reports a pod's end up to a second or two late, so the first failure seen may not be the first.
_CRASH_SETTLE_SECONDS = 3
# The longest wait to hear why a container was stopped. If its node has lost power meanwhile, Kubernetes takes
# about a minute to evict the pod.
_REASON_SECONDS = 90
# A job that loses a pod this soon after its start pauses before it restarts.
_BRIEF_ATTEMPT_SECONDS = 60
# A pod may look up its peers for this long, and half a second more for each. A cluster's DNS remembers for
# 30 s that a name was missing.
_LOOKUP_SECONDS = 120
_MIN_LOOKUP_SECONDS = 5
# The time that it takes to tell a pod to begin, and to hear that it has failed.
_LOOKUP_MARGIN_SECONDS = 10
# These endings may only be the effect of a peer that the cluster took away.
_SECONDARY_REASONS = (Reason.POD_FAILED, Reason.DNS_FAILED)
# paddle_shards prints this record when a shard keeps failing, which no retry would mend. The pod's log is
# the only channel that it has to the controller.
_SHARD_FAILURE_RECORD = re.compile(r"\[paddlecloud\] giving up: (shard .{1,500})")
# paddle_zoo prints this one for a fault in a model definition, its flags or its data.
_MODEL_FAILURE_RECORD = re.compile(r"\[paddlecloud\] giving up: model zoo: (.{1,500})")


def check_requested(observed: ObservedJob) -> Termination | None:
    """End the attempt if the job was deleted, killed or suspended, or is invalid."""
    if observed.deleting:
        return Termination(Phase.KILLED, Reason.DELETED, "The job was deleted.")
    if observed.spec is None:
        return Termination(
            Phase.FAILED, Reason.INVALID, f"The job is not valid: {observed.validation_errors}"
        )
    if observed.spec.kill:
        return Termination(Phase.KILLED, Reason.KILLED, "The job was killed.")
    if observed.spec.suspend:
        return Termination(
            Phase.SUSPENDED, Reason.SUSPENDED, "Suspended; set spec.suspend to false to go on."
        )
    return None


def check_preempted(observed: ObservedJob) -> Termination | None:
    """Send the job back to the queue if the scheduler needs its resources. That costs no retry."""
    decision = observed.decision
    if not (decision and decision.reason == Reason.PREEMPTED and observed.is_preemptible):
        return None
    return Termination(Phase.PENDING, Reason.PREEMPTED, f"Preempted, because {decision.message}.")


def check_success(observed: ObservedJob) -> Termination | None:
    """A job succeeds when all its trainers have. If it has a chief, only that counts: workers never exit."""
    attempt = observed.attempt
    if observed.spec and observed.spec.framework == frameworks.TENSORFLOW_PS:
        who, has_succeeded = "The chief", frameworks.CHIEF_RANK in attempt.succeeded
    else:
        who = "The trainer" if attempt.trainers == 1 else f"All {attempt.trainers} trainers"
        has_succeeded = len(attempt.succeeded) >= attempt.trainers
    if not attempt.start_time or not has_succeeded:
        return None
    run_time = durations.exact(observed.status.total_run_seconds(observed.now))
    return Termination(Phase.SUCCEEDED, Reason.SUCCEEDED, f"{who} succeeded, after {run_time}.")


def run_limit_seconds(status: Status, spec: JobSpec) -> int:
    """How long the job may run; 0 for no limit.

    The user's own deadline wins, because it was checked against the admin's limit when they set it.
    """
    return spec.active_deadline_seconds or status.run_limit_seconds


def check_run_deadline(observed: ObservedJob, spec: JobSpec) -> Termination | None:
    limit = run_limit_seconds(observed.status, spec)
    if not 0 < limit < observed.status.total_run_seconds(observed.now):
        return None
    source = "its activeDeadlineSeconds" if spec.active_deadline_seconds else "the admin's limit"
    message = f"Stopped after running for {durations.exact(limit)}, {source}."
    return Termination(Phase.FAILED, Reason.DEADLINE_EXCEEDED, message)


def check_stalled_joiners(observed: ObservedJob, spec: JobSpec) -> Termination | None:
    """Fail the job if a replacement trainer has a node but cannot start. It would otherwise wait for ever."""
    for joiner in observed.attempt.joining:
        pod = resize.joiner_pod(observed, joiner)
        if pod and pod.node and pod.obstacle and observed.now >= resize.start_deadline(observed, spec, pod):
            return fail_to_start(spec, f"{pod.member} {pod.obstacle}")
    return None


def check_lost_pods(observed: ObservedJob, spec: JobSpec) -> Termination | None:
    """End the attempt if the cluster has taken away a pod that cannot be replaced. That costs no retry.

    This is checked before crashes, because the peers of a lost pod crash too.
    """
    attempt, extras = observed.attempt, set(resize.list_extras(observed, spec) if spec.resizes_live else ())
    joining = {joiner.rank for joiner in attempt.joining}
    for member in observed.membership.members():
        pod = observed.member_pods.get(member)
        if member.role == TRAINER and member.rank in attempt.succeeded:
            continue
        # A preempted extra is not a failure.
        if member in extras and (not attempt.start_time or (pod and pod.preempted)):
            continue
        if not attempt.start_time:
            # No code has run yet, so a pod that was only deleted is created again.
            if pod and pod.loss and not pod.deletion_time:
                return requeue(observed, Reason.POD_LOST, f"{member} {pod.loss}")
        elif resize.is_replaceable(spec, member) and (_survives_loss(spec) or member.rank in joining):
            continue
        elif loss := pod.loss if pod else "was deleted":
            return _restart_after_loss(observed, spec, f"{member} {loss}")
    return None


def _survives_loss(spec: JobSpec) -> bool:
    """An Elastic job resumes from its checkpoint, so it replaces a lost trainer even if it has no retries."""
    return spec.fault_tolerant or spec.regroups


def _restart_after_loss(observed: ObservedJob, spec: JobSpec, cause: str) -> Termination:
    """Restart the job at no cost, unless its owner has said that it must not run twice."""
    if not observed.attempt.start_time:
        return requeue(observed, Reason.POD_LOST, cause)
    if spec.fault_tolerant_is_explicit and not spec.fault_tolerant:
        return Termination(Phase.FAILED, Reason.POD_LOST, f"{cause}, and the job is not fault_tolerant.")
    is_brief = observed.now < observed.attempt.start_time + _BRIEF_ATTEMPT_SECONDS
    pause_seconds = min(observed.status.attempt - 1, observed.requeue_seconds) if is_brief else 0
    return Termination(Phase.RESTARTING, Reason.POD_LOST, f"{cause}.", pause_seconds)


def check_late_loss(observed: ObservedJob) -> tuple[Termination, Status] | None:
    """Take back the blame for a crash if, while the pods stop, one proves to have been lost to the cluster.

    Its peers may have crashed long before its node said so, or before Kubernetes noticed that the node was
    gone. The returned status has its retry back.
    """
    status, ending = observed.status, observed.attempt.ending
    if not (observed.spec and ending and ending.reason in _SECONDARY_REASONS):
        return None
    gone = [observed.last_disrupted] if observed.last_disrupted else []
    for pod in replace(observed, pods=(*gone, *observed.pods)).member_pods.values():
        # A trainer that the job can do without is no cause for its peers to crash.
        is_needed = not (_survives_loss(observed.spec) and resize.is_replaceable(observed.spec, pod.member))
        if pod.disruption and pod.peers and is_needed:
            retries = status.retries - (ending.phase == Phase.RESTARTING)
            revised = _restart_after_loss(observed, observed.spec, f"{pod.member} {pod.disruption}")
            return revised, replace(status, retries=retries, last_failure=None)
    return None


def lookup_seconds(observed: ObservedJob, spec: JobSpec, pod: PodState, peers: str) -> int:
    """How long a pod that is released now may look up `peers`, so that it fails within its start deadline."""
    remaining = int(pod.created + spec.start_deadline_seconds - observed.now) - _LOOKUP_MARGIN_SECONDS
    return max(_MIN_LOOKUP_SECONDS, min(remaining, _LOOKUP_SECONDS + len(peers.split()) // 2))


def fail_to_start(spec: JobSpec, obstacle: str) -> Termination:
    message = f"Not started within {durations.exact(spec.start_deadline_seconds)}: {obstacle}."
    return Termination(Phase.FAILED, Reason.START_DEADLINE_EXCEEDED, message)


def check_working_folder(observed: ObservedJob) -> Termination | None:
    """End the attempt if the job's snapshot could not be copied to its working folder."""
    if not ((hold := observed.folder_hold) and hold.error):
        return None
    cause = f"its working folder cannot be made: {hold.error}"
    if hold.is_temporary:
        return requeue(observed, hold.reason, cause)
    return Termination(Phase.FAILED, hold.reason, f"The job failed, because {cause}.")


def requeue(observed: ObservedJob, reason: Reason, cause: str) -> Termination:
    """Free the job's resources, and pause it for long enough that other jobs can use them."""
    message = f"Back to waiting, because {cause}."
    return Termination(Phase.PENDING, reason, message, pause_seconds=observed.requeue_seconds)


def find_crashed_pods(observed: ObservedJob, spec: JobSpec) -> list[PodState]:
    """List the pods that failed by themselves, with the likeliest cause of the others' failures first.

    A pserver that exits with code 0 counts too, if it does so before the trainers have begun.
    """

    def blame_order(pod: PodState) -> tuple[object, ...]:
        assert pod.exit
        # A trainer that such a fault has killed may not be able to name it, so a peer that does comes first.
        records = (_SHARD_FAILURE_RECORD, _MODEL_FAILURE_RECORD)
        gave_up = any(record.search(pod.exit.last_lines) for record in records)
        # Within one second, an OOM kill comes first: that pod could not record its exact time, and its
        # failure was not caused by a peer's.
        second = pod.exit.time[: len("2017-01-01T00:00:00")]
        is_effect = torchrun.is_left_unfinished(pod)
        return is_effect, not gave_up, second, pod.exit.reason != OOM_KILLED, pod.exit.time, pod.member

    has_started = bool(observed.attempt.start_time)
    exited = (
        pod for pod in observed.member_pods.values() if pod.failed or (pod.succeeded and not has_started)
    )
    # An extra that cannot resolve its peers has not begun, and the job goes on without it.
    extras = set(resize.list_extras(observed, spec) if spec.resizes_live else ())
    dropped = {pod for pod in observed.member_pods.values() if pod.member in extras and _lacks_dns(pod)}
    return sorted((pod for pod in exited if not pod.loss and pod not in dropped), key=blame_order)


def _lacks_dns(pod: PodState) -> bool:
    return bool(pod.exit and pod.exit.dns_failure)


def crash_settle_seconds(observed: ObservedJob) -> int:
    """How long after the first failure the job waits for more news before it blames a pod."""
    pods = observed.member_pods.values()
    if any(pod.awaits_reason for pod in pods):
        return _REASON_SECONDS
    return _CRASH_SETTLE_SECONDS if any(pod.running for pod in pods) else 0


def check_unreported_stop(observed: ObservedJob, spec: JobSpec) -> Termination | None:
    """Count a pod as lost if its only container was stopped, and its node has never ended the pod."""
    for member, pod in sorted(observed.member_pods.items()):
        if pod.awaits_reason and not pod.has_sidecar:
            return _restart_after_loss(observed, spec, f"{member} was stopped, and its node fell silent")
    return None


def check_left_unfinished(
    observed: ObservedJob, spec: JobSpec, crashed: list[PodState]
) -> Termination | None:
    """Restart an Elastic job at no cost if its group changed when only some of its trainers had finished."""
    if not (spec.regroups and all(map(torchrun.is_left_unfinished, crashed))):
        return None
    return _restart_after_loss(observed, spec, f"The trainers changed just as {crashed[0].member} finished")


def retry_or_fail(observed: ObservedJob, spec: JobSpec, pod: PodState) -> tuple[Termination, Status]:
    """Decide whether the job is retried after this pod's crash. The returned status records the failure."""
    assert pod.exit
    exit_ = pod.exit
    status = replace(
        observed.status, last_failure=Failure(pod.name, exit_.code, exit_.reason, exit_.last_lines)
    )
    if shard_failure := _SHARD_FAILURE_RECORD.search(exit_.last_lines):
        return Termination(Phase.FAILED, Reason.SHARD_FAILED, f"The {shard_failure[1]}"), status
    if model_failure := _MODEL_FAILURE_RECORD.search(exit_.last_lines):
        return Termination(Phase.FAILED, Reason.MODEL_FAILED, f"{pod.member}: {model_failure[1]}"), status
    if spec.regroups and torchrun.lacks_plugin(exit_.last_lines):
        message = f"{pod.member}: {torchrun.NO_PLUGIN_ADVICE}"
        return Termination(Phase.FAILED, Reason.POD_FAILED, message), status
    if install_failure := requirements.check_install(spec, pod.member, exit_):
        return install_failure, status
    if exit_.dns_failure:
        cause = f"{pod.member} could not start, because of the cluster's DNS: {exit_.dns_failure}"
        message = f"{cause}. Ask your admin to run `paddlectl admin doctor --job`."
        return Termination(Phase.FAILED, Reason.DNS_FAILED, message), status
    reason = Reason.OUT_OF_MEMORY if exit_.reason == OOM_KILLED else Reason.POD_FAILED
    cause = f"{pod.member} {_describe_exit(spec, pod, exit_)}"
    if exit_.last_lines and exit_.reason != OOM_KILLED:
        lines = exit_.last_lines
        line = torchrun.find_error_line(lines) if spec.regroups else lines.rpartition("\n")[2]
        cause += ": " + line.strip()[:_MAX_QUOTED_LINE]
    return _spend_retry(status, spec, reason, cause)


def retry_or_fail_stalled(observed: ObservedJob, spec: JobSpec) -> tuple[Termination, Status]:
    """A stall costs a retry, as a crash does."""
    attempt = observed.status.attempt
    cause = (
        f"attempt {attempt} printed nothing and logged no metric for {durations.exact(spec.stall_seconds)}."
        f" Any Python stacks are at the end of `paddlectl logs {spec.name} --attempt {attempt}`."
    )
    return _spend_retry(observed.status, spec, Reason.NO_PROGRESS, cause)


def _spend_retry(status: Status, spec: JobSpec, reason: Reason, cause: str) -> tuple[Termination, Status]:
    if status.retries >= spec.backoff_limit:
        prefix = f"After {status.retries + 1} tries, " if status.retries else ""
        return Termination(Phase.FAILED, reason, prefix + cause), status
    retry = status.retries + 1
    message = f"Retry {retry} of {spec.backoff_limit}, because {cause}"
    backoff_seconds = min(2**retry, _MAX_BACKOFF_SECONDS)
    return Termination(Phase.RESTARTING, reason, message, backoff_seconds), replace(status, retries=retry)


def _describe_exit(spec: JobSpec, pod: PodState, exit_: Exit) -> str:
    if exit_.reason == OOM_KILLED:
        role = spec.pserver if pod.member.role == PSERVER else spec.trainer
        return f"ran out of memory, and was killed at its limit of {role.limits.write()['memory']}"
    if exit_.reason == EVICTED:
        return "used more storage than it may"
    if exit_.reason in ("StartError", "ContainerCannotRun"):
        return "could not be started; its image needs /bin/sh"
    if exit_.code == 0:
        rule = f"a pserver must listen on port {spec.port} and stay"
        return f"exited before the trainers began; {rule}. {NO_PSERVER_ADVICE}"
    signal_name = {128 + number: number.name for number in signal.Signals}.get(exit_.code)
    return f"exited with code {exit_.code}" + (f" ({signal_name})" if signal_name else "")
