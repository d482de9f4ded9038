"""What the controller sees of one job, and the step that it takes in answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from paddle_controller.jobs.members import Member, Roster
from paddle_controller.jobs.pods import Pod
from paddle_controller.jobs.statuses import Attempt, Status
from paddle_controller.planning.demands import Verdict
from paddle_core.jobs import Job


@dataclass(frozen=True)
class Sight:
    now: float
    uid: str
    status: Status
    # None when the stored job is not valid, and then `faults` says why.
    job: Job | None
    faults: str = ""
    # What the admin's present limits have against it.
    excesses: str = ""
    # Why the state of its home keeps it from starting.
    storage: Verdict | None = None
    run_limit: int = 0
    deleting: bool = False
    # All that carry the job's name: some may be left from an earlier attempt, or an earlier job.
    pods: tuple[Pod, ...] = ()
    verdict: Verdict | None = None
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
    def roster(self) -> Roster:
        job, attempt = self.job, self.attempt
        most = job.max_trainers if job and job.live else 0
        return Roster(job.name if job else "", attempt.trainers, attempt.pservers, attempt.vacant, most)

    @cached_property
    def made(self) -> list[Pod]:
        """The pods of the latest attempt."""
        return [pod for pod in self.pods if (pod.job_uid, pod.attempt) == (self.uid, self.status.attempt)]

    @cached_property
    def own(self) -> Mapping[Member, Pod]:
        """Those, less the ones that were scaled away or are being replaced."""
        if not self.status.current:
            return {pod.member: pod for pod in self.made}
        members = set(self.roster.members())
        replaced = {one.replaces for one in self.attempt.joining if one.replaces}
        return {pod.member: pod for pod in self.made if pod.member in members and pod.uid not in replaced}

    def having(self, attempt: Attempt) -> "Sight":
        return (
            self if attempt == self.attempt else replace(self, status=replace(self.status, current=attempt))
        )


@dataclass(frozen=True)
class Notice:
    """An Event about a change that the job's phase does not show."""

    reason: str
    message: str


@dataclass(frozen=True)
class Step:
    """Carried out in the order of its fields."""

    keep_logs: tuple[Pod, ...] = field(default=(), kw_only=True)
    status: Status
    notices: tuple[Notice, ...] = field(default=(), kw_only=True)
    remove: tuple[Pod, ...] = ()
    create: tuple[Member, ...] = ()
    # Pods whose start script is to be given `peers`.
    release: tuple[Pod, ...] = ()
    peers: str = ""
    # The job's time to live is over.
    expire: bool = False
    # When to look again even if nothing changes; 0 for never.
    wake: float = 0
