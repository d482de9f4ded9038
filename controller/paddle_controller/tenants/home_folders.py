"""Makes and archives homes on the shared volume. Blocking: call these through `disk_calls.run`."""

import contextlib
import errno
import fcntl
import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path

from paddle_core import file_moves, homes
from paddle_core.accounts import Account
from paddle_core.file_moves import Place
from paddle_core.snapshot_store import SnapshotStore

logger = logging.getLogger(__name__)

# These two folders are outside every home, so no pod can reach them. A file in the second holds the id of the
# account that a home belongs to.
_ARCHIVE = "archive"
_OWNERS = "owners"
# A home cannot be renamed across the file system's quotas, nor if it is a mount point. Its files are then
# copied. Meanwhile they are divided between the home and a *transit* folder in the archive, so that a move in
# either direction can be resumed or reversed.
_CANNOT_RENAME = (errno.EXDEV, errno.EBUSY)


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
    # This comes after the owner is recorded, so that no other account can inherit a half-filled home.
    if _transit_path(storage_dir, account.name, account.id).exists():
        with _open_move(storage_dir, account.name, account.id) as (home, transit):
            # Nothing changes a file in transit, so a file that is in both places is newer in the home.
            file_moves.remove_superseded(transit, home)
            _move_files(transit, home)


def archive(storage_dir: Path, account: Account) -> None:
    """Move the account's home to the archive, unless there is nothing in it to keep."""
    if _read_owner_id(storage_dir, account.name) == account.id:
        for parent in (homes.HOMES, homes.UPLOADS):
            with contextlib.suppress(OSError):
                (storage_dir / parent / account.name).rmdir()
        _move_to_archive(storage_dir, account.name, account.id)
        (storage_dir / _OWNERS / account.name).unlink(missing_ok=True)


def _read_owner_id(storage_dir: Path, name: str) -> str:
    with contextlib.suppress(FileNotFoundError):
        return (storage_dir / _OWNERS / name).read_text().strip()
    return ""


def _move_to_archive(storage_dir: Path, name: str, owner: str) -> None:
    # The account's jobs went with its namespace, and no backup holds them, so nothing needs its snapshots.
    SnapshotStore(storage_dir, name).remove()
    target = f"{name}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{owner[:8]}"
    with homes.folder(storage_dir, (_ARCHIVE,), create=True) as archived:
        if not _transit_path(storage_dir, name, owner).exists():
            try:
                os.rename(storage_dir / homes.HOMES / name, target, dst_dir_fd=archived)
                return
            except FileNotFoundError:
                return
            except OSError as error:
                if error.errno not in _CANNOT_RENAME:
                    raise
        with _open_move(storage_dir, name, owner) as (home, transit):
            _move_files(home, transit)
            # An empty folder is not archived: a restore would prefer it to one that an earlier try has made.
            with contextlib.suppress(OSError):
                os.rmdir(transit.name, dir_fd=transit.parent)
            if transit.status():
                transit.rename(Place(archived, target))


def _restore_from_archive(storage_dir: Path, account: Account) -> None:
    home, transit = (
        storage_dir / homes.HOMES / account.name,
        _transit_path(storage_dir, account.name, account.id),
    )
    archived = sorted((storage_dir / _ARCHIVE).glob(f"{account.name}-????????-??????-{account.id[:8]}"))
    if archived and not transit.exists() and not (home.exists() and any(home.iterdir())):
        home.parent.mkdir(exist_ok=True)
        try:
            archived[-1].rename(home)
        except OSError as error:
            if error.errno not in _CANNOT_RENAME:
                raise
            archived[-1].rename(transit)
        logger.info("bringing the home of %s back from %s/%s", account.name, _ARCHIVE, archived[-1].name)


def _transit_path(storage_dir: Path, name: str, owner: str) -> Path:
    return storage_dir / _ARCHIVE / f"{name}-moving-{owner[:8]}"


@contextlib.contextmanager
def _open_move(storage_dir: Path, name: str, owner: str) -> Iterator[tuple[Place, Place]]:
    """Yield the home and its transit folder. A long copy outlives its call, so a lock keeps out the next."""
    with (
        homes.folder(storage_dir, (homes.HOMES,), create=True) as all_homes,
        homes.folder(storage_dir, (_ARCHIVE,)) as archived,
        (storage_dir / _OWNERS / f".{name}.lock").open("a") as lock,
    ):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError(errno.EBUSY, "the home is still being copied across quotas") from None
        yield Place(all_homes, name), Place(archived, _transit_path(storage_dir, name, owner).name)


def _move_files(source: Place, target: Place) -> None:
    file_moves.copy(source, target)
    if not file_moves.remove_copied(source, target):
        raise OSError(errno.EBUSY, "files changed while the home was copied across quotas")
