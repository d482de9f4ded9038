"""Where the real kube-scheduler puts jobs' pods, on 3 tainted nodes of 4 GPUs in two racks."""

import contextlib

import pytest

from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.sandboxes import Sandbox
from tests.controller.jobs import cluster_jobs, kubelet_statuses
from tests.controller.jobs.cluster_jobs import FOREVER, PATIENCE, gpus, submit
from tests.support.apis import MERGE
from tests.support.bare_nodes import bare_node
from tests.support.node_sandboxes import NodeSandbox, user_maker
from tests.support.people import Person
from tests.support.waiting import eventually

RACKS = {"sandbox-1": "left", "sandbox-2": "right", "sandbox-3": "left"}
TAINT = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}
PODS = "/api/v1/namespaces/default/pods"
CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"


@pytest.fixture(scope="module")
def farm(tmp_path_factory, kubernetes_version):
    root, nodes = tmp_path_factory.mktemp("gpu-farm"), NodeSettings(count=3, cpus=4, gpus=4)
    with Sandbox(root, nodes=nodes, kubernetes=kubernetes_version, report=print) as sandbox:
        if reason := sandbox.no_nodes_reason:
            pytest.skip(reason)
        admin, cluster = Person.of(sandbox, "admin"), Person.of(sandbox, "cluster")
        for name, rack in RACKS.items():
            patch = {"metadata": {"labels": {"example.com/rack": rack}}, "spec": {"taints": [TAINT]}}
            assert cluster.request("PATCH", f"/api/v1/nodes/{name}", patch, MERGE).status == 200
        sandbox.start("controller", "--topology-label=example.com/rack")
        new_user = user_maker(admin, tmp_path_factory.mktemp("gpu-people"))
        yield NodeSandbox(sandbox, admin, cluster, new_user, root / "no-audit-log")


@pytest.fixture
def user(farm):
    with cluster_jobs.visitor(farm) as person, cluster_jobs.quota(farm, person, 12):
        yield person


def nodes_of(run):
    run.shows(phase="Running")
    return [pod["spec"]["nodeName"] for pod in run.pods().values()]


def test_only_a_job_that_asks_for_a_gpu_runs_on_the_tainted_nodes(user):
    plain = submit(user, "plain", "true")
    submit(user, "gpu", "true", asks=gpus(1)).ends("Succeeded")
    plain.shows(
        message="Waiting: the nodes are kept for pods that ask for nvidia.com/gpu, and a trainer does not."
    )


def test_a_job_may_spell_out_the_toleration_of_its_own_gpu(user):
    submit(user, "copied", "true", asks=gpus(1), tolerations=[TAINT]).ends("Succeeded")


def test_four_small_jobs_fill_one_node_and_leave_two_for_whole_node_jobs(user):
    # Each asks for a quarter of a node's CPUs too, which makes kube-scheduler favour the empty nodes.
    small = [submit(user, f"small-{number}", FOREVER, asks=gpus(1) | {"cpu": 1}) for number in range(4)]
    assert len({node for run in small for node in nodes_of(run)}) == 1
    assert len(set(nodes_of(submit(user, "large", FOREVER, 2, asks=gpus(4))))) == 2


def test_the_pods_of_one_job_share_a_node_although_a_service_selects_them(user):
    assert len(set(nodes_of(submit(user, "four", FOREVER, 4, asks=gpus(1) | {"cpu": 1})))) == 1


def test_a_job_stays_in_one_rack_and_a_smaller_one_leaves_it_the_large_rack(user):
    assert nodes_of(submit(user, "small", FOREVER, 2, asks=gpus(2))) == ["sandbox-2"] * 2
    assert {RACKS[node] for node in nodes_of(submit(user, "wide", FOREVER, 2, asks=gpus(4)))} == {"left"}


def test_the_next_job_avoids_a_node_that_has_refused_a_pod(farm, user):
    def bound_node(run):
        return eventually(lambda: run.pods().get("trainer-0", {}).get("spec", {}).get("nodeName"), PATIENCE)

    room = {"cpu": "4", "memory": "4Gi"}
    with bare_node(farm, "broken", room | gpus("5"), {}), bare_node(farm, "sound", room | gpus("6"), {}):
        first = submit(user, "first", "true", asks=gpus(5))
        assert bound_node(first) == "broken"
        status = kubelet_statuses.refused("UnexpectedAdmissionError", "no healthy devices present")
        path = f"{first.pod_path('trainer-0')}/status"
        assert farm.cluster.request("PATCH", path, {"status": status}, MERGE).status == 200
        eventually(lambda: "PodLost" in first.events(), PATIENCE)
        first.change(kill=True)
        first.ends("Killed")
        assert bound_node(submit(user, "second", "true", asks=gpus(5))) == "sound"


@contextlib.contextmanager
def whole_nodes_held(farm, priority):
    """Another workload's pods take every GPU. Gives a function that counts those that are left."""
    cluster = farm.cluster

    def count_held():
        return sum(pod["status"]["phase"] == "Running" for pod in cluster.request("GET", PODS).json["items"])

    assert cluster.request("POST", CLASSES, {"metadata": {"name": "held"}, "value": priority}).status == 201
    container = {
        "name": "pause",
        "image": "pause",
        "command": ["sh", "-c", "trap exit TERM; sleep 600 & wait"],
        "resources": {"limits": gpus(4)},
    }
    try:
        for node in RACKS:
            spec = {"containers": [container], "nodeName": node, "priorityClassName": "held"}
            pod = {"metadata": {"name": node}, "spec": spec | {"restartPolicy": "Never"}}
            # Admission learns of a new PriorityClass a moment after it is stored.
            eventually(lambda pod=pod: cluster.request("POST", PODS, pod).status == 201)
        eventually(lambda: count_held() == len(RACKS), PATIENCE)
        yield count_held
    finally:
        cluster.request("DELETE", PODS)
        cluster.request("DELETE", f"{CLASSES}/held")
        eventually(lambda: not cluster.request("GET", PODS).json["items"], PATIENCE)


def test_a_job_preempts_a_pod_that_only_keeps_spare_room(farm, user):
    with whole_nodes_held(farm, priority=-10) as count_held:
        submit(user, "urgent", "true", asks=gpus(4)).ends("Succeeded")
        assert count_held() == 2


def test_a_job_waits_for_a_pod_of_its_own_priority(farm, user):
    with whole_nodes_held(farm, priority=0) as count_held:
        run = submit(user, "patient", "true", asks=gpus(4))
        run.shows(message="Waiting: a trainer needs 4 GPUs; the most on one of the nodes is 0.")
        assert count_held() == 3


def test_a_job_preempts_what_the_clusters_default_priority_outranks(farm, user):
    default = {"metadata": {"name": "usual"}, "value": 1000, "globalDefault": True}
    probe = {"metadata": {"name": "probe"}, "spec": {"containers": [{"name": "probe", "image": "probe"}]}}
    with whole_nodes_held(farm, priority=0) as count_held:
        assert farm.cluster.request("POST", CLASSES, default).status == 201
        try:
            eventually(
                lambda: farm.cluster.request("POST", f"{PODS}?dryRun=All", probe).json["spec"]["priority"]
            )
            submit(user, "usual", "true", asks=gpus(4)).ends("Succeeded")
        finally:
            farm.cluster.request("DELETE", f"{CLASSES}/usual")
        assert count_held() == 2
