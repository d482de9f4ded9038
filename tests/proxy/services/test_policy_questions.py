"""Whom who-can asks about: accounts with their latest groups, and people who signed in without one."""

import time
from types import SimpleNamespace

from paddle_core import accounts
from paddle_core.accounts import Account, SsoProfile
from paddle_proxy.accounts import guests
from paddle_proxy.accounts.account_store import AccountStore
from paddle_proxy.base.identities import SsoAccess
from paddle_proxy.policy import access_reports, rules
from paddle_proxy.services import policy_questions

POLICY = """
p, group:oidc:ml, *, files, get, allow
p, group:oidc:interns, *, files, get, deny
p, oidc:ada, *, files, get, allow
p, team, *, files, get, allow
"""


def person(name, *groups):
    spelled = tuple(f"group:oidc:{group}" for group in groups)
    profile = SsoProfile("https://issuer", name, f"oidc:{name}", (f"oidc:{name}",), spelled, "", 1)
    return Account(name, name, "user", 1, sso=profile)


def test_people_are_listed_once_each_by_their_latest_groups():
    store = AccountStore(None, lambda: None)
    ada, team = person("ada", "staff"), Account("team", "team", "team", 1)
    for account in (ada, team, person("intern", "staff", "ml", "interns"), person("leaver", "ml")):
        secret = accounts.to_secret(account)
        secret["metadata"] |= {"resourceVersion": "1", "annotations": {accounts.REPORT: accounts.READY}}
        store._on_event(None, secret)
    outsiders = {
        guests.id_of_person(key): guests.Guest(
            "outsider", name, int(time.time()) + 60, (), ("group:oidc:ml",)
        )
        for key, name in ((ada.sso.key, "oidc:ada"), ("other", "oidc:guest"))
    }
    context = SimpleNamespace(
        state=SimpleNamespace(accounts=store, guests=SimpleNamespace(of_kind=lambda _: outsiders)),
        settings=SimpleNamespace(sso=SsoAccess("https://issuer", frozenset({"group:oidc:staff"}))),
    )
    population = policy_questions._list_population(context)
    found = access_reports.who_can(rules.parse(POLICY), population, ("files", "get"), "team")
    assert [(each.name, each.kind, each.state) for each in found] == [
        ("ada", "user", ""),
        ("leaver", "user", "disabled"),
        ("group:oidc:ml", "group", ""),
        ("oidc:guest", "external", ""),
    ]
