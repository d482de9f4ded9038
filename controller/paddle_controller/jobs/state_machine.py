"""The state machine: a pure function from an observed job to its next step. Its only state is the status.

Each `_step_` function handles one stage of a job, and they appear in the order of a job's life:

    waiting -> active (starting, then running) -> stopping -> finished, or waiting again

`termination` decides when an attempt ends and whether it is retried. `resize` changes its trainers.
Stored times are rounded down, so each deadline has one second added to keep it from coming early.
"""

from collections.abc import Iterable
from dataclasses import replace

from paddle_controller.jobs import holds, mount_access, resize, termination, torchrun
from paddle_controller.jobs.observed import JobEvent, ObservedJob, Step
from paddle_controller.jobs.pod_state import PSERVER, TRAINER, Member, PodState
from paddle_core import durations, frameworks
from paddle_core.compute_resources import is_device
from paddle_core.formatting import format_count
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Attempt, Joiner, Phase, Preemption, Reason, Status, Termination
from paddle_requirements import INSTALL_SECONDS

# A pod that is still there this long after its grace period is deleted by force, so that a silent node
# cannot hold up its job.
FORCE_DELETE_SECONDS = 30
# start.sh gives up on looking up a peer's name within this time.
_LOOKUP_SECONDS = 900
# No watch reports a removed file, so a job that is held back by its home is checked this often.
_STORAGE_POLL_SECONDS = 2
_CREATE_RETRY_SECONDS = 1
# Even a working parameter server needs a moment to listen, so the advice about one that does not waits.
_PSERVER_ADVICE_SECONDS = 8
# This value of the peers annotation tells a pod to begin without looking up any name.
_NO_PEERS = "-"
# An annotation holds 256 KiB. By the time that this many names resolve, the rest do too.
_MAX_PEERS = 1000


def next_step(observed: ObservedJob) -> Step:
    if observed.status.current is None:
        step = _step_finished(observed) if observed.status.is_finished else _step_waiting(observed)
    elif observed.attempt.ending:
        step = _step_stopping(observed, observed.attempt.ending)
    else:
        step = _step_active(_count_trainers(observed))
    return _add_orphan_pods(observed, step)


def is_schedulable(observed: ObservedJob) -> bool:
    """Whether the job waits only for the scheduler to admit it."""
    status = observed.status
    return (
        status.current is None
        and status.phase in (Phase.PENDING, Phase.RESTARTING)
        and not termination.check_requested(observed)
        and observed.now >= status.not_before
        and not (holds.check_failed(observed) or holds.next_status(observed))
        and not _is_held_by_limits(observed)
        and not observed.storage_hold
    )


def _is_held_by_limits(observed: ObservedJob) -> bool:
    """A tightened limit spares a job that is only restarting, unless it takes away a mount."""
    is_over_limits = observed.limit_violations and observed.status.phase != Phase.RESTARTING
    return bool(is_over_limits or observed.mount_denial)


# Waiting: the job has no attempt.


def _step_waiting(observed: ObservedJob) -> Step:
    status, spec, decision = observed.status, observed.spec, observed.decision
    if requested := termination.check_requested(observed):
        return Step(_enter_phase(status, requested, observed.now))
    assert spec
    if status.phase not in (Phase.PENDING, Phase.RESTARTING):
        resumed = Termination(Phase.PENDING, Reason.RESUMED, "Waiting for its turn.")
        return Step(_enter_phase(status, resumed, observed.now))
    if failed := holds.check_failed(observed):
        return Step(_enter_phase(status, failed, observed.now))
    if held := holds.next_status(observed):
        return Step(held)
    if _is_held_by_limits(observed):
        cause = observed.mount_denial or observed.limit_violations
        return Step(replace(status, reason=Reason.OVER_LIMITS, message=f"Waiting: {cause}"))
    if hold := observed.storage_hold:
        status = replace(status, reason=hold.reason, message=hold.message)
        return Step(status, wake_at=observed.now + _STORAGE_POLL_SECONDS)
    if observed.now < status.not_before:
        return Step(status, wake_at=status.not_before)
    if decision is None:
        return Step(status)
    if not decision.trainers:
        cause = f" {status.last_preemption.message}" if status.last_preemption and status.is_preempted else ""
        return Step(replace(status, reason=decision.reason, message=decision.message + cause))
    is_restart = status.phase == Phase.RESTARTING
    keeps_limit = is_restart or status.is_preempted
    admitted = replace(
        _record_bounds(status, spec),
        attempt=status.attempt + 1,
        current=Attempt(decision.trainers, spec.pservers, int(observed.now)),
        run_limit_seconds=status.run_limit_seconds if keeps_limit else observed.run_limit_seconds,
        # A restart must not renew the minimum run time, or a job could avoid preemption by restarting.
        admit_time=(is_restart and status.admit_time) or int(observed.now),
        not_before=0,
        next_trainers=0,
    )
    # The same step creates the pods. That is safe because the reconciler writes the status first.
    step = _step_starting(replace(observed, status=admitted, create_error=""), spec)
    if decision.trainers <= spec.min_trainers:
        return step
    message = f"Starting with {decision.trainers} trainers, above its minimum, because {decision.message}."
    return replace(step, events=(JobEvent(Reason.SCALED_UP, message),))


def _record_bounds(status: Status, spec: JobSpec) -> Status:
    elastic = status.elastic or spec.max_trainers > spec.min_trainers
    preemptible = status.preemptible or spec.preemptible
    return replace(status, min_trainers=spec.min_trainers, elastic=elastic, preemptible=preemptible)


# Active: the job has an attempt that is not ending.


def _step_active(observed: ObservedJob) -> Step:
    spec = observed.spec
    if ending := termination.check_success(observed) or termination.check_requested(observed):
        return _end_attempt(observed, ending)
    assert spec
    observed = replace(observed, status=_record_bounds(observed.status, spec))
    if ending := mount_access.check_withdrawn(observed, spec):
        return _end_attempt(observed, ending)
    if ending := termination.check_preempted(observed) or termination.check_lost_pods(observed, spec):
        return _end_attempt(observed, ending)
    if crashed := termination.find_crashed_pods(observed, spec):
        return _handle_crash(observed, spec, crashed)
    if observed.has_stalled:
        ending, status = termination.retry_or_fail_stalled(observed, spec)
        return _end_attempt(replace(observed, status=status), ending)
    observed = observed.with_attempt(replace(observed.attempt, fail_time=0))
    if ending := resize.resize_by_restart(observed, spec):
        return _end_attempt(observed, ending)
    attempt, events = resize.handle_lost_trainers(observed, spec)
    # The scheduler's decision is out of date if a trainer has been lost since it was made.
    if not events:
        attempt, events = resize.resize_live(observed, spec)
    return _continue_attempt(observed, spec, attempt, events)


def _count_trainers(observed: ObservedJob) -> ObservedJob:
    """Record in the status how many trainers are running, and which have succeeded."""
    attempt = observed.attempt
    if not attempt.start_time:
        return observed
    trainers = [pod for member, pod in observed.member_pods.items() if member.role == TRAINER]
    succeeded = {*attempt.succeeded, *(pod.member.rank for pod in trainers if pod.succeeded)}
    current = replace(attempt, succeeded=tuple(sorted(succeeded)))
    running = sum(pod.running and not pod.loss for pod in trainers)
    return replace(observed, status=replace(observed.status, current=current, trainers=running))


def _handle_crash(observed: ObservedJob, spec: JobSpec, crashed: list[PodState]) -> Step:
    """Retry the job, replace only the crashed trainers, or fail. Pods that fail together cost one retry."""
    fail_time = observed.attempt.fail_time or int(observed.now)
    if observed.now < (settled_at := fail_time + termination.crash_settle_seconds(observed)):
        status = replace(observed.status, current=replace(observed.attempt, fail_time=fail_time))
        return Step(status, wake_at=settled_at)
    if loss := termination.check_unreported_stop(observed, spec):
        return _end_attempt(observed, loss)
    if loss := termination.check_left_unfinished(observed, spec, crashed):
        return _end_attempt(observed, loss)
    ending, status = termination.retry_or_fail(observed, spec, crashed[0])
    observed = replace(observed, status=status)
    if ending.phase != Phase.RESTARTING or not resize.can_replace(observed, spec, crashed):
        return _end_attempt(observed, ending)
    attempt = resize.replace_crashed_trainers(observed, crashed, ending.pause_seconds)
    return _continue_attempt(observed, spec, attempt, [JobEvent(ending.reason, ending.message)])


def _continue_attempt(before: ObservedJob, spec: JobSpec, attempt: Attempt, events: list[JobEvent]) -> Step:
    """Go on with `attempt`, and delete the pods that `before` has and `attempt` has dropped."""
    observed = before.with_attempt(attempt)
    if not attempt.start_time:
        step = _step_starting(observed, spec)
    elif ending := (
        termination.check_success(observed)
        or termination.check_run_deadline(observed, spec)
        or termination.check_stalled_joiners(observed, spec)
    ):
        step = _end_attempt(observed, ending)
    else:
        step = _step_running(_count_trainers(observed), spec)
    dropped = [pod for member, pod in before.member_pods.items() if member not in observed.member_pods]
    return replace(
        step,
        archive_logs=(*step.archive_logs, *_select_pods_with_logs(dropped)),
        events=tuple(events),
        delete=(*step.delete, *dropped),
    )


def _step_starting(observed: ObservedJob, spec: JobSpec) -> Step:
    """Create the pods. Once all are up, release the pservers. Once those listen, the attempt is running."""
    if ending := termination.check_working_folder(observed):
        return _end_attempt(observed, ending)
    if observed.folder_hold:
        message = "Starting: its working folder is being prepared."
        return Step(replace(observed.status, reason=Reason.STARTING, message=message))
    # A job that resizes live does not wait for its extras, since they can join later.
    optional = set(resize.list_extras(observed, spec) if spec.resizes_live else ())
    absent = [member for member in observed.membership.members() if member not in observed.member_pods]
    missing = [member for member in absent if member not in optional]
    pods = [pod for member, pod in sorted(observed.member_pods.items()) if member not in optional]
    all_up = not missing and all(pod.running and pod.ip and not pod.deletion_time for pod in pods)
    pservers = [pod for pod in pods if pod.member.role == PSERVER]
    if all_up and all(pod.listening for pod in pservers):
        return _step_running(_count_trainers(_mark_started(observed, optional)), spec)

    is_refused = bool(missing and observed.create_error)
    obstacle = _describe_start_obstacle(observed, spec, pods, is_refused=is_refused, all_up=all_up)
    advise_at = max(pod.created for pod in pservers) + _PSERVER_ADVICE_SECONDS if all_up else 0
    # A job that has a chief cannot do without its pservers, so the advice would be wrong.
    if 0 < advise_at <= observed.now and spec.framework != frameworks.TENSORFLOW_PS:
        obstacle += f". {termination.NO_PSERVER_ADVICE}"
    unbound_since = [pod.created for pod in pods if not pod.node]
    unbound_since += [observed.attempt.admit_time] if is_refused else []
    bind_by = min(unbound_since, default=observed.now) + observed.bind_seconds + 1
    start_by = min((pod.created for pod in pods), default=observed.now) + spec.start_deadline_seconds + 1
    # A pserver installs the job's requirements before it listens.
    start_by += INSTALL_SECONDS if all_up and spec.requirements else 0
    if observed.now >= bind_by:
        cause = f"for {durations.exact(observed.bind_seconds)} {obstacle}"
        return _end_attempt(observed, termination.requeue(observed, Reason.NOT_BOUND, cause))
    if observed.now >= start_by and not unbound_since:
        return _end_attempt(observed, termination.fail_to_start(spec, obstacle))

    reason = Reason.STALLED if is_refused or any(pod.obstacle for pod in pods) else Reason.STARTING
    # A pod of an earlier attempt or job may still hold a member's name.
    taken = {pod.member for pod in observed.pods}
    peers = _format_peers(observed, spec, pods) if all_up else ""
    wake_at = observed.now + _CREATE_RETRY_SECONDS if absent else bind_by if unbound_since else start_by
    return Step(
        replace(observed.status, reason=reason, message=f"Starting: {obstacle}."),
        create=(
            *_sort_largest_first(spec, (member for member in missing if member not in taken)),
            *(member for member in absent if member in optional and member not in taken),
        ),
        release=tuple(pod for pod in pservers if all_up and pod.peers != peers),
        peers=peers,
        wake_at=min(wake_at, advise_at) if advise_at > observed.now else wake_at,
    )


def _mark_started(observed: ObservedJob, extras: set[Member]) -> ObservedJob:
    """Enter the Running phase. The extras that were not waited for become joiners."""
    status, now = observed.status, int(observed.now)
    joiners = {member.rank: Joiner(member.rank, now) for member in sorted(extras)}
    joiners |= {joiner.rank: joiner for joiner in observed.attempt.joining}
    current = replace(observed.attempt, start_time=now, joining=tuple(joiners.values()))
    status = replace(status, phase=Phase.RUNNING, current=current, start_time=status.start_time or now)
    return replace(observed, status=status)


def _describe_start_obstacle(
    observed: ObservedJob, spec: JobSpec, pods: list[PodState], *, is_refused: bool, all_up: bool
) -> str:
    if is_refused:
        return f"the cluster refused to make its pods ({observed.create_error})"
    for pod in sorted(pods, key=lambda pod: bool(pod.node)):
        if pod.obstacle:
            return f"{pod.member} {pod.obstacle}"
    if all_up:
        pserver = next(pod for pod in pods if pod.member.role == PSERVER and not pod.listening)
        excuse = f", and may still be installing {spec.requirements}" if spec.requirements else ""
        return f"{pserver.member} is not listening on port {spec.port}{excuse}"
    count = len(observed.membership.members())
    return "its pod is not running yet" if count == 1 else f"its {count} pods are not all running yet"


def _sort_largest_first(spec: JobSpec, members: Iterable[Member]) -> list[Member]:
    """kube-scheduler spreads pods out, so small ones placed first could leave no node for a large one."""

    def size(member: Member) -> tuple[int, ...]:
        requests = (spec.pserver if member.role == PSERVER else spec.trainer).requests
        devices = requests.gpus + sum(count for name, count in requests.others if is_device(name))
        return devices, requests.millicores, requests.memory

    return sorted(members, key=size, reverse=True)


def _format_peers(observed: ObservedJob, spec: JobSpec, pods: list[PodState]) -> str:
    """Build the peers annotation. It leaves out pods that have exited, and trainers that may leave."""
    membership = observed.membership
    peers = [pod for pod in pods if not resize.is_replaceable(spec, pod.member) and not pod.exit]
    if membership.is_single_pod or not peers:
        return _NO_PEERS
    return " ".join(f"{membership.host(pod.member)}={pod.ip}" for pod in peers[:_MAX_PEERS])


def _step_running(observed: ObservedJob, spec: JobSpec) -> Step:
    """Release the pods that wait for their peers, and create the pods of joining trainers."""
    observed = observed.with_attempt(replace(observed.attempt, joining=resize.remaining_joiners(observed)))
    status, attempt = observed.status, observed.attempt
    pods = [pod for _, pod in sorted(observed.member_pods.items())]
    job_state = torchrun.format_job_state(observed, spec)
    release = [pod for pod in pods if pod.running and (not pod.peers or pod.job_state != job_state)]
    peers = _format_peers(observed, spec, pods) if release else ""
    # The name of a pod that has ended stops resolving, so a slower trainer must be told not to wait for it.
    may_be_looking_up = (
        observed.now < max((attempt.start_time, *(pod.created for pod in pods))) + _LOOKUP_SECONDS
    )
    if may_be_looking_up and (attempt.succeeded or any(pod.exit for pod in pods)):
        peers = _format_peers(observed, spec, pods) if spec.resizes_live else _NO_PEERS
        trainers = (pod for pod in pods if pod.running and pod.member.role == TRAINER)
        release = [pod for pod in trainers if (pod.peers, pod.job_state) != (peers, job_state)]
    wake_times = resize.joiner_wake_times(observed, spec)
    if limit := termination.run_limit_seconds(status, spec):
        wake_times.append(attempt.start_time + limit - status.run_seconds + 1)
    if spec.max_trainers > spec.min_trainers:
        # The scheduler looks at the job after each step, so this lets the job grow when its cooldown ends.
        wake_times.append(resize.cooldown_end(observed, spec))
    finished = (pod for pod in pods if pod.succeeded and pod.member.role == TRAINER)
    lingering = tuple(pod for pod in finished if pod.lingers and not pod.deletion_time)
    return Step(
        replace(status, reason=Reason.RUNNING, message=_describe_running(observed, spec)),
        archive_logs=lingering,
        delete=lingering,
        create=resize.joiners_to_create(observed),
        release=tuple(release),
        peers=peers,
        job_state=job_state,
        wake_at=_earliest_after(observed.now, wake_times),
    )


def _describe_running(observed: ObservedJob, spec: JobSpec) -> str:
    status, attempt = observed.status, observed.attempt
    message = f"Running {format_count(status.trainers, 'trainer')}"
    message += f" and {format_count(attempt.pservers, 'pserver')}" if attempt.pservers else ""
    message += f"; {len(attempt.succeeded)} succeeded" if attempt.succeeded else ""
    message += f", in retry {status.retries} of {spec.backoff_limit}" if status.retries else ""
    return f"{message}.{resize.describe_joiners(observed)}{resize.describe_unmet_bounds(observed, spec)}"


# Stopping: the attempt has an ending, and its pods are being deleted.


def _end_attempt(observed: ObservedJob, ending: Termination) -> Step:
    step = _step_stopping(_record_ending(observed, ending), ending)
    return replace(step, archive_logs=_select_pods_with_logs(observed.member_pods.values()))


def _record_ending(observed: ObservedJob, ending: Termination) -> ObservedJob:
    status = replace(
        observed.status,
        phase=Phase.RESTARTING if ending.phase == Phase.RESTARTING else observed.status.phase,
        reason=Reason.STOPPING,
        message=f"Stopping its pods. {ending.message}",
        current=replace(observed.attempt, ending=ending),
        run_seconds=observed.status.total_run_seconds(observed.now),
    )
    if ending.reason == Reason.PREEMPTED:
        preemption = Preemption(status.attempt, int(observed.now), ending.message)
        status = replace(status, preemptions=status.preemptions + 1, last_preemption=preemption)
    return replace(observed, status=status)


def _select_pods_with_logs(pods: Iterable[PodState]) -> tuple[PodState, ...]:
    """Select the pods that were released or have exited, since no other has a log. Failed ones go first."""

    def needs_copy(pod: PodState) -> bool:
        was_copied = pod.succeeded and pod.has_sidecar and pod.deletion_time
        return bool(pod.peers or (pod.exit and not pod.loss)) and not (pod.node_unreachable or was_copied)

    return tuple(sorted(filter(needs_copy, pods), key=lambda pod: (not pod.failed, pod.member)))


def _step_stopping(observed: ObservedJob, ending: Termination) -> Step:
    """Delete the attempt's pods, and enter the next phase once they are gone.

    A finished job keeps the pods that ended by themselves, so that `kubectl logs` still works, unless a
    sidecar keeps them running.
    """
    if late_loss := termination.check_late_loss(observed):
        ending, status = late_loss
        observed = _record_ending(replace(observed, status=status), ending)
    # A job that restarts to resize holds resources for its next attempt, and so can be preempted.
    if ending.trainers and (preempted := termination.check_preempted(observed)):
        ending, observed = preempted, _record_ending(observed, preempted)
    status, keeps_pods = observed.status, ending.phase.is_finished and not observed.deleting
    exited = (pod for pod in observed.member_pods.values() if pod.exit and not pod.lingers)
    kept = [pod for pod in exited if keeps_pods and not pod.deletion_time]
    remaining = tuple(pod for pod in observed.attempt_pods if pod not in kept)
    if not remaining:
        return Step(_enter_phase(replace(status, current=None, trainers=0), ending, observed.now))
    running = sum(pod.running for pod in remaining if pod.member.role == TRAINER)
    trainers = min(running, status.trainers) if observed.attempt.start_time else 0
    return Step(replace(status, trainers=trainers), delete=remaining)


def _enter_phase(status: Status, ending: Termination, now: float) -> Status:
    status = replace(
        status,
        phase=ending.phase,
        reason=ending.reason,
        message=ending.message,
        not_before=int(now) + ending.pause_seconds if ending.pause_seconds else 0,
        # Extras that found no node would find none again, so the next attempt starts without any.
        next_trainers=status.min_trainers if ending.reason == Reason.NOT_BOUND else ending.trainers,
    )
    if ending.phase == Phase.RESTARTING:
        # A job that is only restarting keeps its place in the queue.
        return status
    status = replace(status, admit_time=0, preemptible=False)
    if ending.phase.is_finished:
        return replace(status, completion_time=int(now), waiting_since=0)
    return replace(status, waiting_since=int(now) if ending.phase == Phase.PENDING else 0)


# Finished: the job waits only for its time to live.


def _step_finished(observed: ObservedJob) -> Step:
    if observed.spec is None or observed.spec.ttl_seconds is None or observed.deleting:
        return Step(observed.status)
    expires_at = observed.status.completion_time + observed.spec.ttl_seconds + 1
    if observed.now >= expires_at:
        return Step(observed.status, expire=True)
    return Step(observed.status, wake_at=expires_at)


# In every stage.


def _add_orphan_pods(observed: ObservedJob, step: Step) -> Step:
    """Add the pods that belong to no attempt to `step.delete`.

    A pod that is already terminating is left out until it is time to delete it by force.
    """
    members = set(observed.membership.members()) if observed.status.current else set()

    def is_wanted(pod: PodState) -> bool:
        is_kept_for_logs = observed.status.is_finished and pod.exit is not None
        return observed.member_pods.get(pod.member) is pod and (pod.member in members or is_kept_for_logs)

    def delete_at(pod: PodState) -> int:
        return (
            pod.deletion_time + FORCE_DELETE_SECONDS if pod.deletion_time and not pod.node_unreachable else 0
        )

    unwanted = (pod for pod in observed.pods if pod.deletion_time or not is_wanted(pod))
    due = {pod: delete_at(pod) for pod in (*step.delete, *unwanted)}
    return replace(
        step,
        delete=tuple(pod for pod, time in due.items() if time <= observed.now),
        wake_at=_earliest_after(observed.now, (step.wake_at, *due.values())),
    )


def _earliest_after(now: float, times: Iterable[float]) -> float:
    return min((time for time in times if time > now), default=0)
