"""Makes and archives homes on the shared volume. Blocking: call these through `disk_calls.run`."""

import contextlib
import logging
import os
import time
from pathlib import Path

from paddle_core import homes
from paddle_core.accounts import Account

logger = logging.getLogger(__name__)

# These two folders are outside every home, so no pod can reach them. A file in the second holds the id of the
# account that a home belongs to.
_ARCHIVE = "archive"
_OWNERS = "owners"


def make(storage_dir: Path, account: Account) -> None:
    """Make the account's home, after archiving one that an earlier account of the same name left.

    A folder that no account ever had becomes the home as it is. An account that was removed and then
    restored from a backup gets its own home back from the archive.
    """
    owner = _read_owner_id(storage_dir, account.name)
    if owner not in ("", account.id):
        _move_to_archive(storage_dir, account.name, owner)
    if owner != account.id:
        _restore_from_archive(storage_dir, account)
    for steps in ((homes.PUBLIC,), (homes.HOMES, account.name)):
        with homes.folder(storage_dir, steps, create=True):
            pass
    if owner != account.id:
        with homes.folder(storage_dir, (_OWNERS,), create=True) as owners:
            homes.write(owners, account.name, account.id.encode())


def archive(storage_dir: Path, account: Account) -> None:
    """Move the account's home to the archive, unless there is nothing in it to keep."""
    if _read_owner_id(storage_dir, account.name) == account.id:
        with contextlib.suppress(OSError):
            (storage_dir / homes.HOMES / account.name).rmdir()
        _move_to_archive(storage_dir, account.name, account.id)
        (storage_dir / _OWNERS / account.name).unlink()


def _read_owner_id(storage_dir: Path, name: str) -> str:
    with contextlib.suppress(FileNotFoundError):
        return (storage_dir / _OWNERS / name).read_text().strip()
    return ""


def _move_to_archive(storage_dir: Path, name: str, owner: str) -> None:
    target = f"{name}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{owner[:8]}"
    with (
        homes.folder(storage_dir, (_ARCHIVE,), create=True) as archived,
        contextlib.suppress(FileNotFoundError),
    ):
        os.rename(storage_dir / homes.HOMES / name, target, dst_dir_fd=archived)


def _restore_from_archive(storage_dir: Path, account: Account) -> None:
    home = storage_dir / homes.HOMES / account.name
    archived = sorted((storage_dir / _ARCHIVE).glob(f"{account.name}-????????-??????-{account.id[:8]}"))
    if archived and not (home.exists() and any(home.iterdir())):
        home.parent.mkdir(exist_ok=True)
        archived[-1].rename(home)
        logger.info("moved the home of %s back from %s/%s", account.name, _ARCHIVE, archived[-1].name)
