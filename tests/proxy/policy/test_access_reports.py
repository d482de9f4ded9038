"""who-can and the effect of a change, held against asking about every request one by one."""

import contextlib
import itertools
import random
from types import SimpleNamespace

import pytest

from paddle_core.names import JOBS
from paddle_proxy.base.calls import CLUSTER, Resource
from paddle_proxy.base.identities import ExternalUser
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy import access_reports, enforcer, policy_store, rules
from paddle_proxy.policy.access_reports import AccessChange, Population, Principal
from paddle_proxy.policy.enforcer import Policy
from paddle_proxy.policy.rbac_ceiling import Ceiling
from paddle_proxy.policy.report_thread import MAX_REPORTS, ReportThread
from paddle_proxy.services import authorization, policy_questions

SHIPPED = policy_store.shipped_files()["policy.csv"]
CEILING = Ceiling([{"apiGroups": ["*"], "resources": ["trainingjobs", "pods"], "verbs": ["get", "delete"]}])
ACTIONS = [(JOBS, "get"), (JOBS, "delete"), (f"{JOBS}/scale", "get"), ("files", "get"), ("policy", "get")]

TENANTS = frozenset({"ann", "bob", "sue", "team", "quiet"})
PEOPLE = {
    Principal("ann", "user"): "ann",
    Principal("bob", "user"): "bob",
    Principal("sue", "user"): ExternalUser("oidc:sue", ("group:oidc:ml",), "sue", ("oidc:old",)),
    Principal("oidc:guest", "external"): ExternalUser("oidc:guest", ("group:oidc:ml", "group:oidc:temp")),
}
POPULATION = Population(PEOPLE, TENANTS, TENANTS)
# How `check` would be asked about those who are not among the people. "local" is in group:local alone.
OTHERS = {
    "ghost": "ghost",
    "cert:ci": ExternalUser("cert:ci"),
    "group:oidc:ml": ExternalUser("oidc:someone", ("group:oidc:ml",)),
    "group:oidc:temp": ExternalUser("oidc:someone", ("group:oidc:temp",)),
    "group:local": "local",
    "*": ExternalUser("oidc:someone"),
}
HOLDERS = ["ann", "bob", "sue", "oidc:sue", "oidc:old", "oidc:guest", *list(OTHERS)[:-1]]
ROLES = ["role:member", "role:a", "group:local"]


def random_line(chance):
    namespace = chance.choice(["*", "*", "*", "ann", "sue", "team", "unmade", CLUSTER])
    if chance.random() < 0.4:
        return f"g, {chance.choice(HOLDERS + ROLES)}, {chance.choice(ROLES)}, {namespace}"
    subject = chance.choice([*HOLDERS, *ROLES * 3, "*"])
    resource = chance.choice([JOBS, JOBS, f"{JOBS}/scale", "files", "policy", "*"])
    verb, effect = chance.choice(["get", "delete", "*"]), chance.choice(["allow", "allow", "deny"])
    return f"p, {subject}, {namespace}, {resource}, {verb}, {effect}"


def subjects_in(*texts):
    named = {entry.subject for text in texts for entry in rules.parse(text)} | {"*"}
    known = {principal.name: subject for principal, subject in PEOPLE.items()}
    return known | {name: subject for name, subject in OTHERS.items() if name in named}


def check_everything(text, subjects):
    """Map each request that `check` allows to its rule."""
    policy = Policy(rules.parse(f"{text}\ng, local, group:local, *"))
    accounts = SimpleNamespace(is_tenant=TENANTS.__contains__)
    state = SimpleNamespace(accounts=accounts, ceiling=SimpleNamespace(current=CEILING))
    allowed = {}
    for (name, subject), (resource, verb) in itertools.product(subjects.items(), ACTIONS):
        for namespace in [CLUSTER] if resource == "policy" else [*TENANTS, "unmade"]:
            call = authorization.call_for(verb, Resource.read(resource), namespace)
            if (verdict := authorization.can_i(state, subject, call, policy)).allowed:
                allowed[name, namespace, resource, verb] = verdict.rule
    return allowed


def expand(entry, own):
    named, excluded = (
        {own if name == "_own" else name for name in part} for part in (entry.namespaces, entry.excluded)
    )
    return TENANTS - excluded if named == {"*"} else named


@pytest.mark.parametrize("seed", [*range(9), 51])
def test_both_reports_agree_with_checking_every_request(seed):
    chance = random.Random(seed)
    lines = [random_line(chance) for _ in range(22)]
    before, after = "\n".join(lines[: chance.choice([17, 21])]), "\n".join(lines[chance.choice([0, 4]) :])
    old, new = (check_everything(text, subjects_in(before, after)) for text in (before, after))

    changes = access_reports.compare(rules.parse(before), rules.parse(after), POPULATION, ACTIONS)
    reported = [
        (change.change, (subject.name, *request))
        for change in changes
        if change.change in ("gains", "loses")
        for subject in change.subjects
        for request in itertools.product(expand(change, subject.name), change.resources, change.verbs)
    ]
    expected = [("gains", key) for key in new.keys() - old] + [("loses", key) for key in old.keys() - new]
    assert sorted(reported) == sorted(expected)

    for action in ACTIONS:
        for asked in [CLUSTER] if action[0] == "policy" else ["", chance.choice(sorted(TENANTS))]:
            found = access_reports.who_can(rules.parse(after), POPULATION, action, asked)
            # An entry for named namespaces overrides the one for all.
            listed = {
                (each.name, namespace, *action): each.rule
                for each in sorted(found, key=lambda each: each.namespaces != ("*",))
                for namespace in expand(each, "")
            }
            named = subjects_in(after)
            assert listed == {
                key: rule
                for key, rule in new.items()
                if key[2:] == action and asked in ("", key[1]) and key[0] in named
            }


def shipped_and(*lines):
    return rules.parse("\n".join([*lines, SHIPPED]))


def crowd(size):
    names = frozenset(f"user-{number}" for number in range(size))
    return Population({Principal(name, "user"): name for name in names}, names | {"team"}, names | {"team"})


def test_who_can_names_the_line_that_gives_the_role():
    entries = shipped_and(
        "g, ann, group:local, *", "g, group:local, role:viewer, team", "g, ghost, role:viewer, *"
    )
    found = access_reports.who_can(entries, POPULATION, (JOBS, "get"), "team")
    assert [(each.name, each.kind, each.state, each.grant) for each in found] == [
        ("ann", "user", "", "line 1: g, ann, group:local, *"),
        ("ghost", "user", "missing", "line 3: g, ghost, role:viewer, *"),
        ("group:local", "group", "", "line 2: g, group:local, role:viewer, team"),
    ]


def test_a_change_to_everyones_own_namespace_is_one_entry_and_costs_few_decisions(monkeypatch):
    asked, enforce = [], enforcer._FilteredEnforcer.enforce
    monkeypatch.setattr(
        enforcer._FilteredEnforcer, "enforce", lambda *request: asked.append(request) or enforce(*request)
    )
    population = crowd(1000)
    members = [f"g, {principal.name}, role:viewer, team" for principal in population.people]
    before, after = shipped_and(*members), shipped_and(*members, "p, role:member, *, files, delete, deny")
    actions = policy_questions.list_actions(after, CEILING)
    everyone = tuple(sorted(population.people, key=lambda principal: principal.name))
    assert access_reports.compare(before, after, population, actions) == [
        AccessChange("loses", everyone, ("delete",), ("files",), ("_own",), ())
    ]
    assert len(access_reports.who_can(after, population, ("files", "get"), "team")) == 1000
    assert len(asked) < 10


def test_what_the_clusters_rbac_forbids_is_no_gain():
    after = shipped_and("p, ann, team, pods, *, allow", "p, ann, team, secrets, get, allow")
    changes = access_reports.compare(
        shipped_and(), after, POPULATION, policy_questions.list_actions(after, CEILING)
    )
    assert changes == [
        AccessChange("gains", (Principal("ann", "user"),), ("get", "delete"), ("pods",), ("team",), ())
    ]


def test_a_deny_for_a_group_is_reported_although_the_group_alone_gives_nothing():
    plain, denying = shipped_and(), shipped_and("p, group:oidc:interns, *, files, get, deny")
    interns = (Principal("group:oidc:interns", "group"),)
    for before, after, change in ((plain, denying, "is denied"), (denying, plain, "is no longer denied")):
        assert access_reports.compare(before, after, POPULATION, ACTIONS) == [
            AccessChange(change, interns, ("get",), ("files",), ("*",), ())
        ]


def test_moving_lines_changes_nothing():
    assert access_reports.compare(shipped_and(), shipped_and()[::-1], POPULATION, ACTIONS) == []


def test_work_past_the_limit_is_refused_and_not_cut_short(monkeypatch):
    monkeypatch.setattr(access_reports, "MAX_CPU_SECONDS", -1)
    with pytest.raises(Refusal, match="smaller change"):
        access_reports.compare([], shipped_and(), POPULATION, ACTIONS)
    with pytest.raises(Refusal, match="one namespace"):
        access_reports.who_can(shipped_and(), POPULATION, ACTIONS[0])


def test_only_a_few_reports_are_under_way_at_once():
    thread = ReportThread()
    with contextlib.ExitStack() as stack:
        for _ in range(MAX_REPORTS):
            stack.enter_context(thread.admit())
        with pytest.raises(Refusal, match="under way"):
            stack.enter_context(thread.admit())
    with thread.admit():
        pass
