"""A job's next step, from what can be seen of it. No I/O, and no memory but the job's status."""

from dataclasses import replace

from paddle_controller.jobs import ending, starting
from paddle_controller.jobs.members import TRAINER
from paddle_controller.jobs.pods import Pod
from paddle_controller.jobs.sights import Sight, Step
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
        status,
        attempt=status.attempt + 1,
        current=Attempt(verdict.trainers, job.pservers, int(sight.now)),
        run_limit=status.run_limit if status.phase == RESTARTING else sight.run_limit,
        not_before=0,
    )
    # The pods follow in this same step: the status that they belong to is written first.
    taken = starting.advance(replace(sight, status=admitted, refusal=""), job)
    assert isinstance(taken, Step)
    return taken


def _counted(sight: Sight) -> Sight:
    attempt = sight.attempt
    trainers = [pod for member, pod in sight.own.items() if member.role == TRAINER]
    if not attempt.started:
        return sight
    succeeded = {*attempt.succeeded, *(pod.member.rank for pod in trainers if pod.succeeded)}
    current = replace(attempt, succeeded=tuple(sorted(succeeded)))
    running = sum(pod.running for pod in trainers)
    return replace(sight, status=replace(sight.status, current=current, trainers=running))


def _active(sight: Sight) -> Step:
    job, attempt = sight.job, sight.attempt
    if over := ending.success(sight) or ending.ordered(sight):
        return _end(sight, over)
    assert job
    if over := ending.loss(sight, job):
        return _end(sight, over)
    if crashed := ending.crashed(sight):
        failing = attempt.failing or int(sight.now)
        settled = failing + ending.SETTLE_SECONDS
        if sight.now < settled and any(pod.running for pod in sight.own.values()):
            return Step(replace(sight.status, current=replace(attempt, failing=failing)), wake=settled)
        over, status = ending.crash(sight, job, crashed[0])
        return _end(replace(sight, status=status), over)
    taken = (
        (ending.overtime(sight, job) or _running(sight, job))
        if attempt.started
        else starting.advance(sight, job)
    )
    if isinstance(taken, Ending):
        return _end(sight, taken)
    if not attempt.started and taken.status.current and taken.status.current.started:
        return _running(_counted(replace(sight, status=taken.status)), job)
    return taken


def _running(sight: Sight, job: Job) -> Step:
    status, attempt = sight.status, sight.attempt
    message = f"Running {_count(status.trainers, 'trainer')}"
    message += f" and {_count(attempt.pservers, 'pserver')}" if attempt.pservers else ""
    message += f"; {len(attempt.succeeded)} succeeded" if attempt.succeeded else ""
    message += f", in retry {status.retries} of {job.retries}" if status.retries else ""
    pods = sorted(sight.own.values(), key=lambda pod: pod.member)
    waiting = [pod for pod in pods if pod.running and not pod.peers]
    peers = starting.peers_of(sight, pods) if waiting else ""
    # The name of a pod that has ended resolves no more, and a slower peer must not wait for it.
    if (attempt.succeeded or any(pod.exit for pod in pods)) and sight.now < attempt.started + _LOOKUP_SECONDS:
        peers = starting.NO_PEERS
        waiting = [pod for pod in pods if pod.running and pod.member.role == TRAINER and pod.peers != peers]
    limit = ending.run_limit(status, job)
    return Step(
        replace(status, reason="Running", message=f"{message}."),
        release=tuple(waiting),
        peers=peers,
        wake=limit and attempt.started + limit - status.run_seconds + 1,
    )


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _end(sight: Sight, over: Ending) -> Step:
    """Only a pod that was told to begin, or that failed by itself, has anything in its log."""
    status = replace(
        sight.status,
        phase=RESTARTING if over.phase == RESTARTING else sight.status.phase,
        reason="Stopping",
        message=f"Stopping its pods. {over.message}",
        current=replace(sight.attempt, ending=over),
        run_seconds=ending.run_seconds(sight),
    )
    worth = sorted(
        (pod for pod in sight.own.values() if pod.peers or pod.exit),
        key=lambda pod: (not pod.failed, pod.member),
    )
    return replace(_stopping(replace(sight, status=status), over), keep_logs=tuple(worth))


def _stopping(sight: Sight, over: Ending) -> Step:
    """A finished job keeps the pods that ended by themselves, so that `kubectl logs` still works."""
    final = over.phase in names.FINISHED and not sight.deleting
    left = tuple(pod for pod in sight.own.values() if not (final and pod.exit and not pod.deadline))
    if left:
        running = (
            sum(pod.running for pod in left if pod.member.role == TRAINER) if sight.attempt.started else 0
        )
        return Step(replace(sight.status, trainers=min(running, sight.status.trainers)), remove=left)
    return Step(_become(replace(sight.status, current=None, trainers=0), over, sight.now))


def _become(status: Status, over: Ending, now: float) -> Status:
    status = replace(status, phase=over.phase, reason=over.reason, message=over.message)
    status = replace(status, not_before=int(now) + over.pause if over.pause else 0)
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
    due = {pod: pod.deadline and pod.deadline + ABANDON_SECONDS for pod in going}
    wakes = [time for time in (taken.wake, *due.values()) if time > sight.now]
    return replace(
        taken, remove=tuple(pod for pod in due if due[pod] <= sight.now), wake=min(wakes, default=0)
    )
