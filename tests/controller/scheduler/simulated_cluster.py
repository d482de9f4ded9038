"""A fake cluster in simulated time: jobs arrive, run and finish, and pods take time to stop.

It plans only when the controller would, which is after a change and when the last plan asked for it.
That timer is coarse, so that a test can cover weeks.
"""

import math
from collections import Counter
from dataclasses import dataclass, field

from paddle_controller.scheduler import cycle, recent_use
from paddle_controller.scheduler.model import (
    NORMAL,
    AdmittedJob,
    Cluster,
    ElasticRange,
    Node,
    PendingJob,
    Resources,
    Share,
    Timing,
)
from paddle_core.job_status import Reason
from tests.controller.scheduler.fake_cluster import AMPLE, GI, FakeJob, pod

MINUTE, HOUR, DAY = 60, 3600, 24 * 3600
LONGEST_GRACE = 2 * MINUTE
PATIENCE = 5 * MINUTE
TIMING = Timing()


def gpu_nodes(*gpus):
    """Nodes on which GPUs are the only resource that runs out."""
    return [Node(f"n{i}", Resources(64_000, 512 * GI, count, 100)) for i, count in enumerate(gpus)]


@dataclass
class Tenant:
    weight: float = 1
    guaranteed: int = 0
    quota: int = AMPLE.gpus


@dataclass
class TimedJob(FakeJob):
    arrives: float = 0
    duration: float = math.inf
    grace: float = 30
    priority: int = NORMAL
    preemptible: bool = False
    run_seconds: float = 0
    waiting_since: float = 0
    is_making_room: bool = False
    # When each attempt began, and when the last one ended well.
    starts: list[float] = field(default_factory=list)
    finished: float | None = None

    @property
    def namespace(self):
        return self.key[0]

    @property
    def gpus(self):
        """The GPUs of the job's minimum."""
        return self.size.gpus * self.min_trainers

    @property
    def ends(self):
        return self.starts[-1] + self.duration - self.run_seconds if self.ranks else math.inf


def gpu_job(name, trainers=1, gpus=1, extras=0, **fields):
    return TimedJob(name, trainers, trainers + extras, pod(gpus=gpus), **fields)


@dataclass(frozen=True)
class StoppingPod:
    job: TimedJob
    node: str
    until: float


@dataclass(frozen=True)
class Moment:
    """What one plan found and what it did."""

    now: float
    # The GPUs of each namespace's running jobs before the plan: with their extras, and without.
    held: Counter
    minimums: Counter
    waiting: list[TimedJob]
    started: list[TimedJob]
    making_room: list[TimedJob]
    # Each preempted job, and for how long its attempt had run.
    victims: list[tuple[TimedJob, float]]
    # The job and the node of every pod after the plan, and of those that are not stopping.
    pods: list[tuple[TimedJob, str]]
    running_pods: list[tuple[TimedJob, str]]


class SimulatedCluster:
    def __init__(self, nodes, tenants, jobs=(), timer_seconds=HOUR):
        """A plan that only the passing of time asks for comes after `timer_seconds` at the soonest."""
        self.nodes, self.tenants, self._timer_seconds = nodes, tenants, timer_seconds
        self.total = Resources()
        for node in nodes:
            self.total = self.total.plus(node.capacity)
        self.now = 0
        self.jobs, self.history = [], []
        self.gpu_seconds = Counter()
        # Called before each round of plans, so that a test can keep up an endless stream of jobs.
        self.feed = lambda: None
        self._unfinished, self._stopping, self._recent_use = [], [], {}
        self.submit(*jobs)

    def submit(self, *jobs):
        for job in jobs:
            job.arrives = job.waiting_since = max(job.arrives, self.now)
        self.jobs += jobs
        self._unfinished += jobs

    def running(self):
        return [job for job in self._unfinished if job.ranks]

    def waiting(self):
        """A preempted job is back in the queue once its pods have stopped."""
        stopping = {stopping.job.name for stopping in self._stopping}
        arrived = (job for job in self._unfinished if job.arrives <= self.now)
        return [job for job in arrived if not job.ranks and job.name not in stopping]

    def victims(self, since=0):
        return [job for moment in self.history if moment.now >= since for job, _ in moment.victims]

    def run(self, until, stop_when=lambda: False):
        """Run until that time, or until every job has finished."""
        for _ in range(5000):
            self.feed()
            replan_at = self._settle()
            if self.now >= until or not self._unfinished or stop_when():
                return self
            timer = max(replan_at or math.inf, self.now + self._timer_seconds)
            self._advance(min(until, timer, *self._list_next_changes()))
        raise AssertionError(f"The scheduler is still busy after {self.now} s.")

    def plan(self):
        admitted = [self._describe_running(job) for job in self.running()]
        admitted += [
            AdmittedJob(stopping.job.key, terminating=((stopping.node, stopping.job.size),))
            for stopping in self._stopping
            if not stopping.job.ranks
        ]
        quotas = {name: AMPLE._replace(gpus=tenant.quota) for name, tenant in self.tenants.items()}
        shares = {
            name: Share(tenant.weight, Resources(gpus=tenant.guaranteed), self._recent_use.get(name, 0))
            for name, tenant in self.tenants.items()
        }
        cluster = Cluster(self.nodes, quotas, admitted, shares=shares, now=self.now, timing=TIMING)
        pending = [_describe_waiting(job) for job in self.waiting()]
        return cycle.plan(cluster, pending, lambda job: job.waiting_since + PATIENCE <= self.now)

    def _describe_running(self, job):
        extras = tuple(job.ranks[job.min_trainers :])
        elastic_range = ElasticRange(job.size, job.min_trainers, job.max_trainers, len(job.ranks), extras)
        return AdmittedJob(
            job.key,
            bound=tuple((node, job.size) for node in job.ranks[: job.min_trainers]),
            terminating=tuple((one.node, job.size) for one in self._stopping if one.job is job),
            elastic_range=elastic_range if job.max_trainers > job.min_trainers else None,
            priority=job.priority,
            preemptible=job.preemptible,
            run_seconds=job.run_seconds,
            started_at=job.starts[-1],
            waiting_since=job.waiting_since,
        )

    def _settle(self):
        """Follow plans until one changes nothing, and return the time at which it asks for the next."""
        for _ in range(30):
            plan = self.plan()
            assert plan.replan_at is None or plan.replan_at > self.now
            if not self._follow(plan):
                return plan.replan_at
        raise AssertionError(f"The plans at {self.now} s never come to rest.")

    def _follow(self, plan):
        held, minimums, waiting = Counter(), Counter(), self.waiting()
        started, victims, has_changed = [], [], False
        for job in self.running():
            held[job.namespace] += job.size.gpus * len(job.ranks)
            minimums[job.namespace] += job.gpus
        for job in self._unfinished:
            if (decision := plan.get(job.key)) is None:
                continue
            is_making_room = decision.reason == Reason.MAKING_ROOM
            has_changed |= decision.trainers != len(job.ranks) or is_making_room != job.is_making_room
            job.is_making_room = is_making_room
            if decision.trainers and not job.ranks:
                job.starts.append(self.now)
                started.append(job)
            elif job.ranks and not decision.trainers:
                assert decision.reason == Reason.PREEMPTED
                victims.append((job, self.now - job.starts[-1]))
                job.run_seconds += self.now - job.starts[-1]
                job.waiting_since = self.now + job.grace
            until = self.now + job.grace
            self._stopping += [StoppingPod(job, node, until) for node in job.ranks[decision.trainers :]]
            job.ranks = job.ranks[: decision.trainers] + [node for node, _ in decision.assignments]
            assert len(job.ranks) == decision.trainers
        making_room = [job for job in waiting if job.is_making_room]
        running_pods = [(job, node) for job in self._unfinished for node in job.ranks]
        pods = running_pods + [(stopping.job, stopping.node) for stopping in self._stopping]
        self.history.append(
            Moment(self.now, held, minimums, waiting, started, making_room, victims, pods, running_pods)
        )
        return has_changed

    def _list_next_changes(self):
        times = [stopping.until for stopping in self._stopping]
        for job in self._unfinished:
            times += [job.ends] if job.ranks else [job.arrives, job.waiting_since + PATIENCE]
        return [math.inf, *(time for time in times if time > self.now)]

    def _advance(self, time):
        held = dict.fromkeys(self.tenants, Resources())
        for job, _ in self.history[-1].pods:
            held[job.namespace] = held[job.namespace].plus(job.size)
            self.gpu_seconds[job.namespace] += job.size.gpus * (time - self.now)
        shares = {name: recent_use.dominant_share(amounts, self.total) for name, amounts in held.items()}
        self._recent_use = recent_use.advance(self._recent_use, shares, time - self.now)
        self.now = time
        self._stopping = [stopping for stopping in self._stopping if stopping.until > time]
        for job in self._unfinished:
            if job.ends <= time:
                job.ranks, job.finished = [], time
        self._unfinished = [job for job in self._unfinished if job.finished is None]


def _describe_waiting(job):
    return PendingJob(
        job.key,
        job.waiting_since,
        job.size,
        job.min_trainers,
        max_trainers=job.max_trainers,
        resizes_live=True,
        priority=job.priority,
        preemptible=job.preemptible,
        run_seconds=job.run_seconds,
        is_making_room=job.is_making_room,
    )
