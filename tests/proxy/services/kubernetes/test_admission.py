"""Which writes to a TrainingJob are let through, given what is stored."""

import dataclasses

import pytest

from paddle_core import limits, names
from paddle_proxy.services.kubernetes import admission
from tests.support.jobs import job

LIMITS = dataclasses.replace(limits.parse(limits.shipped_text()).default.job, trainers=2)
OWNER = [{"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "1"}]
TOO_MANY = {"trainer": {"max-instance": 5}}
HUGE = {"metadata": {"annotations": {"note": "x" * admission.MAX_JOB_BYTES}}}
MANY_FAULTS = {"metadata": {"labels": {f"label-{number}": "not valid" for number in range(150)}}}


def refused(new, old=None):
    return [problem.field for problem in admission.violations(new, old, LIMITS)]


@pytest.mark.parametrize(
    ("before", "after", "fields"),
    [
        ({}, {"passes": 2}, []),
        ({}, TOO_MANY, ["spec.trainer.max-instance"]),
        (TOO_MANY, TOO_MANY | {"passes": 2}, []),
        (TOO_MANY, {}, []),
        (TOO_MANY, TOO_MANY | {"port": 1}, ["spec.port"]),
        (TOO_MANY, {"trainer": {"max-instance": 6}}, ["spec.trainer.max-instance"]),
        (TOO_MANY, {"trainer": {"max-instance": 5, "min-instance": 5}}, ["spec.trainer.min-instance"]),
        ({"volumes": ["a"]}, {"volumes": ["b"]}, ["spec.volumes"]),
        (MANY_FAULTS, MANY_FAULTS | {"port": 1}, ["spec.port"]),
        (MANY_FAULTS, MANY_FAULTS | TOO_MANY, ["spec.trainer.max-instance"]),
        ({}, HUGE, [""]),
        (HUGE, HUGE | {"passes": 2}, [""]),
        ({"suspend": True}, {"suspend": False}, []),
        ({"kill": True}, {"kill": False}, ["spec.kill"]),
        ({"kill": True}, {}, ["spec.kill"]),
        ({}, {"kill": "yes"}, ["spec.kill"]),
    ],
)
def test_only_what_a_write_makes_wrong_is_refused(before, after, fields):
    assert refused(job("a", **after), job("a", **before)) == fields


@pytest.mark.parametrize("switch", ["kill", "suspend"])
@pytest.mark.parametrize(
    "wrong",
    [
        TOO_MANY,
        HUGE,
        MANY_FAULTS,
        {"trainer": "none", "pserver": {"resources": {"limits": 3}}},
        {"metadata": {"ownerReferences": OWNER, "finalizers": ["a/b"], "labels": {names.TENANT_LABEL: "a"}}},
    ],
)
def test_a_job_can_be_stopped_whatever_is_wrong_with_it(switch, wrong):
    stopped = job("a", **wrong, **{switch: True})
    assert refused(stopped) != []
    assert refused(stopped, job("a", **wrong)) == []


@pytest.mark.parametrize(
    ("key", "before", "after", "allowed"),
    [
        ("ownerReferences", None, OWNER, False),
        ("ownerReferences", OWNER, None, False),
        ("ownerReferences", None, [], True),
        ("finalizers", None, ["example.com/for-ever"], False),
        ("finalizers", None, [names.FINALIZER], True),
        ("finalizers", [names.FINALIZER], [], False),
        ("finalizers", [names.FINALIZER], None, False),
        ("finalizers", [names.FINALIZER], [names.FINALIZER, "a/b"], False),
    ],
)
def test_only_the_cluster_changes_owners_and_finalizers(key, before, after, allowed):
    new, old = job("a", metadata={key: after}), job("a", metadata={key: before})
    assert refused(new, old) == ([] if allowed else [f"metadata.{key}"])
    if before is None:
        assert refused(new) == refused(new, old)


@pytest.mark.parametrize("part", ["labels", "annotations"])
@pytest.mark.parametrize("key", ["paddlepaddle.org/job", "sub.paddlepaddle.org/job"])
@pytest.mark.parametrize(("before", "after"), [([], ["a"]), (["a"], ["b"]), (["a"], []), ([], [None])])
def test_a_reserved_key_cannot_be_added_changed_or_removed(part, key, before, after):
    old, new = (
        job("a") | {"metadata": {"name": "a", part: dict(zip([key], values, strict=False))}}
        for values in (before, after)
    )
    assert refused(new, old) == [f'metadata.{part}["{key}"]']


@pytest.mark.parametrize("key", ["notpaddlepaddle.org/job", "example.com/paddlepaddle.org", "team"])
def test_a_key_that_only_looks_reserved_is_free(key):
    assert refused(job("a", metadata={"labels": {key: "a"}})) == []


@pytest.mark.parametrize("old", [None, job("a")])
@pytest.mark.parametrize("new", [None, 3, [], {}, job("a", metadata=[]), job("a", spec="b")])
def test_a_body_that_is_no_job_is_refused(new, old):
    assert refused(new, old) != []


@pytest.mark.parametrize(
    ("change", "count"), [({"kill": True}, 0), ({"metadata": {"labels": {"a": "b"}}}, 0), ({"passes": 2}, 1)]
)
def test_a_warning_is_repeated_only_when_the_spec_is_edited(change, count):
    old = job("a", master={})
    assert len(admission.new_warnings(old, None)) == 1
    assert len(admission.new_warnings(job("a", master={}, **change), old)) == count
