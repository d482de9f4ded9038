"""`job.mounts` in the limits, and the check of a job against it."""

import pytest

from paddle_core import limits, validation
from paddle_core.problems import InputError
from tests.support.jobs import job

LIMITS = limits.parse(
    "format: 1\ndefault: {job: {mounts: [data]}}\nnamespaces: {al: {job: {mounts: [vision]}}}"
)


def faults(allowed, *mounts):
    return [each.describe() for each in validation.check(job("j", mounts=list(mounts)), allowed.job)]


def test_no_home_may_be_mounted_by_default():
    (fault,) = faults(limits.parse("format: 1").default, "vision")
    assert "the admin allows none. Ask your admin to add it to this namespace's job.mounts" in fault


def test_a_namespaces_list_replaces_the_defaults():
    assert faults(LIMITS.of("bo"), "data") == faults(LIMITS.of("al"), "vision") == []
    (fault,) = faults(LIMITS.of("al"), "vision", "data")
    assert fault.startswith(
        'spec.mounts[1]: "data" is not allowed in this namespace; the admin allows vision'
    )


@pytest.mark.parametrize("name", ["*", "team-*", "../owners", "a/b", "", "kube-system", "paddle-system"])
def test_only_what_can_name_a_tenant_may_be_listed(name):
    with pytest.raises(InputError) as refusal:
        limits.parse(f'format: 1\ndefault: {{job: {{mounts: ["{name}"]}}}}')
    assert [problem.field for problem in refusal.value.problems] == ["default.job.mounts[0]"]


@pytest.mark.parametrize(("written", "requested"), [({"namespace": "bo"}, ""), ({}, "bo")])
def test_mounting_ones_own_home_needs_no_admin(written, requested):
    manifest = job("j", mounts=["bo"])
    manifest["metadata"] |= written
    (fault,) = validation.check(manifest, LIMITS.default.job, namespace=requested)
    assert fault.message == '"bo" is the job\'s own home, which it always has; leave it out'
