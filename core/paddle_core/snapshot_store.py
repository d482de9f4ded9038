"""A namespace's snapshots on the shared volume. They lie outside its home, where no pod reaches. Blocking.

    snapshots/NAMESPACE/contents/SHA256         each distinct content, once
    snapshots/NAMESPACE/manifests/ID            a snapshot whose contents are all stored
    snapshots/NAMESPACE/manifests/ID.pending    one whose contents are being uploaded

A manifest's modification time is a lease, which covers the time before a job names the snapshot. Whoever uses
a snapshot shares the store's lock and renews that lease. Garbage collection holds the lock alone.
"""

import contextlib
import errno
import fcntl
import hashlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from pathlib import Path

from paddle_core import file_trees, homes, snapshots
from paddle_core.file_paths import Steps
from paddle_core.snapshots import Snapshot

CONTENTS = "contents"
# A submit creates its jobs within this time of its last use of the snapshot.
LEASE_SECONDS = 120
# An upload that was cut off can go on from where it stopped for this long.
PENDING_LEASE_SECONDS = 3600

_MANIFESTS = "manifests"
_PENDING = ".pending"
# A manifest has this suffix while its contents are removed, so a collection that was cut off is finished.
_EXPIRED = ".expired"
_CONTENT_REFERENCE = re.compile(rb'"sha256":"([0-9a-f]{64})"')
_COPY_BYTES = 8 * 2**20
_LOCK_POLL_SECONDS = 0.05


class SnapshotMissingError(Exception):
    """The store does not have the snapshot, or not all of it."""

    def __init__(self, snapshot_id: str, fault: str = "is not stored") -> None:
        super().__init__(f"the snapshot {snapshot_id[:12]} {fault}")


@dataclass(frozen=True)
class SnapshotStore:
    volume: Path
    namespace: str
    # This is called between steps, to show progress. It may raise to stop the work.
    pulse: Callable[[], None] = lambda: None

    @property
    def path(self) -> Path:
        return self.volume / homes.SNAPSHOTS / self.namespace

    def measure(self) -> int:
        """Return the bytes that count against the namespace's quota."""
        steps = (homes.SNAPSHOTS, self.namespace)
        with contextlib.suppress(FileNotFoundError), homes.folder(self.volume, steps) as top:
            return file_trees.measure(top, self.pulse)
        return 0

    def find_missing(self, snapshot: Snapshot) -> list[str]:
        """List the checksums of the contents that are not stored with the size that the snapshot gives."""
        missing, contents = [], self.path / CONTENTS
        for sha256, size in snapshot.sizes.items():
            self.pulse()
            with contextlib.suppress(FileNotFoundError):
                if (contents / sha256).stat().st_size == size:
                    continue
            missing.append(sha256)
        return missing

    def add(self, snapshot: Snapshot, admit: Callable[[int], None]) -> list[str]:
        """Store the manifest, and list the contents that it lacks. Call it again once those are stored.

        `admit` is first told how many more bytes the snapshot takes, and may raise to refuse it.
        """
        for folder in (CONTENTS, _MANIFESTS):
            with homes.folder(self.volume, (homes.SNAPSHOTS, self.namespace, folder), create=True):
                pass
        complete, pending = self._manifest(snapshot.id), self._manifest(snapshot.id, _PENDING)
        with self._share_lock():
            missing = self.find_missing(snapshot)
            is_new = not (complete.exists() or pending.exists())
            admit(sum(snapshot.sizes[sha256] for sha256 in missing) + is_new * len(snapshot.manifest))
            with homes.folder(self.path, (_MANIFESTS,)) as manifests:
                homes.write(manifests, (pending if missing else complete).name, snapshot.manifest)
            if not missing:
                pending.unlink(missing_ok=True)
        return missing

    def renew(self, snapshot_id: str, *, pending: bool = False) -> None:
        """Renew a snapshot's lease. With `pending`, one that is still being uploaded counts too."""
        for suffix in (_PENDING, "") if pending else ("",):
            with contextlib.suppress(FileNotFoundError), self._share_lock():
                os.utime(self._manifest(snapshot_id, suffix))
                return
        raise SnapshotMissingError(snapshot_id)

    def read(self, snapshot_id: str) -> Snapshot:
        try:
            manifest = self._manifest(snapshot_id).read_bytes()
        except FileNotFoundError:
            raise SnapshotMissingError(snapshot_id) from None
        if hashlib.sha256(manifest).hexdigest() != snapshot_id:
            raise SnapshotMissingError(snapshot_id, "is damaged")
        try:
            return Snapshot.read(manifest)
        except ValueError:
            raise SnapshotMissingError(snapshot_id, "was stored by a later release") from None

    def has_working_folder(self, steps: Steps) -> bool:
        """Say whether anything is at this path in the home."""
        with contextlib.suppress(FileNotFoundError), self._open_in_home(steps[:-1]) as parent:
            os.stat(steps[-1], dir_fd=parent, follow_symlinks=False)
            return True
        return False

    def make_working_folder(self, snapshot_id: str, steps: Steps, key: str) -> bool:
        """Copy a snapshot to a folder in the home. If that path is taken, change nothing and return False.

        The folder appears whole or not at all. Calls that may overlap need different keys, and a call removes
        what an interrupted one with the same `key` has left.
        """
        if self.has_working_folder(steps):
            return False
        self.renew(snapshot_id)
        draft = f".{hashlib.sha256(key.encode()).hexdigest()[:16]}.part"
        # The home must exist, since it may just have been archived and only the provisioner makes one.
        with (
            self._share_lock(),
            self._open_in_home(()),
            self._open_in_home(steps[:-1], create=True) as parent,
        ):
            snapshot = self.read(snapshot_id)
            shutil.rmtree(draft, ignore_errors=True, dir_fd=parent)
            try:
                self._copy_entries(snapshot, (*steps[:-1], draft))
                os.utime(self._manifest(snapshot_id))
                os.rename(draft, steps[-1], src_dir_fd=parent, dst_dir_fd=parent)
            except BaseException as error:
                shutil.rmtree(draft, ignore_errors=True, dir_fd=parent)
                if isinstance(error, OSError) and error.errno == errno.ENOTEMPTY:
                    return False
                raise
        return True

    def has_garbage(self, needed: Set[str]) -> bool:
        """Say whether a manifest is neither `needed` by a job nor leased."""
        with contextlib.suppress(FileNotFoundError):
            return bool(self._find_expired(needed))
        return False

    def collect_garbage(self, needed: Set[str]) -> None:
        """Remove such manifests, and the contents that no other names. Do nothing if the store is in use."""
        with contextlib.suppress(BlockingIOError), self._lock(fcntl.LOCK_EX):
            expired = {path.replace(path.with_suffix(_EXPIRED)) for path in self._find_expired(needed)}
            kept = set()
            for path in set((self.path / _MANIFESTS).iterdir()) - expired:
                kept.update(_CONTENT_REFERENCE.findall(path.read_bytes()))
            for path in (self.path / CONTENTS).iterdir():
                if path.name.encode() not in kept:
                    path.unlink(missing_ok=True)
            for path in expired:
                path.unlink()

    def remove(self) -> None:
        """Remove the whole store."""
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self.path)

    def _find_expired(self, needed: Set[str]) -> list[Path]:
        paths = [path for path in (self.path / _MANIFESTS).iterdir() if path.name not in needed]
        if not paths:
            return []
        # The storage server's clock dates the leases, and may differ from this machine's.
        (clock := self.path / "lock").touch()
        now, leases = clock.stat().st_mtime, {"": LEASE_SECONDS, _PENDING: PENDING_LEASE_SECONDS}
        return [path for path in paths if now - path.stat().st_mtime >= leases.get(path.suffix, 0)]

    def _manifest(self, snapshot_id: str, suffix: str = "") -> Path:
        if not snapshots.is_sha256(snapshot_id):
            raise ValueError("that is not a snapshot's ID")
        return self.path / _MANIFESTS / (snapshot_id + suffix)

    @contextlib.contextmanager
    def _lock(self, mode: int) -> Iterator[None]:
        with (self.path / "lock").open("a+b") as file:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
            yield

    @contextlib.contextmanager
    def _share_lock(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            while True:
                with contextlib.suppress(BlockingIOError):
                    stack.enter_context(self._lock(fcntl.LOCK_SH))
                    break
                self.pulse()
                time.sleep(_LOCK_POLL_SECONDS)
            yield

    def _open_in_home(self, steps: Steps, *, create: bool = False) -> contextlib.AbstractContextManager[int]:
        return homes.folder(self.volume, (homes.HOMES, self.namespace, *steps), create=create)

    def _copy_entries(self, snapshot: Snapshot, top: Steps) -> None:
        folders: dict[Steps, list[snapshots.Entry]] = {(): []}
        for entry in snapshot.entries:
            if entry.is_folder:
                folders[entry.steps] = []
            else:
                folders[entry.steps[:-1]].append(entry)
        for steps, entries in folders.items():
            self.pulse()
            with self._open_in_home((*top, *steps), create=True) as folder:
                for entry in entries:
                    self.pulse()
                    if entry.link:
                        os.symlink(entry.link, entry.steps[-1], dir_fd=folder)
                    elif not self._copy_file(entry, folder):
                        raise SnapshotMissingError(snapshot.id, "is damaged")

    def _copy_file(self, entry: snapshots.Entry, folder: int) -> bool:
        """Make a real copy, since a job could write through a hard link. Return whether it is whole."""
        try:
            source = (self.path / CONTENTS / entry.sha256).open("rb", buffering=0)
        except FileNotFoundError:
            return False
        flags, mode = (
            os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_CLOEXEC,
            0o755 if entry.executable else 0o644,
        )
        with source, os.fdopen(os.open(entry.steps[-1], flags, mode, dir_fd=folder), "wb", 0) as target:
            homes.inherit_owner(target.fileno(), folder)
            left = entry.size
            while left and (count := _copy_range(source.fileno(), target.fileno(), min(left, _COPY_BYTES))):
                self.pulse()
                left -= count
        return not left


def _copy_range(source: int, target: int, count: int) -> int:
    """NFS 4.2, CephFS and XFS copy a range by themselves, so its bytes never reach this machine."""
    try:
        return os.copy_file_range(source, target, count)
    except OSError as error:
        # The two folders may be separate mounts, or the file system may lack the call.
        if error.errno not in (errno.EXDEV, errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL):
            raise
    return os.sendfile(target, source, None, count)
