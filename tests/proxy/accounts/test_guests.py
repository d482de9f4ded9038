"""The records of people who have no account."""

import base64
import json
import time
from dataclasses import replace

import pytest

from paddle_core import accounts
from paddle_core.accounts import Token
from paddle_core.kube.api import Api
from paddle_core.kube.cluster_credentials import Credentials
from paddle_proxy.accounts import guests
from paddle_proxy.accounts.guests import Guest, GuestStore
from paddle_proxy.base.refusals import Refusal

FORMAT_1 = {
    "format": 1,
    "kind": "applicant",
    "who": "ada@example.com",
    "expires": 1800000000,
    "keys": [{"sha256": "ab" * 32, "created": 1, "expires": 2, "note": "ada@example.com"}],
    "groups": [],
    "name": "ada",
    "password": "SECRET",
}


def secret(record):
    return {"data": {"guest.json": base64.b64encode(json.dumps(record).encode()).decode()}}


def test_a_guest_of_format_1_is_opened():
    key = Token("ab" * 32, 1, 2, "ada@example.com")
    assert guests.decode(secret(FORMAT_1)) == Guest(
        "applicant", "ada@example.com", 1800000000, (key,), (), "ada", "SECRET"
    )


@pytest.mark.parametrize(
    "change", [{"format": 2}, {"kind": "admin"}, {"expires": "1"}, {"keys": [1]}, {"who": "\n"}]
)
def test_a_damaged_guest_is_refused_without_quoting_it(change):
    with pytest.raises(ValueError, match=r"record|later release") as caught:
        guests.decode(secret(FORMAT_1 | change))
    assert "SECRET" not in str(caught.value)


async def test_guests_are_capped_and_the_expired_are_swept_away(sandbox, cluster, monkeypatch):
    monkeypatch.setitem(guests.MAX_GUESTS, "applicant", 1)
    live = Guest("applicant", "a@example.com", int(time.time()) + 60)
    old, kept, extra = (guests.id_of("applicant", name) for name in ("old", "kept", "extra"))
    async with Api(Credentials(sandbox.folder.secret("paddle-proxy.kubeconfig")), "test") as api:
        store = GuestStore(api, lambda: None)
        await store.update(old, lambda _: replace(live, expires=1))
        await store.update(kept, lambda _: live)
        with pytest.raises(Refusal, match="too many people"):
            await store.update(extra, lambda _: live)
        await store.sweep()
        assert [cluster.request("GET", f"{accounts.PATH}/{one}").status for one in (old, kept)] == [404, 200]
        await store.update(kept, lambda _: None)
        assert not store.all
