"""Snapshots, from `paddlectl submit` through the proxy to the shared volume."""

import hashlib
import json
import os
import re

import pytest

from paddle_core import names, snapshots
from paddle_core.snapshot_store import SnapshotStore
from paddlecloud.jobs import snapshot_upload
from paddlecloud.storage import chunked_upload
from tests.support import git, policies, storage
from tests.support.jobs import job
from tests.support.storage import BYTES, MIB
from tests.support.waiting import eventually

CODE = {"train.py": b"print()\n", "lib/same.py": b"print()\n", "lib/训练.py": b"x = 1\n", "empty": None}


@pytest.fixture(scope="module")
def user(new_user):
    return new_user("snapshotter")


@pytest.fixture
def package(tmp_path, monkeypatch, request):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return storage.plant(tmp_path / "package", CODE | {"test": request.node.name.encode()})


@pytest.fixture
def submit(run, user, package):
    """Returns what was printed, the stored job, and its working folder."""

    def invoke(name, person=user):
        output = run(person, "submit", package, "--name", name, "-e", "true").stderr
        stored = person.request("GET", names.jobs_path(person.name, name)).json
        return output, stored, storage.home(person) / stored["spec"]["trainer"]["workspace"].split("/", 5)[5]

    return invoke


def store_of(user):
    return SnapshotStore(user.sandbox.folder.storage, user.name)


def route(user, tail=""):
    return f"/paddle/v1/namespaces/{user.name}/snapshots{tail}"


def announce(user, data):
    """Sends the manifest of one file. Returns the snapshot's ID and the file's checksum."""
    sha256 = hashlib.sha256(data).hexdigest()
    snapshot = snapshots.Snapshot.of([snapshots.Entry(("a",), sha256, len(data))])
    assert user.request("POST", route(user), snapshot.manifest, BYTES).json["missing"] == [sha256]
    return snapshot.id, sha256


def test_a_second_submit_sends_only_what_changed_and_gets_none_of_the_first_jobs_writes(
    submit, package, monkeypatch
):
    monkeypatch.setattr(chunked_upload, "PIECE_BYTES", 2 * MIB)
    storage.plant(package, {"large": os.urandom(3 * MIB)})
    _, first, first_folder = submit("first")
    assert storage.contents(first_folder) == storage.contents(package)
    with (first_folder / "train.py").open("r+b") as file:
        file.write(b"spoiled")
    storage.plant(package, {"lib/训练.py": b"x = 2\n"})
    output, second, second_folder = submit("second")
    assert "sent 1 new file (6 B)" in output
    assert storage.contents(second_folder) == storage.contents(package)
    assert snapshots.snapshot_of(first) != snapshots.snapshot_of(second)
    output, third, _ = submit("third")
    assert "every file was already stored" in output
    assert snapshots.snapshot_of(third) == snapshots.snapshot_of(second)


def test_describe_shows_the_commit_whether_it_was_dirty_and_the_folders(run, user, submit, package):
    git.git(package, "init")
    git.commit(package)
    _, stored, _ = submit("clean")
    shown = run(user, "describe", "clean").stdout
    assert re.search(r"Commit: +[0-9a-f]{40} \(clean\)", shown)
    assert re.search(rf"Snapshot: +{snapshots.snapshot_of(stored)}", shown)
    assert re.search(rf"Checkpoint: /pfs/main/home/{user.name}/checkpoints/clean-", shown)
    storage.plant(package, {"untracked.py": b""})
    submit("dirty")
    assert "(dirty" in run(user, "describe", "dirty").stdout


def test_another_namespace_can_neither_read_a_snapshot_nor_learn_that_it_exists(user, bob, submit):
    snapshot_id = snapshots.snapshot_of(submit("private")[1])
    assert bob.request("GET", route(user, f"/{snapshot_id}")).status == 403
    assert bob.request("GET", route(bob, f"/{snapshot_id}")).status == 404
    snapshot = store_of(user).read(snapshot_id)
    assert bob.request("POST", route(bob), snapshot.manifest, BYTES).json["missing"] == list(snapshot.sizes)


def test_a_content_that_does_not_match_its_name_is_not_stored(user):
    snapshot_id, sha256 = announce(user, b"good")
    evil = hashlib.sha256(b"evil")
    for claimed, status in ((sha256, 422), (evil.hexdigest(), 400)):
        body = json.dumps([{"path": sha256, "size": 4, "sha256": claimed}]).encode() + b"\nevil"
        assert user.request("POST", route(user, f"/{snapshot_id}/batch"), body, BYTES).status == status
    upload = route(user, f"/{snapshot_id}/upload?path={sha256}&size=4")
    version = json.loads(user.request("POST", upload).body)["version"]
    answer = user.request("PUT", f"{upload}&offset=0&version={version}", b"evil" + evil.digest(), BYTES)
    assert answer.status == 422
    assert announce(user, b"good") == (snapshot_id, sha256)
    assert user.request("POST", route(user, f"/{snapshot_id}/copy?path=jobs/evil")).status == 404


def test_a_manifest_with_a_snapshot_and_no_workspace_gets_a_new_folder(run, user, submit, package, tmp_path):
    annotations = snapshots.code_annotations(submit("original")[1])
    (tmp_path / "job.json").write_text(json.dumps(job("again", metadata={"annotations": annotations})))
    run(user, "submit", "-f", "job.json")
    (folder,) = (storage.home(user) / "jobs").glob("again-*")
    assert storage.contents(folder) == storage.contents(package)


@pytest.mark.parametrize(
    ("snapshot_id", "workspace", "message"),
    [
        ("0" * 64, "{home}/jobs/lost", "the snapshot 000000000000 is not stored"),
        ("0" * 64, "/tmp/lost", "needs a workspace in its home"),
        ("../../bob", "{home}/jobs/lost", "must be a snapshot's ID"),
    ],
)
def test_a_job_that_could_not_get_its_code_is_refused(user, snapshot_id, workspace, message):
    trainer = {"workspace": workspace.format(home=names.home_path("main", user.name))}
    manifest = job("lost", metadata={"annotations": {snapshots.ANNOTATION: snapshot_id}}, trainer=trainer)
    assert message in user.request("POST", "/paddle/v1/jobs", manifest).json["message"]


@pytest.mark.parametrize("value", ["0" * 64, None])
def test_a_jobs_snapshot_cannot_be_changed(user, submit, value):
    name = submit(f"fixed-{bool(value):d}")[1]["metadata"]["name"]
    patch, kind = {"metadata": {"annotations": {snapshots.ANNOTATION: value}}}, "application/merge-patch+json"
    answer = user.request("PATCH", names.jobs_path(user.name, name), patch, {"Content-Type": kind})
    assert "cannot change" in answer.json["message"]


def test_against_an_older_proxy_the_package_is_uploaded_whole(submit, package, monkeypatch):
    served = snapshot_upload.route
    monkeypatch.setattr(snapshot_upload, "route", lambda *steps: served(*steps[:2], "unknown", *steps[3:]))
    output, stored, folder = submit("old")
    assert "too old to store snapshots" in output
    assert snapshots.snapshot_of(stored) == ""
    assert storage.contents(folder) == storage.contents(package)


@pytest.mark.heavy
def test_snapshots_count_against_the_quota_and_go_with_their_last_job(run, admin, new_user, submit, package):
    user = new_user()
    storage.plant(package, {"data": os.urandom(400_000)})
    with policies.limited(admin, f"format: 1\nnamespaces:\n  {user.name}: {{quota: {{storage: 1Mi}}}}\n"):
        submit("kept", user)
        assert user.request("GET", storage.route(user, "/usage")).json["used"] > 800_000
        run(user, "submit", package, "-e", "true", fails="the storage quota")
    kept = storage.contents(store_of(user).path)
    storage.plant(package, {"data": b"other"})
    submit("deleted", user)
    run(user, "delete", "deleted")
    for manifest in (store_of(user).path / "manifests").iterdir():
        os.utime(manifest, (0, 0))
    eventually(
        lambda: (
            {path.name for path in store_of(user).path.glob("*/*")} == {n[-64:] for n in kept if "/" in n}
        ),
        40,
    )
    run(admin, "admin", "user", "remove", user.name, "--yes")
    eventually(lambda: not store_of(user).path.exists(), 60)
