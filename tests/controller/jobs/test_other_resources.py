"""Other resources and the default image, from the admin's limits to the pod that the API server accepts."""

import contextlib
import csv
import json

import paddlecloud
from paddle_core import names
from tests.controller.jobs.cluster_jobs import FOREVER, PATIENCE, ClusterJob, limits, manifest, submit
from tests.support import console_clients
from tests.support.bare_nodes import bare_node
from tests.support.waiting import eventually

ASKED = {
    "amd.com/gpu": "2",
    "ephemeral-storage": "2Gi",
    "hugepages-2Mi": "4Mi",
    "nvidia.com/mig-1g.10gb": "1",
    "rdma/hca": "1",
}
LISTED = {"resources": ASKED}
# This is room for two pods that ask for all of that.
ROOM = dict.fromkeys(ASKED, "4") | {
    "cpu": "1",
    "memory": "4Gi",
    "ephemeral-storage": "4Gi",
    "hugepages-2Mi": "8Mi",
}


def remove_pods(farm, user):
    """Delete the user's jobs and then their pods, which no kubelet would finish."""
    farm.cluster.request("DELETE", names.jobs_path(user.namespace))
    pods = f"/api/v1/namespaces/{user.namespace}/pods"

    def is_gone():
        farm.cluster.request("DELETE", f"{pods}?gracePeriodSeconds=0")
        return not farm.cluster.request("GET", names.jobs_path(user.namespace)).json["items"]

    eventually(is_gone, PATIENCE)


def capped(user):
    """The caps on other resources that Kubernetes enforces."""
    quota = user.request("GET", f"/api/v1/namespaces/{user.namespace}/resourcequotas/paddle").json
    hard = {key.removeprefix("requests."): most for key, most in quota["status"].get("hard", {}).items()}
    return {name: hard[name] for name in ASKED if name in hard}


def rows(result):
    return [line.split() for line in result.stdout.splitlines()]


def test_listed_resources_reach_the_pod_the_quota_and_the_usage(farm, user, tmp_path):
    admin, file = farm.admin, tmp_path / "job.yaml"
    caps = {"amd.com/gpu": "3", "ephemeral-storage": "1Ti", "hugepages-2Mi": "1Gi"}
    with (
        limits(farm, user, job=LISTED, quota={"resources": caps}),
        bare_node(farm, "devices", ROOM, {}, taints=["amd.com/gpu"]),
        contextlib.ExitStack() as cleanup,
    ):
        cleanup.callback(remove_pods, farm, user)
        eventually(lambda: capped(user) == caps, PATIENCE)
        file.write_text(json.dumps(manifest("first", FOREVER)))
        user.paddlectl("submit", "-f", file, *(f"--resource={name}={most}" for name, most in ASKED.items()))
        first = ClusterJob(user, "first")
        eventually(lambda: first.pods().get("trainer-0", {}).get("spec", {}).get("nodeName"), PATIENCE)
        (container,) = first.pods()["trainer-0"]["spec"]["containers"]
        for part in ("requests", "limits"):
            assert ASKED.items() <= container["resources"][part].items()
        variables = {variable["name"]: variable.get("value") for variable in container["env"]}
        assert "NVIDIA_VISIBLE_DEVICES" not in variables and variables["PADDLE_INIT_USE_GPU"] == "1"
        assert "2 amd.com/gpu, 2Gi ephemeral-storage" in user.paddlectl("describe", "first").stdout

        with paddlecloud.Client(kubeconfig=user.kubeconfig) as client:
            client.submit(manifest=manifest("second", FOREVER), resources={"amd.com/gpu": 2})
        assert "amd.com/gpu" in ClusterJob(user, "second").shows(reason="WaitingForQuota")["message"]
        for row in (
            ["amd.com/gpu", "2", "3"],
            ["ephemeral-storage", "2Gi", "1Ti"],
            ["rdma/hca", "1", "no", "limit"],
        ):
            eventually(lambda row=row: row in rows(user.paddlectl("get", "quota")), PATIENCE)

        def report(*command):
            lines = admin.paddlectl("admin", *command, "-o", "csv").stdout.splitlines()
            return next((row for row in csv.DictReader(lines) if row["namespace"] == user.name), {})

        assert eventually(lambda: report("top"), PATIENCE)["ephemeral-storage"] == str(2 * 2**30)
        eventually(lambda: float(report("usage", "--from=2020-01-01").get("amd.com/gpu_hours", 0)), PATIENCE)
        spent = report("usage", "--from=2020-01-01")
        assert spent["amd.com/gpu_hours"] == spent["ephemeral-storage_gib_hours"]
        assert float(spent["gpu_hours"]) == 0
        assert "AMD.COM/GPU-HOURS" in admin.paddlectl("admin", "usage", "--from=2020-01-01").stdout
        assert "HUGEPAGES-2MI" in admin.paddlectl("admin", "top").stdout
        chief = console_clients.signed_in(admin, "admin")
        assert "2.0 GiB of 1.0 TiB" in chief.get("admin/usage").text
        assert "2.0 GiB of 1.0 TiB" in chief.get(f"quota?namespace={user.name}").text


def test_a_cap_of_zero_is_enforced_and_a_removed_cap_is_lifted(farm, user):
    with limits(farm, user, job=LISTED):
        change = ("admin", "quota", "set", user.name, "--resource")
        farm.admin.paddlectl(*change, "rdma/hca=0", "--resource", "amd.com/gpu=4")
        eventually(lambda: capped(user) == {"rdma/hca": "0", "amd.com/gpu": "4"}, PATIENCE)
        farm.admin.paddlectl(*change, "rdma/hca=default")
        eventually(lambda: capped(user) == {"amd.com/gpu": "4"}, PATIENCE)
    eventually(lambda: capped(user) == {}, PATIENCE)


def test_a_job_written_past_the_proxy_gets_no_unlisted_resource(farm, user):
    sneaked = manifest("sneaked", FOREVER, asks={"rdma/hca": 1})
    assert farm.cluster.request("POST", names.jobs_path(user.namespace), sneaked).status == 201
    run = ClusterJob(user, "sneaked")
    assert 'job.resources["rdma/hca"]' in run.shows(reason="OverLimits")["message"]
    assert not run.pods()


def test_a_job_keeps_its_default_image_until_it_is_suspended(farm, user):
    def images():
        return {pod["spec"]["containers"][0]["image"] for pod in run.pods().values()}

    probe = submit(user, "probe", "true", image=None, suspend=True)
    with limits(farm, user, job={"defaultImage": "train:1"}):
        # The probe shows that the controller has the new limits.
        probe.shows(image="train:1")
        run = submit(user, "plain", FOREVER, image=None, resizePolicy="Live")
        run.begins()
        assert "image" not in user.request("GET", run.path).json["spec"]
        with limits(farm, user, job={"defaultImage": "train:2"}):
            probe.shows(image="train:2")
            run.change(trainer={"min-instance": 2})
            run.begins("trainer-1")
            assert images() == {"train:1"}
            assert "train:1 (the default)" in user.paddlectl("describe", "plain").stdout
            surfer = console_clients.signed_in(farm.admin, user.name)
            assert "train:1 (the default)" in surfer.get(f"jobs/{user.name}/plain").text
            run.change(suspend=True)
            run.shows(phase="Suspended")
            run.change(suspend=False)
            run.begins(attempt=2)
            assert images() == {"train:2"}
