"""Which jobs get the homes that they name, and what becomes of one that loses a home."""

from dataclasses import replace

import pytest

from paddle_controller.jobs import mount_access
from paddle_controller.jobs.state_machine import is_schedulable, next_step
from paddle_core import limits, names
from paddle_core.job_status import Phase, Reason, Status
from tests.controller.jobs import cluster_jobs
from tests.controller.jobs.cluster_jobs import ClusterJob, home, manifest, submit
from tests.controller.jobs.observed_jobs import make_spec, released_pod, running, waiting

ALLOWED = replace(limits.parse("format: 1").default.job, mounts=("vision", "nobody"))
DENIAL = 'it mounts "vision"'


@pytest.mark.parametrize(
    ("owner", "cause"), [("bob", "does not list in job.mounts"), ("nobody", "no user or team has that name")]
)
def test_a_home_must_be_both_listed_and_a_tenants(owner, cause):
    has_home = {"vision", "bob"}.__contains__
    assert mount_access.find_denial(make_spec(mounts=["vision"]), ALLOWED, has_home) == ""
    assert cause in mount_access.find_denial(make_spec(mounts=["vision", owner]), ALLOWED, has_home)


@pytest.mark.parametrize("phase", [Phase.PENDING, Phase.RESTARTING])
def test_a_denied_job_gets_no_attempt_even_when_it_is_only_restarting(phase):
    assert is_schedulable(waiting(status=Status(phase)))
    denied = waiting(status=Status(phase), mount_denial=DENIAL)
    assert not is_schedulable(denied)
    assert next_step(denied).status.message == f"Waiting: {DENIAL}"


@pytest.mark.parametrize(("fault_tolerant", "phase"), [(None, Phase.PENDING), (False, Phase.FAILED)])
def test_a_running_job_is_stopped_and_waits_unless_it_must_not_run_twice(fault_tolerant, phase):
    pod = released_pod("trainer-0")
    step = next_step(running(make_spec(1, fault_tolerant=fault_tolerant), pod, mount_denial=DENIAL))
    ending = step.status.current.ending
    assert (ending.phase, ending.reason, step.delete, step.status.retries) == (
        phase,
        Reason.OVER_LIMITS,
        (pod,),
        0,
    )


def test_a_job_reads_another_home_only_while_the_admin_allows_it(farm, user, regular):
    owner = regular.namespace
    (home(regular) / "data.txt").write_text("cats\n")
    line = f"cd ../{owner}; cat data.txt; touch new; echo begun; sleep 600"
    with cluster_jobs.limits(farm, user, job={"mounts": [owner, "nobody"]}):
        reader = submit(user, "reader", line, mounts=[owner])
        reader.begins()
        assert "cats" in reader.log() and "Read-only file system" in reader.log()
        lost = submit(user, "lost", "true", mounts=["nobody"])
        assert "no user or team" in lost.shows(reason="OverLimits")["message"]
        claims = farm.cluster.request("GET", f"/api/v1/namespaces/{user.namespace}/persistentvolumeclaims")
        assert len(claims.json["items"]) == 3

    assert "job.mounts" in reader.shows(phase="Pending", reason="OverLimits")["message"]
    assert not reader.pods() and not (home(regular) / "new").exists()

    # The controller checks again what was written past the proxy.
    path, forged = names.jobs_path(user.namespace), manifest("forged", "true", mounts=[owner])
    assert user.request("POST", path, forged).status == 422
    assert farm.cluster.request("POST", path, forged).status == 201
    ClusterJob(user, "forged").shows(phase="Pending", reason="OverLimits")

    with cluster_jobs.limits(farm, user, job={"mounts": [owner]}):
        reader.begins(attempt=2)


def test_a_job_follows_its_homes_owner_from_being_added_to_being_removed(farm, user):
    team = f"{user.namespace}-data"
    with cluster_jobs.limits(farm, user, job={"mounts": [team]}):
        reader = submit(user, "reader", cluster_jobs.FOREVER, mounts=[team])
        reader.shows(reason="OverLimits")
        farm.admin.paddlectl("admin", "team", "add", team)
        reader.begins()
        farm.admin.paddlectl("admin", "team", "remove", team, "--yes")
        assert "no user or team" in reader.shows(phase="Pending", reason="OverLimits")["message"]
