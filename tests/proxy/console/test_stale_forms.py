"""A form that was left open undoes no other admin's change, and reaches no later account."""

import contextlib

import pytest

from paddle_core import accounts, limits, revisions
from tests.support import policies
from tests.support.apis import MERGE, jobs_path
from tests.support.console_clients import ConsoleClient, give_password
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("before")


def remove(admin, name):
    admin.paddlectl("admin", "user", "remove", name, "--yes")


@pytest.fixture
def team(admin, user, request):
    name = f"team-{abs(hash(request.node.name)) % 10**8}"
    assert admin.request("POST", "/paddle/v1/teams", {"name": name}).status == 201
    return name


def test_two_admins_changes_to_one_quota_both_hold_unless_they_are_to_one_field(chief, admin, team):
    def saved():
        amounts = limits.parse(policies.live(admin)["limits.yaml"]).of(team).quota.amounts
        return amounts.gpus, amounts.millicores

    path = f"admin/teams/{team}/quota"
    opened = chief.get(f"admin/teams/{team}").fields("/quota")
    assert chief.post(path, **opened | {"gpus": "3"}).status == 200
    assert chief.post(path, **opened | {"cpu": "20"}).status == 200
    assert saved() == (3, 20_000)
    refused = chief.post(path, **opened | {"gpus": "5"})
    assert (refused.status, "someone set GPUs to 3" in refused.text, saved()) == (409, True, (3, 20_000))
    assert chief.post(path, **refused.fields("/quota")).status == 200
    assert saved() == (5, 20_000)


@pytest.mark.heavy
def test_no_form_of_a_removed_user_acts_on_a_later_one_of_that_name(chief, admin, new_user):
    path = f"admin/users/{(name := new_user().name)}"
    page = chief.get(path)
    remove(admin, name)
    admin.paddlectl("admin", "user", "add", name)
    before = admin.request("GET", "/paddle/v1/users").json, policies.live(admin)
    typed = {
        "remove": {"sure": name},
        "quota": {"gpus": "3"},
        "email": {"email": "a@b.org"},
        "disable": {},
        "link": {},
    }
    for action, more in typed.items():
        answer = chief.post(f"{path}/{action}", **page.fields(f"/{action}") | more)
        assert (answer.status, "another account of the same name" in answer.text) == (409, True), action
    assert (admin.request("GET", "/paddle/v1/users").json, policies.live(admin)) == before


@contextlib.contextmanager
def being_removed(admin, cluster, name):
    namespace = f"/api/v1/namespaces/{name}"
    cluster.request("PATCH", namespace, {"metadata": {"finalizers": ["example.com/hold"]}}, MERGE)
    try:
        assert admin.request("DELETE", f"/paddle/v1/users/{name}").status == 202
        yield
    finally:
        cluster.request("PATCH", namespace, {"metadata": {"finalizers": None}}, MERGE)


def test_an_account_that_is_being_removed_gets_no_quota_and_no_role(chief, admin, cluster, new_user, team):
    with being_removed(admin, cluster, name := new_user().name):
        live = admin.request("GET", policies.PATH).json
        text = live["files"]["policy.csv"] + f"g, {name}, role:viewer, *\n"
        answers = [
            chief.post(f"admin/users/{name}/quota", gpus=3).response,
            chief.post(f"admin/teams/{team}/admit", member=name, role="role:member").response,
            admin.request("PUT", policies.PATH, {"files": {"policy.csv": text}, "bases": live["digests"]}),
        ]
        assert [(one.status, b"is being removed" in one.body) for one in answers] == [(409, True)] * 3


@pytest.mark.heavy
def test_a_rollbacks_preview_shows_the_lines_that_a_namesake_would_lose(chief, admin, new_user, team):
    name = new_user().name
    chief.post(f"admin/teams/{team}/admit", member=name, role="role:member")
    granted = admin.request("GET", policies.PATH).json["revision"]
    remove(admin, name)
    admin.paddlectl("admin", "user", "add", name)
    chief.post(f"admin/teams/{team}/admit", member=name, role="role:member")
    line = f"g, {name}, role:member, {team}"
    assert f"-{line}" in admin.paddlectl("admin", "policy", "rollback", str(granted), "--dry-run").stdout
    page = chief.get(f"admin/policy/{granted}")
    assert [line in page.text, len(page.tags("del")), line in policies.live(admin)["policy.csv"]] == [
        True,
        1,
        True,
    ]
    chief.post(f"admin/policy/{granted}", live=page.value("live"))
    assert line not in policies.live(admin)["policy.csv"]


def test_an_address_belongs_to_one_account(chief, admin, new_user):
    owner, other = new_user().name, new_user().name
    give_password(admin, owner)
    stale = chief.get(f"admin/users/{owner}").fields("/email")
    chief.post(f"admin/users/{owner}/email", email=f"{owner}@example.com")
    for page in (
        chief.post(f"admin/users/{other}/email", email=f"{owner.upper()}@example.com"),
        chief.post("admin/users/invite", name="twin", email=f"{owner}@example.com"),
    ):
        assert (page.status, "has that e-mail address already" in page.text) == (409, True)
    assert "someone set the address" in chief.post(f"admin/users/{owner}/email", **stale).text
    assert ConsoleClient(admin).sign_in(f"{owner}@example.com").status == 200


def test_a_member_who_is_added_as_a_viewer_is_only_a_viewer(chief, user, team):
    for role in ("role:member", "role:viewer"):
        chief.post(f"admin/teams/{team}/admit", member=user.name, role=role)
    assert [user.request(method, jobs_path(team)).status for method in ("GET", "DELETE")] == [200, 403]
    assert chief.post(f"admin/teams/{team}/dismiss", member=user.name, role="role:member").status == 409


@pytest.mark.heavy
def test_changes_of_quota_push_no_edit_out_of_the_history(chief, admin, team, before):
    policies.put(admin, {"policy.csv": before["policy.csv"] + "# an edit\n"})
    edit = admin.request("GET", policies.PATH).json["revision"]
    for gpus in range(revisions.KEPT + 1):
        chief.post(f"admin/teams/{team}/quota", gpus=gpus)

    def kept():
        return [one["revision"] for one in admin.request("GET", f"{policies.PATH}/revisions").json["items"]]

    eventually(lambda: edit + 1 not in kept())
    assert edit in kept()
    assert "Older ones are deleted" in admin.paddlectl("admin", "policy", "history").stderr


def test_a_disabled_user_gets_no_link_that_would_not_work(chief, admin, new_user):
    chief.post(f"admin/users/{(name := new_user().name)}/disable")
    assert "enable the user first" in chief.post(f"admin/users/{name}/link").text
    assert "enable the user first" in admin.paddlectl("admin", "user", "reset", name, check=False).stderr


@pytest.mark.heavy
def test_a_restored_account_gets_its_home_back(sandbox, admin, cluster, new_user):
    home = sandbox.folder.storage / "home" / (name := new_user().name)
    (home / "model").write_text("weights")
    account = accounts.from_secret(cluster.request("GET", accounts.secret_path(name)).json)
    remove(admin, name)
    assert not home.exists()
    assert cluster.request("POST", accounts.PATH, accounts.to_secret(account)).status == 201
    eventually((home / "model").exists)
