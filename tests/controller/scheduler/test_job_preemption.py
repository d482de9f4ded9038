"""Which running jobs are stopped for a waiting one, and which never are."""

import pytest

from paddle_controller.scheduler import explanations
from paddle_controller.scheduler.model import HIGH, LOW, ElasticRange, Share
from paddle_core.job_status import Reason
from tests.controller.scheduler.gpu_queue import (
    HOUR,
    NOW,
    decide,
    gpus,
    guarantee,
    preempted,
    running,
    started,
    stopping,
    waiting,
)


@pytest.mark.parametrize(
    ("ran", "job", "shares", "cause"),
    [
        (1, waiting("b/new", 4), {"b": guarantee(4)}, explanations.FOR_A_GUARANTEE),
        (HOUR, waiting("b/new", 4), {}, explanations.FOR_A_FAIR_SHARE),
        (HOUR, waiting("a/new", 4, priority=HIGH), {}, explanations.FOR_A_HIGHER_PRIORITY),
        (9 * HOUR, waiting("a/new", 4, preemptible=True), {}, explanations.FOR_LESS_SERVICE),
        (HOUR, waiting("a/new", 4, 2 * HOUR), {}, explanations.FOR_A_LONG_WAIT),
        (HOUR, waiting("b/new", 4, 72 * HOUR), {"b": Share(0.01)}, explanations.FOR_A_LONG_WAIT),
    ],
)
@pytest.mark.parametrize("preemptible", [True, False])
def test_a_job_yields_with_a_cause_if_it_is_preemptible(ran, job, shares, cause, preemptible):
    jobs = running("a/kept", 4, preemptible=False), running("a/victim", 4, ran, preemptible=preemptible)
    decisions = decide(*jobs, job, **shares)
    assert preempted(decisions) == ({"a/victim": cause} if preemptible else {})
    assert (decisions[job.key].reason == Reason.MAKING_ROOM) is preemptible


@pytest.mark.parametrize(
    ("job", "shares"),
    [
        pytest.param(waiting("a/new", 4, preemptible=True), {}, id="about as much service"),
        pytest.param(waiting("a/new", 1, priority=LOW), {}, id="a lower priority"),
        pytest.param(waiting("b/new", 8, priority=HIGH), {}, id="a priority in another namespace"),
        pytest.param(waiting("b/new", 4), {"b": Share(recent_use=0.5)}, id="much recent use"),
        pytest.param(waiting("b/new", 2, preemptible=True), {"a": guarantee(6)}, id="the victim's guarantee"),
    ],
)
def test_a_weak_claim_preempts_nothing(job, shares):
    assert not preempted(decide(running("a/1", 4), running("a/2", 4), job, **shares))


def test_a_job_has_its_minimum_run_time_and_a_cycle_is_asked_for_at_its_end():
    decisions = decide(running("a/1", 8, ran=100), waiting("a/2", 8, priority=HIGH))
    assert (preempted(decisions), decisions.replan_at) == ({}, NOW + 500)


def test_a_cycle_is_asked_for_when_a_job_will_have_had_much_more_service():
    assert decide(running("a/1", 8), waiting("a/2", 8, preemptible=True)).replan_at == NOW + 7 * HOUR


@pytest.mark.parametrize(("hours", "victims"), [(3, set()), (4, {"a/1"})])
def test_a_promoted_job_runs_for_hours(hours, victims):
    promoted = running("a/1", 8, hours * HOUR, waiting_since=NOW - 100 * HOUR)
    assert set(preempted(decide(promoted, waiting("a/2", 8, priority=HIGH)))) == victims


def test_a_job_whose_room_would_not_help_is_spared():
    jobs = [running("a/pinned", 6, preemptible=False), running("a/1", 2, priority=LOW)]
    jobs.append(running("a/2", 8, node="n1"))
    assert set(preempted(decide(*jobs, waiting("a/new", 8, priority=HIGH), nodes=2))) == {"a/2"}
    assert not preempted(decide(*jobs, waiting("a/new", 8, pods=2, priority=HIGH), nodes=2))


def test_extras_go_before_whole_jobs():
    elastic = running("a/elastic", 1, elastic_range=ElasticRange(gpus(1), 1, 4, 4, ("n0",) * 3))
    decisions = decide(elastic, running("a/1", 4), waiting("b/1", 3), b=guarantee(3))
    assert (preempted(decisions), decisions["a", "elastic"].trainers) == ({}, 1)


def test_quota_is_freed_only_in_the_jobs_own_namespace():
    jobs = running("a/1", 4), running("b/1", 4)
    assert set(preempted(decide(*jobs, waiting("a/2", 4, priority=HIGH), nodes=2, quota=4))) == {"a/1"}
    assert not preempted(decide(*jobs, waiting("a/2", 4, preemptible=True), quota=4, a=Share(100)))


def test_a_job_that_straddles_its_guarantee_yields_to_another_guarantee():
    decisions = decide(running("a/1", 8), waiting("b/1", 4), a=guarantee(4), b=guarantee(4))
    assert set(preempted(decisions)) == {"a/1"}


def test_freed_room_is_kept_for_the_job_that_it_was_freed_for():
    claimant = waiting("b/1", 4, is_making_room=True, preemptible=True)
    others, heavy = (running("a/2", 4), waiting("c/1", 4, preemptible=True)), Share(recent_use=1)
    decisions = decide(stopping("a/1", 4), claimant, others[0], b=heavy)
    assert (preempted(decisions), decisions["b", "1"].reason) == ({}, Reason.MAKING_ROOM)
    assert started(decide(claimant, waiting("a/1", 4, 10, preemptible=True), *others, b=heavy)) == {"b/1"}
