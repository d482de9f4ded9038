"""Walks a folder that its owner may change meanwhile, following no link. Blocking."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

from paddle_core.file_paths import MAX_DEPTH, Steps

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC


@dataclass(frozen=True)
class Found:
    """`parent` is open until the walk goes on. `error` says why a folder could not be entered."""

    steps: Steps
    status: os.stat_result
    parent: int
    error: OSError | None = None


def walk(folder: int, *, recursive: bool = True, above: Steps = ()) -> Generator[Found, None, None]:
    """In the disk's order, with each folder after what it holds."""
    with os.scandir(folder) as entries:
        for entry in entries:
            steps, error = (*above, entry.name), None
            try:
                status = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            if recursive and stat.S_ISDIR(status.st_mode):
                try:
                    with _entered(folder, steps) as inner:
                        yield from walk(inner, above=steps)
                except (FileNotFoundError, NotADirectoryError):
                    continue
                except OSError as failure:
                    if failure.errno not in (errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG):
                        raise
                    error = failure
            yield Found(steps, status, folder, error)


def measure(folder: int, pulse: Callable[[], None] = lambda: None) -> int:
    """The lengths of all plain files, added up. `pulse` is called for each name."""
    total = 0
    with contextlib.closing(walk(folder)) as everything:
        for found in everything:
            pulse()
            total += found.status.st_size if stat.S_ISREG(found.status.st_mode) else 0
    return total


@contextlib.contextmanager
def _entered(parent: int, steps: Steps) -> Iterator[int]:
    if len(steps) > MAX_DEPTH:
        raise OSError(errno.ENAMETOOLONG, f"folders are nested more than {MAX_DEPTH} deep")
    descriptor = os.open(steps[-1], _FOLDER, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
