"""Tokens: what is stored of them, and when they stop working."""

import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from paddle_core import accounts, names
from paddle_core.accounts import Account, Token
from paddle_proxy.accounts import tokens
from paddle_proxy.base.refusals import Refusal
from tests.support.waiting import eventually


def issue(admin, user, **fields):
    return admin.request("POST", f"/paddle/v1/users/{user.name}/tokens", fields)


def use(user, token):
    return user.request("GET", names.jobs_path(user.name), headers={"Authorization": f"Bearer {token}"})


def holding(*notes, expires=2**33):
    held = tuple(Token(f"{index:064x}", index, expires, note) for index, note in enumerate(notes))
    return Account("carol", "1", "user", 0, tokens=held)


def test_only_a_tokens_hash_is_stored_and_it_expires_in_ninety_days(new_user, cluster):
    user = new_user()
    account = accounts.from_secret(cluster.request("GET", accounts.secret_path(user.name)).json)
    (token,) = account.tokens
    assert token.sha256 == hashlib.sha256(user.token.encode()).hexdigest()
    assert token.expires - token.created == 90 * tokens.DAY
    assert user.token.rpartition(".")[2] not in repr(account)


def test_tokens_made_at_once_all_differ_and_all_work(admin, new_user):
    user = new_user()
    with ThreadPoolExecutor(6) as pool:
        made = set(pool.map(lambda _: issue(admin, user).json["token"], range(6)))
    assert [use(user, token).status for token in made] == [200] * 6


def test_an_expired_token_is_refused_as_expired(admin, new_user):
    user = new_user()
    token = issue(admin, user, seconds=1).json["token"]
    eventually(lambda: use(user, token).status == 401)
    assert "has expired" in use(user, token).json["message"]


def test_one_users_secret_under_anothers_name_is_refused(alice, bob):
    assert use(bob, alice.token.replace(".alice.", ".bob.")).status == 401


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"seconds": 0}, 422),
        ({"seconds": 367 * tokens.DAY}, 422),
        ({"seconds": True}, 400),
        ({"note": "two\nlines"}, 422),
        ({"note": "x" * 201}, 422),
        ({"lifetime": 5}, 400),
    ],
)
def test_an_impossible_token_is_refused(admin, alice, fields, status):
    assert issue(admin, alice, **fields).status == status


def test_expired_tokens_go_when_a_new_one_comes():
    _, new = tokens.mint("carol", 60, "")
    assert tokens.with_token(holding("a", "b", expires=int(time.time()) - 1), new).tokens == (new,)


def test_at_the_cap_the_oldest_sign_in_makes_room_but_never_a_token_made_by_hand():
    _, new = tokens.mint("carol", 60, "")
    full = holding(*["ci"] * (tokens.MAX_TOKENS - 2), "login", "login")
    assert tokens.with_token(full, new).tokens == (*full.tokens[:-2], full.tokens[-1], new)
    with pytest.raises(Refusal, match="revoke one first"):
        tokens.with_token(holding(*["ci"] * tokens.MAX_TOKENS), new)
