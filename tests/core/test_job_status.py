"""A job's status: unknown values, the run time and the size history."""

import pytest

from paddle_core import job_status
from paddle_core.job_status import Attempt, Phase, Reason, Status, Termination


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
