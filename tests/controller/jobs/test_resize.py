"""The steps of a job that changes size or loses a trainer, and what it tells the scheduler meanwhile."""

import random
from dataclasses import replace

import pytest

from paddle_controller.jobs import pod_builder, resize, scheduler_input
from paddle_controller.jobs.observed import Membership
from paddle_controller.jobs.pod_state import Exit, Member
from paddle_controller.jobs.state_machine import next_step
from paddle_controller.scheduler.model import Decision
from paddle_core.job_status import Attempt, Joiner, Phase, Status
from tests.controller.jobs.observed_jobs import (
    NOW,
    make_spec,
    new_pod,
    released_pod,
    running_pod,
    waiting,
)
from tests.controller.jobs.test_pod_builder import SETTINGS

KEY = "al", "j"
UP_TO_6 = {"max-instance": 6}
LIVE, RING = make_spec(2, 1, trainer=UP_TO_6), make_spec(2, trainer=UP_TO_6)
SYNC = make_spec(2, 1, trainer=UP_TO_6, resizePolicy="Restart")
BRITTLE, BRITTLE_RING = (make_spec(2, n, trainer=UP_TO_6, fault_tolerant=False) for n in (1, 0))
EVICTED = {"loss": "was evicted", "deletion_time": NOW + 30}


def four(job, order=0, attempt=None, now=NOW, **changed):
    """It runs 4 trainers. `t2=None` takes trainer-2's pod away, and `t2={...}` changes it."""
    pods = []
    for member in Membership("j", 4, job.pservers).members():
        if (fields := changed.get(f"{member.role[0]}{member.rank}", {})) is not None:
            pods.append(replace(released_pod(str(member), uid=str(member)), **fields))
    current = replace(Attempt(4, job.pservers, NOW, NOW), **attempt or {})
    decision = Decision(order, "", "of this") if order else None
    return waiting(
        job, Status(Phase.RUNNING, attempt=1, current=current), pods=tuple(pods), decision=decision, now=now
    )


def ended(code):
    return {"running": False, "ended": True, "exit": Exit(code, "Error")}


def ranks(pods):
    return sorted(getattr(pod, "member", pod).rank for pod in pods)


SETTLED = {"attempt": {"fail_time": NOW - 9}}
UNBOUND = {"node": "", "running": False, "peers": ""}


@pytest.mark.parametrize(
    ("observed", "membership", "removed", "created", "retries", "event"),
    [
        (four(LIVE, 6), [0, 1, 2, 3, 4, 5], [], [4, 5], 0, "Going from 4 to 6 trainers, because of this."),
        (four(LIVE, 2), [0, 1], [2, 3], [], 0, "Going from 4 to 2 trainers"),
        (four(LIVE, 1), [0, 1], [2, 3], [], 0, "Going from 4 to 2 trainers"),
        (four(BRITTLE, 3), [0, 1, 2], [3], [], 0, "Going from 4 to 3"),
        (four(LIVE, 3, t2=UNBOUND), [0, 1, 3], [2], [], 0, "Going from 4 to 3"),
        (four(LIVE, 6, t1=ended(0)), [0, 1, 2, 3], [], [], 0, None),
        (four(LIVE, 3, t3=ended(0)), [0, 1, 3], [2], [], 0, "Going from 4 to 3"),
        (four(LIVE, t1=ended(0), t3=UNBOUND), [0, 1, 2], [3], [], 0, "had not begun when another"),
        (four(LIVE, now=NOW + 61, t3=UNBOUND), [0, 1, 2], [3], [], 0, "trainer-3 did not start in time"),
        (four(LIVE, t2=EVICTED), [0, 1, 3], [], [], 0, "because trainer-2 was evicted"),
        (four(BRITTLE, t2=EVICTED | {"preempted": True}), [0, 1, 3], [], [], 0, "Going from 4 to 3"),
        (four(LIVE, 4, {"trainers": 3, "vacant": (2,)}, t2=None), [0, 1, 2, 3], [], [2], 0, "from 3 to 4"),
        (four(LIVE, t1=None), [0, 1, 2, 3], [], [1], 0, "Replacing trainer-1, which was deleted."),
        (four(LIVE, t1=EVICTED), [0, 1, 2, 3], [], [], 0, "Replacing trainer-1"),
        (
            four(LIVE, t1=EVICTED | {"node_unreachable": True}),
            [0, 1, 2, 3],
            [1],
            [],
            0,
            "Replacing trainer-1",
        ),
        (four(LIVE, **SETTLED, t1=ended(1), t3=ended(1)), [0, 1, 2, 3], [1, 3], [], 1, "Retry 1 of 3"),
        (four(BRITTLE_RING, 6), [0, 1, 2, 3], [], [], 0, None),
        (four(RING, 2, t1=ended(0)), [0, 1, 2, 3], [], [], 0, None),
    ],
)
def test_a_job_goes_on_while_trainers_leave_and_join(observed, membership, removed, created, retries, event):
    step = next_step(observed)
    after = replace(observed, status=step.status, decision=None)
    assert (step.status.phase, after.attempt.ending, step.status.retries) == ("Running", None, retries)
    assert (ranks(after.membership.with_role("trainer")), ranks(step.delete)) == (membership, removed)
    assert ranks(step.create) == created
    assert [event in job_event.message for job_event in step.events] == [True] * bool(event)
    # A controller that was killed once it had written the status does the rest, and counts nothing twice.
    again = next_step(after)
    assert (again.status, again.events) == (step.status, ())
    assert (ranks(again.delete), again.create) == (removed, step.create)


@pytest.mark.parametrize(
    ("observed", "phase", "reason", "retries"),
    [
        (four(RING, 6), "Restarting", "Resizing", 0),
        (four(SYNC, 2), "Restarting", "Resizing", 0),
        (four(SYNC, t3=None), "Restarting", "PodLost", 0),
        (four(LIVE, t0=EVICTED), "Restarting", "PodLost", 0),
        (four(LIVE, p0=None, t1=ended(1)), "Restarting", "PodLost", 0),
        (four(LIVE, **SETTLED, t0=ended(1), t1=ended(1)), "Restarting", "PodFailed", 1),
        (four(LIVE, **SETTLED, p0=ended(1)), "Restarting", "PodFailed", 1),
        (four(BRITTLE, t3=EVICTED), "Failed", "PodLost", 0),
        (four(BRITTLE, **SETTLED, t3=ended(1)), "Failed", "PodFailed", 0),
    ],
)
def test_other_changes_end_the_attempt(observed, phase, reason, retries):
    status = next_step(observed).status
    assert (status.current.ending.phase, status.current.ending.reason) == (phase, reason)
    assert status.retries == retries


def test_a_crashed_trainer_is_made_again_only_after_its_back_off():
    first = next_step(four(LIVE, **SETTLED, t1=ended(1)))
    gone = replace(four(LIVE, t1=None), status=first.status)
    assert (next_step(gone).create, next_step(gone).wake_at) == ((), NOW + 2)
    assert ranks(next_step(replace(gone, now=NOW + 2)).create) == [1]


def test_a_late_trainer_waits_only_for_names_that_stay():
    observed = four(LIVE, attempt={"joining": (Joiner(3, NOW),)}, t3={"peers": ""})
    assert (ranks(next_step(observed).release), next_step(observed).peers) == (
        [3],
        "j-pserver-0.j=10.0.0.1 j-trainer-0.j=10.0.0.1",
    )


def test_a_job_begins_without_waiting_for_its_extras():
    step = next_step(four(LIVE, attempt={"start_time": 0}, t2=UNBOUND, t3=None))
    assert (step.status.current.start_time, ranks(step.create)) == (NOW, [3])


@pytest.mark.parametrize(
    ("observed", "grows", "shares"),
    [
        (four(LIVE), True, True),
        (four(LIVE, attempt={"held_until": NOW + 1}), False, True),
        (four(LIVE, attempt={"succeeded": (1,)}), False, True),
        (replace(four(LIVE), pods_forbidden=True), False, True),
        (four(RING, now=NOW + 300), False, False),
        (four(RING, now=next_step(four(RING)).wake_at), True, True),
    ],
)
def test_the_scheduler_is_told_when_a_job_may_grow_or_give(observed, grows, shares):
    elastic_range = scheduler_input.build_admitted_job(KEY, observed).elastic_range
    assert (elastic_range.may_grow, elastic_range.may_donate) == (grows, shares)


def test_a_job_that_restarts_to_change_size_keeps_its_room_and_comes_back_no_larger():
    stopping = replace(four(RING, t0=None, t1=None), status=next_step(four(RING, 3)).status)
    admitted_job = scheduler_input.build_admitted_job(KEY, stopping)
    assert (len(admitted_job.bound), admitted_job.unbound[0][1], len(admitted_job.terminating)) == (1, 2, 1)
    assert (
        scheduler_input.build_pending_job(
            KEY, RING, next_step(replace(stopping, pods=())).status, 0
        ).max_trainers
        == 3
    )


def test_a_job_whose_pods_found_no_nodes_tries_again_without_extras():
    stopping = next_step(four(RING, attempt={"start_time": 0}, now=NOW + 61, t3=UNBOUND)).status
    assert (
        scheduler_input.build_pending_job(
            KEY, RING, next_step(waiting(RING, stopping)).status, 0
        ).max_trainers
        == 2
    )


@pytest.mark.parametrize(
    ("bounds", "granted", "limit", "expected"),
    [((2, 9), 2, 5, (2, 5)), ((8, 9), 2, 5, (5, 5)), ((8, 9), 8, 5, (8, 8)), ((1, 3), 8, 5, (1, 3))],
)
def test_bounds_stay_within_the_limit_but_a_granted_minimum_stands(bounds, granted, limit, expected):
    job = make_spec(bounds[0], trainer={"max-instance": bounds[1]})
    found = resize.apply_limit(job, Status(Phase.RESTARTING, min_trainers=granted), limit)
    assert (found.min_trainers, found.max_trainers) == expected


@pytest.mark.parametrize(("spec", "tolerant"), [({}, True), ({"fault_tolerant": False}, False)])
def test_an_elastic_job_that_is_pinned_to_one_size_stays_tolerant(spec, tolerant):
    assert (
        resize.apply_limit(make_spec(4, **spec), next_step(four(RING)).status, 64).fault_tolerant is tolerant
    )


@pytest.mark.parametrize(("job", "world"), [(LIVE, "6"), (SYNC, "4"), (RING, "4")])
def test_pods_know_a_count_above_every_rank_and_only_extras_have_low_priority(job, world):
    membership = four(job).membership
    specs = [
        pod_builder.build_pod(job, membership, member, 1, SETTINGS)["spec"] for member in membership.members()
    ]
    assert [spec.get("priorityClassName") for spec in specs][-4:] == [None, None, *["paddle-extra"] * 2]
    for spec in specs:
        assert {"name": "PADDLE_TRAINERS_NUM", "value": world} in spec["containers"][0]["env"]
        assert [one["tolerationSeconds"] for one in spec["tolerations"]] == [10, 10]


@pytest.mark.parametrize("seed", range(40))
def test_in_any_order_of_events_a_live_job_keeps_its_bounds_its_logs_and_its_first_attempt(seed):
    rng, job = random.Random(seed), make_spec(2, 1, trainer=UP_TO_6, backoffLimit=1000)
    observed, kept, crashes = four(job), set(), 0
    pods = {pod.member: pod for pod in observed.pods}
    for tick in range(100):
        what = rng.choice(["order", "up", "up", "crash", "vanish", "evict", "die"]) if tick < 70 else "up"
        pod = pods.get(Member("trainer", rng.randint(1, 5)))
        if what == "up":
            pods = {m: one for m, one in pods.items() if not one.deletion_time}
            pods |= {m: running_pod(str(m), uid=one.uid) for m, one in pods.items() if not one.node}
        elif what == "crash" and pod and pod.peers and pod.running:
            pods[pod.member], crashes = replace(pod, **ended(1)), crashes + 1
        elif what == "vanish" and pod:
            del pods[pod.member]
        elif what == "evict" and pod:
            pods[pod.member] = replace(pod, loss="was evicted", deletion_time=int(observed.now) + 30)
        decision = Decision(rng.randint(2, 6), "", "why") if what == "order" else None
        observed = replace(
            observed,
            now=observed.now + (1 if tick < 70 else 20),
            pods=tuple(pods.values()),
            decision=decision,
        )
        step = next_step(observed)
        kept |= {one.uid for one in step.archive_logs}
        observed = replace(observed, status=step.status)
        assert (step.status.phase, step.status.attempt, observed.attempt.ending) == ("Running", 1, None)
        assert 2 <= observed.attempt.trainers <= 6
        assert step.status.retries <= crashes
        if what == "die":
            continue
        for one in step.delete:
            assert one.member.rank
            assert not one.peers or one.uid in kept
            pods[one.member] = replace(one, loss="was deleted", deletion_time=int(observed.now) + 30)
        for member in step.create:
            assert member not in pods
            pods[member] = new_pod(str(member), uid=f"{member}@{tick}", created=int(observed.now))
        for one in step.release:
            pods[one.member] = replace(one, peers=step.peers)
    assert sorted(pods) == sorted(observed.membership.members())
    assert all(pod.running and pod.peers for pod in pods.values())
    assert not observed.attempt.joining
