"""Keeps the usage ledger. It counts pods, not jobs, so a resize or a restart needs no case of its own."""

import asyncio
import contextlib
import logging
import math
import os
import secrets
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from prometheus_client import Gauge

from paddle_controller.base import disk_calls
from paddle_controller.jobs.job_informer import JobInformer
from paddle_controller.jobs.pod_state import PodState
from paddle_core import homes, usage_ledger
from paddle_core.kube.informer import Key
from paddle_core.stored_formats import NewerFormatError
from paddle_core.usage_ledger import DayRecord, PodInterval

logger = logging.getLogger(__name__)

_LEDGER_TIME = Gauge("paddle_controller_ledger_timestamp_seconds", "How far the stored usage ledger runs.")

# The ledger is written at least this often, so a crash loses no more of a pod's usage than this.
_WRITE_SECONDS = 10
# A change is written sooner, but no more often than this.
_PAUSE_SECONDS = 1
_LAST_WRITE_SECONDS = 2
# This lock keeps a write that has hung from landing after a later one.
_write_lock = threading.Lock()


class Meter:
    """Tracks the interval in which each pod held resources on a node. No I/O."""

    def __init__(self) -> None:
        # The intervals by job, then by pod UID. A pod that waits for a node has None.
        self._jobs: dict[Key, dict[str, PodInterval | None]] = {}
        self._deleted: list[PodInterval] = []

    def observe(self, key: Key, pods: Iterable[PodState], now: float) -> bool:
        """Record the job's pods as they are at `now`, and return whether any interval changed."""
        before = self._jobs.pop(key, {})
        after = {pod.uid: _update_interval(key, pod, before, now) for pod in pods}
        if after:
            self._jobs[key] = after
        self._deleted += (
            interval._replace(until=min(interval.until, now))
            for uid, interval in before.items()
            if interval and uid not in after
        )
        return after != before

    def resume(self, record: DayRecord) -> DayRecord:
        """Take over the previous leader's last record, and count its pods whose end nobody saw."""
        expected = {pod.uid for pod in record.pods}
        measured = {interval.pod.uid for interval in self._intervals() if interval.until > interval.since}
        return replace(record, unseen_ends=record.unseen_ends + len(expected - measured))

    def advance(self, record: DayRecord, now: float) -> list[DayRecord]:
        """Add the usage up to `now`, and return the record of each day that this touches."""
        listed = {pod.uid for pod in record.pods}
        # A pod that began before the record and is not in it had ended, whatever its node's clock says.
        intervals = [
            interval
            for interval in self._intervals()
            if interval.until == math.inf
            or interval.since >= record.through - 1
            or interval.pod.uid in listed
        ]
        self._deleted.clear()
        return usage_ledger.advance(record, intervals, now)

    def _intervals(self) -> list[PodInterval]:
        return [
            *self._deleted,
            *(interval for pods in self._jobs.values() for interval in pods.values() if interval),
        ]


def _update_interval(
    key: Key, pod: PodState, before: dict[str, PodInterval | None], now: float
) -> PodInterval | None:
    if known := before.get(pod.uid):
        return known._replace(until=min(known.until, now)) if pod.ended else known
    if not pod.node:
        return None
    # If the pod already had its node when it was first seen, its creation time is the best estimate.
    since = now if pod.uid in before else min(pod.created, now)
    held = pod.requests
    counted = usage_ledger.Pod(pod.uid, *key, held.millicores, held.memory, held.gpus, held.others)
    return PodInterval(counted, since, min(_exit_time(pod), now) if pod.ended else math.inf)


def _exit_time(pod: PodState) -> float:
    try:
        return datetime.fromisoformat(pod.exit.time if pod.exit else "").replace(tzinfo=UTC).timestamp()
    except ValueError:
        return 0


class Accountant:
    def __init__(self, jobs: JobInformer, storage_dir: Path) -> None:
        self._jobs = jobs
        self._storage_dir = storage_dir
        self._meter = Meter()
        self._began = time.time()
        # This is empty until the ledger is read. All but the last are past days that are not written yet.
        self._records: list[DayRecord] = []
        self._wakeup = asyncio.Event()
        jobs.listeners.append(self._on_job_change)

    async def run(self) -> None:
        """Keep writing the ledger. While the storage is away, jobs run and usage is counted in memory."""
        last_error = ""
        try:
            while True:
                self._wakeup.clear()
                try:
                    await self._write_ledger()
                    last_error = ""
                except (OSError, NewerFormatError) as error:
                    if last_error != (last_error := str(error)):
                        logger.error("cannot keep the usage ledger: %s", last_error)
                await asyncio.sleep(_PAUSE_SECONDS)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_WRITE_SECONDS - _PAUSE_SECONDS):
                        await self._wakeup.wait()
        finally:
            with contextlib.suppress(OSError, NewerFormatError):
                async with asyncio.timeout(_LAST_WRITE_SECONDS):
                    await self._write_ledger()

    def _on_job_change(self, key: Key) -> None:
        if self._meter.observe(key, self._jobs.pods.get(key, {}).values(), time.time()):
            self._wakeup.set()

    async def _write_ledger(self) -> None:
        if not self._records:
            last = await disk_calls.run(lambda: load(self._storage_dir)) or DayRecord(
                usage_ledger.day_of(self._began), self._began
            )
            self._records = [self._meter.resume(last)]
            if unseen := self._records[0].unseen_ends - last.unseen_ends:
                logger.warning("%d pods ended unseen, and are counted up to the ledger's last write", unseen)
        records = self._records = self._records[:-1] + self._meter.advance(self._records[-1], time.time())
        await disk_calls.run(lambda: store(self._storage_dir, records))
        self._records = records[-1:]
        _LEDGER_TIME.set(records[-1].through)


def load(storage_dir: Path) -> DayRecord | None:
    """Load the newest readable record. A damaged one is renamed, and usage reports then mention it."""
    # An earlier leader that hung in a write then finds its draft gone, and so replaces nothing.
    for draft in (storage_dir / usage_ledger.FOLDER).glob(".*.part"):
        draft.unlink(missing_ok=True)
    for day in reversed(usage_ledger.days(storage_dir)):
        file = usage_ledger.file_of(storage_dir, day)
        try:
            return usage_ledger.decode(day, file.read_bytes())
        except ValueError as error:
            logger.error("setting %s aside: %s", file, error)
            file.rename(file.with_suffix(usage_ledger.DAMAGED))
    return None


def store(storage_dir: Path, records: Sequence[DayRecord]) -> None:
    """Write and sync the records in order, so that no day is missing before the newest one."""
    if not _write_lock.acquire(timeout=_LAST_WRITE_SECONDS):
        raise OSError("an earlier write has not ended")
    try:
        with homes.folder(storage_dir, (usage_ledger.FOLDER,), create=True) as folder:
            for record in records:
                draft = storage_dir / usage_ledger.FOLDER / f".{secrets.token_hex(8)}.part"
                try:
                    with draft.open("xb") as file:
                        file.write(usage_ledger.encode(record))
                        file.flush()
                        os.fsync(file.fileno())
                    draft.rename(usage_ledger.file_of(storage_dir, record.day))
                finally:
                    draft.unlink(missing_ok=True)
                os.fsync(folder)
    finally:
        _write_lock.release()
