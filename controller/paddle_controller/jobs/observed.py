"""The state machine's input, an observed job, and its output, a step."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from paddle_controller.jobs.members import Member, Membership
from paddle_controller.jobs.pod_state import Pod
from paddle_controller.scheduler.model import Decision
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Attempt, Reason, Status


@dataclass(frozen=True)
class ObservedJob:
    now: float
    uid: str
    status: Status
    # None when the stored job is not valid, and then `faults` says why.
    job: JobSpec | None
    faults: str = ""
    # How it exceeds the admin's present limits.
    excesses: str = ""
    # Why the state of its home keeps it from starting.
    storage: Decision | None = None
    run_limit: int = 0
    deleting: bool = False
    # All that carry the job's name: some may be left from an earlier attempt, or an earlier job.
    pods: tuple[Pod, ...] = ()
    decision: Decision | None = None
    # Why the API server would not make a pod, the last time that it was asked.
    refusal: str = ""
    bind_seconds: int = 60
    cooldown_seconds: int = 300
    # The admin's present limits do not allow its pods, however few.
    forbidden: bool = False

    @property
    def attempt(self) -> Attempt:
        assert self.status.current
        return self.status.current

    @property
    def membership(self) -> Membership:
        job, attempt = self.job, self.attempt
        most = job.max_trainers if job and job.resizes_live else 0
        return Membership(job.name if job else "", attempt.trainers, attempt.pservers, attempt.vacant, most)

    @cached_property
    def made(self) -> list[Pod]:
        """The pods of the latest attempt."""
        return [pod for pod in self.pods if (pod.job_uid, pod.attempt) == (self.uid, self.status.attempt)]

    @cached_property
    def own(self) -> Mapping[Member, Pod]:
        """The pods of the latest attempt, less those that were scaled away or are being replaced."""
        if not self.status.current:
            return {pod.member: pod for pod in self.made}
        members = set(self.membership.members())
        replaced = {one.replaces for one in self.attempt.joining if one.replaces}
        return {pod.member: pod for pod in self.made if pod.member in members and pod.uid not in replaced}

    def having(self, attempt: Attempt) -> "ObservedJob":
        return (
            self if attempt == self.attempt else replace(self, status=replace(self.status, current=attempt))
        )


@dataclass(frozen=True)
class JobEvent:
    """An Event about a change that the job's phase does not show."""

    reason: Reason
    message: str


@dataclass(frozen=True)
class Step:
    """Carried out in the order of its fields."""

    keep_logs: tuple[Pod, ...] = field(default=(), kw_only=True)
    status: Status
    notices: tuple[JobEvent, ...] = field(default=(), kw_only=True)
    remove: tuple[Pod, ...] = ()
    create: tuple[Member, ...] = ()
    # Pods whose start script is to be given `peers`.
    release: tuple[Pod, ...] = ()
    peers: str = ""
    # The job's time to live is over.
    expire: bool = False
    # When to look again even if nothing changes; 0 for never.
    wake: float = 0
