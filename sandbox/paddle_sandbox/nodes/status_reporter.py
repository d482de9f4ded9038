"""Telling the API server about a pod. The pod never waits for that, and an outage loses nothing."""

import asyncio
import logging
from collections.abc import Callable

from paddle_core.kube.api import JSON, Api, ApiError, Object, UnreachableError
from paddle_sandbox.nodes import pod_status
from paddle_sandbox.nodes.pod_status import Status

logger = logging.getLogger(__name__)

STRATEGIC_PATCH = "application/strategic-merge-patch+json"
_RETRY_SECONDS = 1
# The pod is gone, or another has its name, or the request could never succeed.
_FINAL = (404, 409, 422)


class Reporter:
    def __init__(self, api: Api, pod: Callable[[], Object]) -> None:
        self._api = api
        self._pod = pod
        self._queue: asyncio.Queue[Status] = asyncio.Queue()

    def offer(self, status: Status) -> None:
        self._queue.put_nowait(status)

    async def run(self) -> None:
        """Returns when the pod's end has been written."""
        written = None
        while not (written and written.exit):
            if (status := await self._queue.get()) != written:
                await self._send("PATCH", "/status", pod_status.render(self._pod(), status), STRATEGIC_PATCH)
                written = status

    async def release(self) -> None:
        """The last step of a graceful deletion."""
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self._pod()["metadata"]["uid"]}}
        await self._send("DELETE", "", options, JSON)

    async def _send(self, method: str, suffix: str, body: Object, content_type: str) -> None:
        metadata = self._pod()["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}{suffix}"
        while True:
            try:
                await self._api.call(method, path, body, content_type=content_type)
                return
            except (ApiError, UnreachableError) as error:
                code = error.code if isinstance(error, ApiError) else None
                if code != 404:
                    logger.warning("%s %s: %s", method, path, error)
                if code in _FINAL:
                    return
            await asyncio.sleep(_RETRY_SECONDS)
