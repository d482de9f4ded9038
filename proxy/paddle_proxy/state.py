"""What one replica holds between requests. All of it can be rebuilt from the cluster."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Hashable
from typing import Any

from paddle_core.kube.api import Api
from paddle_proxy.accounts.guests import GuestStore
from paddle_proxy.accounts.passwords import Passwords
from paddle_proxy.accounts.storing import AccountStore
from paddle_proxy.confirming import Confirmer
from paddle_proxy.kube.catalogs import Catalog
from paddle_proxy.kube.sharing import Turn
from paddle_proxy.policy.ceilings import CeilingWatcher
from paddle_proxy.policy.storing import PolicyStore, no_policy
from paddle_proxy.refusals import Refusal
from paddle_proxy.settings import Settings
from paddle_proxy.storage.lanes import Lanes
from paddle_proxy.storage.links import LinkStore
from paddle_proxy.storage.metering import Meter
from paddle_proxy.throttling import SourceThrottle


class State:
    def __init__(self, api: Api, stale_seconds: int = Settings.stale_seconds) -> None:
        self.api = api
        self.accounts = AccountStore(api, self._changed)
        self.guests = GuestStore(api, self._changed)
        self.policy = PolicyStore(api, self._changed)
        self.ceiling = CeilingWatcher(api)
        self.catalog = Catalog(api)
        self.passwords = Passwords()
        # Ten wrong passwords from one address, then one every six seconds.
        self.sign_ins = SourceThrottle(1 / 6, 10)
        # Requests for mail from one address: twenty, then one a minute.
        self.letters = SourceThrottle(1 / 60, 20)
        self.lanes = Lanes()
        self.meter = Meter()
        self.links = LinkStore(api, self._changed)
        # Requests for published links from one address. Each costs a read from the API server.
        self.visits = SourceThrottle(10, 100)
        # The newest upstream call for each read that is under way.
        self.reads: dict[Hashable, Turn[Any]] = {}
        # Each open stream's check of its own right to go on.
        self.watchdogs: set[Callable[[], None]] = set()
        # Held while a change is checked against locking out every admin, and made.
        self.administering = asyncio.Lock()
        # A shutdown's steps: readiness fails; streams with no end of their own end; all else is cut.
        self.draining = False
        self.finishing = False
        self.closing = False
        self._mirrors = (
            self.accounts.mirror,
            self.guests.mirror,
            self.policy.mirror,
            self.ceiling.mirror,
            self.links.mirror,
        )
        self.confirmer = Confirmer(api, self._mirrors, stale_seconds, self._changed)

    @property
    def synced(self) -> bool:
        return all(mirror.synced.is_set() for mirror in self._mirrors)

    def require_ready(self) -> None:
        if not self.synced:
            raise Refusal(
                503, "the proxy has not yet read its accounts and policy from the cluster", retry_after=1
            )
        if self.policy.in_force is None:
            raise no_policy()
        self.confirmer.require_fresh()

    @contextlib.asynccontextmanager
    async def watching(self) -> AsyncIterator[list[asyncio.Task[None]]]:
        """The tasks never end by themselves. If one does, this replica no longer knows the truth."""
        tasks = [asyncio.create_task(part.run()) for part in (*self._mirrors, self.policy, self.confirmer)]
        try:
            yield tasks
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def end_watches(self) -> None:
        self.finishing = True
        self._changed()

    def close_streams(self) -> None:
        self.closing = True
        self._changed()

    def _changed(self) -> None:
        for watchdog in list(self.watchdogs):
            watchdog()
