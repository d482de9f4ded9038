"""Drives the controller's own scheduler and steps against the simulated machines, once a tick."""

import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from paddle_controller.jobs import resize, scheduler_input, state_machine
from paddle_controller.jobs.members import PSERVER, TRAINER, Member
from paddle_controller.jobs.observed import ObservedJob, Step
from paddle_controller.jobs.pod_state import Pod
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

from .clusters import TICK, Assumptions, Machines, Tenant

# The controller reads a time of 0 as none.
EPOCH = 1000
NGINX = Resources(3000, 0, 0, 1)
_PLENTY = 2**50
_PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Case:
    jobs: int
    seconds_apart: int
    fewest: int
    most: int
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
    trainer = {"entrypoint": "train", "min-instance": case.fewest, "max-instance": case.most}
    spec = {
        "trainer": trainer | {"resources": {"requests": {"cpu": 5, "memory": "8Gi"}}},
        "pserver": {"min-instance": 10, "resources": {"requests": {"cpu": 4}}},
    }
    return job_spec.read({"metadata": {"namespace": "lab", "name": name, "uid": name}, "spec": spec})


class Simulation:
    def __init__(self, case: Case, assumptions: Assumptions, seed: int) -> None:
        self._case = case
        self._machines = Machines(assumptions, seed)
        self._jobs = {
            f"job-{n:02}": (n * case.seconds_apart, _job(f"job-{n:02}", case)) for n in range(case.jobs)
        }
        self._statuses: dict[str, Status] = {}
        self._sights: dict[str, ObservedJob] = {}
        self._admitted_jobs: dict[str, AdmittedJob | None] = {}
        self._decisions: dict[str, Decision | None] = {}
        self._wakes: dict[str, float] = {}
        self._others: list[Pod] = []
        self._uids = map(str, itertools.count())
        self._trace = Trace()

    def run(self) -> Trace:
        for tick in range(int(min([0, *self._case.nginx]) / TICK), int(self._case.seconds / TICK)):
            time = tick * TICK
            self._machines.advance(EPOCH + time)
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
        present = [one for one in self._machines.tenants.values() if not one.job and not one.stops]
        for one in present[count:]:
            self._machines.delete(one, now)
        for uid in itertools.islice(self._uids, max(0, count - len(present))):
            pod = Pod("nginx", Member("", 0), uid, created=int(now), room=NGINX)
            self._machines.tenants[uid] = Tenant("", pod)

    def _control(self, time: float) -> None:
        pods: dict[str, list[Pod]] = {name: [] for name in ("", *self._jobs)}
        for one in self._machines.tenants.values():
            pods[one.job].append(one.pod)
        # As in the controller, a job is looked at when something about it changes, or when it asked to be.
        changed = pods[""] != self._others
        for name, (submitted, job) in self._jobs.items():
            now, status, old = EPOCH + time, self._statuses.get(name, Status()), self._sights.get(name)
            same = old and (old.status, old.pods) == (status, tuple(pods[name]))
            if submitted <= time and (not same or 0 < self._wakes[name] <= now):
                self._sights[name] = observed = ObservedJob(now, name, status, job, pods=tuple(pods[name]))
                self._admitted_jobs[name], changed = (
                    scheduler_input.build_admitted_job(("lab", name), observed),
                    True,
                )
        if not changed:
            return
        self._others, sights = pods[""], self._sights
        others = Counter(pod.node or pod.nominated for pod in pods[""])
        nodes = [
            Node(name, Resources(cpu, _PLENTY, 0, 110).plus(NGINX, -others[name]))
            for name, cpu in self._machines.capacity.items()
        ]
        foreign_pods = [
            ForeignPendingPod(NGINX, stuck=pod.stuck)
            for pod in pods[""]
            if not pod.node and not pod.nominated
        ]
        admitted_jobs = [one for one in self._admitted_jobs.values() if one]
        pending_jobs = [
            scheduler_input.build_pending_job(
                ("lab", name), self._jobs[name][1], observed.status, self._jobs[name][0]
            )
            for name, observed in sights.items()
            if state_machine.is_schedulable(observed)
        ]
        cluster = Cluster(nodes, {"lab": Resources(*[_PLENTY] * 4)}, admitted_jobs, foreign_pods)
        decisions = cycle.plan(cluster, pending_jobs, lambda one: time - one.since > _PATIENCE_SECONDS)
        for name, seen in sights.items():
            decision = decisions.get(("lab", name))
            if seen.now == EPOCH + time or decision != self._decisions[name]:
                self._decisions[name] = decision
                observed = replace(seen, now=EPOCH + time, decision=decision)
                self._take(observed, state_machine.next_step(observed))

    def _take(self, observed: ObservedJob, step: Step) -> None:
        machines, job = self._machines, self._jobs[observed.uid][1]
        self._statuses[job.name], self._wakes[job.name] = step.status, step.wake
        for pod in step.remove:
            machines.delete(machines.tenants[pod.uid], observed.now)
        for member, uid in zip(step.create, self._uids, strict=False):
            room = Resources.of((job.pserver if member.role == PSERVER else job.trainer).requests)
            pod = Pod(str(member), member, uid, job.uid, step.status.attempt, int(observed.now), room)
            extra = resize.is_extra(job, replace(observed, status=step.status).membership, member)
            machines.tenants[uid] = Tenant(job.name, pod, extra)
        for pod in step.release:
            machines.release(machines.tenants[pod.uid], step.peers, observed.now)

    def _record(self, time: float) -> None:
        trace, assumptions = self._trace, self._machines.assumptions
        running = [one for one in self._machines.tenants.values() if one.pod.running]
        for one in running:
            if not one.job and one.pod.created >= EPOCH:
                trace.nginx_waits.setdefault(one.pod.uid, EPOCH + time - one.pod.created)
            elif one.pod.member.role == TRAINER:
                trace.first_trainer.setdefault(one.job, time - self._jobs[one.job][0])
                if one.pod.peers:
                    trace.begun.setdefault(one.job, time - self._jobs[one.job][0])
                if one.stops:
                    trace.trainers_stopped.add(one.pod.uid)
        working = [one for one in running if not one.stops and (one.pod.peers or not one.job)]
        for series, tenants in ((trace.requested, running), (trace.working, working)):
            cores = sum(one.pod.room.millicores for one in tenants) / 1000
            series.append(100 * (cores / sum(assumptions.cores) + assumptions.system))
        trace.pending.append(len(self._statuses) - len(trace.first_trainer))
        trace.nginx.append(sum(not one.job for one in running))
