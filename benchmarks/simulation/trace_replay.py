"""Replays a trace through `cycle.plan` in simulated time, with the controller's default settings.

As in the controller, a cycle runs when a job arrives, starts, stops or ends, and when the last plan has asked
for one. Pods start and stop at once, on the nodes that the plan names. The scheduler never sees a duration.
"""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

from paddle_controller import cli
from paddle_controller.scheduler import cycle
from paddle_controller.scheduler.model import (
    AdmittedJob,
    Cluster,
    Decision,
    JobKey,
    Node,
    PendingJob,
    Resources,
)
from paddle_core.job_status import Reason
from simulation.trace_file import TraceError, TraceJob

GPUS_PER_NODE = 8
# A preempted job has this much more to run, for saving and loading its checkpoint.
PREEMPTION_SECONDS = 60
_NAMESPACE = "trace"
_PATIENCE_SECONDS = next(option.default for option in cli.main.params if option.name == "patience_seconds")


@dataclass(frozen=True)
class Outcome:
    # Each job's finish, less its submission and its duration, in the order of the trace.
    delay_seconds: list[float]
    preemptions: int
    # The jobs' own GPU time, as a part of all GPU time from the first submission to the last finish.
    utilisation: float

    def figures(self) -> dict[str, float]:
        hours = sorted(seconds / 3600 for seconds in self.delay_seconds)
        return {
            "mean_delay_hours": statistics.fmean(hours),
            "median_delay_hours": statistics.median(hours),
            "p99_delay_hours": hours[math.ceil(len(hours) * 99 / 100) - 1],
            "longest_delay_hours": hours[-1],
            "preemptions_per_job": self.preemptions / len(hours),
            "utilisation": self.utilisation,
        }


@dataclass(slots=True)
class _Progress:
    """What the replay knows of a job. The scheduler sees only `pending`."""

    pending: PendingJob
    seconds_left: float
    delay_seconds: float = 0
    preemptions: int = 0


def replay(trace: Sequence[TraceJob], gpus: int, *, preemptible: bool) -> Outcome:
    """Run every job to its end. The trace must be in the order of submission."""
    largest = max(trace, key=lambda job: job.gpus)
    if largest.gpus > gpus:
        needed = math.ceil(largest.gpus / GPUS_PER_NODE) * GPUS_PER_NODE
        raise TraceError(
            f"the job on line {largest.line} needs {largest.gpus} GPUs, and the cluster has {gpus}; "
            f"use --gpus {needed} or more"
        )
    jobs = [_submit(index, job, preemptible) for index, job in enumerate(trace)]
    seconds = _Simulation(jobs, gpus).run() - trace[0].submitted
    gpu_seconds = sum(job.gpus * job.duration for job in trace)
    return Outcome(
        delay_seconds=[job.delay_seconds for job in jobs],
        preemptions=sum(job.preemptions for job in jobs),
        utilisation=gpu_seconds / (gpus * seconds) if seconds else 0,
    )


def _submit(index: int, job: TraceJob, preemptible: bool) -> _Progress:
    """A job of up to 8 GPUs is one pod, and a larger one is pods of 8."""
    pod, pods = Resources(gpus=min(job.gpus, GPUS_PER_NODE), pods=1), math.ceil(job.gpus / GPUS_PER_NODE)
    # The scheduler breaks ties by name, so the names follow the order of the trace.
    key = (_NAMESPACE, f"job-{index:08}")
    return _Progress(PendingJob(key, job.submitted, pod, pods, preemptible=preemptible), job.duration)


class _Simulation:
    def __init__(self, jobs: Sequence[_Progress], gpus: int) -> None:
        node = Resources(gpus=GPUS_PER_NODE, pods=GPUS_PER_NODE)
        self._nodes = [Node(f"node-{index}", node) for index in range(gpus // GPUS_PER_NODE)]
        self._quotas = {_NAMESPACE: Resources(gpus=gpus, pods=gpus)}
        self._jobs = {job.pending.key: job for job in jobs}
        self._arrivals = deque(job.pending for job in jobs)
        self._waiting: dict[JobKey, PendingJob] = {}
        self._running: dict[JobKey, AdmittedJob] = {}
        self._ends: dict[JobKey, float] = {}
        self._now = 0.0

    def run(self) -> float:
        """Return the time at which the last job ends."""
        replan_at = math.inf
        while self._arrivals or self._waiting or self._running:
            next_arrival = self._arrivals[0].waiting_since if self._arrivals else math.inf
            self._now = min(replan_at, next_arrival, *self._ends.values())
            if self._now == math.inf:
                raise RuntimeError(f"The scheduler leaves {len(self._waiting)} jobs waiting on idle nodes.")
            for key in [key for key, end in self._ends.items() if end <= self._now]:
                del self._running[key], self._ends[key]
            while self._arrivals and self._arrivals[0].waiting_since <= self._now:
                self._enqueue(self._arrivals.popleft())
            replan_at = self._run_cycle() if self._waiting else math.inf
        return self._now

    def _run_cycle(self) -> float:
        """Carry out one plan, and return when the next is due if no job arrives or ends."""
        cluster = Cluster(self._nodes, self._quotas, list(self._running.values()), now=self._now)
        # The controller adds a second, because Kubernetes' timestamps are rounded down.
        overdue_before = self._now - _PATIENCE_SECONDS - 1
        plan = cycle.plan(cluster, self._waiting.values(), lambda job: job.waiting_since < overdue_before)
        replan_at = math.inf if plan.replan_at is None else plan.replan_at
        for key, decision in plan.items():
            if (job := self._waiting.get(key)) is None:
                if decision.reason is Reason.PREEMPTED:
                    self._preempt(key)
                    replan_at = self._now
            elif decision.trainers:
                self._start(job, decision)
                replan_at = self._now
            elif job.is_making_room != (decision.reason is Reason.MAKING_ROOM):
                self._enqueue(replace(job, is_making_room=not job.is_making_room))
        return replan_at

    def _enqueue(self, job: PendingJob) -> None:
        self._waiting[job.key] = job

    def _start(self, job: PendingJob, decision: Decision) -> None:
        del self._waiting[job.key]
        progress = self._jobs[job.key]
        progress.delay_seconds += self._now - job.waiting_since
        self._ends[job.key] = self._now + progress.seconds_left
        self._running[job.key] = AdmittedJob(
            job.key,
            decision.assignments,
            preemptible=job.preemptible,
            run_seconds=job.run_seconds,
            started_at=self._now,
            waiting_since=job.waiting_since,
        )

    def _preempt(self, key: JobKey) -> None:
        job, progress = self._running.pop(key), self._jobs[key]
        progress.seconds_left = self._ends.pop(key) - self._now + PREEMPTION_SECONDS
        progress.delay_seconds += PREEMPTION_SECONDS
        progress.preemptions += 1
        run_seconds = job.run_seconds + self._now - job.started_at
        self._enqueue(replace(progress.pending, waiting_since=self._now, run_seconds=run_seconds))
