"""Signing in with a password, and the limits on how often anyone may ask."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from paddle_core import accounts
from tests.support.people import Response
from tests.support.waiting import eventually

PASSWORD = "correct horse battery"
_sources = (f"127.0.0.{number}" for number in itertools.count(2))


@pytest.fixture(scope="module")
def user(admin, new_user):
    made = new_user("signer")
    admin.paddlectl("admin", "user", "password", made.name, "--password-stdin", input=f"{PASSWORD}\r\n")
    return made


@pytest.fixture
def login(user):
    """Each test comes from a loopback address of its own, so that its failures hold up no other."""
    own = next(_sources)

    def attempt(name=user.name, password=PASSWORD, source=own):
        with closing(user.connect()) as connection:
            connection.source_address = (source, 0)
            body = json.dumps({"username": name, "password": password})
            connection.request("POST", "/paddle/v1/login", body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())

    return attempt


def test_the_right_password_gives_a_token_and_is_stored_as_argon2id(user, login, cluster):
    token = login().json["token"]
    assert user.request("GET", "/version", headers={"Authorization": f"Bearer {token}"}).status == 200
    account = accounts.from_secret(cluster.request("GET", accounts.secret_path(user.name)).json)
    assert account.password.startswith("$argon2id$")
    assert PASSWORD not in repr(account)


def test_every_failed_sign_in_gets_the_same_answer(user, login, admin):
    answers = [login(password="wrong password"), login("nobody"), login("../x"), login("alice", "")]
    admin.request("PATCH", f"/paddle/v1/users/{user.name}", {"state": "disabled"})
    try:
        answers.append(login())
    finally:
        admin.request("PATCH", f"/paddle/v1/users/{user.name}", {"state": "active"})
    assert {(one.status, one.body) for one in answers} == {(401, answers[0].body)}


@pytest.mark.heavy
def test_failures_in_parallel_are_throttled_for_their_address_alone(login):
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda _: login(password="wrong password"), range(16)))
    assert {one.status for one in answers} == {401, 429}
    assert all(int(one.headers["Retry-After"]) >= 1 for one in answers if one.status == 429)
    assert login(source=next(_sources)).status == 201


@pytest.mark.heavy
def test_a_user_over_the_rate_limit_is_told_when_to_retry_and_slows_nobody_else(sandbox, alice, bob):
    sandbox.start("proxy", "--rate", "2")
    try:
        answers = (alice.request("GET", "/version") for _ in range(500))
        refusal = next(one for one in answers if one.status != 200)
        assert (refusal.status, refusal.json["reason"]) == (429, "TooManyRequests")
        assert refusal.headers["Retry-After"] == "1"
        assert bob.request("GET", "/version").status == 200
        eventually(lambda: alice.request("GET", "/version").status == 429)
        assert alice.paddlectl("get", "jobs", check=False).returncode == 0
    finally:
        sandbox.start("proxy")
