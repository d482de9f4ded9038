"""The keys job.resources, quota.resources and job.defaultImage of the admin's limits file."""

import pytest

from paddle_core import limits
from paddle_core.problems import InputError

TEXT = """
format: 1
default:
  job: {defaultImage: "train:1", resources: {amd.com/gpu: 8, rdma/hca: 1}}
  quota: {resources: {amd.com/gpu: 16, ephemeral-storage: 1Ti}}
namespaces:
  vision:
    job: {defaultImage: "vision:2", resources: {rdma/hca: 0, hugepages-2Mi: 1Gi}}
    quota: {resources: {amd.com/gpu: 0}}
"""


def test_a_namespace_replaces_the_defaults_resources_name_by_name():
    parsed = limits.parse(TEXT)
    assert parsed.of("other").job.pod.others == (("amd.com/gpu", 8), ("rdma/hca", 1))
    assert parsed.of("vision").job.pod.others == (("amd.com/gpu", 8), ("hugepages-2Mi", 2**30))


def test_a_quota_of_zero_differs_from_no_quota():
    quota = limits.parse(TEXT).of("vision").quota
    assert quota.resources == {"amd.com/gpu": 0, "ephemeral-storage": 2**40}
    assert quota.amounts.others == (("ephemeral-storage", 2**40),)


def test_the_default_image_is_set_by_default_and_for_a_namespace():
    parsed = limits.parse(TEXT)
    assert [parsed.of(name).job.default_image for name in ("other", "vision")] == ["train:1", "vision:2"]
    assert limits.parse(limits.shipped_text()).default.job.default_image == ""


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ("job: {resources: {nvidia.com/gpu: 1}}", "set job.gpus"),
        ("quota: {resources: {memory: 1Gi}}", "set quota.memory"),
        ("job: {resources: {ephemeral_storage: 1Gi}}", 'did you mean "ephemeral-storage"?'),
        ("quota: {resources: {requests.rdma/hca: 0}}", "unknown resource"),
        ("quota: {resources: {rdma/hca: 1.5}}", "whole number"),
        ("quota: {resources: {rdma/hca: 1e30}}", "at most"),
        ("job: {resources: {ephemeral-storage: 100}}", 'did you mean "100Gi"?'),
        ("job: {resources: {hugepages-1Gi: lots}}", "not a quantity"),
        ("job: {resources: [rdma/hca]}", "must be a mapping"),
        ("job: {defaultImage: my image}", "use an image name"),
    ],
)
def test_a_broken_entry_is_refused_with_its_line(section, words):
    with pytest.raises(InputError) as caught:
        limits.parse(f"format: 1\ndefault:\n  {section}")
    (problem,) = caught.value.problems
    assert problem.line == 3 and words in problem.message
