"""The broker's routes and missing groups, through the proxy and against the real `oidc-provider`."""

import dataclasses
import secrets
from contextlib import contextmanager

import pytest
from yarl import URL

from paddle_core import accounts
from paddle_proxy.accounts import guests
from paddle_proxy.oidc import code_flow
from tests.support import oidc_provider, policies, storage
from tests.support.apis import refusal
from tests.support.console_clients import ConsoleClient
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

PUBLIC, REDIRECT = "https://paddle.example.com", "http://127.0.0.1:8250/callback"
FILES = "/paddle/v1/public/files"
DENY = "p, group:oidc:interns, *, *, *, deny"
MISSING = "did not say which groups"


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
def running_site(farm, provider, *flags):
    with storage.replica(farm.sandbox, *provider.console_arguments(PUBLIC), *flags) as port:
        yield Site(provider, farm.admin, port)


@pytest.fixture(scope="module")
def site(farm, real_provider):
    with running_site(farm, real_provider) as running:
        yield running


@pytest.fixture
def login(real_provider, farm):
    """A new person at the provider. The record of their sign-ins is removed after the test."""
    real_provider.set_person(name := f"p{secrets.token_hex(4)}", groups=["ml"])
    yield name
    guest_id = guests.id_of_person(accounts.person_key(real_provider.url, name))
    farm.cluster.request("DELETE", f"{accounts.PATH}/{guest_id}")


@pytest.mark.parametrize("flow", [Site.by_device, Site.by_browser])
def test_a_sign_in_follows_the_persons_groups_until_they_leave(site, real_provider, login, flow):
    first = flow(site, login)
    assert site.groups(first) == ["group:oidc:ml"] and first.json["user"] == f"oidc:{login}@example.com"
    real_provider.set_person(login, groups=["interns"])
    second = site.renew(first)
    assert site.groups(second) == ["group:oidc:interns"]
    assert second.json["refresh_token"] != first.json["refresh_token"]
    real_provider.remove_person(login)
    assert site.renew(second).json["reason"] == "InvalidGrant"


def test_a_device_code_is_pending_until_the_person_answers(site, real_provider):
    assert site.request("GET", "/paddle/v1/sso").json == {"enabled": True, "flows": ["browser", "device"]}
    device = site.post("device").json
    assert site.post("token", device_code=device["device_code"]).json["reason"] == "AuthorizationPending"
    real_provider.deny(device["verification_uri_complete"])
    assert site.post("token", device_code=device["device_code"]).json["reason"] == "AccessDenied"


def test_a_revoked_refresh_token_renews_nothing(site, login):
    first = site.by_device(login)
    assert site.post("revoke", refresh_token=first.json["refresh_token"]).json == {"revoked": True}
    assert site.renew(first).json["reason"] == "InvalidGrant"


def test_a_deny_holds_for_a_group_that_only_userinfo_names(site, real_provider, login):
    real_provider.set_person(login, groups=["interns"])
    token, (surfer, _) = site.by_device(login).json["token"], site.by_console(login)
    assert site.request("GET", FILES, token=token).status == 200
    assert "group:oidc:interns" in surfer.get("account").text
    with policies.added(site.admin, DENY):
        eventually(lambda: site.request("GET", FILES, token=token).status == 403)


def test_missing_groups_are_refused_on_every_path_once_a_group_has_a_deny(site, real_provider, login):
    real_provider.set_person(login, groups=None)
    earlier, (surfer, _) = site.by_device(login), site.by_console(login)
    assert site.groups(earlier) == [] and "sent no groups" in earlier.json["notice"] and surfer.signed_in
    with policies.added(site.admin, DENY):
        eventually(lambda: MISSING in refusal(site.request("GET", FILES, token=earlier.json["token"]), 401))
        assert not surfer.signed_in
        for answer in (site.renew(earlier), site.by_device(login), site.by_browser(login)):
            assert MISSING in refusal(answer, 401)
        surfer, page = site.by_console(login)
        assert MISSING in page.text and not surfer.signed_in
        real_provider.set_person(login, groups=[])
        assert site.groups(site.by_device(login)) == []


def test_a_provider_like_google_has_no_groups_and_a_secret_for_each_flow(
    farm, real_provider, login, tmp_path
):
    (secret := tmp_path / "secret").write_text(oidc_provider.NATIVE_SECRET)
    flags = ["--oidc-groups-optional"]
    for kind, client in (("cli", oidc_provider.DESKTOP_CLIENT), ("device", oidc_provider.DEVICE_CLIENT)):
        flags += [f"--oidc-{kind}-client-id={client}", f"--oidc-{kind}-client-secret-file={secret}"]
    real_provider.set_person(login, groups=None)
    with policies.added(farm.admin, DENY), running_site(farm, real_provider, *flags) as site:
        for flow in (site.by_device, site.by_browser):
            assert site.groups(site.renew(flow(login))) == []
        secret.write_text("rotated too early")
        assert 'refused the client "device": invalid_client' in refusal(site.post("device"), 502)
