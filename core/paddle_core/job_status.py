"""The status of a TrainingJob: its phases, its reasons, and how it is stored.

The status is all that the controller remembers about a job, so the controller writes it before acting on it.
Times are whole seconds since the epoch, and 0 means that a time is not set.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple, Self

Object = dict[str, Any]

# This many size changes take about 5 KB, which every list of jobs carries for each job.
MAX_SIZES = 100


class _OpenEnum(StrEnum):
    """An enum that accepts an unknown value as it is, because a later release may have written it."""

    @classmethod
    def _missing_(cls, value: object) -> Self:
        member = str.__new__(cls, value)
        member._name_ = member._value_ = str(value)
        return member


class Phase(_OpenEnum):
    """Where a job is in its life."""

    PENDING = "Pending"
    RUNNING = "Running"
    RESTARTING = "Restarting"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    KILLED = "Killed"

    @property
    def is_finished(self) -> bool:
        """Whether this is a phase that a job never leaves."""
        return self in (Phase.SUCCEEDED, Phase.FAILED, Phase.KILLED)


class Reason(_OpenEnum):
    """Why a job is in its phase, or what an Event reports. Programs branch on this, never on a message."""

    # The controller has not seen the job yet.
    NONE = ""

    # Why a job waits.
    QUEUED = "Queued"
    WAITING_FOR_QUOTA = "WaitingForQuota"
    WAITING_FOR_NODES = "WaitingForNodes"
    MAKING_ROOM = "MakingRoom"
    NEVER_FITS = "NeverFits"
    OVER_LIMITS = "OverLimits"
    COUNTING_STORAGE = "CountingStorage"
    OVER_STORAGE_QUOTA = "OverStorageQuota"
    WAITING_FOR_JOBS = "WaitingForJobs"
    WAITING_FOR_SWEEP = "WaitingForSweep"
    RESUMED = "Resumed"

    # What an attempt is doing.
    STARTING = "Starting"
    STALLED = "Stalled"
    RUNNING = "Running"
    STOPPING = "Stopping"

    # Why an attempt ended.
    SUCCEEDED = "Succeeded"
    POD_FAILED = "PodFailed"
    OUT_OF_MEMORY = "OutOfMemory"
    NO_PROGRESS = "NoProgress"
    SHARD_FAILED = "ShardFailed"
    INSTALL_FAILED = "InstallFailed"
    MODEL_FAILED = "ModelFailed"
    POD_LOST = "PodLost"
    NOT_BOUND = "NotBound"
    START_DEADLINE_EXCEEDED = "StartDeadlineExceeded"
    SNAPSHOT_MISSING = "SnapshotMissing"
    NO_WORKING_FOLDER = "NoWorkingFolder"
    DNS_FAILED = "DnsFailed"
    DEADLINE_EXCEEDED = "DeadlineExceeded"
    RESIZING = "Resizing"
    PREEMPTED = "Preempted"
    SUSPENDED = "Suspended"
    KILLED = "Killed"
    DELETED = "Deleted"
    DEPENDENCY_FAILED = "DependencyFailed"
    INVALID = "Invalid"

    # These appear only on Events.
    SCALED_UP = "ScaledUp"
    SCALED_DOWN = "ScaledDown"
    LOGS_NOT_KEPT = "LogsNotKept"


@dataclass(frozen=True)
class Termination:
    """What the job becomes once the pods of its attempt have stopped."""

    phase: Phase
    reason: Reason
    message: str
    # How long the job then waits before it may start again.
    pause_seconds: int = 0
    # The size that the job restarts for. The scheduler reserves resources for that many trainers meanwhile.
    trainers: int = 0


@dataclass(frozen=True)
class Joiner:
    """A trainer rank that waits for a pod while the rest of the job keeps running."""

    rank: int
    not_before: int
    # The UID of the pod that had the rank before.
    replaces: str = ""


@dataclass(frozen=True)
class Attempt:
    """One set of pods. A job holds resources exactly while it has an attempt."""

    trainers: int
    pservers: int
    admit_time: int
    # When the trainers were told to begin.
    start_time: int = 0
    # The ranks of the trainers that have succeeded. Their pods may be gone.
    succeeded: tuple[int, ...] = ()
    # When a failed pod was first seen.
    fail_time: int = 0
    # Set while the attempt's pods are being stopped.
    ending: Termination | None = None
    # The gaps that lost trainers have left in the ranks.
    vacant: tuple[int, ...] = ()
    joining: tuple[Joiner, ...] = ()
    # The attempt gets no more trainers above its minimum before this time.
    held_until: int = 0


@dataclass(frozen=True)
class Failure:
    """The first pod to fail in an attempt. `reason` is the container runtime's, such as OOMKilled."""

    pod: str
    exit_code: int
    reason: str
    last_lines: str


@dataclass(frozen=True)
class Preemption:
    """When and why an attempt was stopped for another job."""

    attempt: int
    time: int
    message: str


class SizeChange(NamedTuple):
    """From `time` on, this many trainers were running."""

    time: int
    trainers: int


@dataclass(frozen=True)
class Status:
    """The defaults describe a job that the controller has not seen yet."""

    phase: Phase = Phase.PENDING
    reason: Reason = Reason.NONE
    message: str = ""
    # How many trainers are running.
    trainers: int = 0
    # The number of the latest attempt, counted from 1.
    attempt: int = 0
    retries: int = 0
    current: Attempt | None = None
    last_failure: Failure | None = None
    start_time: int = 0
    completion_time: int = 0
    # The run time of the attempts that have ended. `total_run_seconds` adds the current one.
    run_seconds: int = 0
    # The admin's limit when the job was admitted, kept so that a tightened limit does not stop the job.
    run_limit_seconds: int = 0
    waiting_since: int = 0
    not_before: int = 0
    # The names in `spec.after` that have succeeded. They count from then on, whatever becomes of them.
    after_succeeded: tuple[str, ...] = ()
    # The folder of the archived logs, as a pod sees it.
    logs: str = ""
    # The default image that the job gets; empty if its spec names an image.
    image: str = ""
    # The last minimum that the admin's limit allowed.
    min_trainers: int = 0
    # Whether the job has ever run with a maximum above its minimum.
    elastic: bool = False
    # The most trainers that the next attempt starts with; 0 for as many as it may have.
    next_trainers: int = 0
    preemptions: int = 0
    last_preemption: Preemption | None = None
    # When the job last left the queue, and whether it has been preemptible since. A restart keeps both.
    admit_time: int = 0
    preemptible: bool = False
    # `write` derives these two from the rest and from the stored job, so comparisons leave them out.
    # The sizes are in the status because Events last only an hour.
    sizes: tuple[SizeChange, ...] = field(default=(), compare=False)
    observed_generation: int = field(default=0, compare=False)

    @property
    def is_finished(self) -> bool:
        return self.phase.is_finished

    @property
    def is_preempted(self) -> bool:
        """Whether the job waits in the queue, and its latest attempt was preempted."""
        is_waiting = self.phase == Phase.PENDING and not self.current
        return is_waiting and bool(self.last_preemption and self.last_preemption.attempt == self.attempt)

    def total_run_seconds(self, now: float) -> int:
        """How long the job's code has run, in all attempts."""
        attempt = self.current
        # `run_seconds` already includes an attempt that is ending.
        if attempt is None or not attempt.start_time or attempt.ending:
            return self.run_seconds
        return self.run_seconds + max(0, int(now) - attempt.start_time)


def parse_time(text: str | None) -> int:
    """Convert a Kubernetes timestamp to seconds since the epoch. A missing one gives 0."""
    return int(datetime.fromisoformat(text).timestamp()) if text else 0


def format_time(seconds: float) -> str | None:
    """Convert seconds since the epoch to a Kubernetes timestamp. 0 gives None."""
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if seconds else None


def read(manifest: Object) -> Status:
    """Read a stored job's status. The CRD's schema has checked the types, but any field may be missing."""
    fields = manifest.get("status", {})
    failure, preemption = fields.get("lastFailure"), fields.get("lastPreemption")
    return Status(
        phase=Phase(fields.get("phase", Phase.PENDING)),
        reason=Reason(fields.get("reason", "")),
        message=fields.get("message", ""),
        trainers=fields.get("trainers", 0),
        attempt=fields.get("attempt", 0),
        retries=fields.get("retries", 0),
        current=_read_attempt(fields["current"]) if "current" in fields else None,
        last_failure=_read_failure(failure) if failure else None,
        preemptions=fields.get("preemptions", 0),
        last_preemption=_read_preemption(preemption) if preemption else None,
        start_time=parse_time(fields.get("startTime")),
        completion_time=parse_time(fields.get("completionTime")),
        run_seconds=fields.get("runSeconds", 0),
        run_limit_seconds=fields.get("runLimitSeconds", 0),
        waiting_since=parse_time(fields.get("waitingSince")),
        admit_time=parse_time(fields.get("admitTime")),
        preemptible=fields.get("preemptible", False),
        not_before=parse_time(fields.get("notBefore")),
        after_succeeded=tuple(fields.get("afterSucceeded", ())),
        logs=fields.get("logs", ""),
        image=fields.get("image", ""),
        min_trainers=fields.get("minTrainers", 0),
        elastic=fields.get("elastic", False),
        next_trainers=fields.get("nextTrainers", 0),
        sizes=tuple(
            SizeChange(parse_time(size.get("time")), size.get("trainers", 0))
            for size in fields.get("sizes", ())
        ),
        observed_generation=fields.get("observedGeneration", 0),
    )


def write(status: Status, manifest: Object, now: float) -> Object:
    """Build the `status` field to store. It equals the one in `manifest` when nothing has changed."""
    stored = manifest.get("status", {})
    return {"phase": status.phase.value, "trainers": status.trainers} | _drop_empty(
        reason=status.reason.value,
        message=status.message,
        attempt=status.attempt,
        retries=status.retries,
        current=status.current and _write_attempt(status.current),
        lastFailure=status.last_failure and _write_failure(status.last_failure),
        preemptions=status.preemptions,
        lastPreemption=status.last_preemption and _write_preemption(status.last_preemption),
        startTime=format_time(status.start_time),
        completionTime=format_time(status.completion_time),
        runSeconds=status.run_seconds,
        runLimitSeconds=status.run_limit_seconds,
        waitingSince=format_time(status.waiting_since),
        admitTime=format_time(status.admit_time),
        preemptible=status.preemptible,
        notBefore=format_time(status.not_before),
        afterSucceeded=list(status.after_succeeded),
        logs=status.logs,
        image=status.image,
        minTrainers=status.min_trainers,
        elastic=status.elastic,
        nextTrainers=status.next_trainers,
        observedGeneration=manifest["metadata"]["generation"],
        sizes=append_size(stored.get("sizes", []), status.trainers, now),
        conditions=_write_conditions(status, stored.get("conditions", []), now),
    )


def append_size(stored: list[Object], trainers: int, now: float) -> list[Object]:
    """Add a change of size to the stored history.

    A full history drops the size that lasted the shortest time, so that it still spans the job's life.
    """
    if trainers == (stored[-1]["trainers"] if stored else 0):
        return stored
    # Another replica's clock may have been ahead of ours.
    time = max(now, parse_time(stored[-1]["time"])) if stored else now
    sizes = [*stored, {"time": format_time(time), "trainers": trainers}]
    if len(sizes) > MAX_SIZES:
        starts = [parse_time(size["time"]) for size in sizes]
        del sizes[min(range(1, len(sizes) - 1), key=lambda index: starts[index + 1] - starts[index])]
    return sizes


def _drop_empty(**fields: Any) -> Object:
    return {key: value for key, value in fields.items() if value}


def _read_failure(fields: Object) -> Failure:
    return Failure(
        pod=fields.get("pod", ""),
        exit_code=fields.get("exitCode", 0),
        reason=fields.get("reason", ""),
        last_lines=fields.get("lastLines", ""),
    )


def _write_failure(failure: Failure) -> Object:
    return {
        "pod": failure.pod,
        "exitCode": failure.exit_code,
        "reason": failure.reason,
        "lastLines": failure.last_lines,
    }


def _read_preemption(fields: Object) -> Preemption:
    return Preemption(fields.get("attempt", 0), parse_time(fields.get("time")), fields.get("message", ""))


def _write_preemption(preemption: Preemption) -> Object:
    return _drop_empty(
        attempt=preemption.attempt, time=format_time(preemption.time), message=preemption.message
    )


def _read_attempt(fields: Object) -> Attempt:
    ending = fields.get("ending")
    return Attempt(
        trainers=fields.get("trainers", 0),
        pservers=fields.get("pservers", 0),
        admit_time=parse_time(fields.get("admitTime")),
        start_time=parse_time(fields.get("startTime")),
        succeeded=tuple(fields.get("succeeded", ())),
        fail_time=parse_time(fields.get("failTime")),
        ending=_read_termination(ending) if ending else None,
        vacant=tuple(fields.get("vacant", ())),
        joining=tuple(
            Joiner(joiner.get("rank", 0), parse_time(joiner.get("notBefore")), joiner.get("replaces", ""))
            for joiner in fields.get("joining", ())
        ),
        held_until=parse_time(fields.get("heldUntil")),
    )


def _write_attempt(attempt: Attempt) -> Object:
    return _drop_empty(
        trainers=attempt.trainers,
        pservers=attempt.pservers,
        admitTime=format_time(attempt.admit_time),
        startTime=format_time(attempt.start_time),
        succeeded=list(attempt.succeeded),
        failTime=format_time(attempt.fail_time),
        ending=attempt.ending and _write_termination(attempt.ending),
        vacant=list(attempt.vacant),
        joining=[
            _drop_empty(rank=joiner.rank, notBefore=format_time(joiner.not_before), replaces=joiner.replaces)
            for joiner in attempt.joining
        ],
        heldUntil=format_time(attempt.held_until),
    )


def _read_termination(fields: Object) -> Termination:
    return Termination(
        phase=Phase(fields.get("phase", Phase.FAILED)),
        reason=Reason(fields.get("reason", "")),
        message=fields.get("message", ""),
        pause_seconds=fields.get("pauseSeconds", 0),
        trainers=fields.get("trainers", 0),
    )


def _write_termination(termination: Termination) -> Object:
    return _drop_empty(
        phase=termination.phase.value,
        reason=termination.reason.value,
        message=termination.message,
        pauseSeconds=termination.pause_seconds,
        trainers=termination.trainers,
    )


def _write_conditions(status: Status, stored: list[Object], now: float) -> list[Object]:
    """Build a condition for each phase but Pending that the job is or has been in, and one for Finished."""
    previous = {condition.get("type"): condition for condition in stored}
    states = {phase.value: phase == status.phase for phase in Phase if phase != Phase.PENDING}
    conditions = []
    for kind, is_true in (states | {"Finished": status.is_finished}).items():
        if previous.get(kind, {}).get("status") == str(is_true):
            conditions.append(previous[kind])
        elif is_true or kind in previous:
            condition = {"type": kind, "status": str(is_true), "lastTransitionTime": format_time(now)}
            if is_true:
                conditions.append(condition | {"reason": status.reason.value, "message": status.message})
            else:
                conditions.append(condition | {"reason": status.phase.value})
    return conditions
