"""Making and archiving homes."""

import errno
import threading

import pytest

from paddle_controller.tenants import home_folders
from paddle_core import file_moves
from paddle_core.accounts import Account
from tests.controller.jobs.cluster_jobs import FOREVER, submit
from tests.support.project_quotas import separate_quotas
from tests.support.storage import contents, plant
from tests.support.waiting import eventually

AL = Account("al", "first", "user", 0)


def test_a_new_account_never_inherits_the_home_of_an_earlier_one(tmp_path):
    home_folders.make(tmp_path, AL)
    (tmp_path / "home/al/data").touch()
    home_folders.make(tmp_path, AL)
    assert (tmp_path / "home/al/data").exists()
    home_folders.make(tmp_path, Account("al", "second", "user", 0))
    home_folders.archive(tmp_path, AL)
    assert list((tmp_path / "home/al").iterdir()) == []
    assert len(list(tmp_path.glob("archive/al-*-first/data"))) == 1


def test_an_empty_home_leaves_no_folder_behind(tmp_path):
    home_folders.make(tmp_path, AL)
    (tmp_path / "uploads/al").mkdir(parents=True)
    home_folders.archive(tmp_path, AL)
    assert list(tmp_path.glob("*/al*")) == []


FILES = {"a": b"1", "deep/er/b": b"2", "z": b"3"}


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Al's home, with files, under a quota that the archive does not share."""
    home_folders.make(tmp_path, AL)
    separate_quotas(monkeypatch, tmp_path / "home")
    return plant(tmp_path / "home/al", FILES)


def test_a_home_is_archived_and_restored_across_quotas(home, tmp_path):
    home_folders.archive(tmp_path, AL)
    (archived,) = tmp_path.glob("archive/al-????????-??????-first")
    assert (contents(archived), home.exists()) == (FILES, False)
    home_folders.make(tmp_path, AL)
    assert (contents(home), list(tmp_path.glob("archive/*"))) == (FILES, [])


@pytest.mark.parametrize("first", ["archive", "restore"])
@pytest.mark.parametrize("then", ["archive", "restore", "heir"])
def test_a_move_that_is_cut_short_loses_nothing_and_leaks_nothing(home, tmp_path, monkeypatch, first, then):
    steps = {
        "archive": lambda: home_folders.archive(tmp_path, AL),
        "restore": lambda: home_folders.make(tmp_path, AL),
        "heir": lambda: home_folders.make(tmp_path, Account("al", "second", "user", 0)),
    }
    if first == "restore":
        steps["archive"]()
    remove = file_moves.remove_copied

    def remove_one_and_fail(source, target, *pulse):
        is_gone = remove(source, target, *pulse)
        if source.name == "b":
            raise OSError(errno.EIO, "cut short")
        return is_gone

    with monkeypatch.context() as patch:
        patch.setattr(file_moves, "remove_copied", remove_one_and_fail)
        with pytest.raises(OSError, match="cut short"):
            steps[first]()
    steps[then]()
    archived = [contents(folder) for folder in tmp_path.glob("archive/*")]
    assert (contents(home), archived) == ((FILES, []) if then == "restore" else ({}, [FILES]))


@pytest.mark.parametrize("first", ["archive", "restore"])
def test_half_of_a_file_never_replaces_the_whole_when_a_move_is_reversed(home, tmp_path, monkeypatch, first):
    move, reverse = home_folders.archive, home_folders.make
    if first == "restore":
        move(tmp_path, AL)
        move, reverse = reverse, move

    def fill_the_disk(*_):
        raise OSError(errno.EDQUOT, "cut short")

    with monkeypatch.context() as patch:
        patch.setattr(file_moves.os, "pread", fill_the_disk)
        with pytest.raises(OSError, match="cut short"):
            move(tmp_path, AL)
    reverse(tmp_path, AL)
    kept = [contents(folder) for folder in (home, *tmp_path.glob("archive/*")) if folder.exists()]
    assert kept == [FILES]


def test_a_file_that_changed_after_its_copy_stays_when_the_move_is_reversed(home, tmp_path, monkeypatch):
    remove = file_moves.remove_copied
    with monkeypatch.context() as patch:
        patch.setattr(
            file_moves, "remove_copied", lambda *args: (plant(home, {"a": b"newer"}), remove(*args))[1]
        )
        with pytest.raises(OSError, match="files changed"):
            home_folders.archive(tmp_path, AL)
    home_folders.make(tmp_path, AL)
    assert (contents(home), list(tmp_path.glob("archive/*"))) == (FILES | {"a": b"newer"}, [])


def test_a_long_copy_is_not_started_twice(home, tmp_path, monkeypatch):
    copy, begun, go_on = file_moves.copy, threading.Event(), threading.Event()
    monkeypatch.setattr(file_moves, "copy", lambda *args: (begun.set(), go_on.wait(60), copy(*args)))
    first = threading.Thread(target=home_folders.archive, args=(tmp_path, AL))
    first.start()
    try:
        assert begun.wait(60)
        with pytest.raises(OSError, match="still being copied"):
            home_folders.archive(tmp_path, AL)
    finally:
        go_on.set()
        first.join()
    assert [contents(folder) for folder in tmp_path.glob("archive/*")] == [FILES]


@pytest.mark.heavy
def test_removing_a_user_stops_their_job_and_archives_their_home(farm):
    user, storage = farm.new_user("leaving"), farm.sandbox.folder.storage
    submit(user, "left", f"echo kept >data; {FOREVER}").begins()
    assert farm.admin.request("DELETE", f"/paddle/v1/users/{user.name}").status < 300
    (data,) = eventually(lambda: list(storage.glob(f"archive/{user.name}-*/data")), 60)
    assert data.read_text() == "kept\n"
    assert not (storage / "home" / user.name).exists()
    assert farm.cluster.request("GET", f"/api/v1/namespaces/{user.name}").status == 404
