"""A snapshot that the proxy takes of a folder in a home."""

import os

import pytest

from paddle_proxy.base.refusals import Refusal
from paddle_proxy.storage import snapshot_uploads
from paddle_proxy.storage.areas import Area
from paddle_proxy.storage.quota_meter import QuotaMeter
from paddlecloud.jobs import packages, snapshot_upload
from paddlecloud.progress import Reporter
from tests.support import storage


@pytest.fixture
def home(tmp_path):
    return Area(tmp_path, "alice", "id", "/pfs/dc/home/alice", 100_000)


@pytest.fixture
def folder(tmp_path):
    files = {
        "run.sh": b"echo\r\n",
        "lib/a.py": b"a = 1\n",
        "lib/empty.py": b"",
        ".git/HEAD": b"x",
        "out": None,
    }
    return storage.plant(tmp_path / "home" / "alice" / "code", files)


def take(home):
    return snapshot_uploads.snapshot_folder(QuotaMeter(), home, ("code",), lambda path, _: path == ".git")


def test_it_is_the_snapshot_that_paddlectl_takes_of_the_same_files(home, folder):
    (folder / "link").symlink_to("lib/a.py")
    package = packages.read(folder)
    local = snapshot_upload.take(package, packages.convert_windows_scripts(package, Reporter()))
    assert take(home).id == local.snapshot.id
    snapshot_uploads.make_working_folder(QuotaMeter(), home, local.snapshot.id, ("copy",))
    assert storage.contents(folder.parent / "copy") == {
        "run.sh": b"echo\n", "lib/a.py": b"a = 1\n", "lib/empty.py": b"", "link": b"a = 1\n",
    }  # fmt: skip


def test_a_fifo_and_a_link_out_of_the_folder_are_left_out_and_named(home, folder):
    plain = take(home)
    os.mkfifo(folder / "fifo")
    (folder / "secret").symlink_to("/etc/passwd")
    taken = take(home)
    assert taken.id == plain.id
    assert sorted(sentence.split()[0] for sentence in taken.left_out) == ['"fifo"', '"secret"']


@pytest.mark.parametrize("size", [60_000, 2**40])
def test_a_folder_that_does_not_fit_in_the_quota_is_refused_before_anything_is_stored(home, folder, size):
    os.truncate(folder / "lib" / "a.py", size)
    with pytest.raises(Refusal, match="storage quota"):
        take(home)
    assert not list(home.volume.glob("snapshots/alice/*/*"))
