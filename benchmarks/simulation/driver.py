"""Drives the controller's own scheduler and state machine against the simulated cluster, once a tick."""

import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from paddle_controller.jobs import resize, scheduler_input, state_machine
from paddle_controller.jobs.observed import ObservedJob, Step
from paddle_controller.jobs.pod_state import PSERVER, TRAINER, Member, PodState
from paddle_controller.scheduler import cycle
from paddle_controller.scheduler.model import (
    AdmittedJob,
    Cluster,
    Decision,
    ForeignPendingPod,
    Node,
    Resources,
)
from paddle_core import job_spec
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Status

from .cluster_model import TICK, Assumptions, SimulatedCluster, SimulatedPod

# The controller reads a time of 0 as none.
EPOCH = 1000
NGINX = Resources(3000, 0, 0, 1)
_PLENTY = 2**50
_PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Case:
    jobs: int
    seconds_apart: int
    min_trainers: int
    max_trainers: int
    seconds: int
    # From each time on, how many nginx pods there are to be. A time before 0 sets the scene.
    nginx: Mapping[int, int] = field(default_factory=dict)


@dataclass
class Trace:
    """Each list has a value for each tick. Each dict has seconds since the job or the pod was asked for."""

    pending: list[int] = field(default_factory=list)
    # Percent of all cores that running pods request; and the same without pods that are stopping or waiting.
    requested: list[float] = field(default_factory=list)
    working: list[float] = field(default_factory=list)
    nginx: list[int] = field(default_factory=list)
    first_trainer: dict[str, float] = field(default_factory=dict)
    begun: dict[str, float] = field(default_factory=dict)
    nginx_waits: dict[str, float] = field(default_factory=dict)
    trainers_stopped: set[str] = field(default_factory=set)


def _job(name: str, case: Case) -> JobSpec:
    trainer = {"entrypoint": "train", "min-instance": case.min_trainers, "max-instance": case.max_trainers}
    spec = {
        "trainer": trainer | {"resources": {"requests": {"cpu": 5, "memory": "8Gi"}}},
        "pserver": {"min-instance": 10, "resources": {"requests": {"cpu": 4}}},
    }
    return job_spec.read({"metadata": {"namespace": "lab", "name": name, "uid": name}, "spec": spec})


class Simulation:
    def __init__(self, case: Case, assumptions: Assumptions, seed: int) -> None:
        self._case = case
        self._cluster = SimulatedCluster(assumptions, seed)
        self._jobs = {
            f"job-{n:02}": (n * case.seconds_apart, _job(f"job-{n:02}", case)) for n in range(case.jobs)
        }
        self._statuses: dict[str, Status] = {}
        self._observations: dict[str, ObservedJob] = {}
        self._admitted_jobs: dict[str, AdmittedJob | None] = {}
        self._decisions: dict[str, Decision | None] = {}
        self._wakes: dict[str, float] = {}
        self._nginx_pods: list[PodState] = []
        self._uids = map(str, itertools.count())
        self._trace = Trace()

    def run(self) -> Trace:
        for tick in range(int(min([0, *self._case.nginx]) / TICK), int(self._case.seconds / TICK)):
            time = tick * TICK
            self._cluster.advance(EPOCH + time)
            if time in self._case.nginx:
                self._scale_nginx(self._case.nginx[int(time)], EPOCH + time)
            if time >= 0:
                self._control(time)
                self._record(time)
        for name, (submitted, _) in self._jobs.items():
            for waits in (self._trace.first_trainer, self._trace.begun):
                waits.setdefault(name, self._case.seconds - submitted)
        return self._trace

    def _scale_nginx(self, count: int, now: float) -> None:
        present = [
            simulated
            for simulated in self._cluster.pods.values()
            if not simulated.job and not simulated.stops_at
        ]
        for simulated in present[count:]:
            self._cluster.delete(simulated, now)
        for uid in itertools.islice(self._uids, max(0, count - len(present))):
            pod = PodState("nginx", Member("", 0), uid, created=int(now), requests=NGINX)
            self._cluster.pods[uid] = SimulatedPod("", pod)

    def _control(self, time: float) -> None:
        pods: dict[str, list[PodState]] = {name: [] for name in ("", *self._jobs)}
        for simulated in self._cluster.pods.values():
            pods[simulated.job].append(simulated.pod)
        # As in the controller, a job is looked at when something about it changes, or when it asked to be.
        changed = pods[""] != self._nginx_pods
        for name, (submitted, job) in self._jobs.items():
            now, status, old = EPOCH + time, self._statuses.get(name, Status()), self._observations.get(name)
            same = old and (old.status, old.pods) == (status, tuple(pods[name]))
            if submitted <= time and (not same or 0 < self._wakes[name] <= now):
                self._observations[name] = observed = ObservedJob(
                    now, name, status, job, pods=tuple(pods[name])
                )
                self._admitted_jobs[name], changed = (
                    scheduler_input.build_admitted_job(("lab", name), observed),
                    True,
                )
        if not changed:
            return
        self._nginx_pods, observations = pods[""], self._observations
        others = Counter(pod.node or pod.nominated_node for pod in pods[""])
        nodes = [
            Node(name, Resources(cpu, _PLENTY, 0, 110).plus(NGINX, -others[name]))
            for name, cpu in self._cluster.capacity.items()
        ]
        foreign_pods = [
            ForeignPendingPod(NGINX, unschedulable=pod.unschedulable)
            for pod in pods[""]
            if not pod.node and not pod.nominated_node
        ]
        admitted_jobs = [job for job in self._admitted_jobs.values() if job]
        pending_jobs = [
            scheduler_input.build_pending_job(
                ("lab", name), self._jobs[name][1], observed.status, self._jobs[name][0]
            )
            for name, observed in observations.items()
            if state_machine.is_schedulable(observed)
        ]
        cluster = Cluster(
            nodes, {"lab": Resources(_PLENTY, _PLENTY, _PLENTY, _PLENTY)}, admitted_jobs, foreign_pods
        )
        decisions = cycle.plan(
            cluster, pending_jobs, lambda job: time - job.waiting_since > _PATIENCE_SECONDS
        )
        for name, seen in observations.items():
            decision = decisions.get(("lab", name))
            if seen.now == EPOCH + time or decision != self._decisions[name]:
                self._decisions[name] = decision
                observed = replace(seen, now=EPOCH + time, decision=decision)
                self._apply_step(observed, state_machine.next_step(observed))

    def _apply_step(self, observed: ObservedJob, step: Step) -> None:
        cluster, job = self._cluster, self._jobs[observed.uid][1]
        self._statuses[job.name], self._wakes[job.name] = step.status, step.wake_at
        for pod in step.delete:
            cluster.delete(cluster.pods[pod.uid], observed.now)
        for member, uid in zip(step.create, self._uids, strict=False):
            room = Resources.of((job.pserver if member.role == PSERVER else job.trainer).requests)
            pod = PodState(str(member), member, uid, job.uid, step.status.attempt, int(observed.now), room)
            extra = resize.is_extra(job, replace(observed, status=step.status).membership, member)
            cluster.pods[uid] = SimulatedPod(job.name, pod, extra)
        for pod in step.release:
            cluster.release(cluster.pods[pod.uid], step.peers, observed.now)

    def _record(self, time: float) -> None:
        trace, assumptions = self._trace, self._cluster.assumptions
        running = [simulated for simulated in self._cluster.pods.values() if simulated.pod.running]
        for simulated in running:
            if not simulated.job and simulated.pod.created >= EPOCH:
                trace.nginx_waits.setdefault(simulated.pod.uid, EPOCH + time - simulated.pod.created)
            elif simulated.pod.member.role == TRAINER:
                trace.first_trainer.setdefault(simulated.job, time - self._jobs[simulated.job][0])
                if simulated.pod.peers:
                    trace.begun.setdefault(simulated.job, time - self._jobs[simulated.job][0])
                if simulated.stops_at:
                    trace.trainers_stopped.add(simulated.pod.uid)
        working = [
            simulated
            for simulated in running
            if not simulated.stops_at and (simulated.pod.peers or not simulated.job)
        ]
        for series, pods in ((trace.requested, running), (trace.working, working)):
            cores = sum(simulated.pod.requests.millicores for simulated in pods) / 1000
            series.append(100 * (cores / sum(assumptions.cores) + assumptions.system))
        trace.pending.append(len(self._statuses) - len(trace.first_trainer))
        trace.nginx.append(sum(not simulated.job for simulated in running))
