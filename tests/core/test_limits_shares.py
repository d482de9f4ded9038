"""Shares, priorities and grace periods, in the limits file and in a job."""

import pytest

from paddle_core import job_review, job_spec, limits, validation
from paddle_core.compute_resources import Amounts
from paddle_core.limits import Share
from paddle_core.priorities import Priority
from paddle_core.problems import InputError
from tests.support.jobs import job


def parse(default):
    return limits.parse(f"format: 1\ndefault: {default}")


def test_a_file_without_the_keys_guarantees_nothing():
    default = parse("{quota: {gpus: 4}}").default
    assert (default.share, default.job.max_priority) == (Share(1, Amounts()), Priority.NORMAL)


def test_a_share_is_merged_resource_by_resource():
    parsed = parse(
        "{share: {weight: 2, guaranteed: {gpus: 1, cpu: 4, resources: {a.io/x: 1}}}}\n"
        "namespaces: {al: {share: {weight: 0.5, guaranteed: {cpu: 0, memory: 1Gi}}}}"
    )
    assert parsed.of("al").share == Share(0.5, Amounts(0, 2**30, 1, (("a.io/x", 1),)))
    assert parsed.of("bo").share == Share(2, Amounts(4000, 0, 1, (("a.io/x", 1),)))


@pytest.mark.parametrize(
    ("default", "words"),
    [
        ("{share: {weight: 0}}", "share.weight: must be at least 0.01"),
        ("{share: {weight: heavy}}", "share.weight: must be a number"),
        ("{share: {weight: .nan}}", ""),
        ("{share: {guaranteed: {gpu: 1}}}", 'did you mean "gpus"'),
        ("{share: {guaranteed: {memory: 64}}}", 'did you mean "64Gi"'),
        ("{share: {guaranteed: {resources: {nvidia.com/gpu: 1}}}}", "set share.guaranteed.gpus"),
        ("{job: {maxPriority: urgent}}", "job.maxPriority"),
        ("{job: {graceSeconds: 0}}", "job.graceSeconds"),
    ],
)
def test_a_bad_value_is_refused_with_its_line(default, words):
    with pytest.raises(InputError) as caught:
        parse(default)
    (problem,) = caught.value.problems
    assert problem.line == 2 and words in problem.describe()


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, (Priority.NORMAL, False, 30)),
        ({"priority": "low"}, (Priority.LOW, True, 30)),
        ({"priority": "low", "preemptible": False}, (Priority.LOW, False, 30)),
        ({"preemptible": True, "terminationGracePeriodSeconds": 5}, (Priority.NORMAL, True, 5)),
    ],
)
def test_only_a_low_job_is_preemptible_by_default(spec, expected):
    read = job_spec.read(job("j", **spec))
    assert (read.priority, read.preemptible, read.grace_seconds) == expected


@pytest.mark.parametrize(
    ("allowed", "spec", "fields"),
    [
        ("{}", {"priority": "high"}, ["spec.priority"]),
        ("{maxPriority: high}", {"priority": "high"}, []),
        ("{maxPriority: low}", {}, ["spec.priority"]),
        ("{}", {"priority": "urgent"}, ["spec.priority"]),
        ("{}", {"terminationGracePeriodSeconds": 600}, []),
        ("{}", {"terminationGracePeriodSeconds": 601}, ["spec.terminationGracePeriodSeconds"]),
    ],
)
def test_a_job_is_held_to_the_limits(allowed, spec, fields):
    problems = validation.check(job("j", **spec), parse(f"{{job: {allowed}}}").default.job)
    assert [problem.field for problem in problems] == fields


def test_a_rule_sees_whether_a_job_is_preemptible_by_default():
    schema = "{properties: {spec: {properties: {preemptible: {const: true}}}}}"
    allowed = parse(f"{{job: {{rules: [{{message: m, schema: {schema}}}]}}}}").default.job
    assert job_review.review(job("j"), allowed).problems
    assert not job_review.review(job("j", priority="low"), allowed).problems
