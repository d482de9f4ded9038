"""Drafts, which are unfinished uploads. They are kept on the volume, but outside every home.

A draft's name ends in the size that it will reach, so every replica can see the room that it reserves.
Everything here but `run` blocks, so run it on a disk thread.
"""

import asyncio
import contextlib
import fcntl
import hashlib
import logging
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from paddle_core import homes
from paddle_core.file_paths import Steps
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.storage.areas import Area
from paddle_proxy.storage.disk_threads import DiskThreads, heartbeat

logger = logging.getLogger(__name__)

UPLOADS = homes.UPLOADS
KEPT_SECONDS = 86_400
MAX_DRAFTS = 200
_SWEEP_SECONDS = 3600


@dataclass(frozen=True)
class Draft:
    name: str
    size: int
    idle_seconds: float


def folder(area: Area) -> contextlib.AbstractContextManager[int]:
    """Open the folder that holds an area's drafts."""
    return homes.folder(area.volume, (UPLOADS, area.name), create=True)


def key(area: Area, user: str, steps: Steps) -> str:
    """Return the start of a draft's name, which is the same whenever this user uploads to this path."""
    return hashlib.sha256("\0".join((area.id, user, *steps)).encode()).hexdigest()


def list_drafts(parent: int) -> list[Draft]:
    drafts = []
    with os.scandir(parent) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError, ValueError):
                idle = time.time() - entry.stat(follow_symlinks=False).st_mtime
                drafts.append(Draft(entry.name, int(entry.name.rpartition("-")[2]), idle))
    return drafts


@contextlib.contextmanager
def locked(parent: int, name: str, *, create: bool = False) -> Iterator[int]:
    """Open and lock a draft. Raise BlockingIOError while another request, on any replica, has the lock."""
    flags = os.O_RDWR | os.O_NOFOLLOW | os.O_CLOEXEC | (os.O_CREAT if create else 0)
    descriptor = os.open(name, flags, 0o600, dir_fd=parent)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder of the lock may have moved the draft into the home.
        if not os.path.samestat(os.fstat(descriptor), os.stat(name, dir_fd=parent)):
            raise BlockingIOError
        yield descriptor
    finally:
        os.close(descriptor)


def discard(parent: int, name: str) -> None:
    """Delete a draft, unless it is in use."""
    with contextlib.suppress(BlockingIOError, FileNotFoundError), locked(parent, name):
        os.unlink(name, dir_fd=parent)


def expire(volume: Path) -> None:
    """Delete the drafts that have been idle for longer than KEPT_SECONDS."""
    with contextlib.suppress(FileNotFoundError):
        for area in (volume / UPLOADS).iterdir():
            with homes.folder(volume, (UPLOADS, area.name)) as parent:
                for draft in list_drafts(parent):
                    heartbeat()
                    if draft.idle_seconds > KEPT_SECONDS:
                        discard(parent, draft.name)


async def run(disks: DiskThreads, volume: Path) -> None:
    """Delete expired drafts every hour, until cancelled."""
    while True:
        try:
            with disks.open("(sweeper)") as disk:
                await disk.run(expire, volume)
        except (OSError, Refusal) as error:
            logger.warning("cannot remove old unfinished uploads: %s", error)
        await asyncio.sleep(_SWEEP_SECONDS)
