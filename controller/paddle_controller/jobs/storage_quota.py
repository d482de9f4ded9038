"""Keeps a job from starting while its home is over the storage quota."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from pathlib import Path

from paddle_controller.base import disk_calls
from paddle_controller.informers.limits_informer import LimitsInformer
from paddle_controller.scheduler.model import Decision
from paddle_core import file_trees, homes
from paddle_core.file_paths import show_size
from paddle_core.job_status import Reason
from paddle_core.snapshot_store import SnapshotStore

# A measurement is fresh for this long, or for ten times as long as it took if that is more. Measuring
# therefore never takes most of the controller's time.
_FRESH_SECONDS = 1
# While a large home is measured again, the last measurement is used if it expired no longer ago than this.
_STALE_SECONDS = 600
# A worker waits no longer than this for a measurement, since it has other jobs to reconcile.
_WAIT_SECONDS = 2
_MEASURE_TIMEOUT_SECONDS = 3600


@dataclass(frozen=True)
class _Measurement:
    used_bytes: int
    error: str
    fresh_until: float


class StorageQuotaCheck:
    def __init__(self, storage_dir: Path, limits: LimitsInformer) -> None:
        self._storage_dir = storage_dir
        self._limits = limits
        self._measurements: dict[str, _Measurement] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def check(self, namespace: str) -> Decision | None:
        """Return why the namespace's jobs must wait, or None if they may start."""
        latest = self._measurements.get(namespace)
        if latest is None or latest.fresh_until < time.monotonic():
            if namespace not in self._tasks:
                self._tasks[namespace] = asyncio.create_task(self._measure(namespace))
                await asyncio.wait([self._tasks[namespace]], timeout=_WAIT_SECONDS)
            else:
                await asyncio.wait([self._tasks[namespace]], timeout=_WAIT_SECONDS / 10)
            latest = self._measurements.get(namespace)
        if latest is None or latest.fresh_until + _STALE_SECONDS < time.monotonic():
            return Decision(0, Reason.COUNTING_STORAGE, "Waiting for the files in its home to be counted.")
        if latest.error:
            return Decision(
                0, Reason.COUNTING_STORAGE, f"Waiting: its home cannot be counted: {latest.error}."
            )
        used, allowed = latest.used_bytes, self._limits.current.of(namespace).quota.storage
        if used <= allowed:
            return None
        return Decision(
            0,
            Reason.OVER_STORAGE_QUOTA,
            f"Waiting: its home holds {show_size(used)}, and the storage quota is {show_size(allowed)}."
            f" Remove {show_size(used - allowed)} of files, or ask an admin for a larger quota.",
        )

    async def _measure(self, namespace: str) -> None:
        began, used, error_text = time.monotonic(), 0, ""
        try:
            used = await disk_calls.run(
                lambda: _home_size(self._storage_dir, namespace), _MEASURE_TIMEOUT_SECONDS
            )
        except OSError as error:
            error_text = error.strerror or "the storage failed"
        finally:
            del self._tasks[namespace]
        now = time.monotonic()
        fresh_seconds = _FRESH_SECONDS if error_text else max(_FRESH_SECONDS, 10 * (now - began))
        self._measurements[namespace] = _Measurement(used, error_text, now + fresh_seconds)


def _home_size(storage_dir: Path, namespace: str) -> int:
    with contextlib.suppress(FileNotFoundError), homes.folder(storage_dir, (homes.HOMES, namespace)) as home:
        return file_trees.measure(home) + SnapshotStore(storage_dir, namespace).measure()
    return 0
