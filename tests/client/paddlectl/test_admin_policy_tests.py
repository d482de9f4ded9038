"""`policy test`, and the stored tests against every way of changing the policy."""

import json

import pytest
import yaml

import paddlecloud
from paddle_core import names, revisions
from paddle_core.revisions import LIMITS, POLICY, TESTS
from tests.support import console_clients, policies
from tests.support.cases import stored_text
from tests.support.jobs import job
from tests.support.policies import PATH

pytestmark = pytest.mark.usefixtures("before")

VIEWER = "g, bob, role:viewer, alice\n"
BOB_LISTS = "user: bob, verb: list, resource: tj, namespace: alice, expect: allow"
BROKEN = "expected that bob may list trainingjobs.paddlepaddle.org in alice, but it is denied"


def policy(admin, *arguments):
    return admin.paddlectl("admin", "policy", *map(str, arguments), check=False)


def bob_sees_alice(bob):
    return bob.request("GET", names.jobs_path("alice")).status == 200


@pytest.fixture
def guarded(admin, before):
    policies.put(admin, {POLICY: before[POLICY] + VIEWER, TESTS: stored_text(BOB_LISTS)})


def test_a_folder_is_tested_without_being_applied(admin, before, tmp_path):
    (tmp_path / TESTS).write_text(
        stored_text(BOB_LISTS, "user: bbo, verb: get, resource: users, expect: deny")
    )
    result = policy(admin, "test", "-f", tmp_path)
    assert result.returncode == 1
    assert f"FAIL  {tmp_path / TESTS}:1: bob may list" in result.stdout
    assert 'warning: there is no user "bbo"' in result.stdout
    assert result.stdout.endswith("it is denied: no rule allows it\n1 passed, 1 failed\n")

    (tmp_path / POLICY).write_text(before[POLICY] + VIEWER)
    result = policy(admin, "test", "-f", tmp_path, "-o", "json")
    assert (result.returncode, [each["passed"] for each in json.loads(result.stdout)]) == (0, [True, True])
    assert policies.live(admin) == before


def test_a_fault_is_shown_in_the_users_own_file(admin, tmp_path):
    (tmp_path / TESTS).write_text(stored_text(BOB_LISTS.replace("list", "lsit")))
    result = policy(admin, "test", "-f", tmp_path)
    assert result.returncode == 1 and f'{tmp_path / TESTS}:1:15: verb: "lsit" is not a verb' in result.stderr


@pytest.mark.usefixtures("guarded")
def test_no_apply_or_rollback_gets_past_the_tests(admin, bob, before, tmp_path):
    (tmp_path / POLICY).write_text(before[POLICY])
    for arguments in (("apply", "-f", tmp_path, "--force"), ("rollback",)):
        for dry_run in ((), ("--dry-run",)):
            result = policy(admin, *arguments, *dry_run)
            assert result.returncode == 1 and BROKEN in result.stderr
    assert bob_sees_alice(bob)


@pytest.mark.usefixtures("guarded")
def test_a_rollback_that_the_tests_refuse_names_a_way_that_works(admin, before):
    refusal = policy(admin, "rollback").stderr
    _, _, number = refusal.strip().partition("delete what fails from tests.yaml, then roll back to revision ")
    policies.put(admin, {TESTS: ""})
    assert policy(admin, "rollback", number).returncode == 0
    assert policies.live(admin)[POLICY] == before[POLICY]


@pytest.mark.usefixtures("guarded")
def test_a_rollback_restores_the_tests_of_its_revision_and_says_what_is_lost(admin, before):
    policies.put(admin, {POLICY: before[POLICY], TESTS: stored_text(BOB_LISTS.replace("allow", "deny"))})
    result = policy(admin, "rollback")
    assert "loses the case that bob may not list" in result.stderr
    assert policies.live(admin)[TESTS] == stored_text(BOB_LISTS)


@pytest.mark.usefixtures("guarded")
def test_an_edit_of_the_config_map_that_fails_takes_no_effect(admin, bob, cluster, before):
    path, merge = f"{revisions.PATH}/{revisions.LIVE}", {"Content-Type": "application/merge-patch+json"}
    assert cluster.request("PATCH", path, {"data": {POLICY: before[POLICY]}}, merge).status == 200
    assert BROKEN in admin.request("GET", PATH).json["fault"]
    assert bob_sees_alice(bob)


def test_a_job_file_is_stored_and_holds_later_limits(admin, tmp_path):
    (tmp_path / TESTS).write_text("- {job: wide.yaml, expect: accepted}\n")
    (tmp_path / "wide.yaml").write_text(yaml.safe_dump(job("wide", trainer={"max-instance": 4})))
    assert policy(admin, "apply", "-f", tmp_path, "--force").returncode == 0
    assert policy(admin, "get", "--dir", copy := tmp_path / "copy").returncode == 0
    assert (copy / "wide.yaml").read_text() == (tmp_path / "wide.yaml").read_text()
    assert "no change" in policy(admin, "apply", "-f", copy).stdout
    (tmp_path / "wide.yaml").write_text(yaml.safe_dump(job("narrow")))
    assert "+  name: narrow" in policy(admin, "diff", "-f", tmp_path).stdout
    with paddlecloud.Client(kubeconfig=admin.kubeconfig) as client:
        with pytest.raises(paddlecloud.Invalid, match="4 is over this namespace's limit of 2"):
            client.admin.apply_policy({LIMITS: "format: 1\ndefault: {job: {trainers: 2}}\n"}, force=True)
        assert [(each.passed, each.outcome) for each in client.admin.test_policy()] == [(True, "accepted")]


@pytest.mark.heavy
@pytest.mark.parametrize("front_end", ["paddlectl", "console"])
def test_members_are_held_to_the_tests_and_a_leaver_is_not(admin, new_user, front_end):
    name, team = new_user("leaver").name, f"tested-{front_end}"
    chief = console_clients.signed_in(admin, "admin")

    def change(command, form, **fields):
        if front_end == "console":
            page = chief.post(f"admin/{form}", **fields)
            return page.status == 200, page.text
        result = admin.paddlectl("admin", *command.split(), check=False)
        return result.returncode == 0, result.stderr

    admin.paddlectl("admin", "team", "add", team)
    admin.paddlectl("admin", "team", "member", "add", team, name)
    create = f"verb: create, resource: tj, namespace: {team}"
    policies.put(
        admin,
        {TESTS: stored_text(f"user: {name}, {create}, expect: allow", f"user: bob, {create}, expect: deny")},
    )

    done, text = change(
        f"team member add {team} bob", f"teams/{team}/admit", member="bob", role="role:member"
    )
    assert not done and "tests.yaml:2: expected that bob may not create" in text
    done, text = change(f"team member remove {team} {name}", f"teams/{team}/dismiss", member=name)
    assert not done and f"tests.yaml:1: expected that {name} may create" in text

    done, text = change(f"user disable {name}", f"users/{name}/disable")
    assert done and f"tests.yaml still expects access for {name}, on line 1" in text
    done, text = change(f"user remove {name} --yes --no-wait", f"users/{name}/remove", sure=name)
    assert done and f"still names {name}, on line 1, and now fails on line 1" in text

    done, text = change(f"quota set {team} --gpus 1", f"teams/{team}/quota", gpus="1")
    assert done and "tests.yaml was already failing, on line 1" in text
    assert not change(f"team member add {team} bob", f"teams/{team}/admit", member="bob", role="role:member")[
        0
    ]
    result = policy(admin, "test")
    assert result.returncode == 1 and "this case stops no change" in result.stdout

    done, text = change(f"team remove {team} --yes --no-wait", f"teams/{team}/remove", sure=team)
    assert done and f"still names {team}, on lines 1, 2" in text
