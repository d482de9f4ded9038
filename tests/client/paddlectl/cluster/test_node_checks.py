"""What the doctor makes of nodes, devices, RuntimeClasses, autoscalers and the limits."""

import functools
from types import SimpleNamespace

import pytest

from paddle_core import limits
from paddle_core.settings_report import SettingsReport
from paddlectl.cluster import job_checks, node_checks
from paddlectl.cluster.job_checks import Placement
from paddlectl.cluster.node_facts import Node

GPU, AMD, MIG = "nvidia.com/gpu", "amd.com/gpu", "nvidia.com/mig-1g.10gb"
NOW = 2_000_000_000
NVIDIA = {"metadata": {"name": "nvidia"}, "handler": "nvidia"}


def node(
    resources=None, taints=(), name="n", labels=None, handlers=(), created="2020-01-01T00:00:00Z", **spec
):
    """A taint is KEY or KEY:EFFECT."""
    parts = (taint.partition(":") for taint in taints)
    spec["taints"] = [{"key": key, "effect": effect or "NoSchedule"} for key, _, effect in parts]
    status = {
        "conditions": [{"type": "Ready", "status": "True"}],
        "allocatable": {
            "cpu": "8",
            "memory": "32Gi",
            "pods": "110",
            "hugepages-2Mi": "0",
            **(resources or {}),
        },
        "runtimeHandlers": [{"name": handler} for handler in handlers],
    }
    metadata = {"name": name, "labels": labels or {}, "creationTimestamp": created}
    return Node.read({"metadata": metadata, "spec": spec, "status": status})


@functools.cache
def limited(text=""):
    return limits.parse(f"format: 1\n{text}")


def statuses(findings):
    return [finding.status for finding in findings]


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([node()], ["ok"]),
        ([], ["fail"]),
        ([node(), node(unschedulable=True)], ["warn", "ok"]),
        ([node(unschedulable=True)], ["warn", "fail"]),
        ([node(taints=["dedicated"])], ["warn"]),
        ([node(), node(taints=["node-role.kubernetes.io/control-plane"])], ["ok"]),
        ([node({GPU: "4"}, [GPU])], ["ok"]),
        ([node({AMD: "4"}, [AMD])], ["ok"]),
        ([node({GPU: "0", MIG: "7"}, [GPU])], ["ok"]),
        ([node({GPU: "4"}, ["sku:PreferNoSchedule"])], ["ok"]),
        ([node(), node({GPU: "4"}, [GPU, "sku"])], ["fail", "ok"]),
        ([node({GPU: "4"}, [f"{GPU}:NoExecute"])], ["fail"]),
        ([node({GPU: "4"}), node({GPU: "4"}, ["sku"])], ["warn", "ok"]),
        ([node(), node({GPU: "4"}, ["node.kubernetes.io/disk-pressure"])], ["warn", "ok"]),
    ],
)
def test_nodes_are_judged_by_the_taints_that_jobs_tolerate(nodes, expected):
    assert statuses(node_checks.judge_nodes(nodes, [])) == expected


def test_a_gpu_nodes_own_taint_is_named_until_the_limits_allow_it():
    nodes = [node({GPU: "4"}, ["example.com/sku"], name="big")]
    (found,) = node_checks.judge_nodes(nodes, [])
    assert "example.com/sku on the GPU nodes big" in found.message and "job.tolerations" in found.fix
    assert statuses(node_checks.judge_nodes(nodes, ["example.com/*"])) == ["ok"]


EC2 = {"node.kubernetes.io/instance-type": "g5.xlarge"}


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([node(labels={"nvidia.com/gpu.present": "true"})], ["fail"]),
        ([node(labels={"cloud.google.com/gke-accelerator": "nvidia-l4"})], ["fail"]),
        ([node(labels=EC2, providerID="aws:///a/i-1")], ["fail"]),
        ([node(taints=[GPU])], ["fail"]),
        ([node({GPU: "0"}), node({GPU: "8"})], ["warn"]),
        ([node()], []),
        ([node(labels=EC2, providerID="openstack:///1")], []),
        ([node({GPU: "0", MIG: "7"}, [GPU])], []),
        ([node(taints=[GPU], created="2033-05-18T03:30:00Z")], []),
    ],
)
def test_a_gpu_node_with_no_device_plugin_is_found(nodes, expected):
    assert statuses(node_checks.judge_plugins(nodes, NOW)) == expected


def test_a_device_that_no_job_may_ask_for_is_named():
    nodes = [node({GPU: "8", AMD: "8", "vpc.amazonaws.com/efa": "4", "vpc.amazonaws.com/pod-eni": "9"})]
    (found,) = node_checks.judge_unlisted(nodes, limited())
    assert "have amd.com/gpu, vpc.amazonaws.com/efa, which" in found.message and "job.resources" in found.fix
    listed_or_withheld = limited(
        "default: {quota: {resources: {vpc.amazonaws.com/efa: 0}}}\n"
        "namespaces: {vision: {job: {resources: {amd.com/gpu: 8}}}}"
    )
    assert not list(node_checks.judge_unlisted(nodes, listed_or_withheld))


@pytest.mark.parametrize(("autoscale", "status"), [(False, "warn"), (True, "ok")])
def test_a_listed_resource_that_no_node_has_is_a_warning_unless_nodes_may_come(autoscale, status):
    listed = limited("default: {job: {resources: {rdma/hca: 1, hugepages-2Mi: 1Gi, ephemeral-storage: 1Gi}}}")
    nodes = [node({"ephemeral-storage": "100Gi"})]
    survey = SimpleNamespace(nodes=nodes, job_nodes=nodes, limits=listed, settings=SettingsReport(autoscale))
    (found,) = node_checks.devices(survey)
    assert found.status == status and "hugepages-2Mi, rdma/hca" in found.message
    assert "ephemeral-storage" not in found.message


@pytest.mark.parametrize(
    ("classes", "nodes", "chosen", "expected", "fix"),
    [
        ([], [node({GPU: "1"})], {}, ["ok"], ""),
        ([NVIDIA], [node()], {}, ["ok"], ""),
        ([NVIDIA], [node({GPU: "1"})], {}, ["warn"], "nvidia.com/gpu=nvidia to PADDLE_RUNTIME_CLASS"),
        ([NVIDIA], [node({GPU: "1"}, handlers=["runc"])], {}, ["ok"], ""),
        ([NVIDIA], [node({GPU: "1"})], {"": "nvidia"}, ["ok"], ""),
        ([NVIDIA], [node({GPU: "1"}), node(handlers=["runc"])], {GPU: "nvidia"}, ["ok"], ""),
        ([NVIDIA], [node({GPU: "1"}), node(handlers=["runc"])], {"": "nvidia"}, ["warn"], "DEVICE=nvidia"),
        ([NVIDIA], [node({GPU: "1", MIG: "7"})], {GPU: "nvidia"}, ["ok", "warn"], f"add {MIG}=nvidia"),
        ([], [node()], {"": "nvidia"}, ["fail"], "PADDLE_RUNTIME_CLASS"),
    ],
)
def test_runtime_classes(classes, nodes, chosen, expected, fix):
    found = list(node_checks.judge_runtime(classes, nodes, SettingsReport(runtime_classes=chosen)))
    assert statuses(found) == expected and fix in found[-1].fix


@pytest.mark.parametrize(
    ("found", "autoscale", "status"),
    [([], False, "ok"), (["Karpenter"], False, "warn"), (["Karpenter"], True, "ok")],
)
def test_an_autoscaler_needs_the_setting(found, autoscale, status):
    finding = node_checks.judge_autoscaler(found, SettingsReport(autoscale=autoscale))
    assert finding.status == status and ("PADDLE_AUTOSCALE" in finding.fix) == (status == "warn")


@pytest.mark.parametrize(
    ("nodes", "label", "status"),
    [
        ([node(labels={"rack": "a"})], "rack", "ok"),
        ([node(labels={"rack": "a"}), node()], "rack", "warn"),
        ([node({GPU: "8"}, labels={"rack": "a"}), node()], "rack", "ok"),
        ([node({GPU: "8"}), node(labels={"rack": "a"})], "rack", "warn"),
    ],
)
def test_the_topology_label_must_be_on_the_nodes(nodes, label, status):
    finding = node_checks.judge_topology(nodes, label)
    assert finding.status == status and ("PADDLE_TOPOLOGY_LABEL" in finding.fix) == (status == "warn")


def test_the_default_image_is_a_warning_until_it_is_set():
    unset = node_checks.judge_image(limited())
    assert unset.status == "warn" and "job.defaultImage" in unset.fix
    assert node_checks.judge_image(limited("default: {job: {defaultImage: train:1}}")).status == "ok"


def test_a_default_image_that_a_namespace_does_not_allow_is_a_failure():
    text = "default: {job: {defaultImage: train:1}}\nnamespaces: {carol: {job: {images: ['ours/*']}}}"
    finding = node_checks.judge_image(limited(text))
    assert (finding.status, "under carol," in finding.message) == ("fail", True)


@pytest.mark.parametrize(
    ("nodes", "text", "placement"),
    [
        ([node()], "", Placement("", False, ())),
        ([node(), node({GPU: "1"}, [GPU])], "", Placement(GPU, False, ())),
        ([node({GPU: "4"}, [GPU])], "", Placement(GPU, True, ())),
        ([node({AMD: "4"})], "", Placement("", False, ())),
        ([node({AMD: "4"})], "default: {job: {resources: {amd.com/gpu: 1}}}", Placement(AMD, False, ())),
        ([node(taints=["ml"])], "", None),
        ([node(taints=["ml"])], "default: {job: {tolerations: [ml]}}", Placement("", False, ("ml",))),
        ([], "", None),
    ],
)
def test_the_doctors_jobs_get_onto_the_nodes_as_a_users_would(nodes, text, placement):
    assert job_checks.place(nodes, limited(text).default.job) == placement
