"""A job's next step: waiting, starting, ending, and any order of events."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_controller.jobs.pod_state import Exit
from paddle_controller.jobs.state_machine import FORCE_DELETE_SECONDS, is_schedulable, next_step
from paddle_controller.scheduler.model import Decision
from paddle_core.job_status import Attempt, Phase, Status
from tests.controller.jobs.observed_jobs import (
    NOW,
    admitted,
    exited_pod,
    make_spec,
    new_pod,
    released_pod,
    running,
    running_pod,
    waiting,
)

T0, T1, P0 = "trainer-0", "trainer-1", "pserver-0"
PLAIN, PS, TOLERANT = make_spec(), make_spec(1, 1), make_spec(backoffLimit=2)


def member_names(pods):
    return [str(getattr(pod, "member", pod)) for pod in pods]


@pytest.mark.parametrize(
    ("observed", "phase", "reason", "wanted"),
    [
        (waiting(), "Pending", "", True),
        (waiting(decision=Decision(0, "Queued", "Wait.")), "Pending", "Queued", True),
        (waiting(make_spec(suspend=True), decision=Decision(2)), "Suspended", "Suspended", False),
        (waiting(make_spec(suspend=True, kill=True)), "Killed", "Killed", False),
        (waiting(status=Status(Phase.SUSPENDED)), "Pending", "Resumed", False),
        (replace(waiting(), spec=None, validation_errors="bad"), "Failed", "Invalid", False),
        (waiting(deleting=True, decision=Decision(2)), "Killed", "Deleted", False),
        (waiting(limit_violations="too big", decision=Decision(2)), "Pending", "OverLimits", False),
        (waiting(status=Status(Phase.RESTARTING), limit_violations="too big"), "Restarting", "", True),
        (
            waiting(status=Status(Phase.RESTARTING, not_before=NOW + 1), decision=Decision(2)),
            "Restarting",
            "",
            False,
        ),
        (
            waiting(make_spec(kill=True), Status(Phase.SUCCEEDED), decision=Decision(2)),
            "Succeeded",
            "",
            False,
        ),
    ],
)
def test_a_job_that_is_not_let_in_gets_no_pod(observed, phase, reason, wanted):
    step = next_step(observed)
    assert (step.status.phase, step.status.reason, is_schedulable(observed)) == (phase, reason, wanted)
    assert (step.create, step.status.current) == ((), None)


@pytest.mark.parametrize("device", ["nvidia.com/gpu", "amd.com/gpu"])
def test_a_job_that_is_let_in_gets_all_of_its_pods_the_largest_first(device):
    spec = make_spec(2, 1, trainer={"resources": {"limits": {device: 1}}})
    step = next_step(waiting(spec, decision=Decision(2), run_limit_seconds=9))
    assert member_names(step.create) == [T0, T1, P0]
    assert (step.status.attempt, step.status.run_limit_seconds, step.status.current) == (
        1,
        9,
        Attempt(2, 1, NOW),
    )


@pytest.mark.parametrize("stale", [new_pod(T0, job_uid="earlier"), new_pod(T0, attempt=0)])
def test_a_pod_from_before_is_removed_before_its_name_is_used(stale):
    step = next_step(admitted(PLAIN, stale))
    assert (step.delete, member_names(step.create)) == ((stale,), [T1])


@pytest.mark.parametrize(
    ("pods", "released", "message"),
    [
        ((running_pod(P0), new_pod(T0)), [], "Starting: its 2 pods are not all running yet."),
        ((running_pod(P0), new_pod(T0, obstacle="has no node")), [], "Starting: trainer-0 has no node."),
        ((running_pod(P0), running_pod(T0)), [P0], "Starting: pserver-0 is not listening on port 7164."),
        ((released_pod(P0), running_pod(T0)), [T0], "Running 1 trainer and 1 pserver."),
    ],
)
def test_pservers_begin_when_all_pods_are_up_and_trainers_when_the_pservers_listen(pods, released, message):
    step = next_step(admitted(PS, *pods))
    assert (member_names(step.release), step.status.message) == (released, message)
    assert not released or step.peers == "j-pserver-0.j=10.0.0.1 j-trainer-0.j=10.0.0.1"


def test_a_slow_trainer_stops_waiting_for_the_name_of_one_that_has_finished():
    step = next_step(running(PLAIN, exited_pod(T0, 0), released_pod(T1)))
    assert (member_names(step.release), step.peers) == ([T1], "-")


@pytest.mark.parametrize(
    ("observed", "seconds", "phase", "reason"),
    [
        (admitted(PLAIN, running_pod(T0), new_pod(T1)), 60, "Pending", "NotBound"),
        (admitted(PLAIN, running_pod(T0), create_error="no"), 60, "Pending", "NotBound"),
        (admitted(PLAIN, running_pod(T0), new_pod(T1, node="n")), 1800, "Failed", "StartDeadlineExceeded"),
        (running(make_spec(1, activeDeadlineSeconds=9), released_pod(T0)), 9, "Failed", "DeadlineExceeded"),
        (
            running(make_spec(1), released_pod(T0), status={"run_limit_seconds": 9, "run_seconds": 4}),
            5,
            "Failed",
            "DeadlineExceeded",
        ),
    ],
)
def test_a_deadline_is_never_early_and_is_never_slept_through(observed, seconds, phase, reason):
    before = next_step(replace(observed, now=NOW + seconds + 0.5))
    assert before.status.current.ending is None
    assert NOW + seconds < before.wake_at <= NOW + seconds + 2
    ending = next_step(replace(observed, now=before.wake_at)).status.current.ending
    assert (ending.phase, ending.reason) == (phase, reason)


@pytest.mark.parametrize(
    ("observed", "phase", "message", "retries"),
    [
        (
            running(PS, released_pod(P0), exited_pod(T0, 0)),
            "Succeeded",
            "The trainer succeeded, after 0 s.",
            0,
        ),
        (running(PS, exited_pod(P0, 1), exited_pod(T0, 0)), "Succeeded", "The trainer succeeded", 0),
        (running(make_spec(1, kill=True), exited_pod(T0, 0)), "Succeeded", "The trainer succeeded", 0),
        (
            running(PLAIN, exited_pod(T0, 0), exited_pod(T1, 139)),
            "Failed",
            "trainer-1 exited with code 139 (SIGSEGV)",
            0,
        ),
        (
            running(PLAIN, exited_pod(T0, 1), exited_pod(T1, 2, time="2027-01-15T08:00:00.4")),
            "Failed",
            "trainer-1 exited with code 2",
            0,
        ),
        (
            running(PLAIN, exited_pod(T0, 1), exited_pod(T1, 137, "OOMKilled", "2027-01-15T08:00:00.9")),
            "Failed",
            "trainer-1 ran out of memory, and was killed at its limit of 1Gi",
            0,
        ),
        (
            running(make_spec(1), exited_pod(T0, 128, "StartError")),
            "Failed",
            "trainer-0 could not be started",
            0,
        ),
        (
            running(TOLERANT, exited_pod(T0, 1), exited_pod(T1, 1)),
            "Restarting",
            "Retry 1 of 2, because trainer-0",
            1,
        ),
        (
            running(TOLERANT, exited_pod(T0, 0), exited_pod(T1, 137, "Evicted")),
            "Restarting",
            "Retry 1 of 2",
            1,
        ),
        (
            running(TOLERANT, exited_pod(T0, 1), exited_pod(T1, 1), status={"retries": 2}),
            "Failed",
            "After 3",
            2,
        ),
        (running(TOLERANT, exited_pod(T0, 1)), "Restarting", "trainer-1 was deleted.", 0),
        (
            running(PLAIN, released_pod(T0), released_pod(T1, loss="was evicted")),
            "Restarting",
            "trainer-1 was evicted.",
            0,
        ),
        (admitted(PLAIN, running_pod(T0), new_pod(T1, loss="was refused")), "Pending", "Back to waiting", 0),
    ],
)
def test_an_attempt_ends_for_its_first_cause(observed, phase, message, retries):
    status = next_step(observed).status
    ending = status.current.ending if status.current else status
    assert (ending.phase, status.retries) == (phase, retries)
    assert ending.message.startswith(message)


def test_a_failure_waits_a_moment_for_news_of_an_earlier_one():
    observed = running(PLAIN, exited_pod(T0, 1), released_pod(T1))
    first = next_step(observed)
    assert (first.delete, first.status.current.ending) == ((), None)
    second = next_step(replace(observed, status=first.status, now=first.wake_at))
    assert (member_names(second.archive_logs), member_names(second.delete)) == ([T0, T1], [T1])


def test_a_trainer_that_succeeded_is_not_missed_when_its_pod_goes():
    status = next_step(running(PLAIN, exited_pod(T0, 0), released_pod(T1))).status
    assert next_step(waiting(PLAIN, status, pods=(exited_pod(T1, 0),))).status.phase == "Succeeded"


def test_a_pod_on_a_silent_node_is_removed_again_only_after_a_while():
    observed = running(make_spec(1, kill=True), released_pod(T0, deletion_time=NOW))
    assert (next_step(observed).delete, next_step(observed).wake_at) == ((), NOW + FORCE_DELETE_SECONDS)
    assert member_names(next_step(replace(observed, now=NOW + FORCE_DELETE_SECONDS)).delete) == [T0]


@pytest.mark.parametrize(
    ("ttl", "later", "expire"), [(None, 10**6, False), (5, 5, False), (5, 6, True), (0, 1, True)]
)
def test_a_finished_job_expires_after_its_time_to_live(ttl, later, expire):
    observed = waiting(
        make_spec(ttlSecondsAfterFinished=ttl), Status(Phase.FAILED, completion_time=NOW), now=NOW + later
    )
    assert next_step(observed).expire is expire


_HAPPENINGS = ["up"] * 6 + ["succeed", "crash", "vanish", "suspend", "resume", "resume", "wait", "interrupt"]


@given(st.lists(st.tuples(st.sampled_from(_HAPPENINGS), st.integers(0, 2)), min_size=20, max_size=80))
def test_in_any_order_of_events_no_pod_is_doubled_no_log_is_lost_and_an_end_is_final(happenings):
    observed, pods, kept = (
        waiting(make_spec(2, 1, backoffLimit=1, resizePolicy="Restart"), decision=Decision(2)),
        {},
        set(),
    )
    for what, index in [*happenings, *[("kill", 0)] * 4]:
        name = (T0, T1, P0)[index]
        pod = pods.get(name)
        if what == "up":
            for key, one in pods.items():
                pods[key] = (
                    one
                    if one.exit
                    else running_pod(key, attempt=one.attempt, peers=one.peers, listening=True)
                )
        elif what in ("succeed", "crash") and pod and pod.running and pod.peers:
            pods[name] = replace(pod, running=False, ended=True, exit=Exit(int(what == "crash")))
        elif what == "vanish":
            pods.pop(name, None)
        elif what in ("suspend", "resume", "kill"):
            observed = replace(
                observed, spec=replace(observed.spec, suspend=what == "suspend", kill=what == "kill")
            )
        before = observed.status
        observed = replace(
            observed, now=observed.now + (70 if what == "wait" else 1), pods=tuple(pods.values())
        )
        step = next_step(observed)
        kept |= {(one.name, one.attempt) for one in step.archive_logs}
        observed = replace(observed, status=step.status)
        assert not before.is_finished or (step.status, step.create) == (before, ())
        assert before.retries <= step.status.retries <= 1
        if what == "interrupt":  # The controller dies once it has written the status.
            continue
        for one in step.delete:
            assert not one.peers or (one.name, one.attempt) in kept
            del pods[str(one.member)]
        for member in member_names(step.create):
            assert member not in pods
            assert not step.status.current.start_time
            pods[member] = new_pod(member, attempt=step.status.attempt, created=observed.now)
        for one in step.release:
            pods[str(one.member)] = replace(one, peers=step.peers)
    assert observed.status.is_finished
    assert all(one.ended for one in pods.values())
