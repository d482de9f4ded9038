"""Leader election on a Lease, so that only one controller acts.

The election in `kubernetes` needs its own client, which would not follow credentials as they rotate.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Any

from paddle_core.kube.api import Api, ApiError, Object, UnreachableError

logger = logging.getLogger(__name__)

_LEASES = "/apis/coordination.k8s.io/v1/namespaces/paddle-controller/leases"
_NAME = "paddle-controller"
# client-go's figures. The leader gives up 5 s before another may take over.
_LEASE_SECONDS = 15
_RENEW_SECONDS = 10
_PAUSE_SECONDS = 2
# Well above one try for the lease and its pause, whatever the API server does.
_STUCK_SECONDS = 30


class Election:
    def __init__(self, api: Api, identity: str) -> None:
        self._api = api
        self._identity = identity
        self._lease: Object | None = None
        # Measured on our own clock, which need not agree with the holder's.
        self._unchanged_since = 0.0
        self._read_at: float | None = None
        self._tried_at = time.monotonic()

    def why_not_live(self) -> str:
        """A leader and a standby both keep trying for the lease. One that does not can only be restarted."""
        if time.monotonic() - self._tried_at > _STUCK_SECONDS:
            return "the controller neither leads nor stands by: its work has not stopped"
        return ""

    def why_not_ready(self) -> str:
        """A standby that can see the lease is ready, or a rolling update would wait for it for ever."""
        if self._read_at is None or time.monotonic() - self._read_at > _LEASE_SECONDS:
            return "the controller cannot read its lease from the Kubernetes API server"
        return ""

    async def lead(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Runs `work` whenever this process holds the lease, and cancels it when that is in doubt."""
        try:
            while True:
                logger.info("waiting for the lease")
                while not (deadline := await self._claim(_RENEW_SECONDS)):
                    await asyncio.sleep(_PAUSE_SECONDS)
                logger.info("leading as %s", self._identity)
                async with asyncio.TaskGroup() as tasks:
                    task = tasks.create_task(work())
                    await self._hold(deadline)
                    task.cancel()
                logger.warning("lost the lease")
        finally:
            await self._resign()

    async def _hold(self, deadline: float) -> None:
        while deadline - time.monotonic() > _PAUSE_SECONDS:
            await asyncio.sleep(_PAUSE_SECONDS)
            deadline = await self._claim(deadline - time.monotonic()) or deadline
            if self._holder() != self._identity:
                return

    def _holder(self) -> str:
        return str((self._lease or {}).get("spec", {}).get("holderIdentity") or "")

    async def _claim(self, seconds: float) -> float:
        """Until when this process may act, or 0 if it could not take or renew the lease in `seconds`."""
        began = self._tried_at = time.monotonic()
        try:
            async with asyncio.timeout(seconds):
                lease = await self._api.find(f"{_LEASES}/{_NAME}")
                self._read_at = time.monotonic()
                if lease != self._lease:
                    self._lease, self._unchanged_since = lease, time.monotonic()
                taken = self._holder() not in ("", self._identity)
                if taken and began - self._unchanged_since < _LEASE_SECONDS:
                    return 0
                await self._write(self._identity)
        except (ApiError, UnreachableError, TimeoutError) as error:
            logger.warning("cannot claim the lease: %s", str(error) or "no answer came in time")
            return 0
        return began + _RENEW_SECONDS

    async def _write(self, holder: str) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": holder, "leaseDurationSeconds": _LEASE_SECONDS, "renewTime": now}
        if self._lease:
            self._lease = await self._api.call("PUT", f"{_LEASES}/{_NAME}", self._lease | {"spec": spec})
        else:
            self._lease = await self._api.call("POST", _LEASES, {"metadata": {"name": _NAME}, "spec": spec})

    async def _resign(self) -> None:
        """Lets another take over at once, as in an upgrade."""
        if self._holder() == self._identity:
            with contextlib.suppress(ApiError, UnreachableError, TimeoutError):
                async with asyncio.timeout(_PAUSE_SECONDS):
                    await self._write("")
