"""Accounts and revisions: what is written is read back, and what anyone else wrote is not trusted."""

import base64
import json
from dataclasses import asdict, replace

import pytest

from paddle_core import accounts, names, revisions
from paddle_core.accounts import Account, Token
from paddle_core.revisions import Change

TOKEN = Token("0f" * 32, 10, 20, "Zoë's laptop")
CAROL = Account("carol", "id-1", "user", 5, password="SECRET-HASH", tokens=(TOKEN,))
FILES = {"policy.csv": "# Zoë\n", "limits.yaml": "format: 1\n"}
CHANGE = Change("admin", 7, "a note", "dave")


def secret(data, name="carol"):
    return {
        "metadata": {"name": f"account-{name}"},
        "data": {"account.json": base64.b64encode(data).decode()},
    }


def record(**changes):
    return json.dumps({"format": 1, **asdict(CAROL), **changes}).encode()


def revision(name):
    return revisions.to_config_map({"name": name}, FILES, CHANGE)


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
        accounts.from_secret(secret(b'{"format": 2, "login": "carol"}'))


@pytest.mark.parametrize(
    "name", ["", "-a", "a-", "Alice", "a_b", "a\n", "é", "a" * 64, "role:admin", "_cluster", "*"]
)
def test_an_account_name_must_be_a_dns_label(name):
    assert "not a valid name" in names.account_name_fault(name)


@pytest.mark.parametrize("name", ["a", "7", "team-vision", "paddle", "a" * 63])
def test_a_dns_label_that_is_not_reserved_can_name_an_account(name):
    assert names.account_name_fault(name) is None


def test_history_is_in_order_of_number_and_holds_only_revisions():
    others = [
        "paddle-policy",
        "paddle-policy-0",
        "paddle-policy-09",
        "paddle-policy-x",
        "kube-root-ca.crt",
        "3",
    ]
    found = revisions.history(map(revision, ["paddle-policy-10", *others, "paddle-policy-9"]))
    assert [(one.name, one.files, one.change) for one in found] == [
        ("paddle-policy-9", FILES, CHANGE),
        ("paddle-policy-10", FILES, CHANGE),
    ]


def test_writing_a_config_map_keeps_its_version_and_other_annotations():
    written = revisions.to_config_map({"resourceVersion": "4", "annotations": {"a": "b"}}, FILES, CHANGE)
    assert (written["metadata"]["resourceVersion"], written["metadata"]["annotations"]["a"]) == ("4", "b")


@pytest.mark.parametrize("data", [{}, FILES | {"policy.csv": ""}, FILES | {"limits.yaml": "format: 1"}])
def test_files_edited_in_the_cluster_are_not_credited_to_the_last_author(data):
    assert revisions.change_of(revision("paddle-policy") | {"data": data}) is None


@pytest.mark.parametrize(
    "damage",
    [
        *["", "[]", "null", "{}", pytest.param("[" * 100_000, id="deep")],
        *[{"format": 2}, {"time": float("inf")}, {"time": 10**30}, {"author": None}, {"note": "\x1b[2J"}],
    ],
)
def test_a_damaged_change_is_no_revision(damage):
    stored = revision("paddle-policy-1")
    annotations = stored["metadata"]["annotations"]
    ((key, text),) = annotations.items()
    annotations[key] = damage if isinstance(damage, str) else json.dumps(json.loads(text) | damage)
    assert revisions.history([stored]) == []


def test_an_address_leaves_the_record_as_a_release_without_addresses_wrote_it():
    plain, mailed = accounts.to_secret(CAROL), accounts.to_secret(replace(CAROL, email="carol@example.com"))
    assert mailed["data"] == plain["data"] and b"email" not in base64.b64decode(plain["data"]["account.json"])
    assert accounts.from_secret(mailed).email == "carol@example.com"
    assert accounts.from_secret(accounts.to_secret(CAROL, mailed["metadata"])) == CAROL
