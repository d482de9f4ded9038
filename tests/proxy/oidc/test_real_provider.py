"""The broker's routes and missing groups, through the proxy and against the real `oidc-provider`."""

import dataclasses
import secrets
import time
from contextlib import contextmanager

import pytest
from yarl import URL

from paddle_core import accounts
from paddle_proxy.accounts import guests
from paddle_proxy.oidc import code_flow
from tests.support import issuers, oidc_provider, policies, storage
from tests.support.apis import refusal
from tests.support.console_clients import ConsoleClient
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

PUBLIC, REDIRECT = "https://paddle.example.com", "http://127.0.0.1:8250/callback"
FILES = "/paddle/v1/public/files"
DENY = "p, group:oidc:interns, *, *, *, deny"
MISSING = "did not say which groups"


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with oidc_provider.running(tmp_path_factory.mktemp("provider")) as running:
        yield running


@dataclasses.dataclass
class Site:
    """A replica of the proxy, as someone with no credential uses it."""

    provider: oidc_provider.OidcProvider
    admin: object
    port: int

    def request(self, method, path, body=None, token=None):
        visitor = dataclasses.replace(self.admin, server=f"https://127.0.0.1:{self.port}")
        return visitor.request(method, path, body, {"Authorization": token and f"Bearer {token}"})

    def post(self, step, **body):
        return self.request("POST", f"/paddle/v1/sso/{step}", body)

    def by_device(self, login):
        device = self.post("device").json
        self.provider.sign_in(device["verification_uri_complete"], login)
        return self.post("token", device_code=device["device_code"])

    def by_browser(self, login):
        verifier, state = secrets.token_urlsafe(32), secrets.token_urlsafe()
        request = {"redirect_uri": REDIRECT, "state": state, "code_challenge": code_flow.digest(verifier)}
        back = URL(self.provider.sign_in(self.post("authorize", **request).json["url"], login))
        assert back.query["state"] == state
        return self.post("token", code=back.query["code"], code_verifier=verifier, redirect_uri=REDIRECT)

    def by_console(self, login):
        surfer = ConsoleClient(self.admin).at(self.port)
        back = self.provider.sign_in(surfer.get("oidc").response.headers["Location"], login)
        return surfer, surfer.get(back.removeprefix(PUBLIC))

    def renew(self, answer):
        return self.post("token", refresh_token=answer.json["refresh_token"])

    def groups(self, answer):
        assert answer.status == 201, answer.body
        return self.request("GET", "/paddle/v1/me", token=answer.json["token"]).json["groups"]


@contextmanager
def running_site(sandbox, admin, provider, *flags):
    with storage.replica(sandbox, *provider.console_arguments(PUBLIC), *flags) as port:
        yield Site(provider, admin, port)


@pytest.fixture(scope="module")
def site(sandbox, admin, provider):
    with running_site(sandbox, admin, provider) as running:
        yield running


@pytest.fixture
def login(provider, cluster):
    """A new person at the provider. The record of their sign-ins is removed after the test."""
    provider.set_person(name := f"p{secrets.token_hex(4)}", groups=["ml"])
    yield name
    guest_id = guests.id_of_person(accounts.person_key(provider.url, name))
    cluster.request("DELETE", f"{accounts.PATH}/{guest_id}")


@pytest.mark.parametrize("flow", [Site.by_device, Site.by_browser])
def test_a_sign_in_follows_the_persons_groups_until_they_leave(site, provider, login, flow):
    first = flow(site, login)
    assert site.groups(first) == ["group:oidc:ml"] and first.json["user"] == f"oidc:{login}@example.com"
    provider.set_person(login, groups=["interns"])
    second = site.renew(first)
    assert site.groups(second) == ["group:oidc:interns"]
    assert second.json["refresh_token"] != first.json["refresh_token"]
    provider.remove_person(login)
    assert site.renew(second).json["reason"] == "InvalidGrant"


def test_a_device_code_is_pending_until_the_person_answers(site, provider):
    assert site.request("GET", "/paddle/v1/sso").json == {"enabled": True, "flows": ["browser", "device"]}
    device = site.post("device").json
    assert site.post("token", device_code=device["device_code"]).json["reason"] == "AuthorizationPending"
    provider.deny(device["verification_uri_complete"])
    assert site.post("token", device_code=device["device_code"]).json["reason"] == "AccessDenied"


def test_a_revoked_refresh_token_renews_nothing(site, login):
    first = site.by_device(login)
    assert site.post("revoke", refresh_token=first.json["refresh_token"]).json == {"revoked": True}
    assert site.renew(first).json["reason"] == "InvalidGrant"


def test_a_deny_holds_for_a_group_that_only_userinfo_names(site, provider, admin, login):
    provider.set_person(login, groups=["interns"])
    token, (surfer, _) = site.by_device(login).json["token"], site.by_console(login)
    assert site.request("GET", FILES, token=token).status == 200
    assert "group:oidc:interns" in surfer.get("account").text
    with policies.added(admin, DENY):
        eventually(lambda: site.request("GET", FILES, token=token).status == 403)


def test_missing_groups_are_refused_on_every_path_once_a_group_has_a_deny(site, provider, admin, login):
    provider.set_person(login, groups=None)
    earlier, (surfer, _) = site.by_device(login), site.by_console(login)
    assert site.groups(earlier) == [] and "sent no groups" in earlier.json["notice"] and surfer.signed_in
    with policies.added(admin, DENY):
        eventually(lambda: MISSING in refusal(site.request("GET", FILES, token=earlier.json["token"]), 401))
        assert not surfer.signed_in
        for answer in (site.renew(earlier), site.by_device(login), site.by_browser(login)):
            assert MISSING in refusal(answer, 401)
        surfer, page = site.by_console(login)
        assert MISSING in page.text and not surfer.signed_in
        provider.set_person(login, groups=[])
        assert site.groups(site.by_device(login)) == []


def test_missing_groups_are_refused_where_groups_decide_who_gets_an_account(sandbox, admin, provider, login):
    provider.set_person(login, groups=None)
    with running_site(sandbox, admin, provider, "--oidc-allowed-group=ml") as site:
        assert site.by_device(login).json["reason"] == "GroupsMissing"


def test_a_thin_bearer_token_neither_reaches_an_account_nor_erases_its_groups(sandbox, admin, tmp_path):
    with issuers.running(tmp_path) as issuer:
        person = {"email": "thin@example.com", "sub": "thin", "hd": "example.com"}
        issuer.offer_device_flow(**person, groups=["ml"], iat=int(time.time()) - 60)
        with storage.replica(sandbox, *issuer.arguments, "--oidc-allowed-domain=example.com") as port:
            site = Site(issuer, admin, port)
            signed_in = site.post("token", device_code="code")
            try:
                assert MISSING in refusal(site.request("GET", FILES, token=issuer.token(**person)), 401)
                assert site.groups(signed_in) == ["group:oidc:ml"]
            finally:
                assert admin.request("DELETE", f"/paddle/v1/users/{signed_in.json['user']}").status == 202


def test_a_provider_like_google_has_no_groups_and_a_secret_for_each_flow(
    sandbox, admin, provider, login, tmp_path
):
    (secret := tmp_path / "secret").write_text(oidc_provider.NATIVE_SECRET)
    flags = ["--oidc-groups-optional"]
    for kind, client in (("cli", oidc_provider.DESKTOP_CLIENT), ("device", oidc_provider.DEVICE_CLIENT)):
        flags += [f"--oidc-{kind}-client-id={client}", f"--oidc-{kind}-client-secret-file={secret}"]
    provider.set_person(login, groups=None)
    with policies.added(admin, DENY), running_site(sandbox, admin, provider, *flags) as site:
        for flow in (site.by_device, site.by_browser):
            assert site.groups(site.renew(flow(login))) == []
        secret.write_text("rotated too early")
        assert 'refused the client "device": invalid_client' in refusal(site.post("device"), 502)
