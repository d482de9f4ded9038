"""What each kind of case finds."""

import pytest

from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy import policy_files
from paddle_proxy.services import case_runner
from tests.support.cases import files, stored_text
from tests.support.jobs import job

LINES = (
    "g, carol, role:member, vision",
    "g, group:oidc:vision, role:member, vision",
    "p, group:oidc:interns, *, trainingjobs.paddlepaddle.org, create, deny",
    "p, carol, vision, pods/exec, create, allow",
    "p, dave, *, *, *, allow",
)
LIMITS = """\
format: 1
default:
  job:
    trainers: 2
    rules:
    - message: no latest
      action: deny
      schema: {properties: {spec: {properties: {image: {not: {const: "a:latest"}}}}}}
    - {message: set a port, action: warn, schema: {properties: {spec: {required: [port]}}}}
    - message: closed
      action: deny
      schema: {properties: {metadata: {properties: {namespace: {not: {const: closed}}}}}}
namespaces:
  vision: {job: {trainers: 8}}
"""
BIG = {"max-instance": 4}
CREATE = "verb: create, resource: tj, namespace: vision"


def run(case, **jobs):
    compiled = policy_files.compile_files(files(stored_text(case, **jobs), *LINES, limits=LIMITS))
    (outcome,) = case_runner.run(compiled)
    return outcome


@pytest.mark.parametrize(
    ("case", "allowed", "text"),
    [
        (f"user: carol, {CREATE}", True, "allowed by line"),
        (f"user: bob, {CREATE}", False, "denied: no rule allows it"),
        ("user: bob, verb: create, resource: tj", True, "allowed by line"),
        (f"user: 'oidc:carol', {CREATE}", False, "denied: no rule allows it"),
        (f"user: 'oidc:a', groups: [vision], {CREATE}", True, "allowed by line"),
        (f"user: 'cert:a', groups: [vision], {CREATE}", False, "denied"),
        (f"user: 'oidc:a', groups: [vision, interns], {CREATE}", False, "p, group:oidc:interns"),
        (f"user: bob, groups: [vision], {CREATE}", True, "allowed"),
        (f"user: carol, groups: [interns], {CREATE}", False, "p, group:oidc:interns"),
        ("user: carol, groups: [other], verb: create, resource: tj", True, "allowed"),
        ("user: carol, verb: get, resource: exec, namespace: vision", True, "pods/exec, create, allow"),
        ("user: dave, verb: update, resource: tj/status", False, "only the cluster's controllers"),
    ],
)
def test_a_request_is_decided_as_a_real_one(case, allowed, text):
    outcome = run(f"{case}, expect: allow")
    assert (outcome.passed, run(f"{case}, expect: deny").passed) == (allowed, not allowed)
    assert text in outcome.text


@pytest.mark.parametrize(
    ("extra", "manifest", "text"),
    [
        ("", job("a"), "accepted"),
        ("", job("a", typo=1), "refused: spec.typo: unknown field"),
        ("", job("a", trainer=BIG), "refused: spec.trainer.max-instance: 4 is over"),
        ("namespace: vision,", job("a", trainer=BIG), "accepted"),
        ("", job("a", trainer=BIG, metadata={"namespace": "vision"}), "accepted"),
        ("", job("a", image="a:latest"), "refused: spec.image: breaks the admin's rule: no latest"),
        ("namespace: closed,", job("a"), "refused: metadata.namespace"),
        ("", job("a", metadata={"finalizers": ["a/b"]}), "refused: metadata.finalizers"),
        ("", job("a", kind="Pod"), "refused: kind: users may not create"),
        ("", {"kind": "List", "items": [job("a"), job("b", typo=1)]}, "refused: spec.typo"),
        ("", {"kind": "List", "items": [job("a"), job("a")]}, 'refused: metadata.name: "a" is used twice'),
        ("", ["a list"], "refused"),
        ("user: carol, namespace: vision,", job("a"), "accepted"),
        ("user: bob, namespace: vision,", job("a"), "refused: creating a job in vision is denied"),
    ],
)
def test_a_job_is_admitted_as_a_real_one(extra, manifest, text):
    outcome = run(f"job: a.yaml, {extra} expect: accepted", a=manifest)
    assert outcome.text.startswith(text) and outcome.passed == (text == "accepted")


@pytest.mark.parametrize(
    ("expectation", "manifest", "passed"),
    [
        ("refused", job("a", typo=1), True),
        ("refused", job("a"), False),
        ("refused, message: no latest", job("a", image="a:latest"), True),
        ("refused, message: no latest", job("a", typo=1), False),
        ("refused, message: set a port", job("a"), False),
        ("accepted, message: set a port", job("a"), True),
        ("accepted, message: set a port", job("a", port=7000), False),
    ],
)
def test_a_message_pins_the_reason(expectation, manifest, passed):
    assert run(f"job: a.yaml, expect: {expectation}", a=manifest).passed is passed


def test_a_run_that_takes_too_long_is_refused(monkeypatch):
    monkeypatch.setattr(case_runner, "MAX_CPU_SECONDS", -1)
    with pytest.raises(Refusal, match="take more than"):
        run("job: a.yaml, expect: accepted", a=job("a"))
