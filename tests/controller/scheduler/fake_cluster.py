"""A fake cluster that does exactly what each scheduling cycle decides."""

import random
from collections import Counter
from dataclasses import dataclass, field

from paddle_controller.scheduler.cycle import plan
from paddle_controller.scheduler.model import (
    AdmittedJob,
    Cluster,
    ElasticRange,
    Node,
    PendingJob,
    Resources,
    Taint,
)
from paddle_controller.scheduler.tally import Tally
from paddle_core.job_spec import Placement, Toleration

GI = 2**30
RDMA = "rdma/hca"
AMPLE = Resources(10**7, 10**4 * GI, 1000, 1000)


def pod(cpu=1, gpus=0, memory=1):
    return Resources(cpu * 1000, memory * GI, gpus, 1)


def nodes(*cpus, gpus=0):
    return [
        Node(f"n{i}", Resources(cpu * 1000, 64 * GI, gpus, 100), {"name": f"n{i}"})
        for i, cpu in enumerate(cpus)
    ]


@dataclass
class FakeJob:
    name: str
    min_trainers: int
    max_trainers: int
    size: Resources = field(default_factory=pod)
    # The node of each trainer, by rank.
    ranks: list[str] = field(default_factory=list)
    live: bool = True
    may_grow: bool = True
    may_donate: bool = True
    placement: Placement = field(default_factory=Placement)
    pservers: int = 0
    servers: list[str] = field(default_factory=list)

    @property
    def key(self):
        return tuple(self.name.split("/"))


PSERVER = Resources(1500, GI, 0, 1)


@dataclass
class FakeCluster:
    nodes: list[Node]
    jobs: list[FakeJob]
    quota: Resources = AMPLE
    foreign_pods: tuple = ()
    leaving: list = field(default_factory=list)

    def plan(self):
        admitted_jobs = [AdmittedJob(key, terminating=((node, size),)) for key, node, size in self.leaving]
        pending_jobs = []
        for age, job in enumerate(self.jobs):
            if not job.ranks:
                shape = (
                    job.size,
                    job.min_trainers,
                    PSERVER,
                    job.pservers,
                    job.placement,
                    job.max_trainers,
                    job.live,
                )
                pending_jobs.append(PendingJob(job.key, age, *shape))
                continue
            extras = tuple(job.ranks[job.min_trainers :])
            elastic_range = ElasticRange(
                job.size,
                job.min_trainers,
                job.max_trainers,
                len(job.ranks),
                extras,
                job.live,
                job.may_grow,
                job.may_donate,
            )
            bound = [(node, job.size) for node in job.ranks[: job.min_trainers]] + [
                (n, PSERVER) for n in job.servers
            ]
            admitted_jobs.append(
                AdmittedJob(job.key, tuple(bound), placement=job.placement, elastic_range=elastic_range)
            )
        quotas = {job.key[0]: self.quota for job in self.jobs}
        return plan(
            Cluster(self.nodes, quotas, admitted_jobs, self.foreign_pods), pending_jobs, lambda _: False
        )

    def step(self):
        """Follows one plan, in which time the pods that were leaving go. Says whether anything happened."""
        decisions, before, gone = self.plan(), self.sizes(), self.leaving
        self.leaving = []
        for job in self.jobs:
            decision = decisions[job.key]
            self.leaving += [(job.key, node, job.size) for node in job.ranks[decision.trainers :]]
            job.ranks = job.ranks[: decision.trainers] + [
                n for n, size in decision.assignments if size == job.size
            ]
            job.servers += [node for node, size in decision.assignments if size == PSERVER]
            assert len(job.ranks) == decision.trainers
        self.check(gone + self.leaving)
        return bool(gone) or before != self.sizes()

    def settle(self):
        """Gives the sizes after each plan."""
        history = [self.sizes()]
        while self.step():
            history.append(self.sizes())
            assert len(history) < 30, history
        return history

    def sizes(self):
        return [len(job.ranks) for job in self.jobs]

    def pods(self):
        for job in self.jobs:
            yield from ((job.key, node, job.size) for node in job.ranks)
            yield from ((job.key, node, PSERVER) for node in job.servers)

    def left(self, more=()):
        rooms = {node.name: Tally(node.capacity) for node in self.nodes}
        quotas = {job.key[0]: Tally(self.quota, is_quota=True) for job in self.jobs}
        for key, node, size in (*self.pods(), *more):
            rooms[node].add(size, -1)
            quotas[key[0]].add(size, -1)
        return rooms, quotas

    def check(self, leaving):
        """No node is overdrawn, even while pods are leaving, and each pod is on one that suits it."""
        assert not any(room.overdrawn() for room in self.left(leaving)[0].values())
        named = {node.name: node for node in self.nodes}
        assert all(named[node].matches(job.placement) for job in self.jobs for node in Counter(job.ranks))


def random_cluster(rng: random.Random):
    def node(index):
        room = Resources(
            rng.choice([4, 8, 16]) * 1000,
            rng.choice([16, 32]) * GI,
            rng.choice([0, 0, 2, 4]),
            12,
            rng.choice([(), ((RDMA, 1),), ((RDMA, 3),)]),
        )
        zone, taints = rng.choice("ab"), (Taint("t"),) * (rng.random() < 0.2)
        return Node(f"n{index}", room, {"zone": zone}, taints, domain=zone if has_domains else "")

    has_domains = rng.random() < 0.5
    quota = rng.choice(
        [AMPLE, Resources(12_000, 64 * GI, 3, 20), Resources(24_000, 24 * GI, 8, 9, ((RDMA, 2),))]
    )
    return FakeCluster([node(index) for index in range(rng.randint(1, 6))], [], quota)


def random_job(rng: random.Random, number: int):
    min_trainers, size = (
        rng.randint(1, 3),
        pod(rng.randint(1, 4), rng.choice([0, 0, 0, 1, 2]), rng.choice([1, 2, 6])),
    )
    size = size._replace(others=rng.choice([(), (), (), ((RDMA, 1),)]))
    placement = Placement(
        rng.choice([(), (), (("zone", "a"),)]), rng.choice([(), (Toleration("t", "Exists"),)])
    )
    max_trainers, live = min_trainers + rng.choice([0, 2, 6, 20]), rng.random() < 0.7
    name = f"{rng.choice('xyz')}/{number}"
    return FakeJob(
        name, min_trainers, max_trainers, size, live=live, placement=placement, pservers=rng.randint(0, 1)
    )
