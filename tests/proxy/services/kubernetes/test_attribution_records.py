"""What the proxy records of a write, and the room that it needs."""

import random

from paddle_core import job_attribution
from paddle_core.job_attribution import Action
from paddle_core.training_job import TrainingJob
from paddle_proxy.base.identities import MAX_NAME
from paddle_proxy.services.kubernetes import attribution
from tests.support.jobs import job

ROOM = attribution.MAX_ANNOTATION_BYTES - attribution.RESERVED_BYTES


def change(old, user="bob", now=200, **fields):
    return attribution.record(old | {"spec": old["spec"] | fields}, old, user, now)


def submitted(**overrides):
    return attribution.record(job("a", **overrides), None, "alice", 100)


def with_note(size):
    return job("a", metadata={"annotations": {"n": "x" * (size - 1)}})


def test_a_kill_is_recorded_once_and_is_not_a_change():
    killed = change(change(submitted(), suspend=True), "carol", 300, kill=True)
    read = TrainingJob.read(change(killed, "dave", 400, kill=True))
    assert job_attribution.submitter(read) == "alice"
    assert job_attribution.last_change(read) == Action("bob", 200)
    assert job_attribution.kill(read) == Action("carol", 300)


def test_nobody_killed_a_job_that_ended_by_itself():
    ended = {"status": {"phase": "Succeeded"}}
    assert job_attribution.KILLED_BY not in change(submitted() | ended, kill=True)["metadata"]["annotations"]
    assert job_attribution.kill(TrainingJob.read(change(submitted(), kill=True) | ended)) is None


def test_whoever_changes_a_job_from_before_the_records_is_not_its_submitter():
    assert job_attribution.submitter(TrainingJob.read(change(job("a"), passes=2))) == ""


def test_the_submitted_spec_survives_any_series_of_changes():
    chance = random.Random(1)
    choices = {"passes": [None, 1, 2], "priority": [None, "low", "high"], "suspend": [None, True, False]}
    state = submitted(passes=2)
    wanted = state["spec"]
    for _ in range(200):
        field = chance.choice(list(choices))
        state = change(state, **{field: chance.choice(choices[field])})
        assert job_attribution.submitted_spec(state) == wanted


def test_the_largest_annotations_leave_room_for_the_longest_names():
    assert attribution.check_size(with_note(ROOM + 1), None)
    assert not attribution.check_size(with_note(ROOM), None)
    name = "n" * MAX_NAME
    killed = change(attribution.record(with_note(ROOM), None, name, 1), name, kill=True, suspend=True)
    assert job_attribution.kill(TrainingJob.read(killed)).user == name


def test_a_change_is_refused_if_the_submitted_value_could_not_be_kept():
    old = with_note(ROOM)
    (problem,) = attribution.check_size(old | {"spec": old["spec"] | {"passes": 2}}, old)
    assert "kept for a rerun" in problem.message


def test_a_job_that_was_stored_with_no_room_can_still_be_killed():
    old = with_note(attribution.MAX_ANNOTATION_BYTES)
    assert not attribution.check_size(old | {"spec": old["spec"] | {"kill": True}}, old)
    assert change(old, kill=True)["metadata"] == old["metadata"]
