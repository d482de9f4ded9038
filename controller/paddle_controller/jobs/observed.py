"""The state machine's input, an `ObservedJob`, and its output, a `Step`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from paddle_controller.jobs.pod_state import PSERVER, TRAINER, Member, PodState
from paddle_controller.scheduler.model import Decision
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Attempt, Reason, Status


@dataclass(frozen=True)
class Membership:
    """The members of one attempt, and the host names by which their pods find each other."""

    job_name: str
    trainers: int
    pservers: int
    # The ranks below the highest that have no trainer.
    vacant: tuple[int, ...] = ()
    # How many trainers the attempt may grow to, if the job resizes live.
    max_trainers: int = 0
    # The job is Elastic, so even a lone pod needs a name that later pods can resolve.
    regroups: bool = False

    @property
    def world_size(self) -> int:
        """The trainer count that processes are told. It is above every rank, even one that joins later."""
        return max(self.max_trainers, self.trainers + len(self.vacant))

    @property
    def is_single_pod(self) -> bool:
        return self.world_size + self.pservers == 1 and not self.regroups

    def with_role(self, role: str) -> list[Member]:
        if role == PSERVER:
            return [Member(role, rank) for rank in range(self.pservers)]
        vacant = set(self.vacant)
        return [Member(role, rank) for rank in range(self.trainers + len(vacant)) if rank not in vacant]

    def members(self) -> list[Member]:
        return self.with_role(PSERVER) + self.with_role(TRAINER)

    def host(self, member: Member) -> str:
        """The member's host name. A single pod needs no DNS, since its own name is in its hosts file."""
        name = member.pod_name(self.job_name)
        return name if self.is_single_pod else f"{name}.{self.job_name}"

    def endpoints(self, role: str, port: int) -> list[str]:
        ranks = range(self.world_size if role == TRAINER else self.pservers)
        return [f"{self.host(Member(role, rank))}:{port}" for rank in ranks]


@dataclass(frozen=True)
class Dependencies:
    """What has become of the names in `spec.after` that the job's status does not yet list as succeeded."""

    succeeded: tuple[str, ...] = ()
    unfinished: tuple[str, ...] = ()
    # Why one of them will not succeed, as in 'the job "prepare" failed'.
    failure: str = ""


@dataclass(frozen=True)
class FolderHold:
    """Why a job's working folder is not ready. With no `error`, its snapshot is yet to be copied there."""

    reason: Reason = Reason.STARTING
    error: str = ""
    # Whether a later attempt may succeed.
    is_temporary: bool = False


@dataclass(frozen=True)
class ObservedJob:
    """All that the controller knows about one job at the moment `now`."""

    now: float
    uid: str
    status: Status
    # None if the stored job is invalid. `validation_errors` then says why.
    spec: JobSpec | None
    validation_errors: str = ""
    # How the job exceeds the admin's limits in force; empty if it does not.
    limit_violations: str = ""
    # The job exceeds a limit other than the one on the number of trainers, so it may get no more pods.
    pods_forbidden: bool = False
    # Why the job may not have a home that it mounts; empty if it may have them all.
    mount_denial: str = ""
    # The admin's limit in force on a job's run time; 0 for none.
    run_limit_seconds: int = 0
    # Why the job's home keeps the job from starting, if it does.
    storage_hold: Decision | None = None
    dependencies: Dependencies = Dependencies()
    # Whether the job is among the trials that its sweep's `maxParallel` lets run.
    has_sweep_slot: bool = False
    folder_hold: FolderHold | None = None
    deleting: bool = False
    # Every pod that is labelled with the job's name. Some may be left from an earlier attempt or job.
    pods: tuple[PodState, ...] = ()
    # The last of the job's disrupted pods to have gone. Its final status may have lasted only a moment.
    last_disrupted: PodState | None = None
    # The scheduler's latest decision for this version of the job.
    decision: Decision | None = None
    # Why the API server refused the last request to create one of the job's pods, if it did.
    create_error: str = ""
    # The attempt has been silent for the job's stall limit.
    has_stalled: bool = False
    # The controller's options --bind-seconds and --cooldown-seconds.
    bind_seconds: int = 60
    cooldown_seconds: int = 300

    @property
    def attempt(self) -> Attempt:
        """The current attempt. The job must have one."""
        assert self.status.current
        return self.status.current

    @property
    def is_preemptible(self) -> bool:
        """A job that may have borrowed its resources stays preemptible until it has given them up."""
        return self.status.preemptible or bool(self.spec and self.spec.preemptible)

    @property
    def requeue_seconds(self) -> int:
        """How long the job waits before it tries again to place a pod that got no node, or was refused."""
        return max(1, self.bind_seconds // 2)

    @property
    def membership(self) -> Membership:
        spec, attempt = self.spec, self.attempt
        name, max_trainers = spec.name if spec else "", spec.max_trainers if spec and spec.resizes_live else 0
        regroups = bool(spec and spec.regroups)
        return Membership(name, attempt.trainers, attempt.pservers, attempt.vacant, max_trainers, regroups)

    @cached_property
    def attempt_pods(self) -> list[PodState]:
        """All pods of the latest attempt."""
        return [pod for pod in self.pods if (pod.job_uid, pod.attempt) == (self.uid, self.status.attempt)]

    @cached_property
    def member_pods(self) -> Mapping[Member, PodState]:
        """The pods of the latest attempt, without those that were scaled away or are being replaced."""
        if not self.status.current:
            return {pod.member: pod for pod in self.attempt_pods}
        members = set(self.membership.members())
        replaced = {joiner.replaces for joiner in self.attempt.joining if joiner.replaces}
        return {
            pod.member: pod for pod in self.attempt_pods if pod.member in members and pod.uid not in replaced
        }

    def with_attempt(self, attempt: Attempt) -> "ObservedJob":
        if attempt == self.attempt:
            return self
        return replace(self, status=replace(self.status, current=attempt))


@dataclass(frozen=True)
class JobEvent:
    """An Event about a change that the job's status does not show."""

    reason: Reason
    message: str


@dataclass(frozen=True)
class Step:
    """What the reconciler does next, in the order of these fields."""

    archive_logs: tuple[PodState, ...] = field(default=(), kw_only=True)
    status: Status
    events: tuple[JobEvent, ...] = field(default=(), kw_only=True)
    delete: tuple[PodState, ...] = ()
    create: tuple[Member, ...] = ()
    # The pods that get `peers` as their annotation, which lets their start script run the user's command.
    release: tuple[PodState, ...] = ()
    peers: str = ""
    # What those pods are told beside their peers, if the job is Elastic.
    job_state: str = field(default="", kw_only=True)
    # Whether to delete the job because its time to live is over.
    expire: bool = False
    # When to reconcile the job again even if nothing changes; 0 for never.
    wake_at: float = 0
