"""Storage areas. An area is a home or the public folder, and all access to its files goes through `Area`."""

import contextlib
import errno
import logging
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from paddle_core import file_paths, homes, snapshot_store
from paddle_core.file_paths import Steps
from paddle_proxy.base.calls import PUBLIC_FOLDER
from paddle_proxy.base.refusals import Refusal

logger = logging.getLogger(__name__)

_NO_FOLDER = (409, "a file or a symbolic link stands where a folder is needed; links are not followed")
_ERRORS = {
    errno.ENOENT: (404, "no such file or folder"),
    errno.EEXIST: (409, "it already exists"),
    errno.ENOTDIR: _NO_FOLDER,
    errno.ELOOP: (409, "it is a symbolic link, and links are not followed"),
    errno.ENXIO: (409, "it is not a plain file"),
    errno.EISDIR: (409, "it is a folder"),
    errno.ENOTEMPTY: (409, "the folder is not empty"),
    errno.EACCES: (409, "its permissions keep the proxy out; change them from a job"),
    errno.EPERM: (409, "its permissions keep the proxy out; change them from a job"),
    errno.EAGAIN: (409, "a job has it locked; try again"),
    errno.ENAMETOOLONG: (409, f"a name is too long, or folders are over {file_paths.MAX_DEPTH} deep"),
    errno.ENOSPC: (507, "the storage's disk is full, whatever your quota says; tell an admin"),
    errno.EDQUOT: (507, "the file system's own quota is used up; remove files, or tell an admin"),
    errno.EFBIG: (413, "the storage's disk cannot hold so large a file"),
}


def steps_of(path: object) -> Steps:
    """Split a user's path into its names, or refuse it with a 400."""
    if not isinstance(path, str):
        raise Refusal(400, "a path must be text")
    try:
        return file_paths.split(path)
    except ValueError as error:
        raise Refusal(400, str(error)) from None


@contextlib.contextmanager
def open_plain_file(parent: int, name: str) -> Iterator[int]:
    """Open a file for reading. Its kind is checked once it is open, when a job cannot swap it."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY | os.O_CLOEXEC
    descriptor = os.open(name, flags, dir_fd=parent)
    try:
        mode = os.fstat(descriptor).st_mode
        if not stat.S_ISREG(mode):
            raise OSError(errno.EISDIR if stat.S_ISDIR(mode) else errno.ENXIO, "")
        yield descriptor
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class Area:
    """A home or the public folder. Its methods open paths inside it, and never follow a symbolic link."""

    volume: Path
    name: str
    # The account's ID, which tells a home from an earlier one of the same name.
    id: str
    # The area's path as its user knows it.
    shown: str
    # The quota in bytes, or None if there is none.
    allowed: int | None
    # The area is then the contents of the home's snapshots, in place of the home itself.
    is_snapshot_store: bool = False

    @property
    def top(self) -> Steps:
        if self.is_snapshot_store:
            return (homes.SNAPSHOTS, self.name, snapshot_store.CONTENTS)
        return (homes.PUBLIC,) if self.name == PUBLIC_FOLDER else (homes.HOMES, self.name)

    def refusal(self, code: int, steps: Steps, text: str, reason: str = "") -> Refusal:
        return Refusal(code, f"{file_paths.show('/'.join((self.shown, *steps)))}: {text}", reason=reason)

    @contextlib.contextmanager
    def translate_errors(self, steps: Steps) -> Iterator[None]:
        """Turn the disk's errors into refusals that name the path as the user knows it."""
        try:
            yield
        except OSError as error:
            code, text = _ERRORS.get(error.errno or 0, (500, f"the storage failed ({error.strerror})"))
            if code >= 500:
                logger.error("the storage failed in %s: %s", self.shown, error.strerror)
            reason = "AlreadyExists" if error.errno == errno.EEXIST else ""
            raise self.refusal(code, steps, text, reason) from None

    @contextlib.contextmanager
    def folder(self, steps: Steps, *, create: bool = False) -> Iterator[int]:
        """Open a folder, and yield its descriptor."""
        with contextlib.ExitStack() as stack:
            try:
                descriptor = stack.enter_context(homes.folder(self.volume, (*self.top, *steps)))
            except FileNotFoundError:
                if not create:
                    raise
                # Only the controller creates a home. This one may just have been archived, so it must still
                # exist.
                stack.enter_context(homes.folder(self.volume, self.top))
                descriptor = stack.enter_context(homes.folder(self.volume, (*self.top, *steps), create=True))
            yield descriptor

    def status(self, steps: Steps) -> os.stat_result:
        with self.folder(steps[:-1]) as parent:
            return os.stat(steps[-1], dir_fd=parent, follow_symlinks=False) if steps else os.fstat(parent)

    @contextlib.contextmanager
    def file(self, steps: Steps) -> Iterator[int]:
        """Open a plain file for reading."""
        with self.translate_errors(steps), contextlib.ExitStack() as stack:
            with self.folder(steps[:-1]) as parent:
                descriptor = stack.enter_context(open_plain_file(parent, steps[-1] if steps else "."))
            yield descriptor
