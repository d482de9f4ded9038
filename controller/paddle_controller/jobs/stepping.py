"""A job's next step, from what can be seen of it. No I/O, and no memory but the job's status."""

from collections.abc import Iterable
from dataclasses import replace

from paddle_controller.jobs import ending, replacing, resizing, sizing, starting, times
from paddle_controller.jobs.members import TRAINER
from paddle_controller.jobs.pods import Pod
from paddle_controller.jobs.sights import Notice, Sight, Step
from paddle_controller.jobs.statuses import PENDING, RESTARTING, SUSPENDED, Attempt, Ending, Status
from paddle_core import names
from paddle_core.jobs import Job

# How long past its grace period a pod on a silent node may hold up its job.
ABANDON_SECONDS = 30
# start.sh gives up on a name within this time.
_LOOKUP_SECONDS = 900
# Nothing tells of a removed file, so a job that its home holds back looks again this often.
_STORAGE_SECONDS = 2


def step(sight: Sight) -> Step:
    if sight.status.current is None:
        taken = _finished(sight) if sight.status.is_finished else _waiting(sight)
    elif sight.attempt.ending:
        taken = _stopping(sight, sight.attempt.ending)
    else:
        taken = _active(_counted(sight))
    return _tidied(sight, taken)


def wants_room(sight: Sight) -> bool:
    """Whether the planner should consider this job."""
    status = sight.status
    idle = status.current is None and status.phase in (PENDING, RESTARTING) and not ending.ordered(sight)
    return idle and sight.now >= status.not_before and not _is_barred(sight) and not sight.storage


def _is_barred(sight: Sight) -> bool:
    """A tightened limit does not stop a job that is only restarting."""
    return bool(sight.excesses) and sight.status.phase != RESTARTING


def _finished(sight: Sight) -> Step:
    if sight.job is None or sight.job.ttl_seconds is None or sight.deleting:
        return Step(sight.status)
    expiry = sight.status.finished + sight.job.ttl_seconds + 1
    return Step(sight.status, expire=True) if sight.now >= expiry else Step(sight.status, wake=expiry)


def _waiting(sight: Sight) -> Step:
    status, job, verdict = sight.status, sight.job, sight.verdict
    if order := ending.ordered(sight):
        return Step(_become(status, order, sight.now))
    assert job
    if status.phase not in (PENDING, RESTARTING):
        resumed = Ending(PENDING, "Resumed", "Waiting for its turn.")
        return Step(_become(status, resumed, sight.now))
    if _is_barred(sight):
        return Step(replace(status, reason="OverLimits", message=f"Waiting: {sight.excesses}"))
    if held := sight.storage:
        waiting = replace(status, reason=held.reason, message=held.message)
        return Step(waiting, wake=sight.now + _STORAGE_SECONDS)
    if sight.now < status.not_before:
        return Step(status, wake=status.not_before)
    if verdict is None:
        return Step(status)
    if not verdict.trainers:
        return Step(replace(status, reason=verdict.reason, message=verdict.message))
    admitted = replace(
        _noting_bounds(status, job),
        attempt=status.attempt + 1,
        current=Attempt(verdict.trainers, job.pservers, int(sight.now)),
        run_limit=status.run_limit if status.phase == RESTARTING else sight.run_limit,
        not_before=0,
        next_trainers=0,
    )
    # The pods follow in this same step: the status that they belong to is written first.
    taken = starting.advance(replace(sight, status=admitted, refusal=""), job)
    assert isinstance(taken, Step)
    if verdict.trainers <= job.min_trainers:
        return taken
    message = f"Starting with {verdict.trainers} trainers, above its minimum, because {verdict.message}."
    return replace(taken, notices=(Notice("ScaledUp", message),))


def _counted(sight: Sight) -> Sight:
    attempt = sight.attempt
    trainers = [pod for member, pod in sight.own.items() if member.role == TRAINER]
    if not attempt.started:
        return sight
    succeeded = {*attempt.succeeded, *(pod.member.rank for pod in trainers if pod.succeeded)}
    current = replace(attempt, succeeded=tuple(sorted(succeeded)))
    running = sum(pod.running and not pod.lost for pod in trainers)
    return replace(sight, status=replace(sight.status, current=current, trainers=running))


def _active(sight: Sight) -> Step:
    job = sight.job
    if over := ending.success(sight) or ending.ordered(sight):
        return _end(sight, over)
    assert job
    sight = replace(sight, status=_noting_bounds(sight.status, job))
    if over := ending.loss(sight, job):
        return _end(sight, over)
    if crashed := ending.crashed(sight):
        return _after_crash(sight, job, crashed)
    sight = sight.having(replace(sight.attempt, failing=0))
    if over := resizing.by_restart(sight, job):
        return _end(sight, over)
    attempt, notices = replacing.after_losses(sight, job)
    if not notices:
        # An order that was given before a loss is out of date.
        attempt, notices = resizing.live(sight, job)
    return _going_on(sight, sight.having(attempt), job, notices)


def _noting_bounds(status: Status, job: Job) -> Status:
    elastic = status.elastic or job.max_trainers > job.min_trainers
    return replace(status, minimum=job.min_trainers, elastic=elastic)


def _after_crash(sight: Sight, job: Job, crashed: list[Pod]) -> Step:
    """Pods that fail together cost one retry."""
    failing = sight.attempt.failing or int(sight.now)
    settled = failing + ending.SETTLE_SECONDS
    if sight.now < settled and any(pod.running for pod in sight.own.values()):
        return Step(replace(sight.status, current=replace(sight.attempt, failing=failing)), wake=settled)
    over, status = ending.crash(sight, job, crashed[0])
    sight = replace(sight, status=status)
    if over.phase != RESTARTING or not replacing.can_replace(sight, job, crashed):
        return _end(sight, over)
    after = sight.having(replacing.after_crashes(sight, crashed, over.pause))
    return _going_on(sight, after, job, [Notice(over.reason, over.message)])


def _going_on(before: Sight, sight: Sight, job: Job, notices: list[Notice]) -> Step:
    """`before` still has the trainers that this step lets go."""
    taken: Step | Ending
    if sight.attempt.started:
        over = ending.success(sight) or ending.overtime(sight, job) or replacing.stalled(sight, job)
        taken = over or _running(_counted(sight), job)
    else:
        taken = starting.advance(sight, job)
        if isinstance(taken, Step) and taken.status.current and taken.status.current.started:
            taken = _running(_counted(replace(sight, status=taken.status)), job)
    if isinstance(taken, Ending):
        taken = _end(sight, taken)
    going = [pod for member, pod in before.own.items() if member not in sight.own]
    return replace(
        taken,
        keep_logs=(*taken.keep_logs, *_worth_keeping(going)),
        notices=tuple(notices),
        remove=(*taken.remove, *going),
    )


def _running(sight: Sight, job: Job) -> Step:
    sight = sight.having(replace(sight.attempt, joining=replacing.still_joining(sight)))
    status, attempt = sight.status, sight.attempt
    message = f"Running {times.count(status.trainers, 'trainer')}"
    message += f" and {times.count(attempt.pservers, 'pserver')}" if attempt.pservers else ""
    message += f"; {len(attempt.succeeded)} succeeded" if attempt.succeeded else ""
    message += f", in retry {status.retries} of {job.retries}" if status.retries else ""
    message += f".{replacing.remark(sight)}{resizing.remark(sight, job)}"
    pods = sorted(sight.own.values(), key=lambda pod: pod.member)
    waiting = [pod for pod in pods if pod.running and not pod.peers]
    peers = starting.peers_of(sight, pods) if waiting else ""
    # The name of a pod that has ended resolves no more, and a slower peer must not wait for it.
    latest = max((attempt.started, *(pod.created for pod in pods)))
    if (attempt.succeeded or any(pod.exit for pod in pods)) and sight.now < latest + _LOOKUP_SECONDS:
        peers = starting.peers_of(sight, pods) if job.live else starting.NO_PEERS
        waiting = [pod for pod in pods if pod.running and pod.member.role == TRAINER and pod.peers != peers]
    limit = ending.run_limit(status, job)
    wakes = [limit and attempt.started + limit - status.run_seconds + 1, *replacing.wakes(sight, job)]
    # The planner looks at the job again after each step.
    wakes += [sizing.calm_at(sight, job)] if job.max_trainers > job.min_trainers else []
    return Step(
        replace(status, reason="Running", message=message),
        create=replacing.to_create(sight),
        release=tuple(waiting),
        peers=peers,
        wake=min((time for time in wakes if time > sight.now), default=0),
    )


def _worth_keeping(pods: Iterable[Pod]) -> tuple[Pod, ...]:
    """Only a pod that was told to begin, or that failed by itself, has anything in its log."""
    worth = (pod for pod in pods if (pod.peers or pod.exit) and not pod.stranded)
    return tuple(sorted(worth, key=lambda pod: (not pod.failed, pod.member)))


def _end(sight: Sight, over: Ending) -> Step:
    status = replace(
        sight.status,
        phase=RESTARTING if over.phase == RESTARTING else sight.status.phase,
        reason="Stopping",
        message=f"Stopping its pods. {over.message}",
        current=replace(sight.attempt, ending=over),
        run_seconds=ending.run_seconds(sight),
    )
    return replace(
        _stopping(replace(sight, status=status), over), keep_logs=_worth_keeping(sight.own.values())
    )


def _stopping(sight: Sight, over: Ending) -> Step:
    """A finished job keeps the pods that ended by themselves, so that `kubectl logs` still works."""
    final = over.phase in names.FINISHED and not sight.deleting
    staying = [pod for pod in sight.own.values() if final and pod.exit and not pod.deadline]
    left = tuple(pod for pod in sight.made if pod not in staying)
    if left:
        running = (
            sum(pod.running for pod in left if pod.member.role == TRAINER) if sight.attempt.started else 0
        )
        return Step(replace(sight.status, trainers=min(running, sight.status.trainers)), remove=left)
    return Step(_become(replace(sight.status, current=None, trainers=0), over, sight.now))


def _become(status: Status, over: Ending, now: float) -> Status:
    status = replace(status, phase=over.phase, reason=over.reason, message=over.message)
    status = replace(status, not_before=int(now) + over.pause if over.pause else 0)
    # Extras that found no node would find none again, and the job would never start.
    status = replace(status, next_trainers=status.minimum if over.reason == "NotBound" else over.trainers)
    if over.phase in names.FINISHED:
        return replace(status, finished=int(now), waiting_since=0)
    if over.phase in (PENDING, SUSPENDED):
        # It joins the queue anew. A job that is only restarting keeps its place.
        return replace(status, waiting_since=int(now) if over.phase == PENDING else 0)
    return status


def _tidied(sight: Sight, taken: Step) -> Step:
    """Adds the pods that belong to no attempt, and leaves out those that are already on their way."""
    roster = set(sight.roster.members()) if sight.status.current else set()

    def belongs(pod: Pod) -> bool:
        own = sight.own.get(pod.member) is pod
        return own and (pod.member in roster or (sight.status.is_finished and pod.exit is not None))

    going = [*taken.remove, *(pod for pod in sight.pods if pod.deadline or not belongs(pod))]
    due = {pod: 0 if pod.stranded else pod.deadline and pod.deadline + ABANDON_SECONDS for pod in going}
    wakes = [time for time in (taken.wake, *due.values()) if time > sight.now]
    return replace(
        taken, remove=tuple(pod for pod in due if due[pod] <= sight.now), wake=min(wakes, default=0)
    )
