"""A sandbox that release 0.1.0 made and used, opened by today's programs."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from paddle_sandbox.sandboxes import Sandbox
from tests.support import policies
from tests.support.laptops import Laptop
from tests.support.people import Person
from tests.support.sandbox_processes import paddle_sandbox, stopped_afterwards
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

PASSWORD = "a long enough password"
GRANT = "g, carol, role:viewer, alice\n"
SMALL = ("-s", "0", "-c", "0.1", "-m", "128Mi")
TRAIN = "import os\nprint('trained with', os.environ.get('KEY'))\nopen('model.txt', 'w').write('weights')\n"


@dataclass(frozen=True)
class Upgraded:
    sandbox: Sandbox
    # The release signed carol in here.
    laptop: Laptop
    package: Path
    policy: dict[str, str]


@pytest.fixture(scope="module")
def upgraded(release, tmp_path_factory):
    home = tmp_path_factory.mktemp("upgrade")
    sandbox, package = Sandbox(home / "sandbox"), home / "package"
    folder = sandbox.folder
    package.mkdir()
    (package / "train.py").write_text(TRAIN)

    def paddlectl(*arguments, **options):
        return release.run("paddlectl", *arguments, HOME=home, **options)

    def admin(*arguments, **options):
        return paddlectl("--kubeconfig", folder.kubeconfig("admin"), "admin", *arguments, **options)

    with stopped_afterwards(folder.root):
        release.run("paddle_sandbox", "up", "--dir", folder.root, "--nodes", "1", "--cpus", "2")
        if sandbox.no_nodes_reason:
            pytest.skip(sandbox.no_nodes_reason)
        (home / "carol.kubeconfig").write_text(
            admin("user", "add", "carol", "--password-stdin", input=PASSWORD)
        )
        admin("user", "disable", "bob")
        admin("team", "add", "team-vision")
        policy = {
            "policy.csv": admin("policy", "get") + GRANT,
            "limits.yaml": admin("policy", "get", "--limits").replace("trainers: 64", "trainers: 3"),
        }
        (home / "policy").mkdir()
        for name, text in policy.items():
            (home / "policy" / name).write_text(text)
        admin("policy", "apply", "-f", home / "policy", "-m", "before the upgrade")

        server, ca = Person.of(sandbox, "alice").server, folder.secret("ca.crt")
        paddlectl("login", server, "-u", "carol", "--ca-file", ca, "--password-stdin", input=PASSWORD)
        paddlectl("secret", "service", "KEY", input="the stored key")
        paddlectl("cp", package / "train.py", "pfs:kept.py")
        submit = ("submit", package, "-t", "train.py", "--secret", "service/KEY")
        paddlectl(*submit, "--name", "done", *SMALL, "--wait")
        paddlectl("submit", "--name", "failed", "-e", "exit 3", *SMALL, "--wait", code=5)
        # One node is too small for this job.
        paddlectl(*submit, "--name", "waiting", "-p", "2", "-s", "0", "-c", "1.5", "-m", "128Mi")
        eventually(lambda: "Pending" in paddlectl("get", "jobs", "waiting"))
        stored = policies.live(Person.of(sandbox, "admin"))
        release.run("paddle_sandbox", "down", "--dir", folder.root)

        started = paddle_sandbox("up", "--dir", folder.root)
        assert started.returncode == 0, started.stderr
        yield Upgraded(sandbox, Laptop(home), package, stored)


def test_tokens_passwords_and_disabled_accounts_stay(upgraded, tmp_path):
    sandbox = upgraded.sandbox
    carol = Person.of(sandbox, "carol", upgraded.laptop.home / "carol.kubeconfig")
    assert "done" in carol.kubectl("get", "tj").stdout
    login = ("login", carol.server, "-u", "carol", "--ca-file", sandbox.folder.secret("ca.crt"))
    Laptop(tmp_path).run(*login, "--password-stdin", input=PASSWORD)
    admin = Person.of(sandbox, "admin")
    users = json.loads(admin.paddlectl("admin", "user", "list", "-o", "json").stdout)
    states = {user["name"]: user["state"] for user in users}
    assert states == {"admin": "active", "alice": "active", "bob": "disabled", "carol": "active"}
    assert "team-vision" in admin.paddlectl("admin", "team", "list").stdout


def test_the_edited_policy_and_its_history_stay_in_force(upgraded):
    admin, run = Person.of(upgraded.sandbox, "admin"), upgraded.laptop.run
    assert {name: text for name, text in policies.live(admin).items() if text} == upgraded.policy
    assert "before the upgrade" in admin.paddlectl("admin", "policy", "history").stdout
    admin.paddlectl("admin", "policy", "diff", "-f", upgraded.laptop.home / "policy", "--exit-code")
    run("get", "jobs", "-n", "alice")
    run("get", "jobs", "-n", "team-vision", code=1)
    assert "limit of 3" in run("submit", "-e", "true", "-p", "4", *SMALL, code=1).stderr


def test_jobs_keep_their_phases_logs_and_files(upgraded, tmp_path):
    run = upgraded.laptop.run
    jobs = json.loads(run("get", "jobs", "done", "failed", "-o", "json").stdout)["items"]
    assert [job["status"]["phase"] for job in jobs] == ["Succeeded", "Failed"]
    assert "trained with the stored key" in run("logs", "done").stdout
    assert "train.py" in run("describe", "done").stdout
    assert run("cat", "kept.py").stdout == TRAIN
    run("download", "done", tmp_path / "out")
    assert (tmp_path / "out/model.txt").read_text() == "weights"


def test_a_new_job_and_a_rerun_of_an_old_one_run(upgraded):
    run = upgraded.laptop.run
    submit = ("submit", upgraded.package, "-t", "train.py", "--secret", "service/KEY", *SMALL)
    assert "trained with the stored key" in run(*submit, "--follow").stdout
    assert "trained with the stored key" in run("rerun", "done", "--follow").stdout


def test_the_waiting_job_runs_once_there_is_room(upgraded):
    assert "Pending" in upgraded.laptop.run("get", "jobs", "waiting").stdout
    assert paddle_sandbox("up", "--dir", upgraded.sandbox.folder.root, "--nodes", "2").returncode == 0
    assert upgraded.laptop.run("logs", "-f", "waiting").stdout.count("trained with the stored key") == 2
