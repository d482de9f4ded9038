"""Checking the policy's two files, advising on them, and taking an account out of them."""

from pathlib import Path

import pytest
import yaml

from paddle_core import limits, names
from paddle_core.revisions import LIMITS, POLICY
from paddle_proxy.base.calls import Resource
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy import policy_files, policy_store
from paddle_proxy.policy.rbac_ceiling import Ceiling

SHIPPED = policy_store.shipped_files()
RBAC = yaml.safe_load_all((Path(__file__).parents[3] / "k8s" / "rbac-tenants.yaml").read_text())
CEILING = Ceiling(next(role["rules"] for role in RBAC if role["metadata"]["name"] == names.TENANT_IDENTITY))


def advice(text):
    policy = policy_files.compile_files(SHIPPED | {POLICY: f"{text}\n{SHIPPED[POLICY]}"}).policy
    return list(policy_files.find_warnings(policy, CEILING, {"bob", "vision"}))


def test_the_faults_of_both_files_come_at_once_with_file_and_line():
    with pytest.raises(Refusal) as caught:
        policy_files.compile_files({POLICY: "\ufeff\r\np, bob\r\n", LIMITS: "format: 1\n\ndefualt: {}"})
    assert caught.value.code == 422
    assert "policy.csv:2:1: this line has 2 fields" in caught.value.message
    assert 'limits.yaml:3:1: defualt: unknown field; did you mean "default"?' in caught.value.message


@pytest.mark.parametrize("name", [POLICY, LIMITS])
def test_a_file_too_large_for_the_config_map_is_refused(name):
    with pytest.raises(Refusal) as caught:
        policy_files.compile_files(SHIPPED | {name: "#" + "é" * (policy_files.MAX_BYTES[name] // 2)})
    assert f"{name}: is larger than" in caught.value.message


@pytest.mark.parametrize(
    "text",
    [
        "",
        "g, bob, role:viewer, vision",
        "p, bob, vision, pods, *, allow",
        "p, bob, *, *, *, deny",
        "p, bob, _cluster, users, list, allow",
        "g, bob, group:ops, *\np, group:ops, *, pods, get, allow",
        "p, group:oidc:ops, *, pods, get, allow",
    ],
)
def test_a_line_that_works_gets_no_advice(text):
    assert advice(text) == []


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("g, bbo, role:viewer, vision", 'there is no user or team "bbo"'),
        ("p, bob, vison, pods, get, deny", 'there is no user or team "vison"'),
        ("g, bob, role:veiwer, vision", 'did you mean "role:viewer"?'),
        ("p, role:membr, *, pods, get, deny", 'did you mean "role:member"?'),
        ("p, group:interns, *, pods, get, deny", 'nobody has "group:interns"'),
        ("p, bob, bob, secrets, get, allow", 'does not allow get on "secrets"'),
        ("p, bob, bob, pods, create, allow", 'does not allow create on "pods"'),
        ("p, bob, bob, pods/logs, get, deny", 'did you mean "pods/log"?'),
        ("p, bob, bob, pods/attach, create, allow", "opens no tunnels"),
        ("p, bob, bob, pods/exec, get, allow", "by the verb create"),
        ("p, bob, bob, pods/portforward, get, deny", "by the verb create"),
        ("p, bob, bob, trainingjobs.paddlepaddle.org/scale, patch, allow", "say who may scale"),
        ("p, bob, bob, trainingjobs.paddlepaddle.org/scale, patch, deny", "can still resize"),
        ("p, bob, vision, users, *, allow", "checked in the namespace _cluster"),
        ("p, bob, _cluster, pods, get, deny", "* means every namespace"),
        ("p, bob, *, *, *, allow", "no more than the cluster's RBAC ceiling"),
    ],
)
def test_a_line_that_will_not_do_what_it_seems_to_gets_advice(line, words):
    (note,) = advice(f"\n{line}")
    assert note.line == 2
    assert words in note.message


@pytest.mark.parametrize(
    ("rule", "resource", "allowed"),
    [
        ({}, "pods", True),
        ({}, "pods/log", False),
        ({}, "pods.metrics.k8s.io", False),
        ({"verbs": ["list"]}, "pods", False),
        ({"resourceNames": ["one"]}, "pods", False),
        ({"resources": ["*/log"]}, "pods/log", True),
        ({"resources": ["pods/*"]}, "pods/log", False),
        ({"resources": ["*"], "apiGroups": ["*"], "verbs": ["*"]}, "deployments.apps/scale", True),
    ],
)
def test_the_ceiling_reads_a_rule_as_rbac_does(rule, resource, allowed):
    ceiling = Ceiling([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]} | rule])
    assert ceiling.allows(Resource.read(resource), "get") is allowed


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_removing_an_account_drops_its_lines_and_leaves_all_others(newline):
    kept = ["# bob's team", "g, bob-2, role:bob, vision  # stays", "", "p, role:bob, *, pods, get, allow"]
    dropped = ["g, bob, role:admin, *", "g, eve, role:viewer, bob", '"p","eve","bob","pods","get","deny"']
    text = newline.join([kept[0], dropped[0], kept[1], *dropped[1:], *kept[2:]])
    assert policy_files.without_account(SHIPPED | {POLICY: text}, "bob") == SHIPPED | {
        POLICY: "\n".join(kept)
    }


@pytest.mark.parametrize("after", ["", "  eve:  # stays\n    quota: {gpus: 2}\n"])
def test_removing_an_account_keeps_the_comments_of_the_limits(after):
    before = "format: 1  # one\nnamespaces:\n"
    text = f"{before}  bob:\n    job:\n      images:\n        - a\n{after}"
    assert policy_files.without_account(SHIPPED | {LIMITS: text}, "bob")[LIMITS] == before + after


@pytest.mark.parametrize(
    "rest",
    [
        "namespaces: {bob: {quota: {gpus: 1}}, eve: {quota: {gpus: 2}}}",
        'namespaces: {bob: {}, "y": {quota: {gpus: 2}}, "1e3": {}}',
        "namespaces:\n  bob: &big\n    quota: {gpus: 9}\n  eve: *big",
        "namespaces:\n  eve: &big\n    quota: {gpus: 9}\n  bob: *big",
        "namespaces:\n  bob:\n    job:\n      images: [\n        a\n      ]\n  eve: {}",
        "namespaces:\n  <<: {bob: {}, eve: {}}",
    ],
)
def test_removing_an_account_leaves_the_limits_of_others_whatever_the_layout(rest):
    text = f"format: 1\n{rest}\n"
    expected = {name: own for name, own in limits.parse(text).namespaces.items() if name != "bob"}
    assert (
        limits.parse(policy_files.without_account(SHIPPED | {LIMITS: text}, "bob")[LIMITS]).namespaces
        == expected
    )
