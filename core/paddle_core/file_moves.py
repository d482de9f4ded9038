"""Moves files by copying them, where a rename cannot. These functions block, and follow no link.

CephFS and XFS refuse a rename between two quotas with EXDEV, as if they were two file systems. A move is then
`copy` and `remove_copied`. Either may be run again after an interruption, and goes on where it stopped.
"""

import contextlib
import errno
import hashlib
import itertools
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

from paddle_core import file_versions
from paddle_core.file_paths import MAX_DEPTH

# It is called between steps, to show progress.
Pulse = Callable[[], None]

_CHUNK_BYTES = 2**20
# A long copy is flushed this often, so that no one flush lasts long enough to look like a hung disk.
_FLUSH_CHUNKS = 256
_OPEN_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY | os.O_CLOEXEC
_CREATE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_CLOEXEC


@dataclass(frozen=True)
class Place:
    """A name in a folder, which is given by its descriptor."""

    parent: int
    name: str
    depth: int = 0

    def status(self) -> os.stat_result | None:
        """Return the status of what has the name, or None if nothing does."""
        with contextlib.suppress(FileNotFoundError):
            return os.stat(self.name, dir_fd=self.parent, follow_symlinks=False)
        return None

    @contextlib.contextmanager
    def open(self, flags: int = _OPEN_FLAGS) -> Iterator[int]:
        descriptor = os.open(self.name, flags, 0o600, dir_fd=self.parent)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def open_folder(self) -> contextlib.AbstractContextManager[int]:
        if self.depth > MAX_DEPTH:
            raise OSError(errno.ENAMETOOLONG, f"folders are nested more than {MAX_DEPTH} deep")
        return self.open(_OPEN_FLAGS | os.O_DIRECTORY)

    def child(self, folder: int, name: str) -> Self:
        return type(self)(folder, name, self.depth + 1)

    def rename(self, target: "Place") -> None:
        os.rename(self.name, target.name, src_dir_fd=self.parent, dst_dir_fd=target.parent)

    def unlink(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.name, dir_fd=self.parent)


def list_names(folder: int) -> list[str]:
    with os.scandir(folder) as entries:
        return [entry.name for entry in entries]


@contextlib.contextmanager
def draft_copy(source: int, folder: int, key: str, pulse: Pulse) -> Iterator[tuple[Place, int]]:
    """Copy an open file to a draft in `folder`, and yield that with its descriptor. It goes unless renamed.

    One `key` always gives one name, so that a try clears up after a process that was killed.
    """
    draft = Place(folder, f".{hashlib.sha256(os.fsencode(key)).hexdigest()[:16]}.part")
    draft.unlink()
    try:
        with draft.open(_CREATE_FLAGS) as descriptor:
            offset, size = 0, os.fstat(source).st_size
            for chunks in itertools.count(1):
                if not (data := os.pread(source, min(_CHUNK_BYTES, size - offset), offset)):
                    break
                pulse()
                offset += os.write(descriptor, data)
                if chunks % _FLUSH_CHUNKS == 0:
                    os.fsync(descriptor)
            yield draft, descriptor
    finally:
        draft.unlink()


def copy(source: Place, target: Place, pulse: Pulse = lambda: None) -> None:
    """Copy a file, a link or a whole folder, with modes and times. Two folders are merged."""
    pulse()
    if (status := source.status()) is None:
        return
    if stat.S_ISDIR(status.st_mode):
        _copy_folder(source, target, status, pulse)
    elif _is_copied(source, target):
        return
    elif stat.S_ISREG(status.st_mode):
        _copy_file(source, target, pulse)
    else:
        target.unlink()
        if stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(source.name, dir_fd=source.parent), target.name, dir_fd=target.parent)
        else:
            os.mknod(target.name, status.st_mode, dir_fd=target.parent)
        if os.geteuid() == 0:
            os.chown(target.name, status.st_uid, status.st_gid, dir_fd=target.parent, follow_symlinks=False)


def remove_copied(source: Place, target: Place, pulse: Pulse = lambda: None) -> bool:
    """Remove what has a copy at `target`, and keep what has changed since. Return whether all is gone.

    A folder that is a mount point stays, empty, and counts as gone.
    """
    pulse()
    if (status := source.status()) is None:
        return True
    if not stat.S_ISDIR(status.st_mode):
        if is_copied := _is_copied(source, target):
            source.unlink()
        return is_copied
    if (copied := target.status()) is None or not stat.S_ISDIR(copied.st_mode):
        return False
    with source.open_folder() as old, target.open_folder() as new:
        _make_writable(old)
        pairs = ((source.child(old, name), target.child(new, name)) for name in list_names(old))
        if sum(not remove_copied(*pair, pulse) for pair in pairs):
            return False
    try:
        os.rmdir(source.name, dir_fd=source.parent)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.ENOTEMPTY, errno.EEXIST):
            raise
        return error.errno == errno.EBUSY
    return True


def remove_superseded(source: Place, target: Place) -> None:
    """Remove each file that `target` has too, so that a copy then replaces nothing there."""
    old, new = source.status(), target.status()
    if not (old and new) or stat.S_ISDIR(old.st_mode) != stat.S_ISDIR(new.st_mode):
        return
    if not stat.S_ISDIR(old.st_mode):
        source.unlink()
        return
    with source.open_folder() as old_folder, target.open_folder() as new_folder:
        _make_writable(old_folder)
        for name in list_names(old_folder):
            remove_superseded(source.child(old_folder, name), target.child(new_folder, name))


def discard(place: Place) -> None:
    """Remove a copy that will not be used, if there is one."""
    if (status := place.status()) is None or not stat.S_ISDIR(status.st_mode):
        place.unlink()
        return
    with place.open_folder() as folder:
        _make_writable(folder)
        for name in list_names(folder):
            discard(place.child(folder, name))
    os.rmdir(place.name, dir_fd=place.parent)


def _copy_folder(source: Place, target: Place, status: os.stat_result, pulse: Pulse) -> None:
    with source.open_folder() as old:
        with contextlib.suppress(FileExistsError):
            os.mkdir(target.name, 0o700, dir_fd=target.parent)
        with target.open_folder() as new:
            _make_writable(new)
            for name in list_names(old):
                copy(source.child(old, name), target.child(new, name), pulse)
            # A folder that was there already may belong to someone else.
            with contextlib.suppress(PermissionError):
                _copy_attributes(status, new)
            os.fsync(new)


def _copy_file(source: Place, target: Place, pulse: Pulse) -> None:
    with source.open() as old:
        if not stat.S_ISREG((status := file_versions.before_reading(old)).st_mode):
            raise OSError(errno.ENXIO, "it is not a plain file")
        with draft_copy(old, target.parent, target.name, pulse) as (draft, new):
            # The source is about to be removed, so the copy must outlast a power cut. Only a whole copy gets
            # the name, since a move in the other direction would take a part of one for the file.
            os.fsync(new)
            _copy_attributes(status, new)
            draft.rename(target)


def _copy_attributes(status: os.stat_result, descriptor: int) -> None:
    if os.geteuid() == 0:
        os.fchown(descriptor, status.st_uid, status.st_gid)
    os.fchmod(descriptor, status.st_mode & (0o3777 if stat.S_ISDIR(status.st_mode) else 0o777))
    os.utime(descriptor, ns=(status.st_atime_ns, status.st_mtime_ns))


def _make_writable(folder: int) -> None:
    """Let the owner change a read-only folder, which a rename of its parent would not have needed."""
    if (mode := os.fstat(folder).st_mode) & stat.S_IRWXU != stat.S_IRWXU:
        with contextlib.suppress(PermissionError):
            os.fchmod(folder, stat.S_IMODE(mode) | stat.S_IRWXU)


def _is_copied(source: Place, target: Place) -> bool:
    old, new = source.status(), target.status()
    if not (old and new) or stat.S_IFMT(old.st_mode) != stat.S_IFMT(new.st_mode):
        return False
    if stat.S_ISLNK(old.st_mode):
        return os.readlink(source.name, dir_fd=source.parent) == os.readlink(
            target.name, dir_fd=target.parent
        )
    return not stat.S_ISREG(old.st_mode) or (old.st_size, old.st_mtime_ns) == (new.st_size, new.st_mtime_ns)
