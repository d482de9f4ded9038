"""What the client finds out about a package before it sends anything."""

import os

from paddlecloud import git_history
from paddlecloud.jobs import checksum_cache, packages, snapshot_upload
from tests.support import git, storage


def test_only_a_changed_file_is_read_again_even_if_it_keeps_its_size_and_time(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(checksum_cache, "_MIN_PACKAGE_BYTES", 0)
    folder = storage.plant(tmp_path / "package", {"same": b"one", "changed": b"two"})
    first = snapshot_upload.take(packages.read(folder), {}).snapshot
    before = (folder / "changed").stat()
    (folder / "changed").write_bytes(b"six")
    os.utime(folder / "changed", ns=(before.st_atime_ns, before.st_mtime_ns))
    package, read = packages.read(folder), []
    read_file = package.side.read
    monkeypatch.setattr(package.side, "read", lambda steps: read.append(steps) or read_file(steps))
    second = snapshot_upload.take(package, {}).snapshot
    assert read == [("changed",)]
    assert second != first
    next((tmp_path / "cache").rglob("*.json")).write_text("[damaged")
    assert snapshot_upload.take(packages.read(folder), {}).snapshot == second


def test_only_changes_in_the_packages_own_folder_make_it_dirty(tmp_path):
    storage.plant(tmp_path, {"package/a.py": b"", "other/b.py": b"", ".gitignore": b"*.log\n"})
    git.git(tmp_path, "init")
    assert git_history.find_checkout(tmp_path / "package") is None
    git.commit(tmp_path)
    storage.plant(tmp_path, {"other/b.py": b"changed", "package/run.log": b"", "scratch/c.py": b""})
    assert not git_history.find_checkout(tmp_path / "package").is_dirty
    assert git_history.find_checkout(tmp_path / "other").is_dirty
    assert git_history.find_checkout(tmp_path / "scratch") is None
