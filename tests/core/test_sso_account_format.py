"""Format 2 of an account's record. Never edit the sample: clusters hold records like it."""

import base64
import json
from dataclasses import replace

import pytest

from paddle_core import accounts
from paddle_core.accounts import Account, SsoProfile

RECORD_2 = {
    "format": 2, "name": "ada", "id": "k3x9", "kind": "user", "created": 5, "state": "active", "password": "",
    "tokens": [],
    "sso": {
        "issuer": "https://id", "subject": "42", "name": "oidc:ada@new", "held_names": ["oidc:ada@old"],
        "groups": ["group:oidc:ml"], "domain": "", "issued": 7,
    },
}  # fmt: skip
PROFILE = SsoProfile("https://id", "42", "oidc:ada@new", ("oidc:ada@old",), ("group:oidc:ml",), "", 7)
ADA = Account("ada", "k3x9", "user", 5, sso=PROFILE)


def read(record):
    data = base64.b64encode(json.dumps(record).encode()).decode()
    return accounts.from_secret({"metadata": {"name": "account-ada"}, "data": {"account.json": data}})


def written(account):
    return json.loads(base64.b64decode(accounts.to_secret(account)["data"]["account.json"]))


def test_an_sso_account_is_stored_in_format_2_and_labelled_with_its_person():
    assert (read(RECORD_2), written(ADA)) == (ADA, RECORD_2)
    assert accounts.to_secret(ADA)["metadata"]["labels"] == {
        "paddlepaddle.org/account": "user",
        "paddlepaddle.org/person": "3069f57ea74db9c30b16188765904858fcf4d8c4",
    }


def test_a_local_account_is_stored_as_older_releases_store_it():
    format_1 = {key: value for key, value in RECORD_2.items() if key != "sso"} | {"format": 1}
    assert written(replace(ADA, sso=None)) == format_1


@pytest.mark.parametrize(
    "change",
    [
        {"format": 1}, {"sso": None}, {"sso": {}}, {"password": "hash"}, {"kind": "team"},
        *(
            {"sso": RECORD_2["sso"] | field}
            for field in (
                {"groups": ""}, {"groups": None}, {"groups": ["role:admin"]}, {"groups": [1]},
                {"name": "admin"}, {"held_names": ["oidc:a\n"]}, {"subject": 42}, {"issued": "7"},
                {"more": 1},
            )
        ),
    ],
)  # fmt: skip
def test_a_damaged_sso_account_is_refused(change):
    with pytest.raises(ValueError, match="record"):
        read(RECORD_2 | change)
