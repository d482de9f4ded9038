"""Guarantees and priorities with real pods, on 2 nodes of 2 GPUs each."""

import json

import pytest

from paddle_core.job_status import parse_time
from tests.controller.jobs.cluster_jobs import GATED, PATIENCE, gpus, home, limits, submit
from tests.support.policies import limited
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

# On SIGTERM this waits for the file `may-save`, saves a checkpoint and exits with 0. With one, it succeeds.
RESUMES = """saved="$PADDLE_CLOUD_CHECKPOINT_DIR/$PADDLE_CLOUD_RANK"
if [ -e "$saved" ]; then echo "resumed from $(cat "$saved")"; exit 0; fi
trap 'until [ -e "$HOME/may-save" ]; do sleep 0.2; done; echo 41 >"$saved"; echo saved; exit 0' TERM
echo begun; while :; do sleep 0.2; done"""


@pytest.fixture(scope="module", autouse=True)
def _restores_controller(farm):
    yield
    farm.sandbox.start("controller")


def fill_the_cluster(user, **spec):
    run = submit(user, "borrower", RESUMES, 2, asks=gpus(2), **spec)
    run.begins()
    run.begins("trainer-1")
    return run


def test_a_guarantee_is_reclaimed_from_a_borrower_that_does_not_stop(farm, user, regular):
    shares = {regular.namespace: {"share": {"guaranteed": {"gpus": 2}}}}
    with limited(farm.admin, json.dumps({"format": 1, "namespaces": shares})):
        borrower = fill_the_cluster(user, preemptible=True, terminationGracePeriodSeconds=2)
        assert borrower.pods()["trainer-0"]["spec"]["terminationGracePeriodSeconds"] == 2
        owner = submit(regular, "owner", GATED, asks=gpus(2))
        owner.begins()
        status = borrower.shows(phase="Pending", preemptions=1, retries=None)
        # It was killed at the end of its own grace period, and not of the default 30 s.
        preempted = parse_time(status["lastPreemption"]["time"])
        assert parse_time(owner.status["admitTime"]) - preempted < 30
        assert "Preempted, because" in status["message"] and regular.namespace not in json.dumps(status)
        assert eventually(lambda: borrower.events().get("Preempted"), PATIENCE).startswith("Preempted")
        owner.go()
        borrower.begins(attempt=2)


def test_a_low_job_yields_to_a_high_one_and_resumes_although_the_controller_restarts(farm, user):
    farm.sandbox.start("controller", "--min-run-seconds=2")
    with limits(farm, user, job={"maxPriority": "high"}):
        low = fill_the_cluster(user, priority="low", fault_tolerant=False, terminationGracePeriodSeconds=120)
        high = submit(user, "urgent", GATED, asks=gpus(1), priority="high")
        low.shows(reason="Stopping", preemptions=1)
        farm.sandbox.start("controller", "--min-run-seconds=3")
        (home(user) / "may-save").touch()
        high.begins()
        low.shows(phase="Pending", attempt=1)
        assert "Preempted:  1 time, last in attempt 1." in user.paddlectl("describe", "borrower").stdout
        high.go()
        assert "resumed from 41" in user.paddlectl("logs", "-f", "borrower").stdout
        status = low.ends("Succeeded")
    assert (status["attempt"], status["preemptions"], status.get("retries")) == (2, 1, None)
