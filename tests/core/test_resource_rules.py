"""What is said of a job that asks for other vendors' devices, huge pages or scratch disk."""

import pytest

from paddle_core import job_spec, job_summary, limits, validation
from tests.support.jobs import job

LISTED = limits.parse(
    """
format: 1
default:
  job:
    resources: {amd.com/gpu: 8, rdma/hca: 1, hugepages-2Mi: 1Gi, ephemeral-storage: 100Gi, habana.ai/gaudi: 0}
"""
).default.job


def asking(role="trainer", **parts):
    return job("a", **{role: {"resources": parts}})


def fault(manifest):
    (problem,) = validation.check(manifest, LISTED)
    return problem.describe()


@pytest.mark.parametrize(
    "parts",
    [
        {"limits": {"amd.com/gpu": 8, "rdma/hca": "1", "hugepages-2Mi": "1Gi", "ephemeral-storage": "100Gi"}},
        {"requests": {"amd.com/gpu": 2}, "limits": {"amd.com/gpu": "2"}},
        {"requests": {"ephemeral-storage": "1Gi"}, "limits": {"ephemeral-storage": "2Gi"}},
        {"limits": {"example.com/unlisted": 0}},
    ],
)
def test_a_listed_resource_may_be_requested_up_to_its_limit(parts):
    assert validation.check(asking(**parts), LISTED) == []


@pytest.mark.parametrize("role", ["trainer", "pserver"])
@pytest.mark.parametrize("part", ["requests", "limits"])
@pytest.mark.parametrize("name", ["nvidia.com/mig-1g.10gb", "habana.ai/gaudi"])
def test_an_unlisted_resource_names_the_key_to_set(role, part, name):
    said = fault(asking(role, **{part: {name: 1}}))
    assert said.startswith(f'spec.{role}.resources.{part}["{name}"]: ')
    assert f'job.resources["{name}"] in limits.yaml; the admin allows amd.com/gpu, ' in said


def test_another_vendors_gpu_is_not_taken_for_a_misspelling():
    shipped = limits.parse(limits.shipped_text()).default.job
    (problem,) = validation.check(asking(limits={"amd.com/gpu": 1}), shipped)
    assert problem.message.endswith('sets job.resources["amd.com/gpu"] in limits.yaml')


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("amd.com/gpus", 1, 'did you mean "amd.com/gpu"?'),
        ("nvida.com/gpu", 1, 'did you mean "nvidia.com/gpu"?'),
        ("ephemeral_storage", "1Gi", 'did you mean "ephemeral-storage"?'),
        ("hugepages-2mi", "2Mi", 'did you mean "hugepages-2Mi"?'),
        ("disk", "1Gi", 'did you mean "ephemeral-storage"?'),
        ("pods", 1, "unknown resource; use cpu"),
        ("kubernetes.io/x", 1, "unknown resource"),
        ("requests.a.io/x", 1, "unknown resource"),
        ("amd.com/gpu", 9, "limit of 8 a pod"),
        ("amd.com/gpu", 0.5, "whole number of devices"),
        ("amd.com/gpu", -1, "whole number of devices"),
        ("amd.com/gpu", [1], "must be text or a number"),
        ("hugepages-2Mi", "3Mi", 'a multiple of "2Mi"'),
        ("hugepages-2Mi", "2Gi", "limit of 1Gi a pod"),
        ("ephemeral-storage", 20, 'did you mean "20Gi"?'),
        ("ephemeral-storage", 0, "more than 0"),
    ],
)
def test_a_mistaken_name_or_amount_is_explained(name, value, words):
    assert words in fault(asking(limits={name: value}))


@pytest.mark.parametrize(
    ("name", "asked", "most", "words"),
    [
        ("amd.com/gpu", 1, 2, "must be equal"),
        ("amd.com/gpu", 0, 2, "must be equal"),
        ("hugepages-2Mi", "2Mi", "4Mi", "must be equal"),
        ("ephemeral-storage", "2Gi", "1Gi", "more than its limit"),
    ],
)
def test_a_request_must_agree_with_its_limit(name, asked, most, words):
    assert words in fault(asking(requests={name: asked}, limits={name: most}))


def test_a_request_alone_or_a_limit_alone_stands_for_both():
    spec = job_spec.read(asking(requests={"rdma/hca": 1}, limits={"hugepages-2Mi": "4Mi"}))
    assert spec.trainer.requests == spec.trainer.limits
    assert job_summary.describe_trainers(spec).endswith("(1 CPU, 1Gi, 4Mi hugepages-2Mi, 1 rdma/hca)")
