"""Which fields of a job may change, given how far it has come."""

import pytest

from paddle_core import limits
from paddle_proxy.services.kubernetes import admission
from tests.support.jobs import job

LIMITS = limits.parse(limits.shipped_text()).default.job
LIVE = {"status": {"phase": "Pending", "current": {"trainers": 1}}}
TWO = {"min-instance": 2, "max-instance": 2}
DONE = {"status": {"phase": "Failed"}}


@pytest.mark.parametrize(
    ("state", "change", "field", "words"),
    [
        ({}, {"image": "other"}, None, ""),
        ({"suspend": True, "status": {"phase": "Suspended"}}, {"image": "other"}, None, ""),
        (LIVE, {"kill": True, "backoffLimit": 1, "trainer": {"max-instance": 2}}, None, ""),
        (LIVE, {"image": "other"}, "spec.image", "suspend it first"),
        (LIVE, {"pserver": {}}, "spec.pserver", "suspend it first"),
        (LIVE | {"suspend": True}, {"image": "other"}, "spec.image", "wait until its phase is Suspended"),
        ({"status": {"phase": "Restarting"}}, {"port": 2000}, "spec.port", "while the job is running"),
        (LIVE, {"trainer": TWO}, "spec.trainer.min-instance", "suspend it, scale it and resume it"),
        (
            LIVE | {"fault_tolerant": False},
            {"trainer": {"max-instance": 2}},
            "spec.trainer.max-instance",
            "stays at 1",
        ),
        (LIVE, {"trainer": TWO, "fault_tolerant": True}, None, ""),
        (LIVE, {"trainer": TWO, "suspend": True}, None, ""),
        ({"status": LIVE["status"] | {"elastic": True}}, {"trainer": TWO}, None, ""),
        (LIVE, {"priority": "low"}, None, ""),
        (LIVE, {"preemptible": True}, None, ""),
        (LIVE, {"terminationGracePeriodSeconds": 60}, "spec.terminationGracePeriodSeconds", "suspend it"),
        ({"preemptible": True}, {"preemptible": False}, None, ""),
        (LIVE | {"preemptible": True}, {"preemptible": False}, "spec.preemptible", "suspend it first"),
        (LIVE | {"priority": "low"}, {"priority": "normal"}, "spec.preemptible", "set it to true"),
        (LIVE | {"priority": "low"}, {"priority": "normal", "preemptible": True}, None, ""),
        (DONE, {"kill": True, "ttlSecondsAfterFinished": 0}, None, ""),
        (DONE, {"backoffLimit": 1}, "spec.backoffLimit", "the job has ended"),
    ],
)
def test_a_change_that_the_pods_could_not_follow_is_refused_with_the_reason(state, change, field, words):
    problems = admission.violations(job("j", **state | change), job("j", **state), LIMITS)
    assert [problem.field for problem in problems] == ([field] if field else [])
    assert all(words in problem.describe() for problem in problems)


GROWN = {
    "trainer": {"min-instance": 1, "max-instance": 4, "resources": {"limits": {"nvidia.com/gpu": 1}}},
    "status": {"phase": "Running", "elastic": True, "current": {"trainers": 3}},
}
RAISED = {"trainer": GROWN["trainer"] | {"min-instance": 4}}
AT_MINIMUM = {"status": GROWN["status"] | {"current": {"trainers": 1}}}
BOBS_GPUS = "namespaces: {bob: {share: {guaranteed: {gpus: 4}}}}"


@pytest.mark.parametrize(
    ("shares", "state", "change", "field"),
    [
        (BOBS_GPUS, {}, RAISED, "spec.trainer.min-instance"),
        ("default: {share: {guaranteed: {cpu: 1}}}", {}, RAISED, "spec.trainer.min-instance"),
        (BOBS_GPUS, {}, {"fault_tolerant": False}, "spec.fault_tolerant"),
        (BOBS_GPUS, {}, RAISED | {"preemptible": True}, None),
        (BOBS_GPUS, {}, {"trainer": GROWN["trainer"] | {"max-instance": 1}}, None),
        (BOBS_GPUS, {}, {"kill": True}, None),
        (BOBS_GPUS, AT_MINIMUM, RAISED, None),
        (BOBS_GPUS.replace("bob", "alice"), {}, RAISED, None),
        ("namespaces: {bob: {share: {guaranteed: {resources: {amd.com/gpu: 4}}}}}", {}, RAISED, None),
        ("", {}, RAISED, None),
    ],
)
def test_extras_that_may_hold_anothers_guarantee_cannot_be_made_permanent(shares, state, change, field):
    borrowable = limits.parse(f"format: 1\n{shares}").guaranteed_to_others("alice")
    old, new = job("j", **GROWN | state), job("j", **GROWN | state | change)
    problems = admission.violations(new, old, LIMITS, "alice", borrowable)
    assert [problem.field for problem in problems] == ([field] if field else [])
    assert all("first scale it to 1" in problem.describe() for problem in problems)
