"""A folder as the policy: applying it again and again, sharing it through git, and the recipe for CI."""

import re
import shlex
from pathlib import Path

import pytest

from paddle_core.revisions import LIMITS, POLICY, TESTS
from tests.support import policies
from tests.support.git import commit, git

PAGE = (Path(__file__).parents[3] / "docs/policy.md").read_text()
VIEWER = "g, bob, role:viewer, alice\n"

pytestmark = pytest.mark.usefixtures("before")


@pytest.fixture(scope="module")
def second(new_user):
    return new_user("second")


@pytest.fixture
def folder(admin, second, before, tmp_path):
    """A folder that the admin wrote by hand and applied. It makes `second` an admin too."""
    (folder := tmp_path / "policy").mkdir()
    (folder / POLICY).write_text(f"{before[POLICY]}g, {second.name}, role:admin, *\n")
    (folder / LIMITS).write_text("format: 1\n")
    run(admin, "apply", "-f", folder, "--force")
    return folder


def run(person, *arguments, **options):
    return person.paddlectl("admin", "policy", *arguments, **options)


def append(file, text):
    file.write_text(file.read_text() + text)


def replace(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def newest(admin):
    return admin.request("GET", f"{policies.PATH}/revisions").json["items"][-1]["revision"]


def test_what_get_writes_applies_unchanged_and_edited_and_is_never_written_to(admin, before, tmp_path):
    policies.put(admin, {POLICY: before[POLICY].rstrip("\n").replace("\n", "\r\n")})
    run(admin, "get", "--dir", tmp_path)
    number = newest(admin)
    assert run(admin, "apply", "-f", tmp_path).stdout == f"no change; revision {number} is in force\n"
    for old, new in (("# Copied", VIEWER + "# Copied"), (VIEWER, "")):
        replace(tmp_path / POLICY, old, new)
        written = {path: path.read_bytes() for path in tmp_path.iterdir()}
        run(admin, "apply", "-f", tmp_path)
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == written
    assert newest(admin) == number + 2


def test_somebody_elses_change_is_shown_until_the_folder_takes_it_in(admin, second, folder):
    second.paddlectl("admin", "quota", "set", "alice", "--gpus", "3")
    refusal = run(admin, "apply", "-f", folder, check=False)
    assert refusal.returncode == 1
    assert re.search(rf"(?s){LIMITS} was changed by {second.name} in .*\n  \+.*gpus: 3", refusal.stderr)

    append(folder / LIMITS, "namespaces: {alice: {quota: {gpus: 3, cpu: 2}}}\n")
    run(admin, "apply", "-f", folder)
    replace(folder / LIMITS, "gpus: 3", "gpus: 4")
    run(admin, "apply", "-f", folder)
    assert "gpus: 4" in policies.live(admin)[LIMITS]


@pytest.mark.heavy
def test_an_apply_that_changes_nothing_still_counts_as_taking_a_change_in(admin, second, folder):
    policies.put(second, {POLICY: (folder / POLICY).read_text() + VIEWER})
    append(folder / POLICY, VIEWER)
    assert run(admin, "apply", "-f", folder).stdout.startswith("no change")
    replace(folder / POLICY, VIEWER, "")
    assert f"-{VIEWER}" in run(admin, "apply", "-f", folder).stdout


@pytest.mark.heavy
def test_editing_the_live_text_does_not_vouch_for_a_stale_folder(admin, second, folder):
    policies.put(second, {POLICY: (folder / POLICY).read_text() + VIEWER})
    run(admin, "apply", "-f", "-", input="# through a copy\n" + run(admin, "get").stdout)
    run(admin, "edit", env={"VISUAL": """sh -c 'echo "# through an editor" >> "$1"' sh"""})
    assert f"changed by {second.name}" in run(admin, "apply", "-f", folder, check=False).stderr


@pytest.mark.heavy
def test_a_removed_account_does_not_get_its_lines_back(admin, new_user, folder):
    leaver = new_user("leaver")
    append(folder / POLICY, line := f"g, {leaver.name}, role:viewer, alice\n")
    run(admin, "apply", "-f", folder)
    admin.paddlectl("admin", "user", "remove", leaver.name, "--yes", "--no-wait")
    replace(folder / LIMITS, "format", "# Unrelated.\nformat")
    assert f"  -{line}" in run(admin, "apply", "-f", folder, check=False).stderr
    replace(folder / POLICY, line, "")
    run(admin, "apply", "-f", folder)


@pytest.mark.heavy
def test_two_admins_share_a_repository_and_a_stale_clone_is_refused(admin, second, folder, tmp_path):
    clone = tmp_path / "clone"
    git(folder, "init")
    commit(folder)
    git(tmp_path, "clone", folder, clone)
    append(folder / POLICY, VIEWER)
    commit(folder)
    run(admin, "apply", "-f", folder)
    assert "changed by admin" in run(second, "apply", "-f", clone, check=False).stderr

    git(clone, "pull", "--ff-only")
    replace(clone / POLICY, "bob, role:viewer", "bob, role:member")
    commit(clone)
    run(second, "apply", "-f", clone)
    assert f"changed by {second.name}" in run(admin, "apply", "-f", folder, check=False).stderr

    git(folder, "pull", "--ff-only", clone)
    replace(folder / POLICY, "g, bob, role:member, alice\n", "")
    run(admin, "apply", "-f", folder)
    assert "g, bob, role:member, alice" not in policies.live(admin)[POLICY]


@pytest.mark.heavy
def test_an_absent_file_stays_and_an_empty_one_is_cleared(admin, tmp_path):
    case = "- {user: admin, verb: update, resource: policy, expect: allow}\n"
    run(admin, "apply", "--tests", "-f", "-", "--force", input=case)
    (tmp_path / LIMITS).write_text("")
    run(admin, "apply", "-f", tmp_path)
    assert policies.live(admin)[LIMITS] == "format: 1\n"
    assert run(admin, "get", "--tests").stdout.startswith(case)
    (tmp_path / TESTS).write_text("")
    run(admin, "apply", "-f", tmp_path)
    assert policies.live(admin)[TESTS] == ""


def test_exit_code_tells_drift_from_an_error(admin, before, tmp_path):
    def codes():
        flags = ((), ("--exit-code",))
        return [run(admin, "diff", "-f", tmp_path, *flag, check=False).returncode for flag in flags]

    assert codes() == [1, 2]
    (tmp_path / POLICY).write_text(before[POLICY])
    assert codes() == [0, 0]
    append(tmp_path / POLICY, VIEWER)
    assert codes() == [1, 1]


@pytest.mark.heavy
def test_the_recipe_for_ci_runs_with_the_accounts_that_it_describes(admin, new_user, tmp_path, monkeypatch):
    section = PAGE.split("## Applying it from CI\n")[1].split("\n## ")[0]
    people = {name: new_user(name) for name in ("ci-review", "ci-deploy")}
    (lines,) = re.findall(r"(?ms)^```csv\n(.*?)^```", section)
    for name, person in people.items():
        lines = lines.replace(name, person.name)
    monkeypatch.chdir(tmp_path)
    run(admin, "get", "--dir", "policy")
    append(Path("policy", POLICY), lines)
    run(admin, "apply", "-f", "policy")
    stages = dict(re.findall(r"(?m)^# (.*)\n((?:paddlectl .*\n)+)", section))

    def run_stage(words, name):
        (script,) = (script for title, script in stages.items() if words in title and name in title)
        codes = []
        for line in script.splitlines():
            command, _, tolerated = line.partition(" || [ $? -eq ")
            code = people[name].paddlectl(*shlex.split(command)[1:], check=False).returncode
            codes.append(0 if f"{code} ]" == tolerated else code)
        return max(codes)

    assert run_stage("night", "ci-review") == 0
    for old, new in (("# Copied", VIEWER + "# Copied"), (VIEWER, "")):
        replace(Path("policy", POLICY), old, new)
        assert (run_stage("pull request", "ci-review"), run_stage("night", "ci-review")) == (0, 1)
        assert "may not" in run(people["ci-review"], "apply", "-f", "policy", check=False).stderr
        assert (run_stage("merge", "ci-deploy"), run_stage("night", "ci-review")) == (0, 0)
    for person in people.values():
        paths = ("/paddle/v1/users", f"/api/v1/namespaces/{person.name}/pods")
        assert [person.request("GET", path).status for path in paths] == [403, 403]
