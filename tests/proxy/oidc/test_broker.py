"""The broker and UserInfo, against a stand-in issuer that answers as Google and Entra ID do, or wrongly."""

import ssl
from types import SimpleNamespace

import pytest
from yarl import URL

from paddle_proxy.base.audit import AuditEntry
from paddle_proxy.base.identities import UNKNOWN_GROUPS
from paddle_proxy.base.rate_limits import SourceThrottle
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.oidc import code_flow
from paddle_proxy.oidc.broker import Broker
from paddle_proxy.oidc.provider_options import Provider, Registration
from paddle_proxy.services import sso_login
from paddle_proxy.services.context import Context
from tests.support import issuers
from tests.support.issuers import AUDIENCE, DISCOVERY

REQUEST = {"redirect_uri": "http://127.0.0.1:8250/callback", "state": "s" * 16, "code_challenge": "c" * 43}
ADA = {"sub": "1234", "email": "ada@example.com", "email_verified": True}


@pytest.fixture
def issuer(tmp_path):
    with issuers.running(tmp_path) as running:
        running.offer_device_flow(groups=["ml"])
        yield running


def broker(issuer, **settings):
    tls = ssl.create_default_context(cafile=issuer.ca_file)
    return Broker(Provider(issuer.url, (AUDIENCE,), tls, **settings))


def serve_userinfo(issuer, userinfo, **id_token):
    issuer.offer_device_flow(**id_token)
    issuer.pages[DISCOVERY]["userinfo_endpoint"] = f"{issuer.url}/me"
    if userinfo:
        issuer.pages["/me"] = userinfo


async def refusal_of(call):
    with pytest.raises(Refusal) as caught:
        await call
    return caught.value


@pytest.mark.parametrize(
    ("id_token", "userinfo", "groups"),
    [
        ({"email": None, "email_verified": None}, ADA | {"groups": ["ml"]}, ("group:oidc:ml",)),
        ({}, ADA | {"groups": [], "email": "eve@example.com"}, ()),
        ({"email_verified": None, "groups": ["ml"]}, {"sub": "1234", "groups": []}, ("group:oidc:ml",)),
        ({"email_verified": None}, ADA | {"email_verified": "true"}, (UNKNOWN_GROUPS,)),
    ],
    ids=["only in UserInfo", "in no group", "the ID token counts", "in neither"],
)
async def test_userinfo_fills_the_gaps_of_an_id_token(issuer, id_token, userinfo, groups):
    serve_userinfo(issuer, userinfo, **id_token)
    user = (await broker(issuer).finish_device_flow("code")).identity.user
    assert (user.name, user.groups) == ("oidc:ada@example.com", groups)


@pytest.mark.parametrize("userinfo", [{"sub": "1234"}, ADA | {"email": "eve@example.com"}])
async def test_an_address_that_nothing_vouches_for_is_refused_if_the_admin_says_so(issuer, userinfo):
    strict = broker(issuer, require_verified_email=True)
    serve_userinfo(issuer, userinfo, email_verified=None)
    assert "is verified" in (await refusal_of(strict.finish_device_flow("code"))).message
    assert (await broker(issuer).finish_device_flow("code")).identity.user.name == "oidc:ada@example.com"
    issuer.pages["/me"] = ADA
    assert (await strict.finish_device_flow("code")).identity.user.name == "oidc:ada@example.com"


async def test_userinfo_is_not_read_for_a_complete_id_token(issuer):
    serve_userinfo(issuer, None, groups=[])
    assert (await broker(issuer).finish_device_flow("code")).identity.user.groups == ()
    assert "/me" not in issuer.requests


@pytest.mark.parametrize(
    ("id_token", "userinfo", "code", "words"),
    [
        ({}, ADA | {"sub": "5678", "groups": []}, 401, "someone other"),
        ({}, {"groups": []}, 502, 'with a "sub"'),
        ({}, None, 502, "status 404"),
        ({"email_verified": None}, ADA | {"email_verified": False}, 401, "is verified"),
        ({"email_verified": False}, ADA, 401, "is verified"),
        ({"_claim_names": {"groups": "src1"}}, ADA, 401, "points elsewhere"),
    ],
)
async def test_doubtful_claims_sign_nobody_in_even_if_groups_are_optional(
    issuer, id_token, userinfo, code, words
):
    serve_userinfo(issuer, userinfo, **id_token)
    refusal = await refusal_of(broker(issuer, groups_optional=True).finish_device_flow("code"))
    assert refusal.code == code and words in refusal.message


async def test_a_refresh_with_no_id_token_and_no_rotation_uses_userinfo_and_keeps_its_token(issuer):
    serve_userinfo(issuer, ADA | {"groups": ["interns"]})
    issuer.answers["/token"] = 200, {"access_token": "access"}
    grant = await broker(issuer).refresh("device.kept")
    assert (grant.identity.subject, grant.identity.user.groups) == ("1234", ("group:oidc:interns",))
    assert (grant.refresh_token, issuer.posts[-1]["refresh_token"]) == ("device.kept", "kept")
    assert "no ID token" in (await refusal_of(broker(issuer).finish_device_flow("code"))).message


async def test_googles_device_flow_works_with_its_own_client_and_its_own_words(issuer, tmp_path):
    (secret := tmp_path / "secret").write_text("\ufeffhush\r\n")
    issuer.offer_device_flow(aud="tv")
    issuer.pages[DISCOVERY] |= {
        "scopes_supported": ["openid", "email", "profile"],
        "token_endpoint_auth_methods_supported": ["client_secret_post"],
    }
    started = issuer.answers["/device"][1]
    started["verification_url"] = started.pop("verification_uri")
    google = broker(issuer, device_client=Registration("tv", secret), groups_optional=True)
    device = await google.start_device_flow()
    assert (device.verification_uri, device.interval) == (f"{issuer.url}/activate", 5)
    assert issuer.posts[0]["scope"] == "openid email profile"
    grant = await google.refresh((await google.finish_device_flow(device.device_code)).refresh_token)
    assert grant.identity.user.groups == ()
    assert {(form["client_id"], form["client_secret"]) for form in issuer.posts} == {("tv", "hush")}


@pytest.mark.parametrize(
    ("status", "error", "code", "reason"),
    [
        (428, "authorization_pending", 400, "AuthorizationPending"),
        (403, "slow_down", 400, "SlowDown"),
        (400, "authorization_declined", 401, "AccessDenied"),
        (400, "expired_token", 401, "ExpiredToken"),
        (401, "invalid_client", 502, "BadGateway"),
        (400, "the-device-code is wrong", 502, "BadGateway"),
        (500, "invalid_grant", 503, "ServiceUnavailable"),
    ],
)
async def test_the_issuers_error_becomes_a_reason_with_none_of_its_text(
    issuer, caplog, status, error, code, reason
):
    issuer.answers["/token"] = status, {"error": error, "error_description": "the-device-code"}
    refusal = await refusal_of(broker(issuer).finish_device_flow("the-device-code"))
    assert (refusal.code, refusal.reason) == (code, reason)
    assert "the-device-code" not in refusal.message + caplog.text


@pytest.mark.parametrize("change", [{"user_code": "\x1b[2J"}, {"verification_uri": "file:///activate"}])
async def test_a_device_code_that_is_unsafe_to_show_is_not_passed_on(issuer, change):
    issuer.answers["/device"][1].update(change)
    assert (await refusal_of(broker(issuer).start_device_flow())).code == 502


async def test_what_the_issuer_does_not_offer_is_said(issuer):
    del issuer.pages[DISCOVERY]["device_authorization_endpoint"]
    plain = broker(issuer)
    assert await plain.flows() == ["browser"]
    assert "does not offer the device flow" in (await refusal_of(plain.start_device_flow())).message
    assert await plain.revoke("browser.token") is False


@pytest.mark.parametrize(("consent_prompt", "prompt"), [(True, "consent"), (False, None)])
async def test_a_refresh_token_is_asked_for_with_consent_unless_that_is_off(issuer, consent_prompt, prompt):
    issuer.pages[DISCOVERY]["scopes_supported"] = ["openid", "offline_access"]
    query = URL(await broker(issuer, consent_prompt=consent_prompt).start_browser_flow(**REQUEST)).query
    assert (query["scope"], query.get("prompt")) == ("openid email profile offline_access", prompt)


async def test_an_id_token_counts_only_for_the_verifier_that_began_its_sign_in(issuer):
    own, verifier = broker(issuer), "v" * 43
    url = await own.start_browser_flow(**REQUEST | {"code_challenge": code_flow.digest(verifier)})
    issuer.offer_device_flow(nonce=URL(url).query["nonce"])
    assert (await own.finish_browser_flow("code", verifier, REQUEST["redirect_uri"])).refresh_token
    refusal = await refusal_of(own.finish_browser_flow("code", "w" * 43, REQUEST["redirect_uri"]))
    assert "another sign-in" in refusal.message


async def test_bad_input_is_refused_before_the_issuer_is_asked(issuer):
    own = broker(issuer)
    for field, value in [
        ("redirect_uri", "https://paddle.example.com/console/oidc/callback"),
        ("redirect_uri", "http://127.0.0.1:80@example.com/"),
        ("redirect_uri", "http://localhost.example.com:8250/"),
        ("redirect_uri", "http://127.0.0.1:8250/callback\n"),
        ("state", "short"),
        ("code_challenge", ""),
    ]:
        refusal = await refusal_of(own.start_browser_flow(**REQUEST | {field: value}))
        assert refusal.code == 400 and f'"{field}"' in refusal.message
    assert (await refusal_of(own.finish_device_flow("x" * 20_000))).code == 400
    assert (await refusal_of(own.refresh("unlabelled"))).reason == "InvalidGrant"
    assert issuer.requests == []


async def test_one_address_cannot_make_the_proxy_flood_the_issuer(issuer):
    own = broker(issuer)
    own.requests = SourceThrottle(0.001, burst=1)
    audit = AuditEntry(SimpleNamespace(record=lambda *_: None), "127.0.0.1", "POST", "/")
    context = Context(None, SimpleNamespace(broker=own), None, audit)
    assert (await sso_login.start_device_flow(context)).user_code
    for call in (
        sso_login.start_device_flow(context),
        sso_login.issue_token(context, {"device_code": "code"}),
        sso_login.revoke_refresh_token(context, "device.token"),
    ):
        assert (await refusal_of(call)).code == 429
    assert len(issuer.posts) == 1
