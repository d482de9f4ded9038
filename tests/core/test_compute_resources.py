"""Resource lists that hold more than CPUs, memory and NVIDIA's GPUs."""

import pytest

from paddle_core import compute_resources
from paddle_core.compute_resources import Amounts

GI = 2**30


def test_a_nodes_allocatable_is_read_whole_without_its_pods_and_zeros():
    allocatable = {
        "cpu": "7910m",
        "memory": "1Gi",
        "pods": "110",
        "nvidia.com/gpu": "4",
        "rdma/hca": "1k",
        "hugepages-1Gi": "0",
        "hugepages-2Mi": "1Gi",
        "ephemeral-storage": "76224326324",
        "attachable-volumes-aws-ebs": "25",
    }
    assert Amounts.read(allocatable).others == (
        ("attachable-volumes-aws-ebs", 25),
        ("ephemeral-storage", 76224326324),
        ("hugepages-2Mi", GI),
        ("rdma/hca", 1000),
    )


def test_other_resources_fall_back_on_the_default_one_by_one():
    default = Amounts(others=(("a.io/x", 1), ("b.io/x", 2), ("c.io/x", 3)))
    assert Amounts.read({"a.io/x": 5, "b.io/x": 0}, default).others == (("a.io/x", 5), ("c.io/x", 3))


def test_other_resources_are_written_and_summed():
    first = Amounts.read({"rdma/hca": 1024, "ephemeral-storage": "1Gi"})
    second = Amounts.read({"amd.com/gpu": 2, "rdma/hca": 1})
    assert first.write() == {"cpu": "0", "memory": "0", "ephemeral-storage": "1Gi", "rdma/hca": "1024"}
    assert (first + second * 2).others == (("amd.com/gpu", 4), ("ephemeral-storage", GI), ("rdma/hca", 1026))
    assert first + second - second == first
    assert first * 0 == Amounts()


@pytest.mark.parametrize("name", ["nvidia.com/gpu", "nvidia.com/mig-1g.10gb", "rdma/hca"])
def test_a_name_with_a_vendors_prefix_is_a_device(name):
    assert compute_resources.is_device(name)


@pytest.mark.parametrize(
    "name",
    ["cpu", "hugepages-2Mi", "kubernetes.io/x", compute_resources.OLD_GPU, "requests.a/b", "a/b/c", "/a"],
)
def test_a_native_or_malformed_name_is_no_device(name):
    assert not compute_resources.is_device(name)


@pytest.mark.parametrize(
    ("name", "accelerators", "is_nvidia"),
    [
        ("nvidia.com/gpu", 2, True),
        ("nvidia.com/gpu.shared", 2, True),
        ("nvidia.com/mig-1g.10gb", 2, True),
        ("nvidia.com/hostdev", 0, False),
        ("amd.com/gpu", 2, False),
        ("gpu.intel.com/i915", 2, False),
        ("gpu.intel.com/millicores", 0, False),
        ("rdma/hca", 0, False),
    ],
)
def test_gpus_of_any_vendor_and_their_slices_are_accelerators(name, accelerators, is_nvidia):
    amounts = Amounts.read({name: 2})
    assert (amounts.accelerators, amounts.has_nvidia_gpu) == (accelerators, is_nvidia)
