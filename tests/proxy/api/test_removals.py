"""Removing an account, and what the next holder of its name finds."""

import pytest

from paddle_core import names
from paddle_core.revisions import LIMITS, POLICY
from tests.support import policies
from tests.support.jobs import job
from tests.support.people import Person
from tests.support.policies import PATH

pytestmark = pytest.mark.usefixtures("before")


def grant(admin, before, name):
    """Names the account in both files, and returns that revision's number."""
    lines = f"g, {name}, role:viewer, alice\ng, bob, role:viewer, {name}\n# stays\n"
    limits = f"{before[LIMITS]}namespaces:\n  {name}:\n    quota: {{gpus: 99}}\n"
    policies.put(admin, {POLICY: before[POLICY] + lines, LIMITS: limits})
    return admin.request("GET", PATH).json["revision"]


def is_named(admin, name):
    return any(name in text for text in policies.live(admin).values())


@pytest.mark.parametrize("answer", ["", "y\n", "alice\n"])
def test_removal_asks_first_and_only_the_name_means_yes(admin, bob, answer):
    result = admin.paddlectl("admin", "user", "remove", "bob", input=answer, check=False)
    assert result.returncode == 1
    assert "deletes the namespace bob with all its jobs" in result.stderr
    assert "nothing was removed" in result.stderr
    assert bob.request("GET", names.jobs_path("bob")).status == 200


@pytest.mark.heavy
def test_a_new_account_of_the_same_name_inherits_nothing(sandbox, admin, bob, new_user, before, tmp_path):
    old = new_user("twice")
    name, jobs = old.name, names.jobs_path(old.name)
    assert old.request("POST", jobs, job("secret-work", suspend=True)).status == 201
    admin.request("PATCH", f"/paddle/v1/users/{name}", {"password": "the old password"})
    granted = grant(admin, before, name)

    result = admin.paddlectl("admin", "user", "remove", name, input=f"{name}\n")
    assert result.stdout == f"user {name} removed\n"
    assert not is_named(admin, name)
    assert policies.live(admin)[POLICY].endswith("# stays\n")

    (tmp_path / "new").write_text(admin.paddlectl("admin", "user", "add", name).stdout)
    new = Person.of(sandbox, name, tmp_path / "new")
    admin.paddlectl("admin", "policy", "rollback", str(granted))
    assert not is_named(admin, name)
    assert new.request("GET", jobs).json["items"] == []
    assert new.request("GET", names.jobs_path("alice")).status == 403
    assert bob.request("GET", jobs).status == 403
    assert old.request("GET", jobs).status == 401
    login = {"username": name, "password": "the old password"}
    assert old.request("POST", "/paddle/v1/login", login).status == 401


def test_a_rollback_does_not_revive_lines_that_were_dropped_before_the_removal(admin, new_user, before):
    name = new_user().name
    granted = grant(admin, before, name)
    policies.put(admin, before)
    assert admin.request("DELETE", f"/paddle/v1/users/{name}").status == 202
    assert admin.request("POST", f"{PATH}/rollback", {"revision": granted}).status == 200
    assert not is_named(admin, name)


def test_a_file_from_before_the_removal_does_not_bring_the_lines_back(admin, new_user, before):
    name = new_user().name
    grant(admin, before, name)
    stale = policies.live(admin)
    assert admin.request("DELETE", f"/paddle/v1/users/{name}").status == 202
    response = admin.request("PUT", PATH, {"files": stale})
    assert response.status == 409
    assert not is_named(admin, name)


def test_a_team_being_removed_is_closed_at_once_and_holds_its_name(admin, bob):
    admin.paddlectl("admin", "team", "add", "leaving")
    with policies.added(admin, "g, bob, role:member, leaving"):
        assert bob.request("GET", names.jobs_path("leaving")).status == 200
        result = admin.paddlectl("admin", "team", "remove", "leaving", "--yes", "--no-wait")
        again = admin.request("POST", "/paddle/v1/teams", {"name": "leaving"})
        assert result.stdout == "team leaving is being removed\n"
        assert "is still being removed" in again.json["message"]
        assert bob.request("GET", names.jobs_path("leaving")).status == 403
        assert not is_named(admin, "leaving")


def test_a_user_is_not_removed_as_a_team(admin, bob):
    assert admin.request("DELETE", "/paddle/v1/teams/bob").status == 409
    assert bob.request("GET", names.jobs_path("bob")).status == 200
