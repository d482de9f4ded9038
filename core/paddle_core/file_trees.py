"""Walks a folder that its owner may change meanwhile, without following links. These functions block."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

from paddle_core.file_paths import MAX_DEPTH, Steps

_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC


@dataclass(frozen=True)
class Found:
    """One entry of a walk.

    `parent` is a descriptor of its folder, and stays open until the walk goes on. `error` says why a folder
    could not be entered.
    """

    steps: Steps
    status: os.stat_result
    parent: int
    error: OSError | None = None


def walk(folder: int, *, recursive: bool = True, above: Steps = ()) -> Generator[Found, None, None]:
    """Yield the entries in the disk's order, with each folder after its contents."""
    with os.scandir(folder) as entries:
        for entry in entries:
            steps, error = (*above, entry.name), None
            try:
                status = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            if recursive and stat.S_ISDIR(status.st_mode):
                try:
                    with _open_folder(folder, steps) as inner:
                        yield from walk(inner, above=steps)
                except (FileNotFoundError, NotADirectoryError):
                    continue
                except OSError as failure:
                    if failure.errno not in (errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG):
                        raise
                    error = failure
            yield Found(steps, status, folder, error)


def measure(folder: int, pulse: Callable[[], None] = lambda: None) -> int:
    """Add up the sizes of all regular files. `pulse` is called for each entry, to show progress."""
    total = 0
    with contextlib.closing(walk(folder)) as entries:
        for found in entries:
            pulse()
            total += found.status.st_size if stat.S_ISREG(found.status.st_mode) else 0
    return total


@contextlib.contextmanager
def _open_folder(parent: int, steps: Steps) -> Iterator[int]:
    if len(steps) > MAX_DEPTH:
        raise OSError(errno.ENAMETOOLONG, f"folders are nested more than {MAX_DEPTH} deep")
    descriptor = os.open(steps[-1], _FOLDER_FLAGS, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
