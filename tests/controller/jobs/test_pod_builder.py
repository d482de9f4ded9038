"""What a pod is given: its bounds and its volumes."""

from dataclasses import replace
from pathlib import Path

from paddle_controller.base.datasets import Dataset
from paddle_controller.base.pod_settings import PodSettings
from paddle_controller.base.settings import Settings, Volume
from paddle_controller.jobs import pod_builder
from paddle_controller.jobs.observed import Membership
from paddle_controller.jobs.pod_state import Member
from tests.controller.jobs.observed_jobs import make_spec

SETTINGS = Settings("dc", Path("/pfs"), Volume.read("nfs://server/x"), 10000, (), (), 60, 300)
T1, P1 = Member("trainer", 1), Member("pserver", 1)


def pod(job, member=T1):
    return pod_builder.build_pod(
        job, Membership(job.name, job.min_trainers, job.pservers), member, 1, SETTINGS
    )["spec"]


def test_a_pod_has_bounds_no_token_and_only_its_own_volumes():
    spec = pod(make_spec(trainer={"resources": {"requests": {"memory": "2Gi"}, "limits": {"memory": "8Gi"}}}))
    bounds = {"requests": {"cpu": "1", "memory": "2Gi"}, "limits": {"cpu": "1", "memory": "8Gi"}}
    assert spec["containers"][0]["resources"] == bounds
    assert spec["automountServiceAccountToken"] is False
    assert spec["volumes"][:3] == [
        {"name": "home", "persistentVolumeClaim": {"claimName": "paddle-home"}},
        {"name": "public", "persistentVolumeClaim": {"claimName": "paddle-public", "readOnly": True}},
        {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "8Gi"}},
    ]


def test_a_pserver_runs_the_trainers_line_unless_it_has_its_own():
    jobs = make_spec(1, 2), make_spec(1, 2, pserver={"entrypoint": "serve"})
    assert [pod(job, P1)["containers"][0]["command"][-1] for job in jobs] == ["python train.py", "serve"]


def build_with(job, member=T1, **settings):
    membership = Membership(job.name, job.min_trainers, job.pservers)
    return pod_builder.build_pod(job, membership, member, 1, replace(SETTINGS, **settings))


def test_only_a_job_that_is_not_fault_tolerant_asks_autoscalers_to_leave_its_pods():
    wanted = {
        "karpenter.sh/do-not-disrupt": "true",
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    }
    for member in (T1, P1):
        assert wanted.items() <= build_with(make_spec(2, 2), member)["metadata"]["annotations"].items()
    assert not wanted.keys() & build_with(make_spec(fault_tolerant=True))["metadata"]["annotations"].keys()


def test_the_runtime_class_of_a_device_goes_only_to_the_pods_that_ask_for_it():
    job = make_spec(2, 2, trainer={"resources": {"limits": {"nvidia.com/gpu": 1}}})
    pods = PodSettings({"nvidia.com/gpu": "nvidia"})
    classes = [build_with(job, member, pods=pods)["spec"].get("runtimeClassName") for member in (T1, P1)]
    assert classes == ["nvidia", None]


def test_a_dataset_on_the_shared_volumes_own_handle_is_still_read_only():
    shared, dataset = (Volume.read(f"csi://driver/{path}?handle=h") for path in ("paddle", "data/coco"))
    spec = build_with(make_spec(), volume=shared, datasets=(Dataset("coco", dataset),))["spec"]
    mount = {"name": "home", "mountPath": "/pfs/dc/datasets/coco", "subPath": "data/coco", "readOnly": True}
    assert mount in spec["containers"][0]["volumeMounts"]
