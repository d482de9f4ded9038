"""A job that has a chief ends when the chief does."""

import pytest

from paddle_controller.jobs.state_machine import next_step
from paddle_core.job_status import Phase
from tests.controller.jobs.observed_jobs import (
    NOW,
    admitted,
    exited_pod,
    make_spec,
    released_pod,
    running,
    running_pod,
)

MEMBERS = ("pserver-0", "trainer-0", "trainer-1", "trainer-2")


def step_after(framework, exits):
    pods = [exited_pod(name, exits[name]) if name in exits else released_pod(name) for name in MEMBERS]
    return next_step(running(make_spec(3, 1, framework=framework), *pods))


def test_the_chiefs_success_stops_the_others_and_keeps_their_logs():
    step = step_after("tensorflow-ps", {"trainer-0": 0})
    assert step.status.current.ending.phase == Phase.SUCCEEDED
    assert step.status.current.ending.message.startswith("The chief succeeded")
    assert sorted(str(pod.member) for pod in step.delete) == ["pserver-0", "trainer-1", "trainer-2"]
    assert len(step.archive_logs) == len(MEMBERS)


def test_a_worker_that_dies_with_its_finished_chief_does_not_fail_the_job():
    step = step_after("tensorflow-ps", {"trainer-0": 0, "trainer-1": 1})
    assert step.status.current.ending.phase == Phase.SUCCEEDED


@pytest.mark.parametrize(
    ("framework", "exits"),
    [("tensorflow-ps", {"trainer-1": 0, "trainer-2": 0}), ("tensorflow", {"trainer-0": 0})],
)
def test_no_other_trainers_success_ends_a_job(framework, exits):
    step = step_after(framework, exits)
    assert (step.status.phase, step.status.current.ending, step.delete) == (Phase.RUNNING, None, ())


def test_the_chiefs_failure_is_a_crash():
    assert step_after("tensorflow-ps", {"trainer-0": 1}).status.current.fail_time


@pytest.mark.parametrize(("framework", "advised"), [("tensorflow", True), ("tensorflow-ps", False)])
def test_a_job_that_needs_its_slow_pserver_is_not_told_to_drop_it(framework, advised):
    observed = admitted(make_spec(3, 1, framework=framework), *map(running_pod, MEMBERS), now=NOW + 20)
    message = next_step(observed).status.message
    assert "is not listening" in message
    assert ("-s 0" in message) == advised
