"""What the controller says about the queue."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from paddle_controller.jobs.job_informer import CachedJob
from paddle_controller.scheduler.model import Decision, Resources
from paddle_controller.usage import queue_publisher
from paddle_core import job_spec, limits, queue_summary
from paddle_core.job_status import Attempt, Phase, Reason, Status
from paddle_core.training_job import TrainingJob
from tests.controller.jobs.cluster_jobs import gpus, manifest

GPU = "nvidia.com/gpu"
LIMITS = limits.parse("""format: 1
namespaces:
  alice:
    quota: {gpus: 4}
    share: {weight: 3, guaranteed: {gpus: 6, resources: {amd.com/gpu: 2}}}
""")
MANIFEST = manifest("any", "true", 2, 1, asks=gpus(1), priority="low")


class Cluster:
    """Stands in for the caches and the scheduler that the publisher reads."""

    def __init__(self, storage):
        self.cache, self.positions, self.decisions, self.held = {}, {}, {}, {}
        self.recent = {"alice": 0.25, "bob": 0, "carol": 0}
        self.publisher = queue_publisher.QueuePublisher(
            self,
            SimpleNamespace(last_plan=self, decision=self.decisions.get),
            SimpleNamespace(current=LIMITS),
            SimpleNamespace(held=self.held, total=Resources(gpus=8), recent=lambda: self.recent),
            lambda: {name: f"id-{name}" for name in self.recent},
            storage,
        )

    def add(self, namespace, name, position=None, **status):
        job = replace(TrainingJob.read(MANIFEST), name=name, created=100, status=Status(**status))
        self.cache[namespace, name] = CachedJob(job, job_spec.read(MANIFEST))
        if position is not None:
            self.positions[namespace, name] = position

    def tenants(self):
        return self.publisher.summarize(1000).tenants

    def order(self, namespace):
        return [(job.name, job.ahead) for job in self.tenants()[namespace].jobs]


@pytest.fixture
def cluster(tmp_path):
    return Cluster(tmp_path)


def test_jobs_are_in_the_scheduler_s_order_and_count_only_those_ahead_that_still_wait(cluster):
    cluster.add("alice", "last", 4)
    cluster.add("bob", "started", 0, current=Attempt(1, 0, 100))
    cluster.add("bob", "admitted", 1)
    cluster.decisions["bob", "admitted"] = Decision(2)
    cluster.add("bob", "between", 3)
    cluster.add("alice", "first", 2)
    assert (cluster.order("alice"), cluster.order("bob")) == ([("first", 0), ("last", 2)], [("between", 1)])


def test_a_job_that_the_scheduler_has_not_seen_yet_is_at_the_back(cluster):
    cluster.add("alice", "new")
    cluster.add("bob", "planned", 0)
    assert cluster.order("alice") == [("new", 1)]


def test_jobs_that_wait_for_more_than_their_turn_come_last_and_are_ahead_of_nobody(cluster):
    cluster.add("alice", "huge", 0, reason=Reason.NEVER_FITS, waiting_since=30)
    cluster.add("alice", "limited", reason=Reason.OVER_LIMITS, waiting_since=20)
    cluster.add("alice", "crashed", phase=Phase.RESTARTING, reason=Reason.POD_FAILED, waiting_since=10)
    cluster.add("alice", "plain", 1)
    for phase in (Phase.SUSPENDED, Phase.SUCCEEDED):
        cluster.add("alice", phase.lower(), phase=phase)
    assert cluster.order("alice") == [("plain", 0), ("crashed", None), ("limited", None), ("huge", None)]
    assert (cluster.tenants()["alice"].waiting, cluster.tenants()["alice"].oldest) == (4, 10)


def test_a_job_says_what_it_needs_and_waits_for_even_before_its_status_does(cluster):
    cluster.add("alice", "new", 0)
    cluster.decisions["alice", "new"] = Decision(0, Reason.WAITING_FOR_NODES, "Waiting: no room.")
    needs = {"millicores": 30, "memory": 384 * 2**20, GPU: 2}
    assert cluster.tenants()["alice"].jobs == (
        ("new", 0, "low", True, 100, needs, "WaitingForNodes", "Waiting: no room."),
    )


def test_the_namespaces_that_hold_or_queue_divide_the_cluster_by_weight(cluster):
    cluster.held["alice"] = Resources(gpus=4, pods=4)
    cluster.add("bob", "waits", 0)
    cluster.add("carol", "huge", reason=Reason.NEVER_FITS)
    tenants = cluster.tenants()
    assert {name: tenant.share for name, tenant in tenants.items()} == {
        "alice": 0.75,
        "bob": 0.25,
        "carol": 0.2,
    }
    assert (tenants["alice"].use, tenants["alice"].recent, tenants["alice"].held) == (0.5, 0.25, {GPU: 4})


def test_a_guarantee_is_shown_only_up_to_the_quota(cluster):
    assert cluster.tenants()["alice"].guaranteed == {GPU: 4, "amd.com/gpu": 2}


def test_a_queue_past_the_limit_loses_only_the_back_of_the_longest_namespace(cluster, monkeypatch):
    monkeypatch.setattr(queue_summary, "MAX_JOBS", 4)
    for position in range(9):
        cluster.add("alice", f"a{position}", position)
    cluster.add("bob", "b", 9, message="x" * 9999)
    assert (cluster.order("alice"), cluster.order("bob")) == ([("a0", 0), ("a1", 1), ("a2", 2)], [("b", 9)])
    assert cluster.tenants()["alice"].waiting == 9
    assert len(cluster.tenants()["bob"].jobs[0].message) == queue_summary.MAX_MESSAGE


async def test_the_file_is_written_for_a_change_and_as_a_sign_of_life_but_not_for_drift(cluster, tmp_path):
    async def publish(now):
        cluster.publisher.latest = cluster.publisher.summarize(now)
        await cluster.publisher.publish()
        return queue_summary.decode((tmp_path / queue_summary.FOLDER / queue_summary.FILE).read_bytes())

    assert (await publish(1000)).time == 1000
    cluster.recent["alice"] -= 0.0001
    assert (await publish(1001)).time == 1000
    cluster.add("alice", "new", 0)
    assert await publish(1002) == cluster.publisher.latest
    assert (await publish(1002 + queue_summary.REFRESH_SECONDS)).time == 1002 + queue_summary.REFRESH_SECONDS
