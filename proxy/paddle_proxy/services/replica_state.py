"""What one replica holds between requests. All of it can be rebuilt from the cluster."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Hashable
from typing import Any

from paddle_core.kube.api import Api
from paddle_proxy.accounts.account_store import AccountStore
from paddle_proxy.accounts.guests import GuestStore
from paddle_proxy.accounts.passwords import Passwords
from paddle_proxy.base.rate_limits import SourceThrottle
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy.case_gate import CaseRunner
from paddle_proxy.policy.policy_store import PolicyStore, no_policy
from paddle_proxy.policy.rbac_ceiling import CeilingWatcher
from paddle_proxy.policy.report_thread import ReportThread
from paddle_proxy.services.api_catalog import Catalog
from paddle_proxy.services.freshness import FreshnessCheck
from paddle_proxy.services.proxy_settings import Settings
from paddle_proxy.services.shared_reads import SharedRead
from paddle_proxy.storage.disk_threads import DiskThreads
from paddle_proxy.storage.link_store import LinkStore
from paddle_proxy.storage.metric_reader import CurveReader
from paddle_proxy.storage.quota_meter import QuotaMeter

# With this resourceVersion, the API server answers from its cache, however old that is.
ANY_VERSION = "0"


class State:
    def __init__(self, api: Api, run_cases: CaseRunner, stale_seconds: int = Settings.stale_seconds) -> None:
        self.api = api
        self.accounts = AccountStore(api, self._changed)
        self.guests = GuestStore(api, self._changed)
        self.policy = PolicyStore(api, self._changed, run_cases)
        self.ceiling = CeilingWatcher(api)
        self.reports = ReportThread()
        self.catalog = Catalog(api)
        self.passwords = Passwords()
        # One address may send ten wrong passwords, and then one every six seconds.
        self.sign_ins = SourceThrottle(1 / 6, 10)
        # One address may ask for twenty mails, and then one a minute.
        self.mail_requests = SourceThrottle(1 / 60, 20)
        self.disks = DiskThreads()
        self.meter = QuotaMeter()
        self.curve_reader = CurveReader()
        self.links = LinkStore(api, self._changed)
        # Each request for a published link costs a read from the API server.
        self.link_downloads = SourceThrottle(10, 100)
        # The newest upstream call for each read that is under way.
        self.reads: dict[Hashable, SharedRead[Any]] = {}
        # The resourceVersion of the last trial of a sweep that this replica wrote.
        self.newest_trial_version = ANY_VERSION
        # Each open stream has a function here that authorizes it again.
        self.stream_checks: set[Callable[[], None]] = set()
        # It is held from the check that a change leaves an admin until the change is stored.
        self.admin_lock = asyncio.Lock()
        # A shutdown sets these in order: readiness fails, then endless streams end, then the rest are cut.
        self.draining = False
        self.finishing = False
        self.closing = False
        self._informers = (
            self.accounts.informer,
            self.guests.informer,
            self.policy.informer,
            self.ceiling.informer,
            self.links.informer,
        )
        self.freshness = FreshnessCheck(api, self._informers, stale_seconds, self._changed)

    @property
    def synced(self) -> bool:
        return all(informer.synced.is_set() for informer in self._informers)

    def require_ready(self) -> None:
        if not self.synced:
            raise Refusal(
                503, "the proxy has not yet read its accounts and policy from the cluster", retry_after=1
            )
        if self.policy.in_force is None:
            raise no_policy()
        self.freshness.require_fresh()

    def why_not_ready(self) -> str:
        try:
            self.require_ready()
        except Refusal as refusal:
            return refusal.message
        return "this replica of the proxy is stopping" if self.draining else ""

    @contextlib.asynccontextmanager
    async def watching(self) -> AsyncIterator[list[asyncio.Task[None]]]:
        """Run the informers. If one of the tasks ends, this replica's copies are no longer kept current."""
        tasks = [asyncio.create_task(part.run()) for part in (*self._informers, self.policy, self.freshness)]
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
        for check in list(self.stream_checks):
            check()
