"""`paddlectl token`."""

import json

import pytest

from paddle_proxy.accounts.tokens import OWN_NOTE
from tests.support.people import Person

PASSWORD = "a long password"


@pytest.fixture(scope="module")
def user(new_user):
    """Someone whose token came from an admin."""
    return new_user()


@pytest.fixture(scope="module")
def signed_in(sandbox, admin, user, tmp_path_factory):
    """The same person, with a token from their password."""
    admin.request("PATCH", f"/paddle/v1/users/{user.name}", {"password": PASSWORD})
    token = user.request("POST", "/paddle/v1/login", {"username": user.name, "password": PASSWORD}).json[
        "token"
    ]
    return Person.with_token(sandbox, user.name, token, tmp_path_factory.mktemp("login") / "config")


def listed(person):
    return {item["note"]: item for item in json.loads(person.paddlectl("token", "list", "-o", "json").stdout)}


def test_ones_own_token_is_made_listed_and_revoked(sandbox, signed_in, tmp_path):
    made = signed_in.paddlectl("token", "create", "--expires", "12h", "--note", "ci")
    holder = Person.with_token(sandbox, signed_in.name, made.stdout.strip(), tmp_path / "config")
    token = listed(holder)[f"{OWN_NOTE}ci"]
    assert (token["expires"] - token["created"], token["id"] in made.stderr) == (12 * 3600, True)
    assert holder.token not in signed_in.paddlectl("token", "list").stdout
    assert signed_in.paddlectl("token", "revoke", token["id"]).stdout == f"token {token['id']} revoked\n"
    assert holder.paddlectl("token", "list", check=False).returncode == 4


def test_a_token_from_an_admin_neither_makes_nor_revokes_one(user):
    before = listed(user)
    for words in (["create"], ["revoke", next(iter(before.values()))["id"]]):
        result = user.paddlectl("token", *words, check=False)
        assert (result.returncode, "signing in with a password" in result.stderr) == (1, True)
    assert listed(user) == before


def test_a_token_that_is_given_in_place_of_its_id_is_not_repeated(signed_in):
    result = signed_in.paddlectl("token", "revoke", signed_in.token, check=False)
    assert (result.returncode, signed_in.token in result.stderr) == (2, False)


def test_the_sdk_keeps_a_new_token_out_of_its_repr(signed_in, client_of):
    tokens = client_of(signed_in).tokens
    new = tokens.create(seconds=60, note="sdk")
    assert (new.token in new.kubeconfig, new.token in repr(new)) == (True, False)
    tokens.revoke(new.id)
    assert new.id not in [token.id for token in tokens.list()]
