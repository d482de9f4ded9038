"""Which waiting job goes next: shares, priorities, service, guarantees and promotions."""

from collections import Counter

import pytest

from paddle_controller.scheduler import explanations
from paddle_controller.scheduler.model import HIGH, LOW, ElasticRange, Share
from tests.controller.scheduler.gpu_queue import HOUR, NOW, decide, gpus, guarantee, running, started, waiting


def backlog(namespace, waited=0, **fields):
    return [waiting(f"{namespace}/{number}", 1, waited, **fields) for number in range(10)]


@pytest.mark.parametrize(
    ("shares", "expected"),
    [
        ({}, {"a": 4, "b": 4}),
        ({"b": Share(weight=3)}, {"a": 2, "b": 6}),
        ({"a": Share(recent_use=0.5)}, {"a": 2, "b": 6}),
        ({"b": guarantee(7)}, {"a": 1, "b": 7}),
    ],
)
def test_namespaces_take_turns_however_old_and_urgent_one_backlog_is(shares, expected):
    decisions = decide(*backlog("a", HOUR, priority=HIGH), *backlog("b"), **shares)
    assert Counter(name[0] for name in started(decisions)) == expected


@pytest.mark.parametrize(
    ("older", "younger", "first"),
    [
        ({}, {}, "a/older"),
        ({}, {"priority": HIGH}, "a/younger"),
        ({"priority": LOW}, {}, "a/younger"),
        ({"run_seconds": HOUR}, {}, "a/older"),
        ({"run_seconds": HOUR, "preemptible": True}, {"preemptible": True}, "a/younger"),
    ],
)
def test_priority_and_then_age_or_service_order_a_namespace(older, younger, first):
    assert started(decide(waiting("a/older", 8, 10, **older), waiting("a/younger", 8, **younger))) == {first}


def test_positions_count_the_waiting_jobs_ahead_and_a_hopeless_job_is_last():
    jobs = waiting("a/huge", 9, 30), waiting("a/1", 8, 20), waiting("a/2", 8, 10), waiting("b/1", 8)
    assert decide(*jobs).positions == {("b", "1"): 0, ("a", "2"): 1, ("a", "huge"): 2}


@pytest.mark.parametrize(("preemptible", "count"), [(False, 2), (True, 8)])
def test_only_preemptible_jobs_borrow_an_idle_guarantee(preemptible, count):
    decisions = decide(*backlog("a", preemptible=preemptible), b=guarantee(6))
    assert len(started(decisions)) == count
    assert (decisions["a", "9"].message == explanations.KEPT_FOR_A_GUARANTEE.message) is not preemptible


def test_a_guarantee_above_the_quota_keeps_only_the_quota():
    assert len(started(decide(*backlog("a"), *backlog("c"), quota=5, b=guarantee(8)))) == 3


def test_guarantees_that_add_up_to_too_much_are_shared_by_their_owners():
    decisions = decide(*backlog("a"), *backlog("b"), *backlog("c", HOUR), a=guarantee(6), b=guarantee(6))
    assert Counter(name[0] for name in started(decisions)) == {"a": 4, "b": 4}


@pytest.mark.parametrize("preemptible", [False, True])
def test_only_a_preemptible_job_fills_the_gap_that_an_overdue_job_waits_for(preemptible):
    busy, small = running("a/busy", 4, preemptible=False), waiting("a/small", 1, preemptible=preemptible)
    assert bool(started(decide(busy, waiting("a/large", 8, HOUR), small))) is preemptible


def test_no_gap_is_filled_while_an_overdue_job_waits_only_for_a_minimum_run_time():
    jobs = (
        running("a/filler", 4, ran=60),
        waiting("a/large", 8, HOUR),
        waiting("a/small", 1, preemptible=True),
    )
    assert not started(decide(*jobs))


@pytest.mark.parametrize(("hours", "first"), [(71, "b/new"), (72, "a/old")])
def test_a_job_that_has_waited_for_days_is_promoted_past_weights_and_priorities(hours, first):
    jobs = waiting("a/old", 8, hours * HOUR, priority=LOW), waiting("a/new", 8), waiting("b/new", 8)
    assert started(decide(*jobs, a=Share(0.01, recent_use=0.1))) == {first}


def test_a_namespace_has_one_promoted_job_at_a_time():
    decisions = decide(*backlog("a", 100 * HOUR), *backlog("b"), a=Share(recent_use=1))
    assert Counter(name[0] for name in started(decisions)) == {"a": 1, "b": 7}


def test_a_cycle_is_asked_for_when_a_job_is_due_for_promotion():
    assert decide(running("a/busy", 8, preemptible=False), waiting("a/1", 1)).replan_at == NOW + 72 * HOUR
    assert decide(waiting("a/1", 1)).replan_at is None


@pytest.mark.parametrize(("share", "sizes"), [(Share(), [4, 4]), (Share(2), [3, 5]), (guarantee(7), [1, 7])])
def test_extra_trainers_follow_weights_and_guarantees(share, sizes):
    decisions = decide(waiting("a/1", 1, max_trainers=8), waiting("b/1", 1, max_trainers=8), b=share)
    assert [decisions[namespace, "1"].trainers for namespace in "ab"] == sizes


def test_a_borrower_does_not_take_extra_trainers_that_are_within_a_guarantee():
    owner = running("a/1", 1, elastic_range=ElasticRange(gpus(1), 1, 6, 6, ("n0",) * 5))
    decisions = decide(owner, waiting("b/1", 4, preemptible=True), a=guarantee(6))
    assert (decisions["a", "1"].trainers, decisions["b", "1"].trainers) == (6, 0)
