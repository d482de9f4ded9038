"""The console runs a job in the folder that was asked for, and spoils no other run's."""

import json

import pytest

from paddle_core import snapshots
from tests.support import console_clients, policies
from tests.support.apis import create, jobs_path, stored
from tests.support.job_rules import at, limits_text, rule
from tests.support.jobs import job
from tests.support.storage import contents, home, plant, route
from tests.support.waiting import eventually


def mounted(user, path):
    return f"/pfs/main/home/{user.name}/{path}"


def spec_of(user, page):
    assert page.status == 200, page.text
    return user.request("GET", jobs_path(user.name, page.path.rpartition("/")[2])).json["spec"]


def manifest(name, workspace, **more):
    return json.dumps(job(name, **{"suspend": True} | more, trainer={"workspace": workspace}))


def test_a_job_runs_again_in_a_new_copy_of_its_folder(user, surfer):
    files = {"train.py": b"code", "out/model": b"first"}
    first = plant(home(user) / "jobs/first", files | {"empty": None})
    (first / "train.py").chmod(0o755)
    (first / "latest").symlink_to("out")
    surfer.post("submit", yaml=manifest("first", mounted(user, "jobs/first"), kill=True))
    form = surfer.get("submit?like=first").fields("/submit")
    workspace = spec_of(user, surfer.post("submit", **form))["trainer"]["workspace"]
    second = home(user) / workspace.removeprefix(mounted(user, ""))
    assert (second != first, contents(second), (second / "empty").is_dir()) == (True, files, True)
    assert (second / "train.py").stat().st_mode & 0o100
    assert str((second / "latest").readlink()) == "out"


def test_a_submit_takes_the_snapshot_that_paddlectl_would(user, surfer):
    kept = {".paddleignore": b"data/\r\n", "train.py": b"code"}
    folder = plant(home(user) / "code", kept | {"data/big": b"x", "env/pyvenv.cfg": b"", ".git/config": b""})
    (folder / "outside").symlink_to("../nowhere")
    form = surfer.get("submit?folder=code").fields("/submit") | {"name": "snapped", "framework": "paddle"}
    page = surfer.post("submit", **form)
    workspace = spec_of(user, page)["trainer"]["workspace"]
    assert workspace.startswith(mounted(user, "jobs/snapped-")) and "is a symbolic link" in page.text
    assert contents(home(user) / workspace.removeprefix(mounted(user, ""))) == kept
    user.paddlectl("submit", folder, "--name", "by-hand", "-t", "train.py")
    ours, theirs = (snapshots.snapshot_of(stored(user, name)) for name in ("snapped", "by-hand"))
    assert ours == theirs != ""
    assert f"Snapshot {ours[:12]}" in page.text and "checkpoints/snapped-" in page.text


def test_the_form_sets_requirements_order_and_the_stall_limit(user, surfer):
    plant(home(user), {"needs/requirements.txt": b""})
    for name in ("early", "earlier"):
        create(user, name, suspend=True)
    form = {"command": "true", "folder": "needs", "requirements": "requirements.txt", "stall": "10m"}
    page = surfer.post("submit", **form | {"after": "nobody", "mounts": "Bob", "stall": "soon"})
    assert {"mounts", "stall"} <= {tag["name"] for tag in page.tags() if "aria-invalid" in tag}
    spec = spec_of(user, surfer.post("submit", **form, after="early, earlier"))
    assert (spec["after"], spec["stallSeconds"]) == (["early", "earlier"], 600)
    assert spec["requirements"] == "requirements.txt"


def test_a_submit_that_fails_leaves_no_copy(new_user, admin):
    files = {"a/f": b"x" * 3 * 2**20}
    plant(home(user := new_user()), files)
    both = "\n---\n".join(json.dumps(job(name, suspend=True)) for name in "xy")
    with policies.limited(admin, f"format: 1\nnamespaces: {{{user.name}: {{quota: {{storage: 7Mi}}}}}}"):
        page = console_clients.signed_in(admin, user.name).post("submit", yaml=both, folder="a", copy="yes")
    assert (page.status, contents(home(user))) == (413, files)


def test_a_copy_that_does_not_fit_or_has_a_taken_name_changes_nothing(new_user, admin):
    files = {"a/f": b"x" * 3 * 2**20, "b/g": b"1"}
    plant(home(user := new_user()), files)
    assert user.request("POST", route(user, "/copy"), {"path": "a", "to": "b"}).status == 409
    with policies.limited(admin, f"format: 1\nnamespaces: {{{user.name}: {{quota: {{storage: 4Mi}}}}}}"):
        assert user.request("POST", route(user, "/copy"), {"path": "a", "to": "c"}).status == 413
    assert contents(home(user)) == files


@pytest.mark.parametrize("typed", ["mine", "~/mine", "pfs:~/mine/"])
def test_the_folder_replaces_the_manifests_workspace(user, surfer, typed):
    plant(home(user), {"mine": None})
    page = surfer.post("submit", yaml=manifest(f"typed-{len(typed)}", mounted(user, "other")), folder=typed)
    assert spec_of(user, page)["trainer"]["workspace"] == mounted(user, "mine")
    assert "is replaced by the Folder" in page.text


@pytest.mark.parametrize(
    ("path", "words"),
    [("gone", "no such file"), ("plain", "is a file"), ("../bob/code", "is in the home of")],
)
def test_a_workspace_that_the_job_could_not_enter_is_not_called_valid(user, surfer, path, words):
    plant(home(user), {"plain": b""})
    for form in ({"yaml": manifest("a", mounted(user, path))}, {"command": "true", "folder": path}):
        page = surfer.post("submit", do="check", **form)
        assert (page.status, words in page.text, "is valid" in page.text) == (422, True, False)


def test_quotes_in_the_environment_are_read_as_a_shell_reads_them(user, surfer):
    page = surfer.post("submit", command="true", env="export A=\"hello world\"\r\nB='$x'\r\nC=it's")
    assert [one["value"] for one in spec_of(user, page)["env"]] == ["hello world", "$x", "it's"]


def test_no_faulty_field_hides_another(surfer):
    wrong = {"env": "A", "folder": "gone", "memory": "4GB", "name": "Bad Name"}
    page = surfer.post("submit", command="true", **wrong)
    assert {tag["name"] for tag in page.tags() if "aria-invalid" in tag} == wrong.keys()


def test_deleting_an_unfinished_jobs_folder_needs_a_second_word(user, surfer):
    folder = plant(home(user) / "busy/run", {"train.py": b""})
    surfer.post("submit", yaml=manifest("busy", mounted(user, "busy/run")))
    page = surfer.post("files/delete", entry="busy")
    assert (page.status, "needed by the unfinished job busy" in page.text, folder.exists()) == (
        409,
        True,
        True,
    )
    assert "It is deleted" in surfer.post("files/delete", **page.fields("/delete")).text
    assert not folder.exists()


def test_nothing_is_said_to_be_done_that_was_not(user, surfer):
    assert "is made" in surfer.post("files/folder", name="twice").text
    assert "is here already" in surfer.post("files/folder", name="twice").text
    page = surfer.post("submit", yaml=json.dumps(job("over", kill=True)))
    eventually(lambda: "Run again" in surfer.get(page.path).text)
    uid = user.request("GET", jobs_path(user.name, "over")).json["metadata"]["uid"]
    for button in ("kill", "suspend", "resume"):
        assert "has already ended (Killed)" in surfer.post(f"{page.path}/{button}", uid=uid).text


@pytest.mark.heavy
def test_a_rule_sees_the_folder_that_the_job_will_get(new_user, admin, tmp_path):
    plant(home(user := new_user()), {"a/train.py": b"code"})
    (tmp_path / "train.py").write_text("print(1)")
    console, text = console_clients.signed_in(admin, user.name), json.dumps(job("x", suspend=True))
    in_jobs = {"required": ["workspace"], "properties": {"workspace": {"pattern": "/jobs/"}}}
    rules = [rule(at("spec.trainer", in_jobs), "run under jobs/")]
    with policies.limited(admin, limits_text(namespaces={user.name: rules})):
        assert "workspace" not in user.paddlectl("submit", tmp_path, "-t", "train.py", "--dry-run").stdout
        for fields in ({"yaml": text}, {"command": "true", "fewest": "1"}):
            assert "run under jobs/" in console.post("submit", **fields, folder="a", do="check").text
            assert "is valid" in console.post("submit", **fields, folder="a", copy="yes", do="check").text
        page = console.post("submit", yaml=text, folder="a", copy="yes")
    assert spec_of(user, page)["trainer"]["workspace"].startswith(mounted(user, "jobs/x-"))
