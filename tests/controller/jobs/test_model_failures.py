"""What the controller does with the last words of the model zoo's runner."""

from dataclasses import replace
from pathlib import Path

import pytest

from paddle_controller.jobs.pod_state import Exit
from paddle_controller.jobs.state_machine import next_step
from paddle_core.job_status import Phase, Reason
from paddle_zoo.errors import RetryableError, ZooError, format_failure
from tests.controller.jobs.observed_jobs import exited_pod, make_spec, running


def status_after(error, policy, monkeypatch):
    """Trainer 1 meets the error, and trainer 0 is seen to crash of its loss a second earlier."""
    monkeypatch.setenv("PADDLE_CLOUD_ATTEMPT", "1")
    endings = [("Connection reset by peer", "00"), (format_failure(error, Path("/zoo")).strip(), "01")]
    pods = [
        replace(exited_pod(f"trainer-{rank}", 1), exit=Exit(1, "Error", f"2026-01-01T00:00:{second}", lines))
        for rank, (lines, second) in enumerate(endings)
    ]
    spec = make_spec(2, framework="pytorch", resizePolicy=policy, backoffLimit=5)
    return next_step(running(spec, *pods)).status


@pytest.mark.parametrize("policy", ["Restart", "Live", "Elastic"])
def test_a_fault_that_no_retry_would_mend_ends_the_job_with_its_cause(policy, monkeypatch):
    status = status_after(ZooError("m.py defines no feed"), policy, monkeypatch)
    assert (status.phase, status.reason, status.retries) == (Phase.FAILED, Reason.MODEL_FAILED, 0)
    assert status.message == "trainer-1: m.py defines no feed"


def test_any_other_fault_of_the_runner_is_retried(monkeypatch):
    assert status_after(RetryableError("a peer left"), "Restart", monkeypatch).phase == Phase.RESTARTING
