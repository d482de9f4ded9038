"""Leader election on a Lease, so that only one controller acts.

The `kubernetes` package has an election, but it needs its own client, which would not follow credentials as
they rotate.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine, Mapping
from datetime import UTC, datetime
from typing import Any

from paddle_core.kube.api import Api, ApiError, Object, UnreachableError

logger = logging.getLogger(__name__)

_LEASES = "/apis/coordination.k8s.io/v1/namespaces/paddle-controller/leases"
_NAME = "paddle-controller"
# These are client-go's figures. The leader gives up 5 s before another may take over.
_LEASE_SECONDS = 15
_RENEW_DEADLINE_SECONDS = 10
_RETRY_SECONDS = 2
# This is well above the time that one try for the lease and its pause can take.
_STUCK_SECONDS = 30


class LeaderElection:
    def __init__(self, api: Api, identity: str, annotations: Mapping[str, str] | None = None) -> None:
        """`annotations` are put on the Lease whenever this process writes it."""
        self._api = api
        self._identity = identity
        self._annotations = dict(annotations or {})
        self._lease: Object | None = None
        # When the lease last changed, by our own clock, which need not agree with the holder's.
        self._unchanged_since = 0.0
        self._read_at: float | None = None
        self._tried_at = time.monotonic()

    def why_not_live(self) -> str:
        """The liveness probe. Leaders and standbys keep trying for the lease, so one that stops is stuck."""
        if time.monotonic() - self._tried_at > _STUCK_SECONDS:
            return "the controller has lost the lease, but its work has not stopped"
        return ""

    def why_not_ready(self) -> str:
        """The readiness probe. A standby counts as ready, or a rolling update would wait for it for ever."""
        if self._read_at is None or time.monotonic() - self._read_at > _LEASE_SECONDS:
            return "the controller cannot read its lease from the Kubernetes API server"
        return ""

    async def lead(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run `work` whenever this process holds the lease, and cancel it when that is in doubt."""
        try:
            while True:
                logger.info("waiting for the lease")
                while not (deadline := await self._acquire_or_renew(_RENEW_DEADLINE_SECONDS)):
                    await asyncio.sleep(_RETRY_SECONDS)
                logger.info("leading as %s", self._identity)
                async with asyncio.TaskGroup() as tasks:
                    task = tasks.create_task(work())
                    await self._keep_renewing(deadline)
                    task.cancel()
                logger.warning("lost the lease")
        finally:
            await self._release()

    async def _keep_renewing(self, deadline: float) -> None:
        while deadline - time.monotonic() > _RETRY_SECONDS:
            await asyncio.sleep(_RETRY_SECONDS)
            deadline = await self._acquire_or_renew(deadline - time.monotonic()) or deadline
            if self._holder() != self._identity:
                return

    def _holder(self) -> str:
        return str((self._lease or {}).get("spec", {}).get("holderIdentity") or "")

    async def _acquire_or_renew(self, seconds: float) -> float:
        """Take or renew the lease within `seconds`. Return until when this process may act, or 0."""
        began = self._tried_at = time.monotonic()
        try:
            async with asyncio.timeout(seconds):
                lease = await self._api.find(f"{_LEASES}/{_NAME}")
                self._read_at = time.monotonic()
                if lease != self._lease:
                    self._lease, self._unchanged_since = lease, time.monotonic()
                is_taken = self._holder() not in ("", self._identity)
                if is_taken and began - self._unchanged_since < _LEASE_SECONDS:
                    return 0
                await self._write(self._identity)
        except (ApiError, UnreachableError, TimeoutError) as error:
            logger.warning("cannot claim the lease: %s", str(error) or "no answer came in time")
            return 0
        return began + _RENEW_DEADLINE_SECONDS

    async def _write(self, holder: str) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": holder, "leaseDurationSeconds": _LEASE_SECONDS, "renewTime": now}
        metadata: Object = {**(self._lease or {}).get("metadata", {}), "name": _NAME}
        metadata["annotations"] = metadata.get("annotations", {}) | self._annotations
        method, path = ("PUT", f"{_LEASES}/{_NAME}") if self._lease else ("POST", _LEASES)
        self._lease = await self._api.call(method, path, {"metadata": metadata, "spec": spec})

    async def _release(self) -> None:
        """Give up the lease, so that another controller can take over at once, as in an upgrade."""
        if self._holder() == self._identity:
            with contextlib.suppress(ApiError, UnreachableError, TimeoutError):
                async with asyncio.timeout(_RETRY_SECONDS):
                    await self._write("")
