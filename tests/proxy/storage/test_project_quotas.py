"""Uploads, moves and copies where the file system refuses a rename or a link with EXDEV."""

import errno
import hashlib
import json
import os
import stat

import pytest

from paddle_core import file_moves
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.storage import file_operations, file_uploads, folder_copy
from paddle_proxy.storage.areas import Area
from paddle_proxy.storage.file_uploads import BatchItem, Upload
from paddle_proxy.storage.quota_meter import QuotaMeter
from tests.support.project_quotas import separate_quotas
from tests.support.storage import contents, plant

DATA = b"0123456789"


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home with a quota, whose folder `inner` has another."""
    folder = plant(tmp_path / "home/al", {"inner": None})
    separate_quotas(monkeypatch, folder, folder / "inner")
    return folder


@pytest.fixture
def area(home, tmp_path):
    return Area(tmp_path, "al", "id", "/pfs/al", None)


def begin(upload):
    return json.loads(b"".join(file_uploads.begin(QuotaMeter(), upload)).splitlines()[-1])


def send(upload, begun):
    rest = DATA[begun["offset"] :]
    with file_uploads.open_chunk(upload, begun["version"], begun["offset"]) as chunk:
        chunk.write([rest])
        return chunk.finish(QuotaMeter(), hashlib.sha256(rest).digest(), True)


def after_each_write(monkeypatch, action):
    write = os.write
    monkeypatch.setattr(os, "write", lambda *args: (write(*args), action())[0])


def fill_quota():
    raise OSError(errno.EDQUOT, "")


def test_a_batch_is_stored(area, home, tmp_path):
    item = BatchItem(("inner", "a"), memoryview(DATA), hashlib.sha256(DATA).hexdigest())
    file_uploads.write_batch(QuotaMeter(), area, [item, BatchItem(("link",), link="inner/a")])
    assert contents(tmp_path) == {"home/al/inner/a": DATA, "home/al/link": DATA}
    assert stat.S_IMODE((home / "inner/a").stat().st_mode) == 0o644


def test_a_file_is_replaced_at_once(area, home, tmp_path, monkeypatch):
    plant(home, {"big": b"old"})
    upload, seen = Upload(area, "al", ("big",), len(DATA)), set()
    after_each_write(monkeypatch, lambda: seen.add((home / "big").read_bytes()))
    assert send(upload, begin(upload)) == ""
    assert (seen, contents(tmp_path)) == ({b"old"}, {"home/al/big": DATA})
    assert stat.S_IMODE((home / "big").stat().st_mode) == 0o755


@pytest.mark.parametrize("is_taken", [False, True])
def test_an_upload_that_may_not_replace_spares_a_file_made_during_its_copy(
    area, home, tmp_path, monkeypatch, is_taken
):
    upload = Upload(area, "al", ("big",), len(DATA), replace=False)
    if is_taken:
        after_each_write(monkeypatch, lambda: any(home.glob(".*.part")) and plant(home, {"big": b"a job's"}))
        with pytest.raises(Refusal, match="already exists"):
            send(upload, begin(upload))
    else:
        send(upload, begin(upload))
    assert contents(tmp_path) == {"home/al/big": b"a job's" if is_taken else DATA}


def test_an_unfinished_upload_of_the_released_version_is_resumed(area, tmp_path):
    key = hashlib.sha256(b"id\0al\0big").hexdigest()
    plant(tmp_path, {f"uploads/al/{key}-10": DATA[:4]})
    upload = Upload(area, "al", ("big",), len(DATA))
    begun = begin(upload)
    assert begun["offset"] == 4
    send(upload, begun)
    assert contents(tmp_path) == {"home/al/big": DATA}


def test_a_used_up_quota_is_named_and_damages_nothing(area, home, tmp_path, monkeypatch):
    before = contents(plant(home, {"big": b"old", "tree/a": b"1"}))
    after_each_write(monkeypatch, lambda: any(home.rglob(".*.part")) and fill_quota())
    upload = Upload(area, "al", ("big",), len(DATA))
    with pytest.raises(Refusal, match="own quota is used up"):
        send(upload, begin(upload))
    with pytest.raises(Refusal, match="own quota is used up"):
        file_operations.move(area, ("tree",), ("inner", "tree"))
    assert (contents(home), contents(tmp_path / "uploads"), list(home.rglob(".*"))) == (before, {}, [])


def test_a_move_keeps_all_that_a_rename_would(area, home, tmp_path):
    def describe(root):
        found = {str(path.relative_to(root)): path.lstat() for path in root.rglob("*")}
        return {name: (one.st_mode, name == "run" and one.st_mtime_ns) for name, one in found.items()}

    tree = plant(home / "tree", {"run": b"1", "locked/a": b"2", "empty": None})
    (tree / "out").symlink_to(plant(tmp_path / "outside", {"secret": b"3"}))
    os.mkfifo(tree / "pipe")
    (tree / "run").chmod(0o750)
    (tree / "locked").chmod(0o555)
    before = describe(tree)
    file_operations.move(area, ("tree",), ("inner", "moved"))
    assert (describe(home / "inner/moved"), list(home.iterdir())) == (before, [home / "inner"])
    assert (home / "inner/moved/out").readlink() == tmp_path / "outside"
    file_operations.move(area, ("inner", "moved", "run"), ("back",))
    assert contents(tmp_path) == {
        "home/al/back": b"1",
        "home/al/inner/moved/locked/a": b"2",
        "outside/secret": b"3",
    }


@pytest.mark.parametrize(
    ("source", "target", "words"),
    [
        ("tree", "full", "not empty"),
        ("file", "full", "it is a folder"),
        ("tree", "file", "a folder is needed"),
    ],
)
def test_a_move_replaces_only_what_a_rename_would(area, home, source, target, words):
    before = contents(plant(home, {"tree/a": b"1", "file": b"2", "inner/full/b": b"3", "inner/file": b"4"}))
    with pytest.raises(Refusal, match=words):
        file_operations.move(area, (source,), ("inner", target))
    assert contents(home) == before


def test_a_move_keeps_what_a_job_wrote_meanwhile(area, home, monkeypatch):
    tree, rename = plant(home / "tree", {"same": b"1", "changed": b"2"}), file_moves.Place.rename

    def rename_and_write(source, target):
        rename(source, target)
        plant(tree, {"changed": b"3", "new": b"4"})

    monkeypatch.setattr(file_moves.Place, "rename", rename_and_write)
    with pytest.raises(Refusal, match="what changed meanwhile was also kept"):
        file_operations.move(area, ("tree",), ("inner", "tree"))
    assert contents(tree) == {"changed": b"3", "new": b"4"}
    assert contents(home / "inner/tree") == {"same": b"1", "changed": b"2"}


def test_a_folder_is_copied(area, home):
    plant(home, {"tree/a": b"1"})
    folder_copy.copy_folder(QuotaMeter(), area, ("tree",), ("inner", "copy"))
    assert contents(home) == {"tree/a": b"1", "inner/copy/a": b"1"}
