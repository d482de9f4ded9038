"""A snapshot's manifest, the store, and its garbage collection."""

import errno
import hashlib
import json
import os
import time
from dataclasses import replace

import pytest

from paddle_core import snapshot_store, snapshots
from paddle_core.snapshot_store import SnapshotMissingError, SnapshotStore
from paddle_core.snapshots import Entry, Snapshot
from tests.support.storage import contents, plant

FILE = {"sha256": "a" * 64, "size": 1, "executable": False}


@pytest.fixture
def home(tmp_path):
    return plant(tmp_path, {"home/alice": None}) / "home" / "alice"


@pytest.fixture
def store(tmp_path, home):
    return SnapshotStore(tmp_path, "alice")


def add(store, *others, complete=True, **files):
    entries = [Entry((name,), hashlib.sha256(data).hexdigest(), len(data)) for name, data in files.items()]
    snapshot = Snapshot.of([*entries, *others])
    store.add(snapshot, lambda size: None)
    plant(store.path / "contents", {hashlib.sha256(data).hexdigest(): data for data in files.values()})
    if complete:
        assert store.add(snapshot, lambda size: None) == []
    return snapshot.id


def age(store, seconds):
    for path in (store.path / "manifests").iterdir():
        os.utime(path, (time.time() - seconds,) * 2)


def stored(store):
    return set(contents(store.path / "contents").values())


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([{"path": ".."}], "cannot hold"),
        ([{"path": "/etc"}], "listed once"),
        ([{"path": ""}], "not a name"),
        ([{"path": "\ud800"}], "not UTF-8"),
        ([{"path": "a"}, {"path": "a"}], "listed once"),
        ([{"path": "a", "link": "."}, {"path": "a/b", **FILE}], "so must its folder"),
        ([{"path": "a", "link": "../b"}], "stay inside"),
        ([{"path": "a", "link": "/etc"}], "stay inside"),
        ([{"path": "a", **FILE}, {"path": "b", **FILE, "size": 2}], "different size"),
        ([{"path": "a", **FILE, "sha256": "../x"}], "an entry has"),
        ([{"path": "a", **FILE, "size": -1}], "an entry has"),
        ([0] * (snapshots.MAX_ENTRIES + 1), "100,000 files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_manifest_that_could_write_outside_its_folder_or_misstate_its_size_is_refused(entries, message):
    with pytest.raises(ValueError, match=message):
        Snapshot.read(json.dumps({"format": 1, "entries": entries}).encode())


def test_the_stored_form_of_format_1_does_not_depend_on_the_order_of_entries():
    entries = [Entry(("d",)), Entry(("d", "é"), "a" * 64, 1, True), Entry(("l",), link="d")]
    assert Snapshot.of(reversed(entries)).manifest.decode() == (
        f'{{"format":1,"entries":[{{"path":"d"}},{{"path":"d/é","sha256":"{"a" * 64}","size":1,'
        '"executable":true},{"path":"l","link":"d"}]}'
    )


@pytest.mark.parametrize("has_copy_file_range", [True, False])
def test_a_working_folder_is_a_real_copy_and_is_made_only_once(store, home, monkeypatch, has_copy_file_range):
    def refuse(*_):
        raise OSError(errno.EXDEV, "")

    if not has_copy_file_range:
        monkeypatch.setattr(os, "copy_file_range", refuse)
    script = Entry(("bin", "run"), hashlib.sha256(b"code").hexdigest(), 4, executable=True)
    snapshot_id = add(store, Entry(("bin",)), script, Entry(("link",), link="a"), a=b"code", empty=b"")
    assert store.make_working_folder(snapshot_id, ("jobs", "one"), "key")
    folder = home / "jobs" / "one"
    assert [os.access(folder / name, os.X_OK) for name in ("a", "bin/run")] == [False, True]
    (folder / "a").write_bytes(b"result")
    assert not store.make_working_folder(snapshot_id, ("jobs", "one"), "key")
    assert contents(folder) == {"a": b"result", "link": b"result", "bin/run": b"code", "empty": b""}
    assert stored(store) == {b"code", b""}


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 1)], ids=["lost", "cut"])
def test_a_damaged_snapshot_leaves_no_folder_and_is_sent_again(store, home, damage):
    snapshot_id = add(store, a=b"code")
    damage(content := next((store.path / "contents").iterdir()))
    with pytest.raises(SnapshotMissingError, match="is damaged"):
        store.make_working_folder(snapshot_id, ("one",), "key")
    assert list(home.iterdir()) == []
    assert store.find_missing(store.read(snapshot_id)) == [content.name]


def test_collection_keeps_what_a_job_needs_and_the_contents_that_it_shares(store):
    needed, unneeded = add(store, a=b"shared", b=b"needed"), add(store, a=b"shared", b=b"unneeded")
    assert not store.has_garbage({needed})
    age(store, snapshot_store.LEASE_SECONDS + 5)
    store.collect_garbage({needed})
    assert stored(store) == {b"shared", b"needed"}
    assert not store.has_garbage({needed})
    with pytest.raises(SnapshotMissingError):
        store.renew(unneeded)


def test_a_submit_under_way_keeps_the_contents_that_it_was_told_not_to_send(store):
    add(store, a=b"old")
    add(store, a=b"old", b=b"new", complete=False)
    age(store, snapshot_store.LEASE_SECONDS + 5)
    store.collect_garbage(set())
    assert stored(store) == {b"old", b"new"}
    age(store, snapshot_store.PENDING_LEASE_SECONDS + 5)
    store.collect_garbage(set())
    assert store.measure() == 0


def test_a_lease_that_is_renewed_after_the_collector_has_looked_keeps_the_snapshot(store):
    snapshot_id = add(store, a=b"code")
    age(store, snapshot_store.LEASE_SECONDS + 5)
    assert store.has_garbage(set())
    store.renew(snapshot_id)
    store.collect_garbage(set())
    assert stored(store) == {b"code"}


def test_nothing_is_collected_during_a_copy_however_long_it_takes(store, home):
    def collect():
        age(store, snapshot_store.LEASE_SECONDS + 5)
        store.collect_garbage(set())

    replace(store, pulse=collect).make_working_folder(add(store, a=b"one", b=b"two"), ("job",), "key")
    assert contents(home / "job") == {"a": b"one", "b": b"two"}
    assert not store.has_garbage(set())
