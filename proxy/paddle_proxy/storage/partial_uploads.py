"""Uploads that are not whole yet, kept on the volume but outside every home. Blocking.

A draft's name ends in the size that it will reach. So it reserves that room in the eyes of every replica.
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

UPLOADS = "uploads"
KEPT_SECONDS = 86_400
MAX_DRAFTS = 200


@dataclass(frozen=True)
class Draft:
    name: str
    size: int
    idle_seconds: float


def folder(area: Area) -> contextlib.AbstractContextManager[int]:
    return homes.folder(area.volume, (UPLOADS, area.name), create=True)


def key(area: Area, user: str, steps: Steps) -> str:
    return hashlib.sha256("\0".join((area.id, user, *steps)).encode()).hexdigest()


def survey(parent: int) -> list[Draft]:
    found = []
    with os.scandir(parent) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError, ValueError):
                idle = time.time() - entry.stat(follow_symlinks=False).st_mtime
                found.append(Draft(entry.name, int(entry.name.rpartition("-")[2]), idle))
    return found


@contextlib.contextmanager
def locked(parent: int, name: str, *, create: bool = False) -> Iterator[int]:
    """Raises BlockingIOError while another request, on any replica, has the draft."""
    flags = os.O_RDWR | os.O_NOFOLLOW | os.O_CLOEXEC | (os.O_CREAT if create else 0)
    descriptor = os.open(name, flags, 0o600, dir_fd=parent)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have moved it into the home.
        if not os.path.samestat(os.fstat(descriptor), os.stat(name, dir_fd=parent)):
            raise BlockingIOError
        yield descriptor
    finally:
        os.close(descriptor)


def discard(parent: int, name: str) -> None:
    """Leaves a draft that is in use."""
    with contextlib.suppress(BlockingIOError, FileNotFoundError), locked(parent, name):
        os.unlink(name, dir_fd=parent)


def expire(volume: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        for area in (volume / UPLOADS).iterdir():
            with homes.folder(volume, (UPLOADS, area.name)) as parent:
                for draft in survey(parent):
                    heartbeat()
                    if draft.idle_seconds > KEPT_SECONDS:
                        discard(parent, draft.name)


logger = logging.getLogger(__name__)

_EVERY_SECONDS = 3600


async def run(disks: DiskThreads, volume: Path) -> None:
    while True:
        try:
            with disks.open("(sweeper)") as disk:
                await disk.run(expire, volume)
        except (OSError, Refusal) as error:
            logger.warning("cannot remove old unfinished uploads: %s", error)
        await asyncio.sleep(_EVERY_SECONDS)
