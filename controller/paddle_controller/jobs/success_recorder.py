"""Remembers which names have succeeded, on the shared volume, for the proxy and for the next leader."""

import asyncio
import functools
import logging
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from paddle_controller.base import disk_calls
from paddle_core import success_records
from paddle_core.stored_formats import NewerFormatError

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 2


class SuccessRecorder:
    def __init__(self, storage: Path, account_id: Callable[[str], str]) -> None:
        # Each listener is called with a namespace whose stored record has been read.
        self.listeners: list[Callable[[str], None]] = []
        self._storage = storage
        self._account_id = account_id
        # These two are keyed by the account's id. A change to 0 forgets the name.
        self._stored: dict[str, dict[str, int]] = {}
        self._changes: defaultdict[str, dict[str, int]] = defaultdict(dict)
        # The namespace of each account whose record must be read or written.
        self._due: dict[str, str] = {}
        self._wakeup = asyncio.Event()

    def has_succeeded(self, namespace: str, name: str) -> bool | None:
        """Return None while the record is yet to be read."""
        if not (account := self._account_id(namespace)):
            return False
        if name in self._changes[account]:
            return bool(self._changes[account][name])
        if account in self._stored:
            return name in self._stored[account]
        self._schedule(account, namespace)
        return None

    def record(self, namespace: str, name: str, succeeded_at: int) -> None:
        """Note when the name succeeded. With 0, forget an earlier success of that name."""
        if account := self._account_id(namespace):
            self._changes[account][name] = succeeded_at
            self._schedule(account, namespace)

    async def run(self) -> None:
        last_error = ""
        while True:
            await self._wakeup.wait()
            self._wakeup.clear()
            if error := await self.flush():
                if error != last_error:
                    logger.error("cannot keep the record of the jobs that succeeded: %s", error)
                await asyncio.sleep(_RETRY_SECONDS)
            last_error = error

    async def flush(self) -> str:
        """Read and write all that is due. Return the last error, if some of it must be tried again."""
        error_text, due, self._due = "", self._due, {}
        for account, namespace in due.items():
            try:
                await self._read(account, namespace)
                await self._write(account)
            except (OSError, NewerFormatError) as error:
                error_text = getattr(error, "strerror", None) or str(error)
                self._schedule(account, namespace)
        return error_text

    def _schedule(self, account: str, namespace: str) -> None:
        self._due[account] = namespace
        self._wakeup.set()

    async def _read(self, account: str, namespace: str) -> None:
        if account in self._stored:
            return
        try:
            times = await disk_calls.run(functools.partial(success_records.load, self._storage, account))
        except ValueError:
            logger.error("the record of the jobs that succeeded in %s is damaged, and starts anew", namespace)
            times = {}
        self._stored[account] = times
        for listener in self.listeners:
            listener(namespace)

    async def _write(self, account: str) -> None:
        stored, changes = self._stored[account], dict(self._changes[account])
        if any(stored.get(name, 0) != time for name, time in changes.items()):
            times = success_records.keep_latest({name: t for name, t in (stored | changes).items() if t})
            await disk_calls.run(functools.partial(success_records.store, self._storage, account, times))
            self._stored[account] = times
        self._changes[account] = dict(self._changes[account].items() - changes.items())
