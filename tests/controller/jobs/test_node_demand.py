"""With --autoscale, on 2 nodes of 2 GPUs each. The tests stand in for the autoscaler, and add the nodes."""

import contextlib
import json

import pytest

from paddle_controller.jobs import placeholder_pods
from paddle_core import names
from tests.controller.jobs import cluster_jobs
from tests.controller.jobs.cluster_jobs import FOREVER, PATIENCE, gpus, submit
from tests.support.bare_nodes import bare_node
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

GPU = "nvidia.com/gpu"
PLACEHOLDERS = f"/api/v1/namespaces/{placeholder_pods.NAMESPACE}/pods"
ASKED = "Asked the cluster's autoscaler for nodes."


@pytest.fixture(scope="module", autouse=True)
def _autoscale(farm):
    farm.sandbox.start("controller", "--autoscale")
    yield
    farm.sandbox.start("controller")


def triggers_scale_up(pod):
    """Whether the cluster autoscaler and Karpenter would add a node for the pod, by their own rules."""
    conditions = [
        (one["type"], one["status"], one.get("reason")) for one in pod["status"].get("conditions", ())
    ]
    has_node = pod["spec"].get("nodeName") or pod["status"].get("nominatedNodeName")
    is_unschedulable = ("PodScheduled", "False", "Unschedulable") in conditions
    return is_unschedulable and not has_node and pod["spec"]["priority"] >= -10


@pytest.fixture
def shows(farm, user):
    """Waits until the user's demand is one pod for each of these names of jobs, and returns the pods."""
    path = f"{PLACEHOLDERS}?labelSelector={placeholder_pods.TENANT_LABEL}%3D{user.namespace}"

    def check(jobs):
        pods = farm.cluster.request("GET", path).json["items"]
        assert tuple(pod["metadata"]["labels"][names.PLACEHOLDER_LABEL] for pod in pods) == jobs
        assert all(map(triggers_scale_up, pods))
        return [pods]

    return lambda *jobs: eventually(lambda: check(jobs), PATIENCE)[0]


def kill_on_bare_nodes(farm, run):
    """No kubelet ends the pods, so this does once the controller has told them to stop."""
    run.change(kill=True)
    eventually(lambda: all("deletionTimestamp" in pod["metadata"] for pod in run.pods().values()), PATIENCE)
    for member in run.pods():
        farm.cluster.request("DELETE", f"{run.pod_path(member)}?gracePeriodSeconds=0")
    run.ends("Killed")


def says(run, words):
    eventually(lambda: words in run.status.get("message", ""), PATIENCE)


def test_a_job_gets_nodes_from_a_pool_at_zero_and_then_withdraws_its_demand(farm, user, shows):
    room, pool = {"cpu": "4", "memory": "8Gi", GPU: "4"}, {"pool": "large"}
    with cluster_jobs.quota(farm, user, 8, nodeSelectors=["pool=*"]), contextlib.ExitStack() as nodes:
        run = submit(user, "big", FOREVER, 2, 1, asks=gpus(4), nodeSelector=pool)
        pods = shows("big", "big", "big")
        says(run, ASKED)
        assert (run.status["reason"], run.pods()) == ("WaitingForNodes", {})
        assert [pod["spec"]["nodeSelector"] for pod in pods] == [pool] * 3
        asked = [pod["spec"]["containers"][0]["resources"]["requests"].get(GPU) for pod in pods]
        tolerates = [GPU in [one["key"] for one in pod["spec"]["tolerations"]] for pod in pods]
        assert (asked, tolerates) == ([None, "4", "4"], [False, True, True])
        used = {row["resource"]: row["used"] for row in json.loads(user.paddlectl("quota", "-ojson").stdout)}
        assert (used["GPUs"], used["workers"]) == (0, 0)

        # Until the whole minimum fits, the first node stays free for a job that does fit.
        nodes.enter_context(bare_node(farm, "new-1", room, pool, [GPU]))
        with cluster_jobs.visitor(farm) as other:
            small = submit(other, "small", FOREVER, asks=gpus(4))
            eventually(lambda: small.pods().get("trainer-0", {}).get("spec", {}).get("nodeName"), PATIENCE)
            assert shows("big", "big", "big") == pods
            kill_on_bare_nodes(farm, small)

        nodes.enter_context(bare_node(farm, "new-2", room, pool))

        def bound():
            placed = {member: pod["spec"].get("nodeName") for member, pod in run.pods().items()}
            assert placed.get("pserver-0") == "new-2"
            return {placed.get("trainer-0"), placed.get("trainer-1")} == {"new-1", "new-2"}

        eventually(bound, PATIENCE)
        shows()
        kill_on_bare_nodes(farm, run)


def test_waiting_jobs_show_no_more_than_the_quota_and_each_withdraws_when_it_goes(farm, user, shows):
    with cluster_jobs.quota(farm, user, 7):
        submit(user, "running", FOREVER, asks=gpus(1)).shows(phase="Running")
        a, b, c, d = (submit(user, name, "true", asks=gpus(3)) for name in "abcd")
        submit(user, "over-quota", "true", asks=gpus(8)).shows(reason="NeverFits")
        shows("a", "b")
        assert ASKED not in eventually(lambda: c.status.get("message"))
        a.change(suspend=True)
        shows("b", "c")
        b.change(kill=True)
        shows("c", "d")
        assert user.request("DELETE", c.path).status == 200
        shows("d")
        d.change(trainer={"min-instance": 2})
        shows("d", "d")
        with cluster_jobs.quota(farm, user, 2):
            shows()


def test_a_running_job_whose_minimum_is_raised_asks_for_the_trainers_that_it_lacks(farm, user, shows):
    run = submit(user, "grows", FOREVER, 2, asks=gpus(2), fault_tolerant=True)
    run.shows(phase="Running")
    run.change(trainer={"min-instance": 3})
    shows("grows")
    run.change(trainer={"min-instance": 2})
    shows()


def test_demand_outlasts_a_restart_and_goes_when_the_setting_is_turned_off(farm, user, shows):
    stays, goes = (submit(user, name, "true", asks=gpus(3)) for name in ("stays", "goes"))
    _, pod = shows("goes", "stays")
    farm.sandbox.stop("controller", kill=True)
    try:
        assert user.request("DELETE", goes.path).status == 200
        farm.sandbox.start("controller", "--autoscale")
        assert shows("stays") == [pod]
        assert farm.cluster.request("DELETE", f"{PLACEHOLDERS}/{pod['metadata']['name']}").status == 200
        shows("stays")
        farm.sandbox.start("controller")
        shows()
        assert ASKED not in stays.shows(reason="NeverFits")["message"]
    finally:
        farm.sandbox.start("controller", "--autoscale")


def test_a_job_says_so_when_the_cluster_refuses_its_placeholders(farm, user, shows):
    path = f"/api/v1/namespaces/{placeholder_pods.NAMESPACE}/resourcequotas"
    quota = {"metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}}
    assert farm.cluster.request("POST", path, quota).status == 201
    try:
        eventually(lambda: farm.cluster.request("GET", f"{path}/none").json["status"].get("used"))
        run = submit(user, "refused", "true", asks=gpus(3))
        says(run, "exceeded quota: none")
        assert ASKED not in run.status["message"]
    finally:
        farm.cluster.request("DELETE", f"{path}/none")
    shows("refused")
    says(run, ASKED)
