"""Warnings about cases that the cluster's state calls into doubt."""

from types import SimpleNamespace

import pytest

from paddle_core.accounts import Account, SsoProfile
from paddle_proxy.policy import policy_files
from paddle_proxy.policy.case_gate import CaseGate
from paddle_proxy.policy.rbac_ceiling import Ceiling
from paddle_proxy.services import case_runner, case_warnings
from tests.support.cases import files, stored_text

PROFILE = SsoProfile("issuer", "1", "oidc:ada", ("oidc:ada",), ("group:oidc:vision", "group:oidc:x"), "", 1)
ACCOUNTS = {
    account.name: account
    for account in (
        Account("bob", "1", "user", 1),
        Account("eve", "2", "user", 1, "disabled"),
        Account("ada", "3", "user", 1, sso=PROFILE),
        Account("vision", "4", "team", 1),
    )
}
PODS = "verb: get, resource: pods, expect: allow"


def state_with(case):
    compiled = policy_files.compile_files(
        files(stored_text(case), "g, group:oidc:vision, role:member, vision")
    )
    return SimpleNamespace(
        accounts=SimpleNamespace(all=ACCOUNTS, is_tenant=ACCOUNTS.__contains__),
        ceiling=SimpleNamespace(
            current=Ceiling([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}])
        ),
        policy=SimpleNamespace(current=compiled, cases=CaseGate(case_runner.run)),
    )


@pytest.mark.parametrize(
    ("case", "warning"),
    [
        (f"user: bob, {PODS}", ""),
        (f"user: ada, groups: [vision], {PODS}", ""),
        (f"user: bbo, {PODS}", 'there is no user "bbo"'),
        (f"user: vision, {PODS}", "is a team"),
        (f"user: eve, {PODS}", "is disabled"),
        (f"user: bob, namespace: vison, {PODS}", 'no user or team has the namespace "vison"'),
        (f"user: bob, groups: [vision], {PODS}", "is a local account"),
        (f"user: ada, {PODS}", "also signs in as group:oidc:vision, which"),
        (f"user: 'oidc:a', groups: [vison], namespace: vision, {PODS}", "does not mention group:oidc:vison"),
        ("user: bob, verb: get, resource: secrets, expect: allow", "RBAC ceiling"),
    ],
)
def test_a_doubt_about_a_case_is_named(case, warning):
    state = state_with(case)
    found = [problem.message for problem in case_warnings.about_cases(state, state.policy.current)]
    assert [warning in message for message in found] == ([True] if warning else [])


@pytest.mark.parametrize(("remover", "details"), [("role:admin", 1), ("role:viewer", 0)])
async def test_a_leaver_is_found_by_their_sso_name_and_only_a_reader_sees_the_case(remover, details):
    state = state_with(case := f"user: 'oidc:ada', namespace: vision, {PODS}")
    state.policy.current = policy_files.compile_files(files(stored_text(case), f"g, bob, {remover}, *"))
    context = SimpleNamespace(state=state, subject="bob")
    summary, *rest = await case_warnings.about_removed(context, ACCOUNTS["ada"])
    assert "still names ada, on line 1, and now fails on line 1" in summary
    assert len(rest) == details
