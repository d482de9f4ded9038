"""What a policy allows, and that the shortcuts around Casbin change none of its answers."""

import itertools
import time

import casbin
import pytest
from casbin.persist.adapters import StringAdapter
from hypothesis import given, settings
from hypothesis import strategies as st

from paddle_core.names import JOBS
from paddle_proxy.base.calls import CLUSTER
from paddle_proxy.base.identities import ExternalUser
from paddle_proxy.policy import enforcer, policy_files, policy_store, rules
from paddle_proxy.policy.enforcer import NamespaceSet, Policy

SHIPPED = policy_store.shipped_files()["policy.csv"]
LIMITS = policy_store.shipped_files()["limits.yaml"]


def policy(*lines):
    """The shipped policy with these lines first, so that their numbers are easy to name."""
    return Policy(rules.parse("\n".join([*lines, SHIPPED])))


def only(*namespaces):
    return NamespaceSet(False, frozenset(namespaces))


def all_but(*namespaces):
    return NamespaceSet(True, frozenset(namespaces))


@pytest.mark.parametrize(
    ("line", "namespace", "resource", "verb", "allowed"),
    [
        ("", "bob", JOBS, "create", True),
        ("", "bob", "pods/log", "get", True),
        ("", "bob", "pods", "create", False),
        ("", "bob", "pods/exec", "create", False),
        ("", "bob", "secrets", "get", False),
        ("", "bob", f"{JOBS}/status", "update", False),
        ("", "bob", JOBS, "*", False),
        ("", "alice", JOBS, "get", False),
        ("", "*", JOBS, "get", False),
        ("", CLUSTER, "users", "list", False),
        ("g, bob, role:viewer, vision", "vision", JOBS, "list", True),
        ("g, bob, role:viewer, vision", "vision", JOBS, "delete", False),
        ("g, bob, role:viewer, vision", "speech", JOBS, "list", False),
        ("g, bob, role:viewer, *", "never-named", JOBS, "list", True),
        ("g, bob, role:viewer, *", CLUSTER, "policy", "get", False),
        ("g, bob, role:admin, *", CLUSTER, "policy", "update", True),
        ("g, bob, group:a, *\ng, group:a, role:member, vision", "vision", JOBS, "create", True),
        ("g, bob, group:a, *\ng, group:a, role:member, vision", "speech", JOBS, "create", False),
        ("g, bob, role:a, *\ng, role:a, role:b, *\ng, role:b, role:a, *", "vision", JOBS, "get", False),
        ("p, *, public, pods, get, allow", "public", "pods", "get", True),
        ("p, bob, bob, pods, *, allow", "bob", "pods/exec", "create", False),
    ],
)
def test_a_user_may_do_what_their_roles_allow_and_no_more(line, namespace, resource, verb, allowed):
    assert policy(line).decide("bob", namespace, resource, verb).allowed is allowed


@pytest.mark.parametrize("team", ["vision", "bob"])
@pytest.mark.parametrize("resource", ["users", "policy"])
def test_the_admin_of_a_team_is_no_admin_of_the_cluster(team, resource):
    made = policy(f"g, bob, role:admin, {team}")
    assert made.decide("bob", team, JOBS, "delete").allowed
    assert not made.decide("bob", CLUSTER, resource, "get").allowed


@pytest.mark.parametrize("subject", ["bob", "*", "role:member", "role:admin"])
@pytest.mark.parametrize("line", [2, 4])
def test_a_deny_wins_wherever_it_stands_and_is_named(subject, line):
    lines = ["g, bob, role:admin, *", "", "p, bob, bob, *, *, allow", ""]
    lines[line - 1] = f"p, {subject}, *, {JOBS}, delete, deny"
    decision = policy(*lines).decide("bob", "bob", JOBS, "delete")
    assert (decision.allowed, str(decision.rule)) == (False, f"line {line}: {lines[line - 1]}")


@pytest.mark.parametrize("text", ["", "g, bob, role:admin, *"])
def test_with_no_rule_all_is_refused_and_none_is_named(text):
    assert Policy(rules.parse(text)).decide("bob", "bob", JOBS, "get") == enforcer.Decision(False, None)


@pytest.mark.parametrize(
    ("lines", "reach"),
    [
        ([], only("bob")),
        (["g, bob, role:viewer, vision"], only("bob", "vision")),
        (["g, bob, role:admin, *", "p, *, secret, *, *, deny"], all_but("secret")),
        (["p, bob, *, *, *, deny"], only()),
    ],
)
def test_reach_is_the_namespaces_in_which_a_user_may_act(lines, reach):
    assert policy(*lines).allowed_namespaces("bob", JOBS, "list") == reach


def test_one_reach_covers_another_when_it_holds_each_of_its_namespaces():
    reaches = [make(*names) for make in (only, all_but) for names in ("", "a", "b", "ab")]
    for one, other in itertools.product(reaches, repeat=2):
        assert one.covers(other) == all(name in one for name in "abc" if name in other), (one, other)


def test_the_largest_policy_of_links_is_decided_in_many_namespaces():
    made = policy(*(f"g, user-{number}, role:viewer, *" for number in range(rules.MAX_RULES - 100)))
    assert all(made.decide("user-7", f"user-{number}", "pods", "get").allowed for number in range(5))


def test_a_user_with_thousands_of_roles_is_decided_in_linear_time():
    made = policy(*(f"g, bob, role:r{number}, *" for number in range(3000)))
    started = time.process_time()
    assert not made.decide("bob", "team", "pods", "get").allowed
    assert time.process_time() - started < 1, (
        "Casbin compares names pairwise despite a matching function of None"
    )


ROLES = ["role:member", "role:a", "group:b"]
PLACES = st.sampled_from(["*", "*", "alice", "bob", "team", CLUSTER])
RULE = st.tuples(
    st.just("p"),
    st.sampled_from([*ROLES, "alice", "bob", "*"]),
    PLACES,
    st.sampled_from(["*", "pods"]),
    st.sampled_from(["*", "get"]),
    st.sampled_from(["allow", "allow", "deny"]),
)
LINK = st.tuples(st.just("g"), st.sampled_from(["alice", "bob", *ROLES]), st.sampled_from(ROLES), PLACES)


@given(st.lists(RULE, min_size=1, max_size=5), st.lists(LINK, max_size=5))
def test_decide_and_reach_agree_with_a_plain_casbin_enforcer(rule_lines, link_lines):
    text = "\n".join(", ".join(fields) for fields in rule_lines + link_lines)
    model = casbin.Model()
    model.load_model_from_text(enforcer.MODEL)
    plain = casbin.Enforcer(model, StringAdapter(text))
    plain.add_named_domain_matching_func("g", casbin.util.key_match)
    ours = Policy(rules.parse(text))
    for user in ("alice", "carol"):
        for resource, verb in (("pods", "get"), ("events", "get"), ("pods", "bind")):
            reach = ours.allowed_namespaces(user, resource, verb)
            for namespace in ("alice", "bob", "carol", "team", "other", CLUSTER):
                expected = plain.enforce(user, namespace, resource, verb)
                assert ours.decide(user, namespace, resource, verb).allowed == expected
                assert namespace == CLUSTER or (namespace in reach) == expected


@settings(max_examples=40)
@given(st.lists(RULE, min_size=2, max_size=5), st.lists(LINK, min_size=2, max_size=5), st.data())
def test_what_is_indexed_and_remembered_agrees_with_plain_casbin_across_edits(rule_lines, link_lines, data):
    """An edit drops a line, or puts one in. The deciding line, and its number, must be Casbin's too."""
    lines = [", ".join(fields) for fields in rule_lines + link_lines]
    questions = list(itertools.product(("alice", "carol"), ("alice", "carol", "team"), ("pods", "events")))
    for edit in data.draw(st.lists(st.none() | RULE | LINK, min_size=3, max_size=3)):
        text, model = "\n".join(lines), casbin.Model()
        model.load_model_from_text(enforcer.MODEL)
        plain = casbin.Enforcer(model, StringAdapter(text))
        plain.add_named_domain_matching_func("g", casbin.util.key_match)
        ours = policy_files.compile_files({"policy.csv": text, "limits.yaml": LIMITS}).policy
        expected = {question: plain.enforce_ex(*question, "get") for question in questions}
        for question in questions + questions[::-1]:
            (allowed, fields), decision = expected[question], ours.decide(*question, "get")
            line = fields and lines.index(", ".join(["p", *fields])) + 1
            assert (decision.allowed, decision.rule.line if decision.rule else []) == (allowed, line)
        place = data.draw(st.integers(0, len(lines) - 1))
        lines[place : place + (edit is None)] = [", ".join(edit)] if edit else []


def test_casbin_is_shown_no_line_about_somebody_else(monkeypatch):
    shown, real = [], casbin.Enforcer.enforce_ex

    def spy(made, *question):
        shown.append(made.get_policy() + made.get_grouping_policy())
        return real(made, *question)

    monkeypatch.setattr(casbin.Enforcer, "enforce_ex", spy)
    lines = (f"p, u{n}, *, pods, get, deny\ng, u{n}, role:viewer, *" for n in range(1000))
    assert not policy(*lines).decide("u7", "team", "pods", "get").allowed
    assert [[line[0] for line in one] for one in shown] == [["u7", "role:member", "role:viewer", "u7"]]


GROUPS = ["group:oidc:a", "group:oidc:b"]
HOLDERS = st.sampled_from([*GROUPS, "oidc:alice", "alice", "role:member", "role:a"])
OUTSIDE_RULE = st.builds(lambda rule, subject: ("p", subject, *rule[2:]), RULE, HOLDERS)
OUTSIDE_LINK = st.tuples(st.just("g"), HOLDERS, st.sampled_from([*ROLES, *GROUPS]), PLACES)


@given(
    st.lists(OUTSIDE_RULE | RULE, min_size=2, max_size=6),
    st.lists(OUTSIDE_LINK, max_size=5),
    st.sampled_from(["oidc:alice", "oidc:carol"]),
    st.sampled_from([(), GROUPS[:1], GROUPS, [*GROUPS, "group:oidc:unnamed"]]),
)
def test_groups_decide_as_links_in_a_plain_casbin_enforcer_would(rule_lines, link_lines, name, groups):
    text = "\n".join(", ".join(fields) for fields in rule_lines + link_lines)
    model = casbin.Model()
    model.load_model_from_text(enforcer.MODEL)
    plain = casbin.Enforcer(model, StringAdapter(text + "".join(f"\ng, {name}, {one}, *" for one in groups)))
    plain.add_named_domain_matching_func("g", casbin.util.key_match)
    ours, user = Policy(rules.parse(text)), ExternalUser(name, tuple(groups))
    for resource, verb in (("pods", "get"), ("events", "get")):
        reach = ours.allowed_namespaces(user, resource, verb)
        for namespace in ("alice", "bob", "team", "other", CLUSTER):
            expected = plain.enforce(name, namespace, resource, verb)
            assert ours.decide(user, namespace, resource, verb).allowed == expected
            assert namespace == CLUSTER or (namespace in reach) == expected


@pytest.mark.parametrize("groups", [GROUPS, GROUPS[::-1]])
def test_a_deny_through_one_group_beats_every_allow(groups):
    made = policy("p, group:oidc:b, *, pods, get, deny", "g, group:oidc:a, role:admin, *")
    decision = made.decide(ExternalUser("oidc:x", tuple(groups)), "bob", "pods", "get")
    assert (decision.allowed, decision.rule.line) == (False, 1)


@pytest.mark.parametrize("namespace", ["alice", "oidc:alice", "group:oidc:a"])
def test_an_outsider_is_no_member_of_a_namespace_by_name(namespace):
    made = policy("g, oidc:alice, role:viewer, x", "g, group:oidc:a, role:viewer, x")
    assert not made.decide(ExternalUser("oidc:alice", ("group:oidc:a",)), namespace, JOBS, "get").allowed


def test_invented_names_never_reach_casbin(monkeypatch):
    asked, real = set(), casbin.Enforcer.enforce_ex
    monkeypatch.setattr(casbin.Enforcer, "enforce_ex", lambda *all: asked.add(all[1:3]) or real(*all))
    made = policy("g, group:oidc:a, role:member, team")
    for number in range(200):
        for groups in ((f"group:oidc:{number}",), (f"group:oidc:{number}", "group:oidc:a")):
            made.decide(ExternalUser(f"oidc:{number}", groups), f"place-{number}", JOBS, "get")
    assert asked == {("~someone", "~somewhere"), ("group:oidc:a", "~somewhere")}
