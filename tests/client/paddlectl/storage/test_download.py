"""`paddlectl download`. No pod runs here, so each test writes what its job would have written."""

import os

import pytest

import paddlecloud
from paddle_core import names
from tests.support import storage
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

CODE = {"train.py": b"print()\n", "conf/a.yaml": b"lr: 1\n", "conf/b.yaml": b"lr: 1\n", "empty": None}


@pytest.fixture(scope="module")
def user(new_user):
    return new_user("downloader")


@pytest.fixture(scope="module")
def client(user):
    with paddlecloud.Client(kubeconfig=user.kubeconfig) as connected:
        yield connected


@pytest.fixture
def ended_job(client, user, cluster, tmp_path):
    """Makes a job that seems to have run. Returns it, with its working folder and its checkpoint folder."""

    def make(package=None, entry="true", **arguments):
        package = package or storage.plant(tmp_path / "package", CODE)
        job = client.submit(package, entry=entry, **arguments).kill()
        patch = {"status": {"attempt": 1, "startTime": job.manifest["metadata"]["creationTimestamp"]}}
        path, kind = names.jobs_path(user.name, job.name), {"Content-Type": "application/merge-patch+json"}
        assert cluster.request("PATCH", f"{path}/status", patch, kind).status == 200
        eventually(lambda: job.refresh().attempt)
        home, uid = storage.home(user), job.manifest["metadata"]["uid"]
        return job, home / job.workspace.split("/", 5)[5], home / "checkpoints" / f"{job.name}-{uid[:8]}"

    return make


def test_it_fetches_new_and_changed_files_and_checkpoints_but_no_code(run, user, ended_job, tmp_path):
    job, folder, checkpoints = ended_job()
    written = {"out/model.pt": b"weights", "conf/b.yaml": b"lr: 2\n"}
    storage.plant(folder, written | {"__pycache__/train.pyc": b"code"})
    storage.plant(checkpoints, {"step-1": b"state"})
    (folder / "latest").symlink_to("out/model.pt")
    (folder / "outside").symlink_to("/etc/passwd")
    assert "outside" in run(user, "download", job.name).stderr
    target = tmp_path / job.name
    assert storage.contents(target) == written | {"latest": b"weights", "checkpoints/step-1": b"state"}
    assert not (target / "empty").exists()
    assert "0 files (0 B)" in run(user, "download", job.name).stderr
    run(user, "download", job.name, "bare", "--no-checkpoints")
    assert not (tmp_path / "bare" / "checkpoints").exists()


def test_a_local_file_with_other_contents_is_replaced_only_by_force(run, user, ended_job, tmp_path):
    job, folder, _ = ended_job()
    storage.plant(folder, {"result": b"theirs", "more": b"new"})
    target = storage.plant(tmp_path / "mine", {"result": b"my own"})
    run(user, "download", job.name, target, fails='"result"; name another folder, or give --force')
    assert storage.contents(target) == {"result": b"my own"}
    assert job.download(target, force=True).copied == 2
    assert storage.contents(target) == {"result": b"theirs", "more": b"new"}


def test_two_folders_named_checkpoints_are_kept_apart(ended_job, tmp_path):
    job, folder, checkpoints = ended_job()
    storage.plant(folder, {"checkpoints/last": b"one"})
    storage.plant(checkpoints, {"last": b"two"})
    job.download(tmp_path / "out")
    assert storage.contents(tmp_path / "out") == {"checkpoints/last": b"one", "checkpoints-2/last": b"two"}


@pytest.mark.parametrize(
    ("mode", "written", "fetched"),
    [("train", "version-7/model.pt", {"checkpoints/version-7/model.pt": b"1"}), ("predict", "shards/a", {})],
)
def test_the_model_zoos_own_files_are_left_out(ended_job, tmp_path, mode, written, fetched):
    job, folder, checkpoints = ended_job(entry=f"python -m paddle_zoo {mode}")
    storage.plant(folder, {"result": b"0"})
    storage.plant(checkpoints, {written: b"1", ".paddle_zoo/index-1": b"2"})
    job.download(tmp_path / "out")
    assert storage.contents(tmp_path / "out") == {"result": b"0"} | fetched


def test_a_checkpoint_folder_that_is_the_whole_home_is_left_out(run, user, ended_job):
    job, _, _ = ended_job(env={"PADDLE_CLOUD_CHECKPOINT_DIR": names.home_path("main", user.name)})
    output = run(user, "download", job.name).stderr
    assert "are left out" in output
    assert "has no files to download" in output


def test_with_no_snapshot_the_files_changed_since_the_start_are_the_output(run, user, ended_job, tmp_path):
    folder = storage.plant(storage.home(user) / "shared", {"train.py": b"code"})
    os.utime(folder / "train.py", (0, 0))
    job, _, _ = ended_job("pfs:shared")
    storage.plant(folder, {"result": b"new"})
    assert "has no snapshot" in run(user, "download", job.name).stderr
    assert storage.contents(tmp_path / job.name) == {"result": b"new"}


def test_a_job_that_has_not_started_has_nothing_to_download(run, user, client):
    run(user, "download", client.submit(entry="true").name, fails="has not started")
