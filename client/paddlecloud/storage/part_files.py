"""The partial file that a download is written to, beside its target, until it is complete."""

import contextlib
import hashlib
import os
import secrets
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from paddlecloud import file_locks
from paddlecloud.errors import Error
from paddlecloud.storage.sides import SourceChanged, TransferError

_FLAGS = os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0) | getattr(os, "O_NOFOLLOW", 0)


def private_name(final: Path) -> Path:
    return final.with_name(f".{secrets.token_hex(8)}.paddle-part")


def require_replaceable(final: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        # A rename would replace a device such as /dev/null.
        if not stat.S_ISREG(mode := final.lstat().st_mode) and not stat.S_ISLNK(mode):
            raise Error(f"{final} is a folder or a special file, which a file cannot replace")


@contextlib.contextmanager
def open_part(final: Path, *, executable: bool, resumable: bool) -> Iterator[BinaryIO]:
    """Give a partial file, which takes the name `final` only if the block ends without an error.

    A resumable one outlives a lost connection or Ctrl-C. No two downloads write to the same partial file:
    while one holds the resumable one, another gets a private one.
    """
    require_replaceable(final)
    mode = 0o777 if executable else 0o666
    part = final.with_name(f".{hashlib.sha256(os.fsencode(final.name)).hexdigest()[:16]}.paddle-part")
    if (descriptor := _open_locked(part, mode) if resumable else None) is None:
        part, resumable = private_name(final), False
        descriptor = os.open(part, _FLAGS | os.O_EXCL, mode)
    with contextlib.ExitStack() as lock:
        # This duplicate keeps the lock until the rename is done. Windows cannot rename an open file.
        if sys.platform != "win32":
            lock.callback(os.close, os.dup(descriptor))
        try:
            with os.fdopen(descriptor, "r+b") as file:
                yield file
            part.replace(final)
        except BaseException as error:
            if not resumable or isinstance(error, SourceChanged | TransferError | OSError):
                part.unlink(missing_ok=True)
            raise


def _open_locked(part: Path, mode: int) -> int | None:
    """Open and lock a partial file. Return None if another download has it, or if it cannot be locked."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as on_failure:
        descriptor = os.open(part, _FLAGS, mode)
        on_failure.callback(os.close, descriptor)
        file_locks.acquire(descriptor)
        # The last holder may have renamed it before letting go.
        if os.path.samestat(status := os.fstat(descriptor), part.lstat()) and stat.S_ISREG(status.st_mode):
            on_failure.pop_all()
            return descriptor
    return None
