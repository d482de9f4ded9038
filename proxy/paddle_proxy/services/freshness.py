"""Finds out whether the API server answers, and whether this replica's copies can still be believed.

A quiet watch looks like a dead one. So each watch is short, and only its orderly end confirms the copies.
An API server that has lost etcd still ends its watches in order, so a read from etcd must succeed as well.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

from paddle_core import revisions
from paddle_core.kube.api import Api, UnreachableError
from paddle_core.kube.informer import Informer
from paddle_proxy.base import metrics
from paddle_proxy.base.refusals import Refusal

logger = logging.getLogger(__name__)

_PROBE_EVERY_SECONDS = 1
_PROBE_SECONDS = 5
# No object has this name, which makes it the cheapest read that must reach etcd.
_PROBE_PATH = f"{revisions.PATH}/paddle-probe"


class FreshnessCheck:
    def __init__(
        self, api: Api, informers: Sequence[Informer], stale_seconds: int, on_stale: Callable[[], None]
    ) -> None:
        self._api = api
        self._informers = informers
        self._stale_seconds = stale_seconds
        self._on_stale = on_stale
        self._started = self._probed = time.monotonic()
        self._good_until = 0.0
        for informer in informers:
            # This leaves time to notice a dead watch and list again, with no pause in service.
            informer.watch_seconds = min(max(stale_seconds // 6, 1), 5)
        metrics.UNCONFIRMED.set_function(lambda: time.monotonic() - self._confirmed())

    def require_fresh(self) -> None:
        if self._is_stale():
            raise Refusal(
                503,
                "the Kubernetes API server cannot be reached, or has not confirmed the policy and accounts"
                f" for {self._stale_seconds} s, so this replica serves nothing; try again shortly",
                retry_after=1,
            )

    async def run(self) -> None:
        """Probes overlap, so that one dead connection is not taken for a dead server."""
        stale = False
        async with asyncio.TaskGroup() as probes:
            while True:
                probes.create_task(self._probe())
                left = self._good_until - time.monotonic()
                await asyncio.sleep(min(left, _PROBE_EVERY_SECONDS) if left > 0 else _PROBE_EVERY_SECONDS)
                was_stale, stale = stale, self._is_stale()
                if stale:
                    self._on_stale()
                if stale and not was_stale:
                    logger.error("not serving: the policy and accounts cannot be confirmed")
                elif was_stale and not stale:
                    logger.info("serving again: the policy and accounts are confirmed")

    def _confirmed(self) -> float:
        return max(self._started, min(self._probed, *(informer.confirmed for informer in self._informers)))

    def _is_stale(self) -> bool:
        """Go by the clock and not by a flag, so that a process that was frozen refuses at once."""
        if (now := time.monotonic()) < self._good_until:
            return False
        self._good_until = self._confirmed() + self._stale_seconds
        return now >= self._good_until

    async def _probe(self) -> None:
        began = time.monotonic()
        try:
            async with (
                asyncio.timeout(_PROBE_SECONDS),
                self._api.open("GET", _PROBE_PATH, probe=True) as reply,
            ):
                await reply.read()
            answered = reply.status in (200, 404)
        except (UnreachableError, TimeoutError):
            answered = False
        if answered:
            self._probed = max(self._probed, began)
        elif self._probed > began:
            return
        metrics.UPSTREAM.set(answered)
        # A server that fails quickly needs no help: each request gets its own answer.
        hung = not answered and time.monotonic() - began > _PROBE_SECONDS - 1
        if hung and not self._api.hung:
            logger.error("the API server has not answered for %d s", _PROBE_SECONDS)
        self._api.set_hung(hung)
