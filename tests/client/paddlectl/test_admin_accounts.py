"""`paddlectl admin user`, `team` and `token`."""

import json

import pytest
import yaml

from paddle_core import accounts, names
from tests.support import policies
from tests.support.jobs import job
from tests.support.people import Person


def row(result, name):
    return next(line.split() for line in result.stdout.splitlines() if line.startswith(f"{name} "))


def status(person):
    return person.request("GET", names.jobs_path(person.name)).status


def test_user_add_prints_only_a_kubeconfig_and_it_works_at_once(sandbox, admin, tmp_path):
    result = admin.paddlectl("admin", "user", "add", "007", "--password-stdin", input="a long password\n")
    (tmp_path / "config").write_text(result.stdout)
    added = Person.of(sandbox, "007", tmp_path / "config")
    assert "created" in added.kubectl("create", "-f", "-", input=job("first", suspend=True)).stdout
    assert "Added 007" in result.stderr
    login = {"username": "007", "password": "a long password"}
    assert added.request("POST", "/paddle/v1/login", login).status == 201


def test_user_add_warns_of_policy_lines_that_wait_for_the_name(admin):
    with policies.added(admin, "g, awaited, role:viewer, alice"):
        assert (
            'the policy already names "awaited"' in admin.paddlectl("admin", "user", "add", "awaited").stderr
        )


def test_a_disabled_user_is_shut_out_until_enabled(admin, new_user):
    user = new_user()
    admin.paddlectl("admin", "user", "disable", user.name)
    assert status(user) == 401
    assert row(admin.paddlectl("admin", "user", "list"), user.name)[1:] == ["disabled", "1", "-", "ready"]
    admin.paddlectl("admin", "user", "enable", user.name)
    assert status(user) == 200


@pytest.mark.parametrize(("form", "load"), [("json", json.loads), ("yaml", yaml.safe_load)])
def test_the_list_of_users_can_be_read_by_a_script(admin, form, load):
    found = {item["name"]: item for item in load(admin.paddlectl("admin", "user", "list", "-o", form).stdout)}
    assert found["admin"]["roles"] == [{"role": "role:admin", "namespace": "*"}]
    assert (found["alice"]["state"], found["alice"]["password"]) == ("active", False)


def test_a_team_is_shared_through_the_policy_and_cannot_sign_in(admin, alice, bob):
    admin.paddlectl("admin", "team", "add", "speech")
    with policies.added(admin, "g, alice, role:member, speech"):
        assert row(admin.paddlectl("admin", "team", "list"), "speech")[2:] == ["alice", "(member)", "ready"]
        alice.paddlectl("submit", "-n", "speech", "-f", "-", input=job("shared", suspend=True))
        assert bob.request("GET", names.jobs_path("speech")).status == 403
        alice.kubectl("delete", "tj", "shared", "-n", "speech")
    assert "cannot have tokens" in admin.paddlectl("admin", "token", "create", "speech", check=False).stderr


def test_a_token_is_made_listed_and_revoked(sandbox, admin, new_user, tmp_path):
    user = new_user()
    token = admin.paddlectl("admin", "token", "create", user.name, "--expires", "12h", "--note", "ci").stdout
    holder = Person.with_token(sandbox, user.name, token.strip(), tmp_path / "config")
    assert status(holder) == 200
    _, made = json.loads(admin.paddlectl("admin", "token", "list", user.name, "-o", "json").stdout)
    assert made["expires"] - made["created"] == 12 * 3600
    assert row(admin.paddlectl("admin", "token", "list", user.name), made["id"])[-1] == "ci"
    admin.paddlectl("admin", "token", "revoke", user.name, made["id"])
    assert (status(holder), status(user)) == (401, 200)


def test_a_new_token_can_come_as_a_kubeconfig(sandbox, admin, new_user, tmp_path):
    name = new_user().name
    (tmp_path / "config").write_text(
        admin.paddlectl("admin", "token", "create", name, "--kubeconfig-out").stdout
    )
    assert status(Person.of(sandbox, name, tmp_path / "config")) == 200


def test_a_name_held_by_a_damaged_record_is_explained(admin, cluster):
    secret = {"metadata": {"name": "account-damaged", "labels": {accounts.LABEL: "user"}}}
    assert cluster.request("POST", accounts.PATH, secret).status == 201
    try:
        result = admin.paddlectl("admin", "user", "add", "damaged", check=False)
    finally:
        cluster.request("DELETE", accounts.secret_path("damaged"))
    assert "the Secret account-damaged in paddle-system" in result.stderr


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("user add alice", 1, "already exists"),
        ("team add alice", 1, 'the user "alice" already exists'),
        ("user add Carol", 1, "lower-case"),
        ("user add \udcff", 1, "not a valid name"),
        ("user add paddle-system", 1, "is reserved"),
        ("quota set default --gpus 2", 2, "policy edit --limits"),
        ("user add carol --password-stdin", 1, "holds no password"),
        ("user add carol --expires 400d", 1, "366 days"),
        ("user add carol --expires 12", 2, "such as 12h"),
        ("user disable alise", 1, 'did you mean "alice"?'),
        ("user disable a/b", 1, "not a valid name"),
        ("token list ..", 1, "not a valid name"),
        ("user remove alise", 1, 'did you mean "alice"?'),
        ("token revoke alice 0123456789", 1, "no token with that id"),
        ("token revoke alice paddle.alice.the-token-itself", 2, "ten characters"),
    ],
)
def test_a_slip_is_explained(admin, command, code, message):
    result = admin.paddlectl("admin", *command.split(), check=False)
    assert (result.returncode, result.stdout) == (code, "")
    assert message in result.stderr
