"""`paddlectl admin team member`, `admin quota` and `admin signup`."""

import json

import pytest

from paddle_core import names
from paddlecloud import Member, Refused
from tests.support import mailboxes, storage
from tests.support.console_clients import PASSWORD, ConsoleClient


@pytest.fixture(scope="module")
def team(admin):
    assert admin.request("POST", "/paddle/v1/teams", {"name": "tenants"}).status == 201
    return "tenants"


def rows(result):
    return [line.split() for line in result.stdout.splitlines()[1:]]


@pytest.mark.usefixtures("before")
def test_a_member_is_added_listed_given_another_role_and_removed(admin, bob, team, job):
    def member(*words):
        return admin.paddlectl("admin", "team", "member", *words)

    def statuses():
        create = bob.request("POST", f"{names.jobs_path(team)}?dryRun=All", job("a"))
        return bob.request("GET", names.jobs_path(team)).status, create.status

    assert member("list", team).stderr == f"{team} has no members.\n"
    assert member("add", team, "bob").stdout == f"bob added to {team} as member\n"
    assert (rows(member("list", team)), statuses()) == ([["bob", "member"]], (200, 201))
    member("add", team, "bob", "--role", "viewer")
    assert json.loads(member("list", team, "-o", "json").stdout) == [{"name": "bob", "role": "role:viewer"}]
    assert statuses() == (200, 403)
    assert member("remove", team, "bob").stdout == f"bob removed from {team}\n"
    assert statuses() == (403, 403)


@pytest.mark.usefixtures("before")
def test_the_sdk_manages_members_and_quotas(admin, team, client_of):
    operations, group = client_of(admin).admin, "group:oidc:vision/interns"
    added = operations.add_member(team, group, role="role:viewer")
    assert [added] == operations.members(team) == [Member(group, "role:viewer")]
    with pytest.raises(Refused):
        operations.remove_member(team, group, role="member")
    operations.remove_member(team, group, role="viewer")
    assert operations.team(team).members == ()
    assert operations.set_quota(team, {"gpus": 0}).own == operations.quota(team).own == {"gpus": 0}


@pytest.mark.usefixtures("before")
def test_a_quota_is_set_key_by_key_and_goes_back_to_the_default(admin, team):
    def quota(*words):
        return admin.paddlectl("admin", "quota", *words)

    default = json.loads(quota("get", team, "-o", "json").stdout)["default"]
    quota("set", team, "--gpus", "16", "--memory", "32Gi")
    table = rows(quota("set", team, "--cpu", "0.5", "--gpus", "default"))
    assert table[:3] == [
        ["cpu", "0.5", "own"],
        ["memory", "32Gi", "own"],
        ["gpus", str(default["gpus"]), "default"],
    ]
    assert json.loads(quota("get", team, "-o", "json").stdout) == {
        "name": team,
        "own": {"cpu": "0.5", "memory": "32Gi"},
        "default": default,
    }


@pytest.mark.usefixtures("before")
def test_a_role_that_the_policy_does_not_know_is_refused(admin, team):
    result = admin.paddlectl("admin", "team", "member", "add", team, "bob", "--role", "veiwer", check=False)
    assert result.returncode == 1 and 'did you mean "role:viewer"' in result.stderr


@pytest.mark.heavy
@pytest.mark.usefixtures("before")
def test_a_share_is_set_key_by_key_with_a_warning_if_it_cannot_be_kept(admin, team, client_of):
    def change(*words):
        return admin.paddlectl("admin", "quota", "set", team, *words, check=False)

    result = change("--weight", "0.5", "--guaranteed", "gpus=999", "--guaranteed", "amd.com/gpu=1")
    assert ["weight", "0.5", "own"] in rows(result) and ["guaranteed", "gpus", "999", "own"] in rows(result)
    assert "the guarantee of gpus is 999, but the quota allows only 8" in result.stderr
    assert "gpus add up to 999, more than the cluster's" in result.stderr
    assert "weight: must be at least" in change("--weight", "0").stderr
    operations = client_of(admin).admin
    own = operations.set_quota(team, {"share": {"guaranteed": {"gpus": 2, "resources": None}}}).own
    assert own == {"share": {"weight": 0.5, "guaranteed": {"gpus": 2}}}
    for share in ({"wieght": 1}, {"guaranteed": 8}, {"weight": [1]}, 3):
        with pytest.raises(Refused, match="share"):
            operations.set_quota(team, {"share": share})
    assert operations.set_quota(team, {"share": None}).own == {}


@pytest.mark.heavy
@pytest.mark.usefixtures("before")
def test_apply_warns_when_guarantees_add_up_to_more_than_the_cluster(admin, tmp_path):
    file = tmp_path / "limits.yaml"
    file.write_text("format: 1\ndefault: {quota: {gpus: 999}, share: {guaranteed: {gpus: 999}}}\n")
    assert (
        "more than the cluster's"
        in admin.paddlectl("admin", "policy", "apply", "-f", str(file), "--force").stderr
    )


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("team member add tenants alise", 1, 'did you mean "alice"?'),
        ("team member add alice bob", 1, "alice"),
        ("team member remove tenants alice", 1, "not a member"),
        ("team member list a/b", 1, "not a valid name"),
        ("quota get alise", 1, 'did you mean "alice"?'),
        ("quota set tenants", 2, "give one or more of --cpu"),
        ("quota set tenants --gpus many", 1, "was not changed: gpus: must be a whole number"),
        ("signup approve nobody", 1, "there is no sign-up request"),
    ],
)
def test_a_slip_is_explained(admin, team, command, code, message):
    result = admin.paddlectl("admin", *command.split(), check=False)
    assert (result.returncode, result.stdout) == (code, "")
    assert message in result.stderr


@pytest.mark.parametrize("command", ["team member add tenants bob", "quota set bob --gpus 99", "signup list"])
def test_a_user_who_is_no_admin_is_refused(bob, team, command):
    result = bob.paddlectl("admin", *command.split(), check=False)
    assert (result.returncode, "may not" in result.stderr) == (1, True), result.stderr


@pytest.mark.heavy
def test_sign_ups_are_listed_approved_and_declined(sandbox, admin, tmp_path):
    flags = ["--public-url=https://paddle.example.com", "--sign-up=approval", "--rate=10000"]
    with mailboxes.running(tmp_path) as mailbox, storage.replica(sandbox, *flags, *mailbox.arguments) as port:

        def signup(*words, **options):
            return storage.via(admin, port).paddlectl("admin", "signup", *words, **options)

        def ask_for(name, address):
            visitor = ConsoleClient(admin).at(port)
            visitor.post("sign-up", who=address)
            visitor.post("confirm", key=mailbox.link(address), name=name, password=PASSWORD, again=PASSWORD)

        ask_for("welcome", "welcome@example.com")
        ask_for("unwelcome", "unwelcome@example.com")
        assert ["welcome", "welcome@example.com"] in [row[:2] for row in rows(signup("list"))]
        ids = {item["name"]: item["id"] for item in json.loads(signup("list", "-o", "json").stdout)}
        assert signup("approve", "welcome").stdout == "user welcome added\n"
        signup("decline", ids["unwelcome"])
        assert "welcome" not in signup("list").stdout
    logins = ({"username": name, "password": PASSWORD} for name in ("welcome", "unwelcome"))
    assert [admin.request("POST", "/paddle/v1/login", login).status for login in logins] == [201, 401]
