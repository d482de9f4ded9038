"""Measures what each namespace holds, and keeps its recent use on the shared volume for the next leader."""

import asyncio
import contextlib
import functools
import json
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from paddle_controller.base import disk_calls
from paddle_controller.base.settings import Settings
from paddle_controller.informers.node_informer import NodeInformer
from paddle_controller.jobs.job_informer import JobInformer
from paddle_controller.scheduler import recent_use
from paddle_controller.scheduler.model import Resources
from paddle_core import homes
from paddle_core.stored_formats import NewerFormatError

logger = logging.getLogger(__name__)

FOLDER = "cluster"
FILE = "recent-use.json"

_FORMAT = 1
_MIN_PAUSE_SECONDS = 1
# The pause after a measurement is this many times its length, so a large cluster is measured less often.
_PAUSE_RATIO = 20
_WRITE_SECONDS = 10
# A new leader waits this long for the stored figures, and then schedules without them until they come.
_FIRST_READ_SECONDS = 2
# The scheduler plans again when a namespace's recent use has moved by this part of the cluster.
_NOTABLE_CHANGE = 0.005


@dataclass(frozen=True)
class Record:
    time: float
    # The averages by the account's id, so that a new account does not inherit one with its name.
    accounts: Mapping[str, float]


class UseTracker:
    def __init__(
        self,
        jobs: JobInformer,
        nodes: NodeInformer,
        account_ids: Callable[[], Mapping[str, str]],
        settings: Settings,
    ) -> None:
        # These are called when recent use has changed enough to matter.
        self.listeners: list[Callable[[], None]] = []
        # What each namespace's pods held on nodes at the last measurement, and what the nodes offered.
        self.held: dict[str, Resources] = {}
        self.total = Resources()
        self._jobs = jobs
        self._nodes = nodes
        self._account_ids = account_ids
        self._storage = settings.storage_dir
        self._advance = functools.partial(recent_use.advance, half_life_seconds=settings.half_life_seconds)
        self._record = Record(0, {})
        self._announced: Mapping[str, float] = {}
        # The dominant shares by account: those of the last measurement, and those of the first with its time.
        self._shares: dict[str, float] = {}
        self._first = Record(0, {})
        self._is_restored = False
        self._written: Mapping[str, float] = {}

    def recent(self) -> dict[str, float]:
        """The decaying average of each tenant's dominant share."""
        averages = self._record.accounts
        return {namespace: averages.get(account, 0.0) for namespace, account in self._account_ids().items()}

    async def start(self) -> None:
        """Take over the last leader's figures before the first cycle. `run` tries again if this fails."""
        self.measure(time.time())
        with contextlib.suppress(OSError, NewerFormatError):
            await self._restore(_FIRST_READ_SECONDS)

    async def run(self) -> None:
        # The two are apart so that measuring goes on while the storage hangs.
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_measuring())
            tasks.create_task(self._keep_writing())

    def measure(self, now: float) -> None:
        """Count the time since the last measurement, and look at the pods again."""
        self._record = Record(
            now, self._advance(self._record.accounts, self._shares, now - self._record.time)
        )
        sizes: defaultdict[str, list[Resources]] = defaultdict(list)
        for (namespace, _), pods in self._jobs.pods.items():
            sizes[namespace] += (pod.requests for pod in pods.values() if pod.node and not pod.ended)
        self.held = {namespace: _add_up(own) for namespace, own in sizes.items() if own}
        self.total = _add_up(node.capacity for node in self._nodes.nodes())
        self._shares = {
            account: recent_use.dominant_share(self.held[namespace], self.total)
            for namespace, account in self._account_ids().items()
            if namespace in self.held
        }
        if not self._first.time:
            self._first = Record(now, self._shares)
        current, announced = self._record.accounts, self._announced
        if any(abs(current[account] - announced.get(account, 0)) >= _NOTABLE_CHANGE for account in current):
            self._announced = current
            for listener in self.listeners:
                listener()

    async def save(self) -> None:
        """Store the figures, but never over those of an earlier leader that have not been read."""
        if not self._is_restored:
            await self._restore()
        if (record := self._record).accounts != self._written:
            await disk_calls.run(functools.partial(_store, self._storage, record))
            self._written = record.accounts

    async def _restore(self, timeout_seconds: float | None = None) -> None:
        if stored := await disk_calls.run(functools.partial(_load, self._storage), timeout_seconds):
            first, own = self._first, self._record
            # No pod is made while no controller runs, so those that this leader found were there all along.
            inherited = self._advance(stored.accounts, first.accounts, first.time - stored.time)
            # The average is linear, so what this leader has measured meanwhile can be added.
            merged = self._advance(inherited, {}, own.time - first.time)
            for account, average in own.accounts.items():
                merged[account] = merged.get(account, 0) + average
            self._record, self._written = Record(own.time, merged), stored.accounts
        self._is_restored = True

    async def _keep_measuring(self) -> None:
        while True:
            began = time.process_time()
            self.measure(time.time())
            await asyncio.sleep(max(_MIN_PAUSE_SECONDS, (time.process_time() - began) * _PAUSE_RATIO))

    async def _keep_writing(self) -> None:
        last_error = ""
        while True:
            try:
                await self.save()
                last_error = ""
            except (OSError, NewerFormatError) as error:
                if last_error != (last_error := getattr(error, "strerror", None) or str(error)):
                    logger.error("recent use is kept in memory only: %s/%s: %s", FOLDER, FILE, last_error)
            await asyncio.sleep(_WRITE_SECONDS)


def _add_up(sizes: Iterable[Resources]) -> Resources:
    total = Resources()
    for size, count in Counter(sizes).items():
        total = total.plus(size, count)
    return total


def _load(storage: Path) -> Record | None:
    try:
        fields = json.loads((storage / FOLDER / FILE).read_bytes())
        if fields["format"] > _FORMAT:
            raise NewerFormatError("a later release wrote it")
        accounts = {account: float(average) for account, average in fields["accounts"].items()}
        if not all(0 <= average <= 1 for average in accounts.values()):
            raise ValueError
        return Record(int(fields["time"]), accounts)
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        logger.error("%s/%s is damaged, so every namespace's recent use starts from 0", FOLDER, FILE)
        return None


def _store(storage: Path, record: Record) -> None:
    # Rounding errors must not take an average above 1, which would read as damage.
    accounts = {account: min(1.0, average) for account, average in record.accounts.items()}
    fields = {"format": _FORMAT, "time": round(record.time), "accounts": accounts}
    with homes.folder(storage, (FOLDER,), create=True) as folder:
        homes.write(folder, FILE, json.dumps(fields).encode())
