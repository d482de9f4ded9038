"""The paddlectl of release 0.1.0, against today's servers."""

import json

import pytest

from tests.support import policies
from tests.support.people import Person
from tests.support.waiting import eventually

PASSWORD = "a long enough password"
SMALL = ("-s", "0", "-c", "0.1", "-m", "128Mi")
TRAIN = "import pathlib\nprint('trained')\npathlib.Path('model.txt').write_text('weights')\n"


@pytest.fixture
def paddlectl(release, tmp_path):
    return lambda *arguments, **options: release.run("paddlectl", *arguments, HOME=tmp_path, **options)


@pytest.fixture
def admin_command(paddlectl, farm):
    files = policies.live(farm.admin)
    yield lambda *arguments, **options: paddlectl(
        "--kubeconfig", farm.admin.kubeconfig, "admin", *arguments, **options
    )
    policies.put(farm.admin, files)


def test_a_researcher_signs_in_runs_jobs_and_copies_files(paddlectl, farm, tmp_path):
    user, ca = farm.new_user(), farm.sandbox.folder.secret("ca.crt")
    farm.admin.paddlectl("admin", "user", "password", user.name, "--password-stdin", input=PASSWORD)
    paddlectl("login", user.server, "-u", user.name, "--ca-file", ca, "--password-stdin", input=PASSWORD)
    assert json.loads(paddlectl("whoami", "-o", "json"))["name"] == user.name

    (package := tmp_path / "package").mkdir()
    (package / "train.py").write_text(TRAIN)
    assert "trained" in paddlectl("submit", package, "--name", "one", "-t", "train.py", *SMALL, "--follow")
    assert "Succeeded" in paddlectl("get", "jobs", "-a")
    assert "trained" in paddlectl("logs", "one")
    assert "train.py" in paddlectl("describe", "one")
    assert "storage" in paddlectl("get", "quota").lower()
    paddlectl("cp", "pfs:jobs/one*/model.txt", tmp_path)
    assert (tmp_path / "model.txt").read_text() == "weights"
    paddlectl("cp", "-r", package, "pfs:copy")
    assert paddlectl("ls", "copy").split() == ["train.py"]
    assert paddlectl("cat", "copy/train.py") == TRAIN
    paddlectl("rm", "-r", "copy")
    paddlectl("ls", "copy", code=1)

    # This job comes from today's paddlectl, with a snapshot and fields that the release does not know.
    user.paddlectl("submit", package, "--name", "two", "-e", "sleep 600", "--priority", "low", *SMALL)
    eventually(lambda: "Running" in user.paddlectl("get", "jobs", "two").stdout)
    assert "two-trainer-0" in paddlectl("get", "workers", "two")
    paddlectl("kill", "two")
    paddlectl("wait", "two", code=6)
    paddlectl("delete", "one", "two")
    assert "trained" in paddlectl("logs", "one")
    paddlectl("logout")
    paddlectl("get", "jobs", code=4)


def test_an_admin_manages_users(admin_command, farm, tmp_path):
    (kubeconfig := tmp_path / "kubeconfig").write_text(admin_command("user", "add", "by-release"))
    user = Person.of(farm.sandbox, "by-release", kubeconfig)
    user.paddlectl("get", "jobs")
    assert "by-release" in admin_command("user", "list")
    admin_command("user", "disable", "by-release")
    eventually(lambda: user.paddlectl("get", "jobs", check=False).returncode == 4)
    admin_command("user", "remove", "by-release", "--yes", "--no-wait")


def test_an_admin_changes_the_policy_and_leaves_its_tests_alone(admin_command, farm, tmp_path):
    tests = "- {user: alice, verb: get, resource: tj, namespace: alice, expect: allow}\n"
    before = policies.live(farm.admin) | {"tests.yaml": tests}
    policies.put(farm.admin, before)
    check = ("policy", "check", "bob", "list", "tj", "-n", "alice")
    admin_command(*check, code=1)

    rules = admin_command("policy", "get") + "g, bob, role:viewer, alice\n"
    limits = admin_command("policy", "get", "--limits").replace("trainers: 64", "trainers: 63")
    (folder := tmp_path / "policy").mkdir()
    (folder / "policy.csv").write_text(rules)
    (folder / "limits.yaml").write_text(limits)
    admin_command("policy", "apply", "-f", folder, "-m", "from the release")
    after = policies.live(farm.admin)
    assert after["limits.yaml"] == before["limits.yaml"].replace("trainers: 64", "trainers: 63")
    assert after["tests.yaml"] == tests
    admin_command(*check)
    assert "from the release" in admin_command("policy", "history")
    admin_command("policy", "rollback")
    assert policies.live(farm.admin) == before
