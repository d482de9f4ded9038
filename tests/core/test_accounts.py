"""Accounts: what is written is read back, and what anyone else wrote is not trusted."""

import base64
import json
from dataclasses import asdict, replace

import pytest

from paddle_core import accounts, names
from paddle_core.accounts import Account, Token

TOKEN = Token("0f" * 32, 10, 20, "Zoë's laptop")
CAROL = Account("carol", "id-1", "user", 5, password="SECRET-HASH", tokens=(TOKEN,))


def secret(data, name="carol"):
    return {
        "metadata": {"name": f"account-{name}"},
        "data": {"account.json": base64.b64encode(data).decode()},
    }


def record(**changes):
    fields = {key: value for key, value in asdict(CAROL).items() if key != "sso"}
    return json.dumps({"format": 1, **fields, **changes}).encode()


@pytest.mark.parametrize("account", [CAROL, Account("vision", "id-2", "team", 0, "removing")])
def test_an_account_is_read_back_as_it_was_written(account):
    assert accounts.from_secret(accounts.to_secret(account)) == account


@pytest.mark.parametrize(
    "stored",
    [
        {"metadata": {"name": "account-carol"}},
        {"metadata": {"name": "account-carol"}, "data": {"account.json": "é"}},
        *map(secret, [b"", b"\xff", b"[]", b"null", b'"SECRET"', b"{}", b"[" * 100_000, record()[:-9]]),
        *(
            secret(record(**{field: value}))
            for field, values in {
                "name": ["bob", "SECRET", 3, ["carol"]],
                "id": ["", "../x", None],
                "kind": ["admin", []],
                "state": ["", None],
                "created": [-1, 2**63, 1.5, True, "5"],
                "password": [None, "a\nb", "\ud800"],
                "tokens": [None, [None], [{}], ["SECRET"]],
                "admin": [True],
            }.items()
            for value in values
        ),
        *(
            secret(record(tokens=[asdict(TOKEN) | change]))
            for change in (
                {"sha256": ""},
                {"sha256": "é" * 64},
                {"expires": float("inf")},
                {"note": "\x1b[2J"},
            )
        ),
    ],
)
def test_a_damaged_account_is_refused_without_quoting_it(stored):
    with pytest.raises(ValueError, match="record") as caught:
        accounts.from_secret(stored)
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize("name", ["kube-system", "paddle-system", "default", "a.b"])
def test_a_record_cannot_claim_a_namespace_of_the_cluster(name):
    with pytest.raises(ValueError, match=r"is reserved|not a valid name"):
        accounts.from_secret(secret(record(name=name), name))


def test_an_account_of_a_later_format_is_said_to_be_one():
    with pytest.raises(ValueError, match="a later release"):
        accounts.from_secret(secret(b'{"format": 3, "login": "carol"}'))


@pytest.mark.parametrize(
    "name", ["", "-a", "a-", "Alice", "a_b", "a\n", "é", "a" * 64, "role:admin", "_cluster", "*"]
)
def test_an_account_name_must_be_a_dns_label(name):
    assert "not a valid name" in names.account_name_fault(name)


@pytest.mark.parametrize("name", ["a", "7", "team-vision", "paddle", "a" * 63])
def test_a_dns_label_that_is_not_reserved_can_name_an_account(name):
    assert names.account_name_fault(name) is None


def test_an_address_leaves_the_record_as_a_release_without_addresses_wrote_it():
    plain, mailed = accounts.to_secret(CAROL), accounts.to_secret(replace(CAROL, email="carol@example.com"))
    assert mailed["data"] == plain["data"] and b"email" not in base64.b64decode(plain["data"]["account.json"])
    assert accounts.from_secret(mailed).email == "carol@example.com"
    assert accounts.from_secret(accounts.to_secret(CAROL, mailed["metadata"])) == CAROL
