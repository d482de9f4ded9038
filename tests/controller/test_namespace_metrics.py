from dataclasses import replace
from types import SimpleNamespace

import pytest
from prometheus_client import REGISTRY

from paddle_controller import namespace_metrics
from paddle_core.compute_resources import GPU
from paddle_core.job_status import Attempt, Phase, Status
from paddle_core.queue_summary import Job, Summary, Tenant

IDLE = Tenant("id", 1, 0.5, 0, 0, {}, {})
RUNNING = Status(Phase.RUNNING, attempt=1, current=Attempt(1, 0, admit_time=130))


class Leader:
    """What the collector reads of a leading controller."""

    def __init__(self):
        self.cache, self.listeners, self.tenants = {}, [], {"ann": IDLE}

    def report(self):
        return namespace_metrics.report(self, lambda: Summary(1000, self.tenants))

    def store(self, status, uid="uid"):
        self.cache["ann", "job"] = SimpleNamespace(job=SimpleNamespace(uid=uid, created=100, status=status))
        for listener in self.listeners:
            listener(("ann", "job"))


@pytest.fixture
def leader():
    with (leader := Leader()).report():
        yield leader


def value(name, namespace="ann", **labels):
    return REGISTRY.get_sample_value(f"paddle_namespace_{name}", {"namespace": namespace, **labels})


def test_the_gauges_are_those_of_the_queue(leader):
    assert value("longest_wait_seconds") == value("gpus_held") == value("preemptions_total") == 0
    leader.tenants["ann"] = Tenant("id", 1, 0.5, 0.25, 0.125, {GPU: 8}, {GPU: 2}, waiting=3, oldest=400)
    expected = {"gpus_held": 2, "gpus_guaranteed": 8, "waiting_jobs": 3, "longest_wait_seconds": 600}
    expected |= {"share_ratio": 0.5, "use_ratio": 0.25, "recent_use_ratio": 0.125}
    assert {name: value(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("needs", "ahead", "reason", "count"),
    [
        ({GPU: 6, "millicores": 1000}, 0, "WaitingForNodes", 1),
        ({GPU: 7}, 0, "WaitingForNodes", 0),
        ({"millicores": 1000}, 0, "WaitingForNodes", 0),
        ({GPU: 1}, 0, "WaitingForQuota", 0),
        ({GPU: 1}, None, "OverStorageQuota", 0),
    ],
)
def test_only_a_job_that_the_guarantee_should_start_is_within_it(leader, needs, ahead, reason, count):
    job = Job("job", ahead, "normal", False, 0, needs, reason, "")
    leader.tenants["ann"] = replace(IDLE, guaranteed={GPU: 8}, held={GPU: 2}, jobs=(job,))
    assert value("waiting_jobs_within_guarantee") == count


def test_each_wait_and_preemption_counts_once_and_a_restart_is_no_wait(leader):
    queued_again = Status(attempt=1, preemptions=1, waiting_since=200)
    resumed = replace(RUNNING, attempt=2, preemptions=1, current=Attempt(1, 0, admit_time=900))
    restarting = replace(resumed, phase=Phase.RESTARTING, current=None)
    stopping, restarted = replace(RUNNING, preemptions=1), replace(resumed, attempt=3)
    for status in (Status(), RUNNING, RUNNING, stopping, queued_again, resumed, restarting, restarted):
        leader.store(status)
    assert (value("preemptions_total"), value("wait_seconds_count"), value("wait_seconds_sum")) == (1, 2, 730)
    assert [value("wait_seconds_bucket", le=le) for le in ("10.0", "60.0", "600.0", "3600.0")] == [0, 1, 1, 2]


def test_a_new_job_of_an_old_name_is_counted_from_its_own_start(leader):
    leader.store(replace(RUNNING, preemptions=2))
    leader.store(replace(RUNNING, preemptions=1), uid="another")
    assert value("preemptions_total") == 3


def test_a_leader_counts_only_its_own_term_and_reports_nothing_after_it():
    (leader := Leader()).store(replace(RUNNING, preemptions=4))
    with leader.report():
        leader.store(replace(RUNNING, preemptions=5))
        assert (value("preemptions_total"), value("wait_seconds_count")) == (1, 0)
    assert value("preemptions_total") is None


def test_the_series_go_with_the_account_and_its_successor_starts_from_zero(leader):
    leader.store(replace(RUNNING, preemptions=1))
    assert value("preemptions_total") == 1
    leader.tenants["ann"] = replace(IDLE, account="successor")
    assert value("preemptions_total") == 0
    leader.tenants.clear()
    assert value("preemptions_total") is value("gpus_held") is None


def test_idle_namespaces_are_the_first_to_be_left_out(leader, monkeypatch):
    monkeypatch.setattr(namespace_metrics, "MAX_NAMESPACES", 2)
    leader.tenants |= {"waits": replace(IDLE, waiting=1), "ran": replace(IDLE, recent=0.1)}
    assert [value("waiting_jobs", name) for name in ("ann", "waits", "ran")] == [None, 1, 0]
    assert REGISTRY.get_sample_value("paddle_controller_omitted_namespaces") == 1
