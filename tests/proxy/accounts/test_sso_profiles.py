"""Who gets an SSO account, what it is called, and what the policy decides for it."""

from dataclasses import replace
from types import SimpleNamespace

import click
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from paddle_core import accounts, names
from paddle_core.accounts import Account
from paddle_proxy.accounts import sso_profiles, tokens
from paddle_proxy.accounts.account_store import AccountStore
from paddle_proxy.base import identities
from paddle_proxy.base.identities import SsoAccess, subject_of
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy import rules
from paddle_proxy.policy.enforcer import Policy
from paddle_proxy.server import account_options
from paddle_proxy.services import authorization, sign_up, tenants

ISSUER = "https://id.example.com"
ACCESS = SsoAccess(ISSUER, frozenset(["group:oidc:ml"]), frozenset(["example.com"]))
MEMBER = "p, role:member, *, pods, get, allow\n"


def person(name="ada@example.com", groups=("ml",), **more):
    return replace(identities.identity("oidc", name, groups, 0), **{"issuer": ISSUER, "subject": "1"} | more)


def account(identity=None, is_name_free=True):
    profile = sso_profiles.first_profile(identity or person(), is_name_free=is_name_free)
    return Account("ada", "id", "user", 0, tokens=(tokens.mint("ada", 60, "")[1],), sso=profile)


def reach(policy, holder):
    return Policy(rules.parse(MEMBER + policy)).allowed_namespaces(subject_of(holder), "pods", "get").named


@pytest.mark.parametrize(
    ("claim", "name"),
    [
        ("Ada.Lovelace+ml@example.com", "ada-lovelace-ml"),
        ("Zoë Müller", "zoe-muller"),
        ("default@example.com", "default-KEY"),
        ("kube-system@example.com", "user-kube-system-KEY"),
        ("李@example.com", "user-KEY"),
    ],
)
def test_an_account_is_named_after_the_address(claim, name):
    assert next(sso_profiles.account_names(person(claim))) == name.replace("KEY", person().key[:4])


@given(st.sampled_from(["", "paddle", "kube-", "a" * 39]), st.text(min_size=1, max_size=20))
def test_every_name_that_is_tried_can_name_an_account(start, rest):
    tried = list(sso_profiles.account_names(person(start + rest)))
    assert len(set(tried)) >= 3 and not any(map(names.account_name_fault, tried))


@pytest.mark.parametrize(
    ("identity", "is_admitted"),
    [
        (person(), True),
        (person(groups=[], domain="example.com"), True),
        (person(groups=["ML", "ml2"]), False),
        (person(groups=[], domain="sub.example.com"), False),
        (person(issuer="https://other.example.com"), False),
    ],
)
def test_only_an_allowed_group_or_domain_of_this_issuer_is_admitted(identity, is_admitted):
    assert ACCESS.admits(account(identity).sso) == is_admitted
    assert not SsoAccess(ISSUER).admits(account(identity).sso)


def test_a_leavers_tokens_do_not_come_back_with_them():
    left = sso_profiles.with_identity(account(), person(groups=[]), ACCESS, is_name_free=False)
    back = sso_profiles.with_identity(left, person(), ACCESS, is_name_free=False)
    assert "no longer in a group" in ACCESS.why_shut_out(left)
    assert (ACCESS.why_shut_out(back), back.tokens) == ("", ())


def test_a_mistake_in_the_allowed_groups_shuts_people_out_and_revokes_no_token():
    mistaken, before = SsoAccess(ISSUER, frozenset(["group:oidc:lm"])), account()
    after = sso_profiles.with_identity(before, person(), mistaken, is_name_free=False)
    assert "no longer in a group" in mistaken.why_shut_out(after)
    assert (ACCESS.why_shut_out(after), after.tokens) == ("", before.tokens)
    for groups in (["sales"], []):
        suspended = replace(before, sso=replace(before.sso, groups=()))
        for earlier in (before, suspended):
            left = sso_profiles.with_identity(earlier, person(groups=groups), ACCESS, is_name_free=False)
            assert left.tokens == ()


@pytest.mark.parametrize("denied", ["ada", "oidc:ada@example.com", "group:oidc:ml"])
def test_the_account_the_name_and_the_groups_each_grant_and_each_deny(denied):
    grants = (
        "g, ada, role:member, a\ng, oidc:ada@example.com, role:member, b\ng, group:oidc:ml, role:member, c\n"
    )
    assert reach(grants, account()) == {"ada", "a", "b", "c"}
    assert reach(f"{grants}p, {denied}, *, pods, get, deny", account()) == set()


def test_a_former_or_a_reused_address_brings_its_denies_and_no_rights():
    renamed = sso_profiles.with_identity(account(), person("new@example.com"), ACCESS, is_name_free=True)
    for holder in (renamed, account(is_name_free=False)):
        assert reach("g, oidc:ada@example.com, role:member, team", holder) == {"ada"}
        assert reach("p, oidc:ada@example.com, ada, pods, get, deny", holder) == set()
    assert reach("g, oidc:new@example.com, role:member, team", renamed) == {"ada", "team"}


def test_rules_for_everyone_reach_a_person_whose_only_name_was_anothers():
    policy = Policy(rules.parse("p, *, open, pods, get, allow\np, oidc:a, secret, pods, get, allow"))
    guest = identities.ExternalUser("oidc:a", deny_only=("oidc:a",))
    assert policy.allowed_namespaces(guest, "pods", "get").named == {"open"}


def test_an_sso_admin_does_not_stand_in_for_the_last_local_one():
    policy = Policy(rules.parse("p, ada, _cluster, policy, *, allow"))
    tenants.require_an_admin(policy, [replace(account(), sso=None)])
    with pytest.raises(Refusal, match="lock out every admin"):
        tenants.require_an_admin(policy, [account()])


def test_the_address_of_an_sso_account_cannot_sign_up_with_a_password():
    state = SimpleNamespace(accounts=SimpleNamespace(all={"ada": account()}))
    sign_up._require_no_account(state, "bob@example.com")
    with pytest.raises(Refusal, match="already has an account"):
        sign_up._require_no_account(state, "Ada+again@example.com")


def test_of_two_accounts_that_a_restore_gave_one_person_only_the_older_works():
    store, twins = AccountStore(None, lambda: None), (replace(account(), name="twin", created=1), account())
    for twin in twins:
        store._on_event(None, accounts.to_secret(twin))
    context = SimpleNamespace(state=SimpleNamespace(accounts=store), settings=SimpleNamespace(sso=ACCESS))
    reasons = [authorization.why_shut_out(context, twin) for twin in twins]
    assert reasons == ['the owner of "twin" now signs in as "ada"', ""]


def parse_flags(*flags, issuer=ISSUER):
    @click.command()
    @click.option("--oidc", callback=lambda *_: issuer and SimpleNamespace(issuer=issuer))
    @account_options.options
    def serve(oidc, sso):
        click.echo(f"{sorted(sso.groups)} {sorted(sso.domains)}")

    return CliRunner().invoke(serve, flags).output


def test_a_group_is_given_as_the_provider_or_the_policy_spells_it():
    groups = ("--oidc-allowed-group=ML Team", "--oidc-allowed-group=group:oidc:a%20b")
    output = parse_flags(*groups, "--oidc-allowed-domain=@Example.com")
    assert output == "['group:oidc:ML%20Team', 'group:oidc:a%20b'] ['example.com']\n"


@pytest.mark.parametrize(
    ("flag", "issuer", "fault"),
    [
        ("--oidc-allowed-group=ml", None, "need --oidc-issuer"),
        ("--oidc-allowed-group=*", ISSUER, "never a pattern"),
        ("--oidc-allowed-domain=*.example.com", ISSUER, "one whole domain"),
        ("--admin-contact=a\nb", ISSUER, "one line"),
    ],
)
def test_a_flag_that_cannot_work_is_refused(flag, issuer, fault):
    assert fault in parse_flags(flag, issuer=issuer)
