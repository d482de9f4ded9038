"""A right that is taken away ends the streams that relied on it, and no others."""

import json
from contextlib import closing, contextmanager

import pytest

from paddle_core import names
from paddle_proxy.accounts import tokens
from tests.support import policies
from tests.support.jobs import job


@contextmanager
def watching(user, token):
    with closing(user.connect()) as connection:
        path = f"{names.jobs_path(user.name)}?watch=true&resourceVersion=0"
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
        response = connection.getresponse()
        assert response.status == 200
        yield response


def last_words(response):
    event = json.loads(response.read().splitlines()[-1])
    assert event["type"] == "ERROR"
    return event["object"]


def test_revoking_a_token_ends_its_watch_and_not_that_of_the_users_other_token(admin, new_user):
    user = new_user()
    other = admin.request("POST", f"/paddle/v1/users/{user.name}/tokens", {}).json["token"]
    with watching(user, user.token) as revoked, watching(user, other) as spared:
        admin.paddlectl("admin", "token", "revoke", user.name, tokens.digest(user.token)[:10])
        assert user.request("GET", names.jobs_path(user.name)).status == 401
        assert "revoked" in last_words(revoked)["message"]
        admin.request("POST", names.jobs_path(user.name), job("later", suspend=True))
        assert json.loads(spared.readline())["object"]["metadata"]["name"] == "later"


@pytest.mark.heavy
def test_a_watch_ends_when_its_token_expires(admin, new_user):
    user = new_user()
    token = admin.request("POST", f"/paddle/v1/users/{user.name}/tokens", {"seconds": 3}).json["token"]
    with watching(user, token) as response:
        assert "expired" in last_words(response)["message"]


@contextmanager
def disabled(admin, user):
    admin.paddlectl("admin", "user", "disable", user.name)
    yield


def denied(admin, user):
    return policies.added(admin, f"p, {user.name}, *, {names.JOBS}, *, deny")


@pytest.mark.parametrize(("taken", "status", "word"), [(disabled, 401, "disabled"), (denied, 403, "may not")])
def test_kubectls_watch_ends_and_says_why(admin, new_user, taken, status, word):
    user = new_user()
    user.request("POST", names.jobs_path(user.name), job("before", suspend=True))
    with user.popen_kubectl("get", "tj", "-w") as stream:
        stream.read_until("before")
        user.request("POST", names.jobs_path(user.name), job("during", suspend=True))
        stream.read_until("during")
        with taken(admin, user):
            assert user.request("GET", names.jobs_path(user.name)).status == status
            stream.wait()
    assert word in "\n".join(stream.lines)


def test_an_edit_that_is_about_someone_else_ends_no_watch(admin, new_user, bob):
    user = new_user()
    with watching(user, user.token) as response, denied(admin, bob):
        user.request("POST", names.jobs_path(user.name), job("later", suspend=True))
        assert json.loads(response.readline())["type"] == "ADDED"
