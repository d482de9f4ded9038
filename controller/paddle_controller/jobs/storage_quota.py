"""Keeps a job from starting while its home is over the storage quota."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from pathlib import Path

from paddle_controller import disk_calls
from paddle_controller.limits_informer import LimitsInformer
from paddle_controller.scheduler.model import Decision
from paddle_core import file_trees, homes
from paddle_core.file_paths import show_size
from paddle_core.job_status import Reason

# A count is trusted for this long, or for ten times what it took, so that counting is never most of the work.
_TRUSTED_SECONDS = 1
# While a large home is counted again, the last count stands in if it is no older than this.
_STALE_SECONDS = 600
# A worker has other jobs to see to.
_WAIT_SECONDS = 2
_COUNT_SECONDS = 3600


@dataclass(frozen=True)
class _Count:
    used: int
    fault: str
    trusted_until: float


class StorageQuotaCheck:
    def __init__(self, volume: Path, limits: LimitsInformer) -> None:
        self._volume = volume
        self._limits = limits
        self._counts: dict[str, _Count] = {}
        self._counting: dict[str, asyncio.Task[None]] = {}

    async def obstacle(self, namespace: str) -> Decision | None:
        count = self._counts.get(namespace)
        if count is None or count.trusted_until < time.monotonic():
            if namespace not in self._counting:
                self._counting[namespace] = asyncio.create_task(self._count(namespace))
                await asyncio.wait([self._counting[namespace]], timeout=_WAIT_SECONDS)
            else:
                await asyncio.wait([self._counting[namespace]], timeout=_WAIT_SECONDS / 10)
            count = self._counts.get(namespace)
        if count is None or count.trusted_until + _STALE_SECONDS < time.monotonic():
            return Decision(0, Reason.COUNTING_STORAGE, "Waiting for the files in its home to be counted.")
        if count.fault:
            return Decision(
                0, Reason.COUNTING_STORAGE, f"Waiting: its home cannot be counted: {count.fault}."
            )
        if count.used <= (allowed := self._limits.current.of(namespace).quota.storage):
            return None
        return Decision(
            0,
            Reason.OVER_STORAGE_QUOTA,
            f"Waiting: its home holds {show_size(count.used)}, and the storage quota is {show_size(allowed)}."
            f" Remove {show_size(count.used - allowed)} of files, or ask an admin for a larger quota.",
        )

    async def _count(self, namespace: str) -> None:
        began, used, fault = time.monotonic(), 0, ""
        try:
            used = await disk_calls.run(lambda: _measure(self._volume, namespace), _COUNT_SECONDS)
        except OSError as error:
            fault = error.strerror or "the storage failed"
        finally:
            del self._counting[namespace]
        now = time.monotonic()
        trusted = _TRUSTED_SECONDS if fault else max(_TRUSTED_SECONDS, 10 * (now - began))
        self._counts[namespace] = _Count(used, fault, now + trusted)


def _measure(volume: Path, namespace: str) -> int:
    with contextlib.suppress(FileNotFoundError), homes.folder(volume, (homes.HOMES, namespace)) as home:
        return file_trees.measure(home)
    return 0
