"""A job's next step: waiting, starting, ending, and any order of events."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_controller.jobs.pod_state import Exit
from paddle_controller.jobs.state_machine import ABANDON_SECONDS, is_schedulable, next_step
from paddle_controller.scheduler.model import Decision
from paddle_core import job_status
from paddle_core.job_status import Attempt, Failure, Joiner, Phase, Reason, Status, Termination
from tests.controller.jobs.views import NOW, admitted, busy, exited, fresh, model, running, up, waiting

T0, T1, P0 = "trainer-0", "trainer-1", "pserver-0"
PLAIN, PS, TOLERANT = model(), model(1, 1), model(backoffLimit=2)


def who(pods):
    return [str(getattr(pod, "member", pod)) for pod in pods]


@pytest.mark.parametrize(
    ("observed", "phase", "reason", "wanted"),
    [
        (waiting(), "Pending", "", True),
        (waiting(decision=Decision(0, "Queued", "Wait.")), "Pending", "Queued", True),
        (waiting(model(suspend=True), decision=Decision(2)), "Suspended", "Suspended", False),
        (waiting(model(suspend=True, kill=True)), "Killed", "Killed", False),
        (waiting(status=Status(Phase.SUSPENDED)), "Pending", "Resumed", False),
        (waiting(job=None, faults="bad"), "Failed", "Invalid", False),
        (waiting(deleting=True, decision=Decision(2)), "Killed", "Deleted", False),
        (waiting(excesses="too big", decision=Decision(2)), "Pending", "OverLimits", False),
        (waiting(status=Status(Phase.RESTARTING), excesses="too big"), "Restarting", "", True),
        (
            waiting(status=Status(Phase.RESTARTING, not_before=NOW + 1), decision=Decision(2)),
            "Restarting",
            "",
            False,
        ),
        (waiting(model(kill=True), Status(Phase.SUCCEEDED), decision=Decision(2)), "Succeeded", "", False),
    ],
)
def test_a_job_that_is_not_let_in_gets_no_pod(observed, phase, reason, wanted):
    taken = next_step(observed)
    assert (taken.status.phase, taken.status.reason, is_schedulable(observed)) == (phase, reason, wanted)
    assert (taken.create, taken.status.current) == ((), None)


def test_a_job_that_is_let_in_gets_all_of_its_pods_the_largest_first():
    spec = model(2, 1, trainer={"resources": {"limits": {"nvidia.com/gpu": 1}}})
    taken = next_step(waiting(spec, decision=Decision(2), run_limit=9))
    assert who(taken.create) == [T0, T1, P0]
    assert (taken.status.attempt, taken.status.run_limit_seconds, taken.status.current) == (
        1,
        9,
        Attempt(2, 1, NOW),
    )


@pytest.mark.parametrize("stale", [fresh(T0, job_uid="earlier"), fresh(T0, attempt=0)])
def test_a_pod_from_before_is_removed_before_its_name_is_used(stale):
    taken = next_step(admitted(PLAIN, stale))
    assert (taken.remove, who(taken.create)) == ((stale,), [T1])


@pytest.mark.parametrize(
    ("pods", "released", "message"),
    [
        ((up(P0), fresh(T0)), [], "Starting: its 2 pods are not all running yet."),
        ((up(P0), fresh(T0, obstacle="has no node")), [], "Starting: trainer-0 has no node."),
        ((up(P0), up(T0)), [P0], "Starting: pserver-0 is not listening on port 7164."),
        ((busy(P0), up(T0)), [T0], "Running 1 trainer and 1 pserver."),
    ],
)
def test_pservers_begin_when_all_pods_are_up_and_trainers_when_the_pservers_listen(pods, released, message):
    taken = next_step(admitted(PS, *pods))
    assert (who(taken.release), taken.status.message) == (released, message)
    assert not released or taken.peers == "j-pserver-0.j=10.0.0.1 j-trainer-0.j=10.0.0.1"


def test_a_slow_trainer_stops_waiting_for_the_name_of_one_that_has_finished():
    taken = next_step(running(PLAIN, exited(T0, 0), busy(T1)))
    assert (who(taken.release), taken.peers) == ([T1], "-")


@pytest.mark.parametrize(
    ("observed", "seconds", "phase", "reason"),
    [
        (admitted(PLAIN, up(T0), fresh(T1)), 60, "Pending", "NotBound"),
        (admitted(PLAIN, up(T0), refusal="no"), 60, "Pending", "NotBound"),
        (admitted(PLAIN, up(T0), fresh(T1, node="n")), 1800, "Failed", "StartDeadlineExceeded"),
        (running(model(1, activeDeadlineSeconds=9), busy(T0)), 9, "Failed", "DeadlineExceeded"),
        (
            running(model(1), busy(T0), status={"run_limit_seconds": 9, "run_seconds": 4}),
            5,
            "Failed",
            "DeadlineExceeded",
        ),
    ],
)
def test_a_deadline_is_never_early_and_is_never_slept_through(observed, seconds, phase, reason):
    before = next_step(replace(observed, now=NOW + seconds + 0.5))
    assert before.status.current.ending is None
    assert NOW + seconds < before.wake <= NOW + seconds + 2
    over = next_step(replace(observed, now=before.wake)).status.current.ending
    assert (over.phase, over.reason) == (phase, reason)


@pytest.mark.parametrize(
    ("observed", "phase", "message", "retries"),
    [
        (running(PS, busy(P0), exited(T0, 0)), "Succeeded", "The trainer succeeded, after 0 s.", 0),
        (running(PS, exited(P0, 1), exited(T0, 0)), "Succeeded", "The trainer succeeded", 0),
        (running(model(1, kill=True), exited(T0, 0)), "Succeeded", "The trainer succeeded", 0),
        (
            running(PLAIN, exited(T0, 0), exited(T1, 139)),
            "Failed", "trainer-1 exited with code 139 (SIGSEGV)", 0,
        ),
        (
            running(PLAIN, exited(T0, 1), exited(T1, 2, time="2027-01-15T08:00:00.4")),
            "Failed", "trainer-1 exited with code 2", 0,
        ),
        (
            running(PLAIN, exited(T0, 1), exited(T1, 137, "OOMKilled", "2027-01-15T08:00:00.9")),
            "Failed", "trainer-1 ran out of memory, and was killed at its limit of 1Gi", 0,
        ),
        (running(model(1), exited(T0, 128, "StartError")), "Failed", "trainer-0 could not be started", 0),
        (running(TOLERANT, exited(T0, 1), exited(T1, 1)), "Restarting", "Retry 1 of 2, because trainer-0", 1),
        (running(TOLERANT, exited(T0, 0), exited(T1, 137, "Evicted")), "Restarting", "Retry 1 of 2", 1),
        (running(TOLERANT, exited(T0, 1), exited(T1, 1), status={"retries": 2}), "Failed", "After 3", 2),
        (running(TOLERANT, exited(T0, 1)), "Restarting", "trainer-1 was deleted.", 0),
        (running(PLAIN, busy(T0), busy(T1, lost="was evicted")), "Failed", "trainer-1 was evicted, and", 0),
        (admitted(PLAIN, up(T0), fresh(T1, lost="was refused")), "Pending", "Back to waiting", 0),
    ],
)  # fmt: skip
def test_an_attempt_ends_for_its_first_cause(observed, phase, message, retries):
    status = next_step(observed).status
    over = status.current.ending if status.current else status
    assert (over.phase, status.retries) == (phase, retries)
    assert over.message.startswith(message)


def test_a_failure_waits_a_moment_for_news_of_an_earlier_one():
    observed = running(PLAIN, exited(T0, 1), busy(T1))
    first = next_step(observed)
    assert (first.remove, first.status.current.ending) == ((), None)
    second = next_step(replace(observed, status=first.status, now=first.wake))
    assert (who(second.keep_logs), who(second.remove)) == ([T0, T1], [T1])


def test_a_trainer_that_succeeded_is_not_missed_when_its_pod_goes():
    status = next_step(running(PLAIN, exited(T0, 0), busy(T1))).status
    assert next_step(waiting(PLAIN, status, pods=(exited(T1, 0),))).status.phase == "Succeeded"


def test_a_pod_on_a_silent_node_is_removed_again_only_after_a_while():
    observed = running(model(1, kill=True), busy(T0, deadline=NOW))
    assert (next_step(observed).remove, next_step(observed).wake) == ((), NOW + ABANDON_SECONDS)
    assert who(next_step(replace(observed, now=NOW + ABANDON_SECONDS)).remove) == [T0]


@pytest.mark.parametrize(
    ("ttl", "later", "expire"), [(None, 10**6, False), (5, 5, False), (5, 6, True), (0, 1, True)]
)
def test_a_finished_job_expires_after_its_time_to_live(ttl, later, expire):
    observed = waiting(
        model(ttlSecondsAfterFinished=ttl), Status(Phase.FAILED, completion_time=NOW), now=NOW + later
    )
    assert next_step(observed).expire is expire


_HAPPENINGS = ["up"] * 6 + ["succeed", "crash", "vanish", "suspend", "resume", "resume", "wait", "interrupt"]


@given(st.lists(st.tuples(st.sampled_from(_HAPPENINGS), st.integers(0, 2)), min_size=20, max_size=80))
def test_in_any_order_of_events_no_pod_is_doubled_no_log_is_lost_and_an_end_is_final(happenings):
    observed, pods, kept = (
        waiting(model(2, 1, backoffLimit=1, resizePolicy="Restart"), decision=Decision(2)),
        {},
        set(),
    )
    for what, index in [*happenings, *[("kill", 0)] * 4]:
        name = (T0, T1, P0)[index]
        pod = pods.get(name)
        if what == "up":
            for key, one in pods.items():
                pods[key] = one if one.exit else up(key, attempt=one.attempt, peers=one.peers, listening=True)
        elif what in ("succeed", "crash") and pod and pod.running and pod.peers:
            pods[name] = replace(pod, running=False, ended=True, exit=Exit(int(what == "crash")))
        elif what == "vanish":
            pods.pop(name, None)
        elif what in ("suspend", "resume", "kill"):
            observed = replace(
                observed, job=replace(observed.job, suspend=what == "suspend", kill=what == "kill")
            )
        before = observed.status
        observed = replace(
            observed, now=observed.now + (70 if what == "wait" else 1), pods=tuple(pods.values())
        )
        taken = next_step(observed)
        kept |= {(one.name, one.attempt) for one in taken.keep_logs}
        observed = replace(observed, status=taken.status)
        assert not before.is_finished or (taken.status, taken.create) == (before, ())
        assert before.retries <= taken.status.retries <= 1
        if what == "interrupt":  # The controller dies once it has written the status.
            continue
        for one in taken.remove:
            assert not one.peers or (one.name, one.attempt) in kept
            del pods[str(one.member)]
        for member in who(taken.create):
            assert member not in pods
            assert not taken.status.current.start_time
            pods[member] = fresh(member, attempt=taken.status.attempt, created=observed.now)
        for one in taken.release:
            pods[str(one.member)] = replace(one, peers=taken.peers)
    assert observed.status.is_finished
    assert all(one.ended for one in pods.values())


_TIME, _COUNT, _TEXT = st.sampled_from([0, NOW]), st.integers(0, 3), st.text(max_size=3)
_PHASE, _REASON = st.sampled_from(Phase), st.sampled_from(Reason) | _TEXT.map(Reason)
_ENDING = st.none() | st.builds(Termination, _PHASE, _REASON, _TEXT, _COUNT, _COUNT)
_RANKS = st.lists(_COUNT).map(tuple)
_JOINING = st.lists(st.builds(Joiner, _COUNT, _TIME, _TEXT)).map(tuple)
_ATTEMPT = st.builds(Attempt, _COUNT, _COUNT, _TIME, _TIME, _RANKS, _TIME, _ENDING, _RANKS, _JOINING, _TIME)
_CURRENT = st.none() | _ATTEMPT.filter(lambda one: one.trainers)
_FAILURE = st.builds(Failure, _TEXT, _COUNT, _TEXT, _TEXT)
_STATUS = st.builds(
    Status, _PHASE, _REASON, _TEXT, _COUNT, _COUNT, _COUNT, _CURRENT,
    st.none() | _FAILURE, _TIME, _TIME, _COUNT, _COUNT, _TIME, _TIME, _TEXT, _COUNT, st.booleans(), _COUNT,
)  # fmt: skip


@given(_STATUS, _STATUS)
def test_a_status_reads_back_as_written_and_is_not_rewritten_later(earlier, status):
    item = {"metadata": {"generation": 1}}
    for one in (earlier, status):
        item["status"] = job_status.write(one, item, NOW)
    assert job_status.read(item) == status
    assert job_status.write(status, item, NOW + 99) == item["status"]
    true = {one["type"] for one in item["status"].get("conditions", []) if one["status"] == "True"}
    assert true == {status.phase, *["Finished"] * status.is_finished} - {"Pending"}
