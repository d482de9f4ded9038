"""`Client.files`. The commands' tests cover the rules of copying, which both share."""

import os

import pytest

from paddle_core import names
from paddlecloud import CopyResult, Error, NotFound, StorageUsage
from paddlecloud.jobs import packages
from paddlecloud.storage.files import _as_local
from paddlecloud.storage.locations import is_remote
from tests.support.storage import contents, home, plant


@pytest.fixture
def user(new_user):
    return new_user()


@pytest.fixture
def files(user, client_of):
    return client_of(user).files


def test_a_package_is_uploaded_listed_read_counted_and_removed(user, client_of, tmp_path):
    large = os.urandom(5 * 2**20)
    plant(tmp_path, {"train.py": b"print()", "data/large": large, "cache/x": b"x", "a.pyc": b"x"})
    (tmp_path / packages.IGNORE_FILE).write_text("cache/\n*.pyc\n.paddleignore\n")
    client = client_of(user)
    files, folder = client.files, client.submit(tmp_path, entry="true").workspace

    listed = [(entry.name, entry.kind, entry.size) for entry in files.list(folder)]
    assert listed == [("data", "folder", 0), ("train.py", "file", 7)]
    assert files.read(f"{folder}/data/large") == large
    snapshot = user.sandbox.folder.storage / "snapshots" / user.namespace
    snapshot_bytes = sum(path.stat().st_size for path in snapshot.rglob("*") if path.is_file())
    assert files.usage() == StorageUsage(len(large) + 7 + snapshot_bytes, 2**40)
    files.remove(folder, recursive=True, force=True)
    for call in (files.list, files.remove, files.read):
        with pytest.raises(NotFound) as caught:
            call(folder)
        assert caught.value.code == 404


def test_a_copy_returns_its_counts_and_reports_its_progress(user, files, reports, tmp_path):
    tree = {"a": b"12", "sub/b": b"345"}
    assert files.upload(plant(tmp_path / "data", tree)) == CopyResult(copied=2, size=5, unchanged=0)
    assert [report.kind for report in reports] == ["transfer", "file", "file", "transfer", "transfer-end"]
    assert (reports[-1].done, reports[-1].total) == (5, 5)
    assert files.upload(tmp_path / "data") == CopyResult(copied=0, size=0, unchanged=2)
    files.move("pfs:data", "pfs:moved")
    files.download("moved", tmp_path / "back")
    assert contents(tmp_path / "back") == contents(home(user) / "moved") == tree


def test_a_partial_copy_is_an_error(files, tmp_path):
    os.mkfifo(plant(tmp_path / "data", {"good": b"1"}) / "pipe")
    with pytest.raises(Error, match=r"(?s)Not everything was copied.*pipe"):
        files.upload(tmp_path / "data")
    assert files.read("data/good") == b"1"


def test_the_folder_of_an_unfinished_job_is_removed_only_by_force(user, files, job):
    files.mkdir("code")
    workspace = f"{names.home_path(user.request('GET', '/paddle/v1/me').json['datacenter'], user.name)}/code"
    user.request("POST", names.jobs_path(user.name), job("a", suspend=True, trainer={"workspace": workspace}))
    with pytest.raises(Error, match=r"(?s)needed by the unfinished job a.*force=True"):
        files.remove("code", recursive=True)
    files.remove("code", recursive=True, force=True)
    assert files.list() == []


def test_a_links_address_is_given_once_and_kept_out_of_its_repr(user, files):
    plant(home(user), {"model": b"weights"})
    link = files.publish("model", seconds=60)
    assert user.request("GET", link.url.removeprefix(user.server)).body == b"weights"
    assert link.url not in repr(link)
    assert [(listed.id, listed.url) for listed in files.links()] == [(link.id, None)]
    with pytest.raises(Error, match="ten hexadecimal"):
        files.revoke_link(link.url)
    files.revoke_link(link.id)
    assert files.links() == []


@pytest.mark.parametrize("path", ["/pfs/main/home/me/a", "/pfs", "pfs:a", "a"])
def test_the_local_end_of_an_upload_or_a_download_is_never_taken_for_storage(path):
    assert (is_remote(_as_local(path)), os.path.normpath(_as_local(path))) == (False, path)
