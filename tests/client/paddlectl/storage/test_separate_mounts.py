"""Storage whose folders are separate mounts, between which the kernel answers EXDEV as it does for quotas."""

import shutil
import subprocess
import sys

import pytest

from paddlecloud.storage import chunked_upload
from tests.support.storage import MIB, contents, plant, replica, via

pytestmark = pytest.mark.heavy

LARGE = bytes(range(256)) * (36 * MIB // 1024)
# Each of these bind mounts shows the folder's own files, so the test sees them from outside.
MOUNT = 'for folder in $FOLDERS; do mount --bind "$folder" "$folder" || exit; done; exec "$@"'
CONTROLLER = """
import asyncio, errno, os, sys
from pathlib import Path
from paddle_controller.jobs import log_archive
from paddle_controller.jobs.pod_state import Member, PodState
from paddle_controller.tenants import home_folders
from paddle_core.accounts import Account

disk, al = Path(sys.argv[1]), Account("al", "first", "user", 0)
home_folders.make(disk, al)
try:
    os.rename(disk / "home/al/data", disk / "data")
except OSError as error:
    print(errno.errorcode[error.errno])
for uid in "ab":
    pod = PodState("p", Member("trainer", 1), uid, attempt=1, joined=True)
    asyncio.run(log_archive.write_log(log_archive.LogFolder(disk, "al", "logs", 1), pod, uid.encode()))
home_folders.archive(disk, al)
print(len(list(disk.glob("home/al/*"))), len(list(disk.glob("archive/al-*-first/data/a"))))
home_folders.make(disk, al)
"""


def with_mounts(*folders):
    private = ["unshare", "--user", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"], check=False).returncode:
        pytest.skip("this machine allows no private mount namespace")
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
    return [*private, "env", f"FOLDERS={' '.join(map(str, folders))}", "sh", "-c", MOUNT, "sh"]


def test_cp_mv_and_rm_work_across_mounts(sandbox, user, run, tmp_path, monkeypatch):
    monkeypatch.setattr(chunked_upload, "PIECE_BYTES", 4 * MIB)
    disk, files = tmp_path / "disk", {"large": LARGE, "deep/small": b"1"}
    home = disk / "home" / user.name
    plant(tmp_path / "tree", files)
    prefix = with_mounts(disk / "uploads", home, home / "inner")
    with replica(sandbox, f"--storage-dir={disk}", prefix=prefix) as port:
        there = via(user, port)
        run(there, "cp", "-r", "tree", "pfs:")
        run(there, "mv", "pfs:tree", "pfs:inner/")
        assert (contents(home / "inner/tree"), (home / "tree").exists()) == (files, False)
        run(there, "cp", "pfs:inner/tree/large", "pfs:copy")
        run(there, "mv", "pfs:inner/tree/deep/small", "pfs:small")
        run(there, "rm", "-r", "inner/tree")
    assert contents(disk) == {f"home/{user.name}/copy": LARGE, f"home/{user.name}/small": b"1"}


@pytest.mark.parametrize("mount", ["home", "home/al"])
def test_logs_are_kept_and_a_home_is_archived_and_restored_across_mounts(tmp_path, mount):
    home = plant(tmp_path / "home/al", {"data/a": b"1"})
    command = [*with_mounts(tmp_path / mount), sys.executable, "-c", CONTROLLER, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)
    assert (result.returncode, result.stdout) == (0, "EXDEV\n0 1\n"), result.stderr
    kept = {"logs/attempt-1/trainer-1.1.log": b"a", "logs/attempt-1/trainer-1.log": b"b", "data/a": b"1"}
    assert contents(home).items() >= kept.items()
    assert list(tmp_path.glob("archive/*")) == []
