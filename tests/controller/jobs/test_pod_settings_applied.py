"""A RuntimeClass, labels, annotations and a dataset from the controller's settings, on pods that run."""

import contextlib

import pytest

from paddle_controller.base.pod_settings import NO_EVICTION_ANNOTATIONS
from tests.controller.jobs.cluster_jobs import PATIENCE, gpus, submit
from tests.support.apis import MERGE
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

CLASSES = "/apis/node.k8s.io/v1/runtimeclasses"
CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"
READ = "cat /pfs/main/datasets/digits/label; touch /pfs/main/datasets/digits/new || echo kept"


def start_controller(farm, url):
    farm.sandbox.start(
        "controller",
        "--runtime-class=nvidia.com/gpu=nvidia",
        "--pod-label=cost-center=ml",
        "--pod-annotation=example.com/note=two words",
        f"--dataset=digits={url}",
    )


@contextlib.contextmanager
def existing_claim(farm, folder):
    size, common = {"storage": "1Gi"}, {"accessModes": ["ReadOnlyMany"], "storageClassName": ""}
    volume = {"capacity": size, "hostPath": {"path": str(folder)}}
    claim = {"resources": {"requests": size}, "volumeName": "digits"}
    items = [
        {"apiVersion": "v1", "kind": kind, "metadata": {"name": "digits"}, "spec": common | spec}
        for kind, spec in (("PersistentVolume", volume), ("PersistentVolumeClaim", claim))
    ]
    objects, path = {"apiVersion": "v1", "kind": "List", "items": items}, f"{CLAIMS}/digits"
    farm.cluster.kubectl("create", "-ndefault", "-f-", input=objects)
    try:
        eventually(lambda: farm.cluster.request("GET", path).json["status"]["phase"] == "Bound", PATIENCE)
        yield
    finally:
        farm.cluster.kubectl("delete", "-ndefault", "--wait=false", "-f-", input=objects)


@pytest.fixture(scope="module", autouse=True)
def _settings(farm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    (folder / "label").write_text("seven\n")
    start_controller(farm, f"hostpath://{folder}")
    yield
    farm.sandbox.start("controller")


def test_a_job_gets_the_labels_and_annotations_and_reads_a_dataset_that_may_move(farm, user, tmp_path):
    run = submit(user, "reads", READ)
    run.ends("Succeeded")
    assert {"seven", "kept"} <= set(run.log().splitlines())
    pod = run.pods()["trainer-0"]
    assert pod["metadata"]["labels"]["cost-center"] == "ml"
    annotations = {"example.com/note": "two words", **NO_EVICTION_ANNOTATIONS}
    assert annotations.items() <= pod["metadata"]["annotations"].items()
    assert "runtimeClassName" not in pod["spec"]

    (tmp_path / "v2").mkdir()
    (tmp_path / "v2" / "label").write_text("eight\n")
    with existing_claim(farm, tmp_path):
        start_controller(farm, "claim://default/digits/v2")
        moved = submit(user, "reads-again", READ)
        moved.ends("Succeeded")
    assert {"eight", "kept"} <= set(moved.log().splitlines())


def test_the_scheduler_counts_with_the_selector_and_the_overhead_of_a_runtime_class(farm, user):
    missing = submit(user, "missing", "true", asks=gpus(1))
    eventually(lambda: 'RuntimeClass "nvidia" not found' in missing.status.get("message", ""), PATIENCE)
    missing.change(kill=True)
    missing.ends("Killed")
    node = farm.cluster.request("GET", "/api/v1/nodes").json["items"][-1]["metadata"]["name"]
    runtime_class = {
        "metadata": {"name": "nvidia"},
        "handler": "nvidia",
        "overhead": {"podFixed": {"cpu": "2"}},
        "scheduling": {"nodeSelector": {"kubernetes.io/hostname": node}},
    }
    assert farm.cluster.request("POST", CLASSES, runtime_class).status == 201
    try:
        # A restart makes sure that the controller has seen the class before it sees the job.
        farm.sandbox.start("controller", "--runtime-class=nvidia.com/gpu=nvidia")
        run = submit(user, "heavy", "true", 2, asks=gpus(1))
        assert "needs 4.02 CPUs" in run.shows(reason="NeverFits")["message"]
        lighter = {"overhead": {"podFixed": {"cpu": "1"}}}
        assert farm.cluster.request("PATCH", f"{CLASSES}/nvidia", lighter, MERGE).status == 200
        run.ends("Succeeded")
        # Its pserver gets no class, and so may use the other node, which alone has room for it.
        roomy = {"resources": {"requests": {"cpu": 3, "memory": "128Mi"}}}
        submit(user, "split", "true", 1, 1, asks=gpus(1), pserver=roomy).ends("Succeeded")
    finally:
        farm.cluster.request("DELETE", f"{CLASSES}/nvidia")
    placed = [(pod["spec"]["runtimeClassName"], pod["spec"]["nodeName"]) for pod in run.pods().values()]
    assert placed == [("nvidia", node)] * 2
