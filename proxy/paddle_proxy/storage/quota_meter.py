"""Measures each home against its storage quota. Measuring blocks, so run it on a disk thread."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from paddle_core import file_trees
from paddle_core.file_paths import show_size
from paddle_core.snapshot_store import SnapshotStore
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.storage import partial_uploads
from paddle_proxy.storage.areas import Area
from paddle_proxy.storage.disk_threads import heartbeat

# A count is reused for this long, or for ten times what it took, so that counting is never most of the work.
_TRUSTED_SECONDS = 5
# A draft that has waited this long for its next chunk is deleted when another upload needs its room.
_ABANDONED_SECONDS = 60


@dataclass
class _Count:
    used: int = 0
    trusted_until: float = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class QuotaMeter:
    def __init__(self) -> None:
        self._counts: dict[tuple[str, str], _Count] = {}

    def used(self, area: Area, *, fresh: bool = True) -> int:
        """Return the bytes in a home and its snapshots. Unless `fresh` is set, a recent count is reused."""
        with self._lock_count(area) as count:
            if fresh or count.trusted_until < time.monotonic():
                started = time.monotonic()
                home, store = (
                    replace(area, is_snapshot_store=False),
                    SnapshotStore(area.volume, area.name, heartbeat),
                )
                with home.translate_errors(()), home.folder(()) as top:
                    count.used = file_trees.measure(top, heartbeat) + store.measure()
                now = time.monotonic()
                count.trusted_until = now + max(_TRUSTED_SECONDS, 10 * (now - started))
            return count.used

    def add(self, area: Area, size: int) -> None:
        """Add to the cached count.

        Nothing is ever subtracted, because a count that is too high is measured again before it refuses
        anyone.
        """
        with self._lock_count(area) as count:
            count.used += max(size, 0)

    def admit(self, area: Area, parent: int, own_draft: str, growth: int, to_write: int) -> None:
        """Refuse unless the area may grow by `growth` bytes, and the disk has `to_write` bytes free.

        `parent` is the folder of the area's drafts, and `own_draft` is the caller's draft in it.
        """
        if not self._fits(area, parent, own_draft, growth):
            others = [draft for draft in partial_uploads.list_drafts(parent) if draft.name != own_draft]
            used = self.used(area)
            if area.allowed is None or used + growth <= area.allowed:
                for draft in sorted(others, key=lambda draft: -draft.idle_seconds):
                    if draft.idle_seconds > _ABANDONED_SECONDS and not self._fits(
                        area, parent, own_draft, growth
                    ):
                        partial_uploads.discard(parent, draft.name)
            if not self._fits(area, parent, own_draft, growth):
                raise _quota_refusal(area, used, growth, others)
        disk = os.fstatvfs(parent)
        if disk.f_blocks and to_write > (free := disk.f_bavail * disk.f_frsize):
            raise Refusal(
                507,
                f"the storage's disk is full, whatever your quota says: {show_size(to_write)} are needed"
                f" and {show_size(free)} are free; tell an admin",
            )

    def _fits(self, area: Area, parent: int, own_draft: str, growth: int) -> bool:
        others = [draft.size for draft in partial_uploads.list_drafts(parent) if draft.name != own_draft]
        if len(others) >= partial_uploads.MAX_DRAFTS:
            return False
        if area.allowed is None or growth <= 0:
            return True
        return sum(others) + self.used(area, fresh=False) + growth <= area.allowed

    @contextlib.contextmanager
    def _lock_count(self, area: Area) -> Iterator[_Count]:
        count = self._counts.setdefault((area.name, area.id), _Count())
        while not count.lock.acquire(timeout=1):
            heartbeat()
        try:
            yield count
        finally:
            count.lock.release()


def _quota_refusal(area: Area, used: int, growth: int, others: list[partial_uploads.Draft]) -> Refusal:
    if area.allowed is None or len(others) >= partial_uploads.MAX_DRAFTS:
        return Refusal(
            429, f"{partial_uploads.MAX_DRAFTS} uploads are unfinished here; try again in a minute"
        )
    reserved = sum(draft.size for draft in others)
    return Refusal(
        413,
        f'the storage quota of "{area.name}" is {show_size(area.allowed)}: {show_size(used)} are used,'
        + (f" unfinished uploads hold {show_size(reserved)}," if reserved else "")
        + f" and this needs {show_size(growth)} more; remove files, or ask an admin for a larger quota",
        reason="QuotaExceeded",
    )
