"""The steps of a job that changes size or loses a trainer, and what it tells the scheduler meanwhile."""

import random
from dataclasses import replace

import pytest

from paddle_controller.jobs import log_archive, pod_builder, resize, scheduler_input
from paddle_controller.jobs.members import Member, Membership
from paddle_controller.jobs.pod_state import Exit
from paddle_controller.jobs.state_machine import next_step
from paddle_controller.scheduler.model import Decision
from paddle_core.job_status import Attempt, Joiner, Phase, Status
from tests.controller.jobs.test_pod_builder import SETTINGS
from tests.controller.jobs.views import NOW, busy, exited, fresh, model, up, waiting

KEY = "al", "j"
UP_TO_6 = {"max-instance": 6}
LIVE, RING = model(2, 1, trainer=UP_TO_6), model(2, trainer=UP_TO_6)
SYNC = model(2, 1, trainer=UP_TO_6, resizePolicy="Restart")
BRITTLE, BRITTLE_RING = (model(2, n, trainer=UP_TO_6, fault_tolerant=False) for n in (1, 0))
EVICTED = {"lost": "was evicted", "deadline": NOW + 30}


def four(job, order=0, attempt=None, now=NOW, **changed):
    """It runs 4 trainers. `t2=None` takes trainer-2's pod away, and `t2={...}` changes it."""
    pods = []
    for member in Membership("j", 4, job.pservers).members():
        if (fields := changed.get(f"{member.role[0]}{member.rank}", {})) is not None:
            pods.append(replace(busy(str(member), uid=str(member)), **fields))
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
        (four(LIVE, t1=EVICTED | {"stranded": True}), [0, 1, 2, 3], [1], [], 0, "Replacing trainer-1"),
        (four(LIVE, **SETTLED, t1=ended(1), t3=ended(1)), [0, 1, 2, 3], [1, 3], [], 1, "Retry 1 of 3"),
        (four(BRITTLE_RING, 6), [0, 1, 2, 3], [], [], 0, None),
        (four(RING, 2, t1=ended(0)), [0, 1, 2, 3], [], [], 0, None),
    ],
)
def test_a_job_goes_on_while_trainers_leave_and_join(observed, membership, removed, created, retries, event):
    taken = next_step(observed)
    after = replace(observed, status=taken.status, decision=None)
    assert (taken.status.phase, after.attempt.ending, taken.status.retries) == ("Running", None, retries)
    assert (ranks(after.membership.of("trainer")), ranks(taken.remove)) == (membership, removed)
    assert ranks(taken.create) == created
    assert [event in notice.message for notice in taken.notices] == [True] * bool(event)
    # A controller that was killed once it had written the status does the rest, and counts nothing twice.
    again = next_step(after)
    assert (again.status, again.notices) == (taken.status, ())
    assert (ranks(again.remove), again.create) == (removed, taken.create)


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
    assert (next_step(gone).create, next_step(gone).wake) == ((), NOW + 2)
    assert ranks(next_step(replace(gone, now=NOW + 2)).create) == [1]


def test_a_late_trainer_waits_only_for_names_that_stay():
    observed = four(LIVE, attempt={"joining": (Joiner(3, NOW),)}, t3={"peers": ""})
    assert (ranks(next_step(observed).release), next_step(observed).peers) == (
        [3],
        "j-pserver-0.j=10.0.0.1 j-trainer-0.j=10.0.0.1",
    )


def test_a_job_begins_without_waiting_for_its_extras():
    taken = next_step(four(LIVE, attempt={"start_time": 0}, t2=UNBOUND, t3=None))
    assert (taken.status.current.start_time, ranks(taken.create)) == (NOW, [3])


@pytest.mark.parametrize(
    ("observed", "grows", "shares"),
    [
        (four(LIVE), True, True),
        (four(LIVE, attempt={"held_until": NOW + 1}), False, True),
        (four(LIVE, attempt={"succeeded": (1,)}), False, True),
        (replace(four(LIVE), forbidden=True), False, True),
        (four(RING, now=NOW + 300), False, False),
        (four(RING, now=next_step(four(RING)).wake), True, True),
    ],
)
def test_the_planner_is_told_when_a_job_may_grow_or_give(observed, grows, shares):
    elastic_range = scheduler_input.build_admitted_job(KEY, observed).elastic_range
    assert (elastic_range.grows, elastic_range.shares) == (grows, shares)


def test_a_job_that_restarts_to_change_size_keeps_its_room_and_comes_back_no_larger():
    stopping = replace(four(RING, t0=None, t1=None), status=next_step(four(RING, 3)).status)
    admitted_job = scheduler_input.build_admitted_job(KEY, stopping)
    assert (len(admitted_job.bound), admitted_job.unbound[0][1], len(admitted_job.leaving)) == (1, 2, 1)
    assert (
        scheduler_input.build_pending_job(KEY, RING, next_step(replace(stopping, pods=())).status, 0).most
        == 3
    )


def test_a_job_whose_pods_found_no_nodes_tries_again_without_extras():
    stopping = next_step(four(RING, attempt={"start_time": 0}, now=NOW + 61, t3=UNBOUND)).status
    assert (
        scheduler_input.build_pending_job(KEY, RING, next_step(waiting(RING, stopping)).status, 0).most == 2
    )


@pytest.mark.parametrize(
    ("bounds", "granted", "limit", "expected"),
    [((2, 9), 2, 5, (2, 5)), ((8, 9), 2, 5, (5, 5)), ((8, 9), 8, 5, (8, 8)), ((1, 3), 8, 5, (1, 3))],
)
def test_bounds_stay_within_the_limit_but_a_granted_minimum_stands(bounds, granted, limit, expected):
    job = model(bounds[0], trainer={"max-instance": bounds[1]})
    found = resize.apply_limit(job, Status(Phase.RESTARTING, min_trainers=granted), limit)
    assert (found.min_trainers, found.max_trainers) == expected


@pytest.mark.parametrize(("spec", "tolerant"), [({}, True), ({"fault_tolerant": False}, False)])
def test_an_elastic_job_that_is_pinned_to_one_size_stays_tolerant(spec, tolerant):
    assert resize.apply_limit(model(4, **spec), next_step(four(RING)).status, 64).fault_tolerant is tolerant


@pytest.mark.parametrize(("job", "world"), [(LIVE, "6"), (SYNC, "4"), (RING, "4")])
def test_pods_know_a_count_above_every_rank_and_only_extras_have_low_priority(job, world):
    membership = four(job).membership
    specs = [pod_builder.pod(job, membership, member, 1, SETTINGS)["spec"] for member in membership.members()]
    assert [spec.get("priorityClassName") for spec in specs][-4:] == [None, None, *["paddle-extra"] * 2]
    for spec in specs:
        assert {"name": "PADDLE_TRAINERS_NUM", "value": world} in spec["containers"][0]["env"]
        assert [one["tolerationSeconds"] for one in spec["tolerations"]] == [10, 10]


async def test_each_pod_of_a_rank_keeps_one_log_and_the_latest_has_the_plain_name(tmp_path, monkeypatch):
    (tmp_path / "home/al").mkdir(parents=True)
    monkeypatch.setattr(log_archive, "ATTEMPT_BYTES", 300_000)
    for uid in "abc":
        pod = exited("trainer-1", 1, uid=uid, joined=uid != "a")
        for text in ("early", uid * 140_000):
            await log_archive.write(log_archive.LogFolder(tmp_path, "al", "logs", 2), pod, text.encode())
    kept = {path.name: path.read_text() for path in tmp_path.glob("home/al/logs/attempt-1/*.log")}
    assert {name: (text[-1], text.count(text[-1]) // 1000) for name, text in kept.items()} == {
        "trainer-1.1.log": ("a", 140),
        "trainer-1.2.log": ("b", 140),
        "trainer-1.log": ("c", 65),
    }


@pytest.mark.parametrize("seed", range(40))
def test_in_any_order_of_events_a_live_job_keeps_its_bounds_its_logs_and_its_first_attempt(seed):
    rng, job = random.Random(seed), model(2, 1, trainer=UP_TO_6, backoffLimit=1000)
    observed, kept, crashes = four(job), set(), 0
    pods = {pod.member: pod for pod in observed.pods}
    for tick in range(100):
        what = rng.choice(["order", "up", "up", "crash", "vanish", "evict", "die"]) if tick < 70 else "up"
        pod = pods.get(Member("trainer", rng.randint(1, 5)))
        if what == "up":
            pods = {m: one for m, one in pods.items() if not one.deadline}
            pods |= {m: up(str(m), uid=one.uid) for m, one in pods.items() if not one.node}
        elif what == "crash" and pod and pod.peers and pod.running:
            pods[pod.member], crashes = replace(pod, **ended(1)), crashes + 1
        elif what == "vanish" and pod:
            del pods[pod.member]
        elif what == "evict" and pod:
            pods[pod.member] = replace(pod, lost="was evicted", deadline=int(observed.now) + 30)
        decision = Decision(rng.randint(2, 6), "", "why") if what == "order" else None
        observed = replace(
            observed,
            now=observed.now + (1 if tick < 70 else 20),
            pods=tuple(pods.values()),
            decision=decision,
        )
        taken = next_step(observed)
        kept |= {one.uid for one in taken.keep_logs}
        observed = replace(observed, status=taken.status)
        assert (taken.status.phase, taken.status.attempt, observed.attempt.ending) == ("Running", 1, None)
        assert 2 <= observed.attempt.trainers <= 6
        assert taken.status.retries <= crashes
        if what == "die":
            continue
        for one in taken.remove:
            assert one.member.rank
            assert not one.peers or one.uid in kept
            pods[one.member] = replace(one, lost="was deleted", deadline=int(observed.now) + 30)
        for member in taken.create:
            assert member not in pods
            pods[member] = fresh(str(member), uid=f"{member}@{tick}", created=int(observed.now))
        for one in taken.release:
            pods[one.member] = replace(one, peers=taken.peers)
    assert sorted(pods) == sorted(observed.membership.members())
    assert all(pod.running and pod.peers for pod in pods.values())
    assert not observed.attempt.joining
