"""A CephFS of one monitor, one OSD in memory and one metadata server, on the namespaces' own loopback."""

import json
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from paddle_sandbox.clusters import output, run
from tests.kubelet import daemons

_MONITOR = "[v2:127.0.0.1:3300]"
_CONFIG = """
[global]
fsid = {fsid}
mon host = {monitor}
public addr = 127.0.0.1
ms bind msgr1 = false
auth cluster required = none
auth service required = none
auth client required = none
run dir = {folder}
crash dir = {folder}
mon data = {folder}/mon
osd data = {folder}/osd
mds data = {folder}
log file =
log to stderr = true
mon cluster log file =
# The monitor would stop on a disk that is nearly full, however large.
mon data avail crit = 0
osd objectstore = memstore
memstore device bytes = 2147483648
osd pool default size = 1
osd pool default pg autoscale mode = off
osd crush chooseleaf type = 0
# A busy machine must not look like a dead server.
mds beacon grace = 600
# With its object cache, ceph-fuse 16.2 can hang in a write while another client opens the same file.
client oc = false
"""


@dataclass(frozen=True)
class CephFS:
    folder: Path

    @contextmanager
    def mounted(self, target: Path) -> Iterator[None]:
        """Each mount is a client of its own, with its own cache and locks, as on two machines."""
        with self.daemon(f"fuse-{target.name}", target.is_mount, "ceph-fuse", str(target)):
            try:
                yield
            finally:
                output([str(shutil.which("umount")), "--lazy", str(target)])

    def command(self, program: str, *arguments: str) -> list[str]:
        return [str(shutil.which(program)), f"--conf={self.folder / 'ceph.conf'}", *arguments]

    def ceph(self, *arguments: str) -> str:
        return output(self.command("ceph", *arguments))

    def daemon(
        self, name: str, ready: Callable[[], object], program: str, *arguments: str
    ) -> AbstractContextManager[int]:
        log = self.folder / "logs" / f"{name}.log"
        return daemons.running(self.command(program, "-f", *arguments), log, ready)


@contextmanager
def running(folder: Path) -> Iterator[CephFS]:
    cephfs, fsid, osd = CephFS(folder), str(uuid.uuid4()), str(uuid.uuid4())
    ceph, command = cephfs.ceph, cephfs.command
    (folder / "ceph.conf").write_text(_CONFIG.format(fsid=fsid, monitor=_MONITOR, folder=folder))
    (folder / "osd").mkdir()

    def monitor_answers() -> bool:
        return run(command("ceph", "--connect-timeout=5", "fsid")).returncode == 0

    def osd_is_up() -> bool:
        return json.loads(ceph("osd", "stat", "--format=json"))["num_up_osds"] == 1

    with ExitStack() as stack:
        monmap = str(folder / "monmap")
        output(command("monmaptool", "--create", "--addv", "a", _MONITOR, "--fsid", fsid, monmap))
        output(command("ceph-mon", "--mkfs", "--id=a", f"--monmap={monmap}"))
        stack.enter_context(cephfs.daemon("mon", monitor_answers, "ceph-mon", "--id=a"))

        ceph("osd", "new", osd)
        output(command("ceph-osd", "--mkfs", "--id=0", f"--osd-uuid={osd}"))
        stack.enter_context(cephfs.daemon("osd", osd_is_up, "ceph-osd", "--id=0"))

        for pool in ("metadata", "data"):
            ceph("osd", "pool", "create", pool, "4")
        ceph("fs", "new", "cephfs", "metadata", "data")
        stack.enter_context(
            cephfs.daemon("mds", lambda: "up:active" in ceph("mds", "stat"), "ceph-mds", "--id=a")
        )
        yield cephfs
