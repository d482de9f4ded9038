"""A job's status. It is all that the controller remembers, and is written before it is acted on."""

from dataclasses import dataclass
from typing import Any

from paddle_controller.jobs import size_history, timestamps
from paddle_core import names
from paddle_core.kube.api import Object

PENDING, RUNNING, RESTARTING, SUSPENDED = "Pending", "Running", "Restarting", "Suspended"
SUCCEEDED, FAILED, KILLED = names.FINISHED

_CONDITIONS = (RUNNING, RESTARTING, SUSPENDED, *names.FINISHED, "Finished")


@dataclass(frozen=True)
class Termination:
    """What the job becomes once its pods have stopped."""

    phase: str
    reason: str
    message: str
    pause: int = 0
    # The size that it restarts for. The scheduler keeps that much room meanwhile.
    trainers: int = 0


@dataclass(frozen=True)
class Joiner:
    """A rank that waits for a pod while the rest of the job goes on."""

    rank: int
    not_before: int
    # The UID of the pod that had the rank.
    replaces: str = ""


@dataclass(frozen=True)
class Attempt:
    """One set of pods. A job holds resources exactly while it has one."""

    trainers: int
    pservers: int
    admitted: int
    # When the trainers were told to begin.
    started: int = 0
    # Ranks that succeeded. Their pods may be gone since.
    succeeded: tuple[int, ...] = ()
    # When a failed pod was first seen.
    failing: int = 0
    ending: Termination | None = None
    # The gaps that lost extras have left in the ranks.
    vacant: tuple[int, ...] = ()
    joining: tuple[Joiner, ...] = ()
    # It gets no more extras before this time.
    held_until: int = 0


@dataclass(frozen=True)
class Failure:
    pod: str
    exit_code: int
    reason: str
    last_lines: str


@dataclass(frozen=True)
class Status:
    phase: str = PENDING
    reason: str = ""
    message: str = ""
    trainers: int = 0
    attempt: int = 0
    retries: int = 0
    current: Attempt | None = None
    failure: Failure | None = None
    started: int = 0
    finished: int = 0
    # In the attempts that have ended.
    run_seconds: int = 0
    # The admin's limit when the job was let in, so that a tightened one does not stop it.
    run_limit: int = 0
    waiting_since: int = 0
    not_before: int = 0
    logs: str = ""
    # The last minimum that the admin's limit allowed, and whether it has ever had a maximum above that.
    minimum: int = 0
    elastic: bool = False
    # The most trainers that the next attempt starts with; 0 for as many as it may have.
    next_trainers: int = 0

    @property
    def is_finished(self) -> bool:
        return self.phase in names.FINISHED


def read(job: Object) -> Status:
    """The CRD's schema has checked the types. Any field may be missing."""
    fields = job.get("status", {})
    failure = fields.get("lastFailure")
    return Status(
        phase=fields.get("phase", PENDING),
        reason=fields.get("reason", ""),
        message=fields.get("message", ""),
        trainers=fields.get("trainers", 0),
        attempt=fields.get("attempt", 0),
        retries=fields.get("retries", 0),
        current=_read_attempt(fields["current"]) if "current" in fields else None,
        failure=failure
        and Failure(
            failure.get("pod", ""),
            failure.get("exitCode", 0),
            failure.get("reason", ""),
            failure.get("lastLines", ""),
        ),
        started=timestamps.parse(fields.get("startTime")),
        finished=timestamps.parse(fields.get("completionTime")),
        run_seconds=fields.get("runSeconds", 0),
        run_limit=fields.get("runLimitSeconds", 0),
        waiting_since=timestamps.parse(fields.get("waitingSince")),
        not_before=timestamps.parse(fields.get("notBefore")),
        logs=fields.get("logs", ""),
        minimum=fields.get("minTrainers", 0),
        elastic=fields.get("elastic", False),
        next_trainers=fields.get("nextTrainers", 0),
    )


def write(status: Status, job: Object, now: float) -> Object:
    """Equal to the job's stored status when nothing has changed."""
    failure = status.failure and {
        "pod": status.failure.pod,
        "exitCode": status.failure.exit_code,
        "reason": status.failure.reason,
        "lastLines": status.failure.last_lines,
    }
    return {"phase": status.phase, "trainers": status.trainers} | _present(
        reason=status.reason,
        message=status.message,
        attempt=status.attempt,
        retries=status.retries,
        current=status.current and _write_attempt(status.current),
        lastFailure=failure,
        startTime=timestamps.render(status.started),
        completionTime=timestamps.render(status.finished),
        runSeconds=status.run_seconds,
        runLimitSeconds=status.run_limit,
        waitingSince=timestamps.render(status.waiting_since),
        notBefore=timestamps.render(status.not_before),
        logs=status.logs,
        minTrainers=status.minimum,
        elastic=status.elastic,
        nextTrainers=status.next_trainers,
        observedGeneration=job["metadata"]["generation"],
        sizes=size_history.append_size(job.get("status", {}).get("sizes", []), status.trainers, now),
        conditions=_conditions(status, job.get("status", {}).get("conditions", []), now),
    )


def _present(**fields: Any) -> Object:
    return {key: value for key, value in fields.items() if value}


def _read_attempt(fields: Object) -> Attempt:
    ending = fields.get("ending")
    return Attempt(
        trainers=fields.get("trainers", 0),
        pservers=fields.get("pservers", 0),
        admitted=timestamps.parse(fields.get("admitTime")),
        started=timestamps.parse(fields.get("startTime")),
        succeeded=tuple(fields.get("succeeded", ())),
        failing=timestamps.parse(fields.get("failTime")),
        ending=ending
        and Termination(
            ending.get("phase", FAILED),
            ending.get("reason", ""),
            ending.get("message", ""),
            ending.get("pauseSeconds", 0),
            ending.get("trainers", 0),
        ),
        vacant=tuple(fields.get("vacant", ())),
        joining=tuple(
            Joiner(one.get("rank", 0), timestamps.parse(one.get("notBefore")), one.get("replaces", ""))
            for one in fields.get("joining", ())
        ),
        held_until=timestamps.parse(fields.get("heldUntil")),
    )


def _write_attempt(attempt: Attempt) -> Object:
    ending = attempt.ending
    return _present(
        trainers=attempt.trainers,
        pservers=attempt.pservers,
        admitTime=timestamps.render(attempt.admitted),
        startTime=timestamps.render(attempt.started),
        succeeded=list(attempt.succeeded),
        failTime=timestamps.render(attempt.failing),
        ending=ending
        and _present(
            phase=ending.phase,
            reason=ending.reason,
            message=ending.message,
            pauseSeconds=ending.pause,
            trainers=ending.trainers,
        ),
        vacant=list(attempt.vacant),
        joining=[
            _present(rank=one.rank, notBefore=timestamps.render(one.not_before), replaces=one.replaces)
            for one in attempt.joining
        ],
        heldUntil=timestamps.render(attempt.held_until),
    )


def _conditions(status: Status, stored: list[Object], now: float) -> list[Object]:
    """One for each phase that the job is in or has been in, and Finished for any of the last three."""
    earlier = {condition.get("type"): condition for condition in stored}
    conditions = []
    for kind in _CONDITIONS:
        holds = kind == status.phase or (kind == "Finished" and status.is_finished)
        if earlier.get(kind, {}).get("status") == str(holds):
            conditions.append(earlier[kind])
        elif holds or kind in earlier:
            said = {"reason": status.reason, "message": status.message} if holds else {"reason": status.phase}
            conditions.append(
                {"type": kind, "status": str(holds), "lastTransitionTime": timestamps.render(now), **said}
            )
    return conditions
