"""Work inside a home, whose owner may put a symlink or a FIFO at any name, at any moment.

So a path is never handed to the kernel whole. Each step is opened from the one before, following no link.
"""

import contextlib
import os
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path

# The volume's top folders.
HOMES = "home"
PUBLIC = "public"

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_CLOEXEC


@contextlib.contextmanager
def folder(root: Path, steps: Sequence[str], *, create: bool = False) -> Iterator[int]:
    """A descriptor of the folder at `steps` under `root`, which must be a path that no user controls."""
    current = os.open(root, _FOLDER)
    try:
        for step in steps:
            if step in ("", ".", "..") or "/" in step:
                raise ValueError(f"{step!r} is not the name of a folder")
            made = False
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(step, 0o755, dir_fd=current)
                    made = True
            parent, current = current, os.open(step, _FOLDER | os.O_NOFOLLOW, dir_fd=current)
            try:
                if made:
                    inherit_owner(current, parent)
            finally:
                os.close(parent)
        yield current
    finally:
        os.close(current)


def write(parent: int, name: str, data: bytes) -> None:
    """Replaces whatever is at `name`. A part of the file never appears under that name."""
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
    """A server that runs as root must not leave files that the pods' user cannot change."""
    if os.geteuid() == 0:
        owner = os.fstat(parent)
        os.fchown(descriptor, owner.st_uid, owner.st_gid)
