"""Tells whether a file has changed, in the same way for the client and the proxy. These functions block."""

import errno
import os
import stat
import time
from pathlib import Path

# Linux stamps files from a clock that moves every 1 to 10 ms. FAT, the coarsest, keeps even seconds.
_FINE_TICK_SECONDS = 0.012
_COARSE_TICK_SECONDS = 2


def of(status: os.stat_result) -> str:
    """The file's version. Any write, replacement or rename changes it, even if the mtime is put back."""
    return f"{status.st_ino:x}.{status.st_size:x}.{status.st_mtime_ns:x}.{status.st_ctime_ns:x}"


def before_reading(descriptor: int) -> os.stat_result:
    """Stat the file, then wait until a further write would get a later timestamp and so be noticed."""
    status = os.fstat(descriptor)
    tick = _FINE_TICK_SECONDS if status.st_mtime_ns % 10**9 else _COARSE_TICK_SECONDS
    if abs(age := time.time() - max(status.st_mtime, status.st_ctime)) < tick:
        time.sleep(tick - age)
    return status


def was_written(before: os.stat_result, after: os.stat_result) -> bool:
    """Whether an open file's bytes changed. Being replaced by a newer file changes only its ctime."""
    if before.st_nlink != after.st_nlink:
        return (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns)
    return of(before) != of(after)


class Remover:
    """Removes the files of a move, each only if it still has the version that was copied."""

    def __init__(self) -> None:
        self._hard_linked: set[str] = set()

    def remove(self, name: str | Path, version: str, parent: int | None = None) -> bool:
        """Remove the name, and return whether it is gone. An empty `version` means an empty folder."""
        try:
            if not version:
                os.rmdir(name, dir_fd=parent)
                return True
            status = os.stat(name, dir_fd=parent, follow_symlinks=False)
            if stat.S_ISDIR(status.st_mode) or not self._matches(of(status), version):
                return False
            os.unlink(name, dir_fd=parent)
        except FileNotFoundError:
            return True
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR):
                return False
            raise
        if status.st_nlink > 1:
            self._hard_linked.add(version)
        return True

    def _matches(self, present: str, copied: str) -> bool:
        """Compare two versions. Removing one hard link changes the ctime of the others, so ignore that."""
        if copied in self._hard_linked:
            return present.rpartition(".")[0] == copied.rpartition(".")[0]
        return present == copied
