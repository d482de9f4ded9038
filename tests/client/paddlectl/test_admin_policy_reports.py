"""`who-can`, `check -f` and `diff --effect`."""

import json
import re

import pytest

from paddle_core import names
from paddle_core.revisions import LIMITS, POLICY
from tests.support import policies
from tests.support.jobs import job
from tests.support.waiting import eventually


def policy(person, *args, **options):
    return person.paddlectl("admin", "policy", *args, **options)


@pytest.fixture
def draft(admin, tmp_path):
    """`draft(LINE...)` writes a folder with these lines before the live ones."""

    def write(*lines):
        (tmp_path / POLICY).write_text("\n".join([*lines, policies.live(admin)[POLICY]]))
        return tmp_path

    return write


def test_a_draft_answers_each_question_and_changes_nothing(admin, alice, bob, draft):
    folder = draft(
        "g, bob, role:viewer, alice", "p, group:oidc:ml, *, pods/log, get, allow", "g, bob, role:viewer, tem"
    )
    question = ("check", "bob", "get", "logs", "-n", "alice")
    assert policy(admin, *question, "-f", folder).stdout.startswith("allowed: line ")

    table = policy(admin, "who-can", "get", "logs", "-n", "alice", "-f", folder).stdout
    assert re.search(
        r"(?m)^bob +user +alice +line \d+: p, role:viewer, .* line 1: g, bob, role:viewer, alice$", table
    )
    assert re.search(r"(?m)^group:oidc:ml +group +alice +line 2: ", table)

    effect = policy(admin, "diff", "-f", folder, "--effect", check=False)
    assert effect.returncode == 1
    assert "\nbob\n  gains get" in effect.stdout
    assert "\ngroup:oidc:ml\n  gains get on pods/log in every namespace\n" in effect.stdout
    assert 'policy.csv:3:1: there is no user or team "tem"' in effect.stderr

    assert policy(admin, *question, check=False).returncode == 1
    live = json.loads(policy(admin, "who-can", "get", "logs", "-n", "alice", "-o", "json").stdout)
    assert {"admin", "alice", "bob"} & {each["name"] for each in live} == {"admin", "alice"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("gett", "tj"), 'did you mean "get"'),
        (("get", "*"), "name one resource"),
        (("get", "tj", "-n", "nowhere"), 'no user or team has the namespace "nowhere"'),
        (("delete", "pods"), "RBAC ceiling"),
    ],
)
def test_who_can_says_why_it_lists_nobody(admin, arguments, words):
    result = policy(admin, "who-can", *arguments, check=False)
    assert (result.stdout, words in result.stderr) == ("", True)


def test_a_fault_in_a_draft_is_placed_in_its_file(admin, draft):
    folder = draft("p, bob, bob, pods, gett, allow")
    for arguments in (("who-can", "get", "tj"), ("check", "bob", "get", "tj"), ("diff", "--effect")):
        result = policy(admin, *arguments, "-f", folder, check=False)
        assert result.returncode
        assert f"{folder / POLICY}:1:" in result.stderr


def test_only_those_who_may_read_the_policy_may_ask(alice):
    for path, body in (("who-can", {"verb": "get", "resource": "tj"}), ("effect", {"files": {}})):
        assert alice.request("POST", f"/paddle/v1/policy/{path}", body).status == 403


def test_jobs_and_quotas_over_new_limits_are_shown_only_to_those_who_may_list_them(
    admin, bob, new_user, client_of, tmp_path
):
    owner = new_user()
    jobs = names.jobs_path(owner.name)
    for name, most in (("wide", 4), ("narrow", 1)):
        assert (
            owner.request("POST", jobs, job(name, suspend=True, trainer={"max-instance": most})).status == 201
        )
    (tmp_path / "data").write_bytes(bytes(100_000))
    client_of(owner).files.upload(tmp_path / "data", "data")
    own = {"job": {"trainers": 2}, "quota": {"jobs": 1, "storage": "1Ki"}}
    text = json.dumps({"format": 1, "namespaces": {owner.name: own}})
    (tmp_path / LIMITS).write_text(text)

    sdk = client_of(admin).admin
    effect = eventually(lambda: (found := sdk.policy_effect({LIMITS: text})).quotas[1:] and found)
    assert [(each.name, each.field) for each in effect.jobs] == [("wide", "spec.trainer.max-instance")]
    assert [(each.resource, each.allowed) for each in effect.quotas] == [("jobs", "1"), ("storage", "1Ki")]
    assert (effect.access, effect.warnings) == ((), ())
    shown = policy(admin, "diff", "-f", tmp_path, "--effect", check=False).stdout
    assert re.search(rf"(?m)^{owner.name} +wide .* limit of 2$", shown)
    assert re.search(rf"(?m)^{owner.name} +jobs +2 +1$", shown)

    with policies.added(admin, "p, bob, _cluster, policy, get, allow"):
        hidden = json.loads(policy(bob, "diff", "-f", tmp_path, "--effect", "-o", "json", check=False).stdout)
        assert "were not checked" in policy(bob, "diff", "-f", tmp_path, "--effect", check=False).stdout
    assert (hidden["jobs"], hidden["quotas"]) == ([], [])
    assert [warning.split(" were not checked: you may not")[0] for warning in hidden["warnings"]] == [
        f"the {what} of {owner.name}" for what in ("jobs", "quotas", "files")
    ]

    sdk.disable_user(owner.name)
    listed = {each.name: each.state for each in sdk.who_can("create", "tj", namespace=owner.name)}
    assert (listed[owner.name], listed["admin"]) == ("disabled", "")


def test_what_a_running_job_holds_is_held_against_a_lower_quota_and_a_new_one(farm, client_of):
    owner = farm.new_user()

    def limits(quota):
        own = {"job": {"resources": {"ephemeral-storage": "1Gi"}}, "quota": quota}
        return json.dumps({"format": 1, "namespaces": {owner.name: own}})

    resources = {"limits": {"cpu": "200m", "memory": "64Mi", "ephemeral-storage": "16Mi"}}
    manifest = job("busy", trainer={"entrypoint": "sleep 600", "resources": resources})
    with policies.limited(farm.admin, limits({})):
        assert owner.request("POST", names.jobs_path(owner.name), manifest).status == 201
        client = client_of(owner)
        try:
            eventually(lambda: client.job("busy").phase == "Running", 60)
            draft = {LIMITS: limits({"cpu": "100m", "pods": 1, "resources": {"ephemeral-storage": "8Mi"}})}
            effect = client_of(farm.admin).admin.policy_effect(draft)
        finally:
            client.job("busy").delete()
    assert [(each.resource, each.used, each.allowed) for each in effect.quotas] == [
        ("cpu", "200m", "100m"),
        ("ephemeral-storage", "16Mi", "8Mi"),
    ]
    assert {(each.name, each.phase) for each in effect.jobs} == {("busy", "Running")}
