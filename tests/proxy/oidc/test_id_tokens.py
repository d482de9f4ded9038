"""ID tokens, against an issuer on loopback."""

import asyncio
import dataclasses
import ssl
import time
from types import SimpleNamespace

import jwt
import pytest

from paddle_core.problems import InputError
from paddle_proxy.base.identities import ExternalUser
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.oidc import jwks
from paddle_proxy.oidc.id_tokens import Verifier
from paddle_proxy.oidc.provider_options import Provider
from paddle_proxy.policy import rules
from tests.support import issuers
from tests.support.issuers import AUDIENCE, DISCOVERY


@pytest.fixture
def issuer(tmp_path):
    with issuers.running(tmp_path) as running:
        yield running


@pytest.fixture
def clock():
    return SimpleNamespace(now=0)


@pytest.fixture
def verifier(issuer, clock):
    tls = ssl.create_default_context(cafile=issuer.ca_file)
    return Verifier(Provider(issuer.url, (AUDIENCE,), tls), lambda: clock.now)


async def refused(verifier, token, code=401, **options):
    with pytest.raises(Refusal) as caught:
        await verifier.verify(token, **options)
    assert caught.value.code == code and token not in caught.value.message
    return caught.value.message


@pytest.mark.parametrize("algorithm", ["RS256", "PS384", "ES256", "EdDSA"])
async def test_a_good_token_gives_prefixed_names(issuer, verifier, algorithm):
    issuer.rotate(algorithm)
    found = await verifier.verify(issuer.token(groups=["ml", "role:admin"], aud=["other", AUDIENCE]))
    assert found.user == ExternalUser("oidc:ada@example.com", ("group:oidc:ml", "group:oidc:role:admin"))


@pytest.mark.parametrize(
    ("claims", "words"),
    [
        ({"aud": "other"}, "another audience"),
        ({"aud": None}, 'no claim "aud"'),
        ({"iss": "https://127.0.0.1"}, "does not trust"),
        ({"exp": 1}, "expired"),
        ({"exp": time.time() - 1}, "expired"),
        ({"exp": None}, 'no claim "exp"'),
        ({"exp": "99999999999"}, "wrong type"),
        ({"exp": float("inf")}, "wrong type"),
        ({"exp": [1]}, "wrong type"),
        ({"nbf": 2**36}, "not valid yet"),
        ({"email_verified": False}, "verified"),
        ({"email_verified": "false"}, "verified"),
        ({"email_verified": 1}, "verified"),
        ({"email": None}, 'no claim "email"'),
        ({"email": ""}, "empty"),
        ({"email": "x" * 400}, "longer than"),
        ({"groups": [{"name": "ml"}]}, "not a list of names"),
        ({"groups": [str(number) for number in range(501)]}, "more than 500 groups"),
        ({"_claim_names": {"groups": "src1"}}, "points elsewhere"),
        ({"hasgroups": True}, "points elsewhere"),
        ({"header": {"typ": "at+jwt"}}, "another kind of token"),
        ({"header": {"kid": "unknown"}}, "no key of its issuer"),
    ],
)
async def test_a_bad_token_is_refused_with_its_cause(issuer, verifier, claims, words):
    assert words in await refused(verifier, issuer.token(**claims))


async def test_only_the_issuers_own_strong_asymmetric_keys_sign(issuer, verifier):
    good, secret = issuer.token(), "s" * 32
    claims = jwt.decode(good, options={"verify_signature": False})
    issuer.pages["/keys"]["keys"] += [
        {"kty": "oct", "k": jwt.utils.base64url_encode(secret.encode()).decode()},
        7,
    ]
    for token in (jwt.encode(claims, secret, "HS256"), jwt.encode(claims, None, "none")):
        assert "must be signed with" in await refused(verifier, token)
    assert "well-formed" in await refused(verifier, "x.y.z")
    assert issuer.requests == []
    altered = issuer.token("eve@example.com").rpartition(".")[0] + "." + good.rpartition(".")[2]
    assert "no key" in await refused(verifier, altered)
    issuer.rotate("RS256", keep_old=True, bits=1024)
    with pytest.warns(UserWarning, match="1024"):
        weak = issuer.token()
    assert "no key" in await refused(verifier, weak)
    assert await verifier.verify(good)


async def test_another_claim_can_be_the_name_and_a_nonce_can_be_demanded(issuer, verifier):
    verifier = Verifier(dataclasses.replace(verifier.provider, username_claim="sub"))
    token = issuer.token(email_verified=False, nonce="n", groups="solo")
    assert (await verifier.verify(token, nonce="n")).user == ExternalUser("oidc:1234", ("group:oidc:solo",))
    assert "another sign-in" in await refused(verifier, token, nonce="m")
    assert "another sign-in" in await refused(verifier, issuer.token(), nonce="None")


@pytest.mark.parametrize("name", ["ML Team", "a,b#c", "*", "é\r\n", "auth0|7", "100%", "/org/ml"])
async def test_any_group_can_be_named_in_the_policy(issuer, verifier, name):
    (group,) = (await verifier.verify(issuer.token(groups=[name]))).user.groups
    assert rules.parse(f"g, {group}, role:member, team")[0].subject == group


@pytest.mark.parametrize(
    ("subject", "words"), [("group:oidc:ML Team", "ML%20Team"), ("oidc:*@example.com", "never patterns")]
)
def test_a_policy_line_that_no_sign_in_could_match_is_refused(subject, words):
    with pytest.raises(InputError) as caught:
        rules.parse(f"p, {subject}, *, *, *, deny")
    assert words in caught.value.problems[0].message


@pytest.mark.parametrize("header", [{}, {"kid": None}])
async def test_a_new_key_works_at_once_and_a_withdrawn_one_stops(issuer, verifier, clock, header):
    old = issuer.token(header=header)
    assert await verifier.verify(old)
    issuer.rotate(keep_old=True)
    assert await verifier.verify(issuer.token(header=header))
    del issuer.pages["/keys"]["keys"][0]
    assert await verifier.verify(old)
    clock.now += jwks.FRESH_SECONDS
    assert "no key" in await refused(verifier, old)


async def test_unknown_keys_cannot_make_the_proxy_flood_the_issuer(issuer, verifier, clock):
    await asyncio.gather(*(verifier.verify(issuer.token()) for _ in range(20)))
    assert issuer.requests == [DISCOVERY, "/keys"]
    for number in range(20):
        await refused(verifier, issuer.token(header={"kid": f"invented-{number}"}))
    assert issuer.requests.count("/keys") == jwks.BURST
    issuer.rotate()
    clock.now += jwks.PAUSE_SECONDS
    assert await verifier.verify(issuer.token())


async def test_known_keys_outlast_an_outage_for_a_stated_time(issuer, verifier, clock):
    token = issuer.token()
    assert await verifier.verify(token)
    issuer.down, clock.now = True, jwks.FRESH_SECONDS
    assert await verifier.verify(token)
    await refused(verifier, issuer.token(header={"kid": "new"}), 503)
    clock.now = jwks.STALE_SECONDS
    await refused(verifier, token, 503)
    issuer.down = False
    assert await verifier.verify(token)


@pytest.mark.parametrize(
    ("page", "change", "logged"),
    [
        (DISCOVERY, {"issuer": "https://127.0.0.1"}, "calls itself"),
        (DISCOVERY, {"jwks_uri": None}, "https://"),
        ("/keys", {"keys": {}}, "not a list"),
        ("/keys", {"padding": "x" * jwks.MAX_BYTES}, "larger than"),
    ],
)
async def test_an_issuer_that_answers_wrongly_is_not_believed(issuer, verifier, caplog, page, change, logged):
    issuer.pages[page] |= change
    await refused(verifier, issuer.token(), 503)
    assert logged in caplog.text


async def test_an_issuer_whose_certificate_is_not_trusted_is_not_believed(issuer, verifier):
    verifier = Verifier(dataclasses.replace(verifier.provider, tls=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)))
    await refused(verifier, issuer.token(), 503)
    assert issuer.requests == []
