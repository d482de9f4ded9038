"""Safe file operations inside a home, whose owner may put a symlink or a FIFO at any name at any moment.

A path is therefore never given to the kernel whole. Each step is opened from the one before, and no link
is followed.
"""

import contextlib
import os
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path

# The volume's top folders.
HOMES = "home"
PUBLIC = "public"
# The proxy keeps unfinished uploads here, in a folder for each home.
UPLOADS = "uploads"
# The code that was submitted, in a folder for each home.
SNAPSHOTS = "snapshots"

_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_CLOEXEC


@contextlib.contextmanager
def folder(root: Path, steps: Sequence[str], *, create: bool = False) -> Iterator[int]:
    """Open the folder at `steps` under `root`, and yield its descriptor. No user may control `root`."""
    current = os.open(root, _FOLDER_FLAGS)
    try:
        for step in steps:
            if step in ("", ".", "..") or "/" in step:
                raise ValueError(f"{step!r} is not the name of a folder")
            was_created = False
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(step, 0o755, dir_fd=current)
                    was_created = True
            parent, current = current, os.open(step, _FOLDER_FLAGS | os.O_NOFOLLOW, dir_fd=current)
            try:
                if was_created:
                    inherit_owner(current, parent)
            finally:
                os.close(parent)
        yield current
    finally:
        os.close(current)


def write(parent: int, name: str, data: bytes) -> None:
    """Replace whatever is at `name` atomically, so that a partial file never appears under that name."""
    draft = f".{secrets.token_hex(8)}.part"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_CLOEXEC, 0o644, dir_fd=parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            inherit_owner(descriptor, parent)
            file.write(data)
        os.rename(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(draft, dir_fd=parent)
        raise


def inherit_owner(descriptor: int, parent: int) -> None:
    """Give a new file its folder's owner, so that the pods can change what a root server has created."""
    if os.geteuid() == 0:
        owner = os.fstat(parent)
        os.fchown(descriptor, owner.st_uid, owner.st_gid)
