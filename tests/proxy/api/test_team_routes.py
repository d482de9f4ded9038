"""The routes for a team's members, for quotas, and for one's own tokens."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.support import policies
from tests.support.apis import jobs_path, refusal

pytestmark = pytest.mark.usefixtures("before")

TEAM = "team-routes"
MEMBERS, QUOTA = f"/paddle/v1/teams/{TEAM}/members", f"/paddle/v1/quotas/{TEAM}"


@pytest.fixture(scope="module", autouse=True)
def team(admin):
    assert admin.request("POST", "/paddle/v1/teams", {"name": TEAM}).status == 201


def test_a_member_has_one_shipped_role_until_they_are_taken_out(admin, bob, proxy_audit):
    for role in ("role:member", "role:viewer"):
        assert admin.request("POST", MEMBERS, {"name": "bob", "role": role}).status == 200
        assert admin.request("GET", MEMBERS).json == {"items": [{"name": "bob", "role": role}]}
    assert bob.request("GET", jobs_path(TEAM)).status == 200
    assert admin.request("DELETE", f"{MEMBERS}?member=bob").json["roles"] == ["role:viewer"]
    assert bob.request("GET", jobs_path(TEAM)).status == 403
    assert "not a member" in refusal(admin.request("DELETE", f"{MEMBERS}?member=bob"), 404)
    changes = [line for line in proxy_audit.events() if line["verb"] == "update"]
    assert [(line["resource"], line["name"]) for line in changes] == [("policy", f"{TEAM}/bob")] * 4


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ({"name": "bobb"}, 404, 'did you mean "bob"'),
        ({"name": TEAM}, 409, "is a team"),
        ({"name": "bob\ng, bob, role:admin, *"}, 422, "no spaces or commas"),
        ({"name": "bob", "role": "alice"}, 422, "is not a role"),
        ({"name": "bob", "role": "role:veiwer"}, 422, 'did you mean "role:viewer"'),
    ],
)
def test_a_bad_member_changes_nothing(admin, before, body, code, cause):
    assert cause in refusal(admin.request("POST", MEMBERS, body), code)
    assert policies.live(admin) == before


def test_members_added_at_the_same_time_are_all_kept(admin):
    groups = [f"group:oidc:lab/{number}" for number in range(6)]
    with ThreadPoolExecutor(6) as pool:
        assert {*pool.map(lambda name: admin.request("POST", MEMBERS, {"name": name}).status, groups)} == {
            200
        }
    assert sorted(member["name"] for member in admin.request("GET", MEMBERS).json["items"]) == groups


def test_a_quota_changes_key_by_key_and_null_returns_to_the_default(admin):
    assert admin.request("PATCH", QUOTA, {"gpus": 3, "memory": "8Gi"}).json["own"] == {
        "gpus": 3,
        "memory": "8Gi",
    }
    assert admin.request("PATCH", QUOTA, {"gpus": None, "cpu": "2"}).json["own"] == {
        "memory": "8Gi",
        "cpu": 2,
    }
    assert admin.request("GET", QUOTA).json["default"]["gpus"] == 8


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [({"gpu": 1}, 422, "no key"), ({"gpus": "-1"}, 422, "least"), ({"cpu": [1]}, 400, "a number")],
)
def test_a_bad_quota_changes_nothing(admin, before, body, code, cause):
    assert cause in refusal(admin.request("PATCH", QUOTA, body), code)
    assert policies.live(admin) == before


def test_only_a_login_token_makes_and_revokes_ones_own_tokens(admin, new_user):
    user, path = new_user(), "/paddle/v1/me/tokens"
    admin.request("PATCH", f"/paddle/v1/users/{user.name}", {"password": "a long password"})
    login = user.request("POST", "/paddle/v1/login", {"username": user.name, "password": "a long password"})
    signed_in = replace(user, token=login.json["token"])
    made = signed_in.request("POST", path, {"note": "login", "seconds": 60}).json
    holder = replace(user, token=made["token"])
    assert [token["note"] for token in holder.request("GET", path).json["items"]] == [
        "first",
        "login",
        "own: login",
    ]
    assert "cannot make another" in refusal(holder.request("POST", path, {"note": "more"}), 403)
    assert "cannot revoke" in refusal(holder.request("DELETE", f"{path}/{login.json['id']}"), 403)
    assert signed_in.request("DELETE", f"{path}/{made['id']}").status == 200
    assert refusal(holder.request("GET", path), 401)
