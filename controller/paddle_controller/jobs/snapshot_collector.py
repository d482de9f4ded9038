"""Garbage collection of snapshots. A job needs its snapshot for as long as it exists, so it can be rerun."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Set
from pathlib import Path

from paddle_controller.base import disk_calls
from paddle_controller.jobs.job_informer import JobInformer
from paddle_core import names, snapshots
from paddle_core.kube.api import Api, ApiError, UnreachableError
from paddle_core.snapshot_store import SnapshotStore

logger = logging.getLogger(__name__)

_PERIOD_SECONDS = 10
_COLLECT_TIMEOUT_SECONDS = 600


class SnapshotCollector:
    def __init__(
        self, api: Api, jobs: JobInformer, list_tenants: Callable[[], list[str]], storage_dir: Path
    ) -> None:
        self._api = api
        self._jobs = jobs
        self._list_tenants = list_tenants
        self._storage_dir = storage_dir

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_PERIOD_SECONDS)
            needed: defaultdict[str, set[str]] = defaultdict(set)
            for (namespace, _), job in self._jobs.job_watch.objects.items():
                needed[namespace].add(snapshots.snapshot_of(job))
            for namespace in self._list_tenants():
                try:
                    await self._collect(namespace, needed[namespace])
                except (OSError, ApiError, UnreachableError) as error:
                    logger.warning("cannot remove the unused snapshots of %s: %s", namespace, error)

    async def _collect(self, namespace: str, needed_in_cache: Set[str]) -> None:
        store = SnapshotStore(self._storage_dir, namespace)
        if await disk_calls.run(lambda: store.has_garbage(needed_in_cache)):
            # The cache may lag for longer than a lease lasts, so only the API server's own list decides.
            jobs = (await self._api.call("GET", names.jobs_path(namespace)))["items"]
            needed = set(map(snapshots.snapshot_of, jobs))
            await disk_calls.run(lambda: store.collect_garbage(needed), _COLLECT_TIMEOUT_SECONDS)
