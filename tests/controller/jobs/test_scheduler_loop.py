"""Which jobs are let in, on 2 nodes of 2 GPUs each."""

import pytest

from tests.controller.jobs import cluster_jobs
from tests.controller.jobs.cluster_jobs import FOREVER, GATED, gpus, submit
from tests.support.apis import MERGE
from tests.support.waiting import eventually

# The module restarts the controller twice, to give it other options.
pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module", autouse=True)
def _impatient(farm):
    farm.sandbox.start("controller", "--bind-seconds=4", "--patience-seconds=0")
    yield
    farm.sandbox.start("controller")


def test_small_jobs_cannot_starve_a_large_one_and_one_that_never_fits_blocks_nobody(farm, user, regular):
    hopeless = submit(user, "a-hopeless", "true", asks=gpus(3))
    hopeless.shows(message="Waiting: a trainer needs 3 GPUs; the most on one of the nodes is 2.")
    first = submit(user, "first", GATED, asks=gpus(1))
    first.begins()
    large = submit(regular, "large", GATED, 4, asks=gpus(1))
    large.shows(message="Waiting: needs 4 GPUs; the nodes have 3 free.")
    # It needs no GPU, so it may pass. By its deadline the large job has waited for over a second.
    submit(user, "light", FOREVER, activeDeadlineSeconds=1).ends("Failed")
    small = submit(user, "small", "true", asks=gpus(1))
    small.shows(reason="Queued")
    assert (large.pods(), small.pods()) == ({}, {})
    first.go()
    large.shows(phase="Running", trainers=4)
    small.shows(reason="WaitingForNodes")
    large.go()
    small.ends("Succeeded")
    assert hopeless.status["reason"] == "NeverFits"


def test_selectors_and_tolerations_choose_the_node(farm, user):
    node = farm.cluster.request("GET", "/api/v1/nodes").json["items"][-1]["metadata"]["name"]

    def taint(taints):
        patch = {"spec": {"taints": taints}}
        assert farm.cluster.request("PATCH", f"/api/v1/nodes/{node}", patch, MERGE).status == 200

    taint([{"key": "reserved", "value": "us", "effect": "NoSchedule"}])
    try:
        with cluster_jobs.quota(
            farm, user, 1, nodeSelectors=["kubernetes.io/hostname=*"], tolerations=["reserved"]
        ):
            run = submit(user, "picky", "true", 2, nodeSelector={"kubernetes.io/hostname": node})
            run.shows(message="Waiting: its nodeSelector and tolerations match none of the 2 ready nodes.")
            run.change(tolerations=[{"key": "reserved", "value": "us"}])
            run.ends("Succeeded")
    finally:
        taint(None)
    assert [pod["spec"]["nodeName"] for pod in run.pods().values()] == [node, node]


def test_the_admins_run_limit_stops_new_jobs_but_not_one_that_ran_before_it(farm, user):
    before = submit(user, "before", FOREVER)
    before.begins()
    with cluster_jobs.quota(farm, user, 1, runSeconds=1):
        status = submit(user, "after", FOREVER).ends("Failed")
        assert status["message"] == "Stopped after running for 1 s, the admin's limit."
        assert before.status["reason"] == "Running"


@pytest.mark.parametrize("resource", ["pods", "services"])
def test_what_the_cluster_refuses_shows_in_the_status_until_it_relents(farm, user, resource):
    path = f"/api/v1/namespaces/{user.namespace}/resourcequotas"
    quota = {"metadata": {"name": "extra"}, "spec": {"hard": {resource: "0"}}}
    assert farm.cluster.request("POST", path, quota).status == 201
    eventually(lambda: farm.cluster.request("GET", f"{path}/extra").json["status"].get("used"))
    run = submit(user, "refused", "true", 2)
    eventually(lambda: "exceeded quota: extra" in run.status.get("message", ""))
    assert farm.cluster.request("DELETE", f"{path}/extra").status == 200
    run.ends("Succeeded")


def test_a_job_whose_pods_are_not_bound_in_time_goes_back_to_waiting(farm, user):
    farm.sandbox.stop("kube-scheduler")
    try:
        run = submit(user, "unbound", "true", 2)
        status = run.shows(phase="Pending", reason="NotBound")
        assert status["message"].startswith("Back to waiting, because for 4 s")
        assert "current" not in status
    finally:
        farm.sandbox.start("kube-scheduler")
    status = run.ends("Succeeded")
    assert status["attempt"] > 1
    assert "retries" not in status
