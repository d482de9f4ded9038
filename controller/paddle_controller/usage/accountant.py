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

from paddle_controller import controller_metrics, disk_calls
from paddle_controller.jobs.job_informer import JobInformer
from paddle_controller.jobs.pod_state import Pod
from paddle_core import homes, usage_ledger
from paddle_core.kube.informer import Key
from paddle_core.usage_ledger import DayRecord, PodInterval

logger = logging.getLogger(__name__)

# The most that a crash can lose of a pod.
_WRITE_SECONDS = 10
# A change is written sooner, but no more often than this.
_PAUSE_SECONDS = 1
_LAST_WRITE_SECONDS = 2
# A write that hung must not land after a later one.
_writing = threading.Lock()


class Meter:
    """When each pod held a place on a node. No I/O."""

    def __init__(self) -> None:
        # None for a pod that waits for a node.
        self._jobs: dict[Key, dict[str, PodInterval | None]] = {}
        self._gone: list[PodInterval] = []

    def see(self, key: Key, pods: Iterable[Pod], now: float) -> bool:
        """Whether anything changed."""
        before = self._jobs.pop(key, {})
        after = {pod.uid: _hold(key, pod, before, now) for pod in pods}
        if after:
            self._jobs[key] = after
        self._gone += (
            hold._replace(until=min(hold.until, now))
            for uid, hold in before.items()
            if hold and uid not in after
        )
        return after != before

    def resume(self, page: DayRecord) -> DayRecord:
        """Counts the pods on the previous leader's last page that have since gone unseen."""
        expected = {pod.uid for pod in page.pods}
        measured = {hold.pod.uid for hold in self._holds() if hold.until > hold.since}
        return replace(page, unseen_ends=page.unseen_ends + len(expected - measured))

    def settle(self, page: DayRecord, now: float) -> list[DayRecord]:
        listed = {pod.uid for pod in page.pods}
        # One that began before the page and is not on it had ended by then, whatever its node's clock says.
        holds = [
            hold
            for hold in self._holds()
            if hold.until == math.inf or hold.since >= page.through - 1 or hold.pod.uid in listed
        ]
        self._gone.clear()
        return usage_ledger.advance(page, holds, now)

    def _holds(self) -> list[PodInterval]:
        return [*self._gone, *(hold for pods in self._jobs.values() for hold in pods.values() if hold)]


def _hold(key: Key, pod: Pod, before: dict[str, PodInterval | None], now: float) -> PodInterval | None:
    if held := before.get(pod.uid):
        return held._replace(until=min(held.until, now)) if pod.ended else held
    if not pod.node:
        return None
    # Of a pod that got its node unseen, only its own record can tell.
    since = now if pod.uid in before else min(pod.created, now)
    counted = usage_ledger.Pod(pod.uid, *key, pod.room.millicores, pod.room.memory, pod.room.gpus)
    return PodInterval(counted, since, min(_finished(pod), now) if pod.ended else math.inf)


def _finished(pod: Pod) -> float:
    try:
        return datetime.fromisoformat(pod.exit.time if pod.exit else "").replace(tzinfo=UTC).timestamp()
    except ValueError:
        return 0


class Accountant:
    def __init__(self, jobs: JobInformer, storage: Path) -> None:
        self._jobs = jobs
        self._storage = storage
        self._meter = Meter()
        self._began = time.time()
        # Empty until the ledger is read. All but the last are past days that are yet to be written.
        self._pages: list[DayRecord] = []
        self._wakeup = asyncio.Event()
        jobs.listeners.append(self._changed)

    async def run(self) -> None:
        """Jobs do not wait for this. While the storage is away, the count goes on in memory."""
        fault = ""
        try:
            while True:
                self._wakeup.clear()
                try:
                    await self._record()
                    fault = ""
                except (OSError, usage_ledger.NewerFormatError) as error:
                    if fault != (fault := str(error)):
                        logger.error("cannot keep the usage ledger: %s", fault)
                await asyncio.sleep(_PAUSE_SECONDS)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_WRITE_SECONDS - _PAUSE_SECONDS):
                        await self._wakeup.wait()
        finally:
            with contextlib.suppress(OSError, usage_ledger.NewerFormatError):
                async with asyncio.timeout(_LAST_WRITE_SECONDS):
                    await self._record()

    def _changed(self, key: Key) -> None:
        if self._meter.see(key, self._jobs.pods.get(key, {}).values(), time.time()):
            self._wakeup.set()

    async def _record(self) -> None:
        if not self._pages:
            last = await disk_calls.run(lambda: load(self._storage)) or DayRecord(
                usage_ledger.day_of(self._began), self._began
            )
            self._pages = [self._meter.resume(last)]
            if unseen := self._pages[0].unseen_ends - last.unseen_ends:
                logger.warning("%d pods ended unseen, and are counted up to the ledger's last write", unseen)
        pages = self._pages = self._pages[:-1] + self._meter.settle(self._pages[-1], time.time())
        await disk_calls.run(lambda: store(self._storage, pages))
        self._pages = pages[-1:]
        controller_metrics.LEDGER.set(pages[-1].through)


def load(storage: Path) -> DayRecord | None:
    """The newest page that can be read. One that cannot is set aside, where reports will mention it."""
    # A leader that hung in a write finds its draft gone, and replaces nothing.
    for draft in (storage / usage_ledger.FOLDER).glob(".*.part"):
        draft.unlink(missing_ok=True)
    for day in reversed(usage_ledger.days(storage)):
        file = usage_ledger.file_of(storage, day)
        try:
            return usage_ledger.decode(day, file.read_bytes())
        except usage_ledger.NewerFormatError:
            raise
        except ValueError as error:
            logger.error("setting %s aside: %s", file, error)
            file.rename(file.with_suffix(usage_ledger.DAMAGED))
    return None


def store(storage: Path, pages: Sequence[DayRecord]) -> None:
    """In order, and each on the disk before the next, so that the newest page never follows a hole."""
    if not _writing.acquire(timeout=_LAST_WRITE_SECONDS):
        raise OSError("an earlier write has not ended")
    try:
        with homes.folder(storage, (usage_ledger.FOLDER,), create=True) as folder:
            for page in pages:
                draft = storage / usage_ledger.FOLDER / f".{secrets.token_hex(8)}.part"
                try:
                    with draft.open("xb") as file:
                        file.write(usage_ledger.encode(page))
                        file.flush()
                        os.fsync(file.fileno())
                    draft.rename(usage_ledger.file_of(storage, page.day))
                finally:
                    draft.unlink(missing_ok=True)
                os.fsync(folder)
    finally:
        _writing.release()
