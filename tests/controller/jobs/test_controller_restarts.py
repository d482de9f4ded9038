"""The controller at rest, killed, and beside another."""

import itertools
import subprocess

import pytest

from paddle_sandbox.components import CONTROLLER
from paddle_sandbox.processes import tied_to_parent
from tests.controller.jobs import cluster_jobs
from tests.controller.jobs.cluster_jobs import FOREVER, gpus, home, submit
from tests.support.waiting import eventually

LEASE = "/apis/coordination.k8s.io/v1/namespaces/paddle-controller/leases/paddle-controller"
SIGN = 'echo "$PADDLE_CLOUD_ATTEMPT-$PADDLE_CLOUD_RANK" >>$PADDLE_JOB_NAME.ran'


def lease(farm):
    return farm.cluster.request("GET", LEASE).json["spec"]


def renewed(farm):
    before = lease(farm)["renewTime"]
    eventually(lambda: lease(farm)["renewTime"] != before)


@pytest.mark.heavy
def test_nothing_is_written_at_rest_even_by_a_restarted_controller(farm, user):
    running, done = submit(user, "running", FOREVER, 2, 1), submit(user, "done", "true")
    waiting, paused = (
        submit(user, "waiting", "true", asks=gpus(3)),
        submit(user, "paused", "true", suspend=True),
    )
    running.begins("trainer-1")
    done.ends("Succeeded")
    waiting.shows(reason="NeverFits")
    paused.shows(phase="Suspended")
    renewed(farm)
    audit = farm.api_audit()
    farm.sandbox.start("controller")
    renewed(farm)
    assert [one["requestURI"] for one in cluster_jobs.writes(audit) if user.name in one["requestURI"]] == []
    running.change(kill=True)
    eventually(lambda: cluster_jobs.writes(audit))


@pytest.mark.heavy
def test_a_controller_killed_at_many_moments_doubles_and_loses_no_pod(farm, user):
    audit, every = farm.api_audit(), []
    try:
        for number, count in enumerate(itertools.chain(range(1, 13), range(14, 30, 3))):
            since = farm.api_audit()
            # Each fails once, so that kills also fall among endings and restarts.
            line = f'{SIGN}; [ "$PADDLE_CLOUD_ATTEMPT" = 2 ]'
            every.append(submit(user, f"job-{number}", line, 1, 1, backoffLimit=1))
            eventually(
                lambda since=since, count=count: len(cluster_jobs.writes(since)) >= count,
                cluster_jobs.PATIENCE,
            )
            farm.sandbox.stop("controller", kill=True)
            farm.sandbox.start("controller")
    finally:
        farm.sandbox.start("controller")
    for run in every:
        assert run.ends("Succeeded")["retries"] == 1
        assert (home(user) / f"{run.name}.ran").read_text() == "1-0\n2-0\n"
        assert "listening" in run.kept("pserver-0", attempt=1)
        assert set(run.pods()) == {"trainer-0"}
    # A request whose client died may be audited as failed, though it took effect.
    made = cluster_jobs.pods_made(audit, user)
    assert len(made) > 2 * len(every)
    assert max(map(made.count, made)) == 2


@pytest.mark.heavy
def test_a_second_controller_waits_takes_over_after_a_crash_and_hands_back(farm, user, tmp_path):
    command = [*CONTROLLER.command(farm.sandbox.cluster), "--identity=second"]
    log = tmp_path / "second.log"
    with log.open("w") as file, subprocess.Popen(tied_to_parent(command), stderr=file) as second:
        try:
            eventually(lambda: "waiting for the lease" in log.read_text())
            run = submit(user, "steady", FOREVER, 2)
            run.begins()
            renewed(farm)
            assert "leading" not in log.read_text()
            pods = {pod["metadata"]["uid"] for pod in run.pods().values()}
            farm.sandbox.stop("controller", kill=True)
            submit(user, "next", "true").ends("Succeeded")
            assert lease(farm)["holderIdentity"] == "second"
            assert {pod["metadata"]["uid"] for pod in run.pods().values()} == pods
            second.terminate()
            assert second.wait(10) == 0
            assert not lease(farm).get("holderIdentity")
        finally:
            second.kill()
            farm.sandbox.start("controller")
