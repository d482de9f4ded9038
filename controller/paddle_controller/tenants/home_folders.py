"""Makes and archives homes on the shared volume. Blocking: call these through `disk_calls.run`."""

import contextlib
import logging
import os
import time
from pathlib import Path

from paddle_core import homes
from paddle_core.accounts import Account

logger = logging.getLogger(__name__)

# Both are outside every home, where no pod can reach them.
_ARCHIVE = "archive"
_OWNERS = "owners"


def make(root: Path, account: Account) -> None:
    """A home that an earlier account left is archived. One that no account ever had is taken as it is.

    An account that was removed and then restored from a backup gets its own home back from the archive.
    """
    owner = _owner(root, account.name)
    if owner not in ("", account.id):
        _archive(root, account.name, owner)
    if owner != account.id:
        _unarchive(root, account)
    for steps in ((homes.PUBLIC,), (homes.HOMES, account.name)):
        with homes.folder(root, steps, create=True):
            pass
    if owner != account.id:
        with homes.folder(root, (_OWNERS,), create=True) as owners:
            homes.write(owners, account.name, account.id.encode())


def archive(root: Path, account: Account) -> None:
    if _owner(root, account.name) == account.id:
        _archive(root, account.name, account.id)
        (root / _OWNERS / account.name).unlink()


def _owner(root: Path, name: str) -> str:
    with contextlib.suppress(FileNotFoundError):
        return (root / _OWNERS / name).read_text().strip()
    return ""


def _archive(root: Path, name: str, owner: str) -> None:
    target = f"{name}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{owner[:8]}"
    with homes.folder(root, (_ARCHIVE,), create=True) as archived, contextlib.suppress(FileNotFoundError):
        os.rename(root / homes.HOMES / name, target, dst_dir_fd=archived)


def _unarchive(root: Path, account: Account) -> None:
    home = root / homes.HOMES / account.name
    archived = sorted((root / _ARCHIVE).glob(f"{account.name}-????????-??????-{account.id[:8]}"))
    if archived and not (home.exists() and any(home.iterdir())):
        home.parent.mkdir(exist_ok=True)
        archived[-1].rename(home)
        logger.info("moved the home of %s back from %s/%s", account.name, _ARCHIVE, archived[-1].name)
