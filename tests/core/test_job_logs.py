"""Which logs an attempt should have."""

import pytest

from paddle_core import job_logs
from paddle_core.training_job import TrainingJob
from tests.support.jobs import job

TIME = "2026-01-31T12:00:00Z"
RAN = {"attempt": 1, "startTime": TIME, "minTrainers": 2, "sizes": [{"trainers": 2}]}


@pytest.mark.parametrize(
    ("status", "missing"),
    [
        (RAN, ["trainer-1", "pserver-0"]),
        ({"attempt": 1, "minTrainers": 2}, []),
        (RAN | {"current": {"trainers": 2}}, []),
        (RAN | {"current": {"startTime": TIME, "joining": [{"rank": 1}]}}, ["pserver-0"]),
        (RAN | {"sizes": [{"trainers": 1}]}, ["pserver-0"]),
        (RAN | {"attempt": 2, "sizes": [{"trainers": count} for count in (1, 0, 2)]}, ["pserver-0"]),
    ],
)
def test_only_a_worker_that_began_is_missed(status, missing):
    assert (
        job_logs.find_missing(TrainingJob.read(job("a", pserver={}, status=status)), 1, ["trainer-0"])
        == missing
    )


def test_a_log_that_begins_long_after_its_container_says_so():
    assert job_logs.late_start(30) == b""
    assert job_logs.late_start(3600).startswith(job_logs.NO_BEGINNING)
    assert b"60 minutes after the start" in job_logs.late_start(3600)
