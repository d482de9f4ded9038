"""A job's status: its stored form, unknown values, the run time and the size history."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_core import job_status
from paddle_core.job_status import Attempt, Failure, Joiner, Phase, Preemption, Reason, Status, Termination


def record(changes):
    stored = []
    for now, trainers in changes:
        stored = job_status.append_size(stored, trainers, now)
    return [(job_status.parse_time(one["time"]), one["trainers"]) for one in stored]


def test_only_changes_are_recorded_and_time_never_runs_back():
    assert record([(1, 0), (2, 2), (3, 2), (9, 4), (8, 0)]) == [(2, 2), (9, 4), (9, 0)]


def test_a_full_record_keeps_its_ends_and_its_long_stretches():
    flicker = [(1000 + at, 1 + at % 2) for at in range(300)]
    kept = record([(1, 3), (2, 8), *flicker, (1300, 0)])
    assert (len(kept), kept[:2], kept[-1]) == (job_status.MAX_SIZES, [(1, 3), (2, 8)], (1300, 0))


def test_a_phase_and_a_reason_from_a_later_release_are_kept():
    manifest = {"metadata": {"generation": 1}, "status": {"phase": "Parked", "reason": "Preempted"}}
    status = job_status.read(manifest)
    assert (status.phase, status.reason, status.is_finished) == ("Parked", "Preempted", False)
    assert job_status.write(status, manifest, 1)["reason"] == "Preempted"


@pytest.mark.parametrize(
    ("current", "seconds"),
    [
        (None, 5),
        (Attempt(1, 0, 90), 5),
        (Attempt(1, 0, 90, start_time=100), 25),
        (Attempt(1, 0, 90, start_time=130), 5),
        (Attempt(1, 0, 90, start_time=100, ending=Termination(Phase.KILLED, Reason.KILLED, "")), 5),
    ],
)
def test_the_run_time_counts_each_attempt_once(current, seconds):
    assert Status(run_seconds=5, current=current).total_run_seconds(120.5) == seconds


NOW = 1_800_000_000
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
    st.none() | _FAILURE, _TIME, _TIME, _COUNT, _COUNT, _TIME, _TIME,
    st.sampled_from([(), ("a", "b")]), _TEXT, _TEXT,
    _COUNT, st.booleans(), _COUNT, _COUNT, st.none() | st.builds(Preemption, _COUNT, _TIME, st.just("why")),
    _TIME, st.booleans(),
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
