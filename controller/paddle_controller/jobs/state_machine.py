"""The state machine: a pure function from an observed job to its next step. Its only state is the status."""

from collections.abc import Iterable
from dataclasses import replace

from paddle_controller.jobs import replacement, resize, startup, termination
from paddle_controller.jobs.members import TRAINER
from paddle_controller.jobs.observed import JobEvent, ObservedJob, Step
from paddle_controller.jobs.pod_state import Pod
from paddle_core import formatting
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Attempt, Phase, Reason, Status, Termination

# How long past its grace period a pod on a silent node may hold up its job.
ABANDON_SECONDS = 30
# start.sh gives up on a name within this time.
_LOOKUP_SECONDS = 900
# Nothing tells of a removed file, so a job that its home holds back looks again this often.
_STORAGE_SECONDS = 2


def next_step(observed: ObservedJob) -> Step:
    if observed.status.current is None:
        step = _step_finished(observed) if observed.status.is_finished else _step_waiting(observed)
    elif observed.attempt.ending:
        step = _step_stopping(observed, observed.attempt.ending)
    else:
        step = _step_active(_count_trainers(observed))
    return _add_orphan_pods(observed, step)


def is_schedulable(observed: ObservedJob) -> bool:
    """Whether the scheduler should consider this job."""
    status = observed.status
    idle = (
        status.current is None
        and status.phase in (Phase.PENDING, Phase.RESTARTING)
        and not termination.check_requested(observed)
    )
    return (
        idle and observed.now >= status.not_before and not _is_over_limits(observed) and not observed.storage
    )


def _is_over_limits(observed: ObservedJob) -> bool:
    """A tightened limit does not stop a job that is only restarting."""
    return bool(observed.excesses) and observed.status.phase != Phase.RESTARTING


def _step_finished(observed: ObservedJob) -> Step:
    if observed.job is None or observed.job.ttl_seconds is None or observed.deleting:
        return Step(observed.status)
    expiry = observed.status.completion_time + observed.job.ttl_seconds + 1
    return (
        Step(observed.status, expire=True) if observed.now >= expiry else Step(observed.status, wake=expiry)
    )


def _step_waiting(observed: ObservedJob) -> Step:
    status, job, decision = observed.status, observed.job, observed.decision
    if order := termination.check_requested(observed):
        return Step(_enter_phase(status, order, observed.now))
    assert job
    if status.phase not in (Phase.PENDING, Phase.RESTARTING):
        resumed = Termination(Phase.PENDING, Reason.RESUMED, "Waiting for its turn.")
        return Step(_enter_phase(status, resumed, observed.now))
    if _is_over_limits(observed):
        return Step(replace(status, reason=Reason.OVER_LIMITS, message=f"Waiting: {observed.excesses}"))
    if held := observed.storage:
        waiting = replace(status, reason=held.reason, message=held.message)
        return Step(waiting, wake=observed.now + _STORAGE_SECONDS)
    if observed.now < status.not_before:
        return Step(status, wake=status.not_before)
    if decision is None:
        return Step(status)
    if not decision.trainers:
        return Step(replace(status, reason=decision.reason, message=decision.message))
    admitted = replace(
        _record_bounds(status, job),
        attempt=status.attempt + 1,
        current=Attempt(decision.trainers, job.pservers, int(observed.now)),
        run_limit_seconds=status.run_limit_seconds
        if status.phase == Phase.RESTARTING
        else observed.run_limit,
        not_before=0,
        next_trainers=0,
    )
    # The pods follow in this same step: the status that they belong to is written first.
    step = startup.advance(replace(observed, status=admitted, refusal=""), job)
    assert isinstance(step, Step)
    if decision.trainers <= job.min_trainers:
        return step
    message = f"Starting with {decision.trainers} trainers, above its minimum, because {decision.message}."
    return replace(step, notices=(JobEvent(Reason.SCALED_UP, message),))


def _count_trainers(observed: ObservedJob) -> ObservedJob:
    attempt = observed.attempt
    trainers = [pod for member, pod in observed.own.items() if member.role == TRAINER]
    if not attempt.start_time:
        return observed
    succeeded = {*attempt.succeeded, *(pod.member.rank for pod in trainers if pod.succeeded)}
    current = replace(attempt, succeeded=tuple(sorted(succeeded)))
    running = sum(pod.running and not pod.lost for pod in trainers)
    return replace(observed, status=replace(observed.status, current=current, trainers=running))


def _step_active(observed: ObservedJob) -> Step:
    job = observed.job
    if outcome := termination.check_success(observed) or termination.check_requested(observed):
        return _end_attempt(observed, outcome)
    assert job
    observed = replace(observed, status=_record_bounds(observed.status, job))
    if outcome := termination.check_lost_pods(observed, job):
        return _end_attempt(observed, outcome)
    if crashed := termination.find_crashed_pods(observed):
        return _handle_crash(observed, job, crashed)
    observed = observed.having(replace(observed.attempt, fail_time=0))
    if outcome := resize.resize_by_restart(observed, job):
        return _end_attempt(observed, outcome)
    attempt, notices = replacement.handle_lost_trainers(observed, job)
    if not notices:
        # An order that was given before a loss is out of date.
        attempt, notices = resize.resize_live(observed, job)
    return _continue_attempt(observed, observed.having(attempt), job, notices)


def _record_bounds(status: Status, job: JobSpec) -> Status:
    elastic = status.elastic or job.max_trainers > job.min_trainers
    return replace(status, min_trainers=job.min_trainers, elastic=elastic)


def _handle_crash(observed: ObservedJob, job: JobSpec, crashed: list[Pod]) -> Step:
    """Pods that fail together cost one retry."""
    failing = observed.attempt.fail_time or int(observed.now)
    settled = failing + termination.SETTLE_SECONDS
    if observed.now < settled and any(pod.running for pod in observed.own.values()):
        return Step(
            replace(observed.status, current=replace(observed.attempt, fail_time=failing)), wake=settled
        )
    outcome, status = termination.retry_or_fail(observed, job, crashed[0])
    observed = replace(observed, status=status)
    if outcome.phase != Phase.RESTARTING or not replacement.can_replace(observed, job, crashed):
        return _end_attempt(observed, outcome)
    after = observed.having(replacement.replace_crashed(observed, crashed, outcome.pause_seconds))
    return _continue_attempt(observed, after, job, [JobEvent(outcome.reason, outcome.message)])


def _continue_attempt(
    before: ObservedJob, observed: ObservedJob, job: JobSpec, notices: list[JobEvent]
) -> Step:
    """`before` still has the trainers that this step lets go."""
    step: Step | Termination
    if observed.attempt.start_time:
        outcome = (
            termination.check_success(observed)
            or termination.check_deadline(observed, job)
            or replacement.check_stalled(observed, job)
        )
        step = outcome or _step_running(_count_trainers(observed), job)
    else:
        step = startup.advance(observed, job)
        if isinstance(step, Step) and step.status.current and step.status.current.start_time:
            step = _step_running(_count_trainers(replace(observed, status=step.status)), job)
    if isinstance(step, Termination):
        step = _end_attempt(observed, step)
    going = [pod for member, pod in before.own.items() if member not in observed.own]
    return replace(
        step,
        keep_logs=(*step.keep_logs, *_select_pods_with_logs(going)),
        notices=tuple(notices),
        remove=(*step.remove, *going),
    )


def _step_running(observed: ObservedJob, job: JobSpec) -> Step:
    observed = observed.having(replace(observed.attempt, joining=replacement.still_joining(observed)))
    status, attempt = observed.status, observed.attempt
    message = f"Running {formatting.format_count(status.trainers, 'trainer')}"
    message += f" and {formatting.format_count(attempt.pservers, 'pserver')}" if attempt.pservers else ""
    message += f"; {len(attempt.succeeded)} succeeded" if attempt.succeeded else ""
    message += f", in retry {status.retries} of {job.backoff_limit}" if status.retries else ""
    message += f".{replacement.describe_joiners(observed)}{resize.describe_unmet_bounds(observed, job)}"
    pods = sorted(observed.own.values(), key=lambda pod: pod.member)
    waiting = [pod for pod in pods if pod.running and not pod.peers]
    peers = startup.peers_of(observed, pods) if waiting else ""
    # The name of a pod that has ended resolves no more, and a slower peer must not wait for it.
    latest = max((attempt.start_time, *(pod.created for pod in pods)))
    if (attempt.succeeded or any(pod.exit for pod in pods)) and observed.now < latest + _LOOKUP_SECONDS:
        peers = startup.peers_of(observed, pods) if job.resizes_live else startup.NO_PEERS
        waiting = [pod for pod in pods if pod.running and pod.member.role == TRAINER and pod.peers != peers]
    limit = termination.run_limit(status, job)
    wakes = [
        limit and attempt.start_time + limit - status.run_seconds + 1,
        *replacement.list_wake_times(observed, job),
    ]
    # The scheduler looks at the job again after each step.
    wakes += [resize.cooldown_end(observed, job)] if job.max_trainers > job.min_trainers else []
    return Step(
        replace(status, reason=Reason.RUNNING, message=message),
        create=replacement.to_create(observed),
        release=tuple(waiting),
        peers=peers,
        wake=min((time for time in wakes if time > observed.now), default=0),
    )


def _select_pods_with_logs(pods: Iterable[Pod]) -> tuple[Pod, ...]:
    """Only a pod that was told to begin, or that failed by itself, has anything in its log."""
    worth = (pod for pod in pods if (pod.peers or pod.exit) and not pod.stranded)
    return tuple(sorted(worth, key=lambda pod: (not pod.failed, pod.member)))


def _end_attempt(observed: ObservedJob, outcome: Termination) -> Step:
    status = replace(
        observed.status,
        phase=Phase.RESTARTING if outcome.phase == Phase.RESTARTING else observed.status.phase,
        reason=Reason.STOPPING,
        message=f"Stopping its pods. {outcome.message}",
        current=replace(observed.attempt, ending=outcome),
        run_seconds=observed.status.total_run_seconds(observed.now),
    )
    return replace(
        _step_stopping(replace(observed, status=status), outcome),
        keep_logs=_select_pods_with_logs(observed.own.values()),
    )


def _step_stopping(observed: ObservedJob, outcome: Termination) -> Step:
    """A finished job keeps the pods that ended by themselves, so that `kubectl logs` still works."""
    final = outcome.phase.is_finished and not observed.deleting
    staying = [pod for pod in observed.own.values() if final and pod.exit and not pod.deadline]
    left = tuple(pod for pod in observed.made if pod not in staying)
    if left:
        running = (
            sum(pod.running for pod in left if pod.member.role == TRAINER)
            if observed.attempt.start_time
            else 0
        )
        return Step(replace(observed.status, trainers=min(running, observed.status.trainers)), remove=left)
    return Step(_enter_phase(replace(observed.status, current=None, trainers=0), outcome, observed.now))


def _enter_phase(status: Status, outcome: Termination, now: float) -> Status:
    status = replace(status, phase=outcome.phase, reason=outcome.reason, message=outcome.message)
    status = replace(status, not_before=int(now) + outcome.pause_seconds if outcome.pause_seconds else 0)
    # Extras that found no node would find none again, and the job would never start.
    status = replace(
        status, next_trainers=status.min_trainers if outcome.reason == Reason.NOT_BOUND else outcome.trainers
    )
    if outcome.phase.is_finished:
        return replace(status, completion_time=int(now), waiting_since=0)
    if outcome.phase in (Phase.PENDING, Phase.SUSPENDED):
        # It joins the queue anew. A job that is only restarting keeps its place.
        return replace(status, waiting_since=int(now) if outcome.phase == Phase.PENDING else 0)
    return status


def _add_orphan_pods(observed: ObservedJob, step: Step) -> Step:
    """Adds the pods that belong to no attempt, and leaves out those that are already on their way."""
    membership = set(observed.membership.members()) if observed.status.current else set()

    def belongs(pod: Pod) -> bool:
        own = observed.own.get(pod.member) is pod
        return own and (pod.member in membership or (observed.status.is_finished and pod.exit is not None))

    going = [*step.remove, *(pod for pod in observed.pods if pod.deadline or not belongs(pod))]
    due = {pod: 0 if pod.stranded else pod.deadline and pod.deadline + ABANDON_SECONDS for pod in going}
    wakes = [time for time in (step.wake, *due.values()) if time > observed.now]
    return replace(
        step, remove=tuple(pod for pod in due if due[pod] <= observed.now), wake=min(wakes, default=0)
    )
