"""A home or the public folder, the only ways into it, and what the disk's errors mean to its user."""

import contextlib
import errno
import logging
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from paddle_core import file_paths, homes
from paddle_core.file_paths import Steps
from paddle_proxy.base.refusals import Refusal

logger = logging.getLogger(__name__)

# No namespace can have this name.
PUBLIC = "_public"

_NO_FOLDER = (409, "a file or a symbolic link stands where a folder is needed; links are not followed")
_FULL = (507, "the storage's disk is full, whatever your quota says; tell an admin")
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
    errno.ENOSPC: _FULL,
    errno.EDQUOT: _FULL,
    errno.EFBIG: (413, "the storage's disk cannot hold so large a file"),
}


def steps_of(path: object) -> Steps:
    if not isinstance(path, str):
        raise Refusal(400, "a path must be text")
    try:
        return file_paths.split(path)
    except ValueError as error:
        raise Refusal(400, str(error)) from None


@dataclass(frozen=True)
class Area:
    """`id` tells a home from an earlier one of that name. `allowed` is in bytes, and None for no quota."""

    volume: Path
    name: str
    id: str
    shown: str
    allowed: int | None

    @property
    def top(self) -> Steps:
        return (homes.PUBLIC,) if self.name == PUBLIC else (homes.HOMES, self.name)

    def refusal(self, code: int, steps: Steps, text: str, reason: str = "") -> Refusal:
        return Refusal(code, f"{file_paths.show('/'.join((self.shown, *steps)))}: {text}", reason=reason)

    @contextlib.contextmanager
    def translate_errors(self, steps: Steps) -> Iterator[None]:
        """Turns the disk's errors into refusals, which name the path as the user knows it."""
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
        with contextlib.ExitStack() as held:
            try:
                descriptor = held.enter_context(homes.folder(self.volume, (*self.top, *steps)))
            except FileNotFoundError:
                if not create:
                    raise
                # Only the controller makes a home: this one may just have been archived.
                held.enter_context(homes.folder(self.volume, self.top))
                descriptor = held.enter_context(homes.folder(self.volume, (*self.top, *steps), create=True))
            yield descriptor

    def status(self, steps: Steps) -> os.stat_result:
        with self.folder(steps[:-1]) as parent:
            return os.stat(steps[-1], dir_fd=parent, follow_symlinks=False) if steps else os.fstat(parent)

    @contextlib.contextmanager
    def file(self, steps: Steps) -> Iterator[int]:
        """Open for reading. Its kind is checked after the opening, when it can no longer be swapped."""
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY | os.O_CLOEXEC
        with self.translate_errors(steps):
            with self.folder(steps[:-1]) as parent:
                descriptor = os.open(steps[-1] if steps else ".", flags, dir_fd=parent)
            try:
                mode = os.fstat(descriptor).st_mode
                if not stat.S_ISREG(mode):
                    raise OSError(errno.EISDIR if stat.S_ISDIR(mode) else errno.ENXIO, "")
                yield descriptor
            finally:
                os.close(descriptor)
