"""Reads a stopping pod's log to its end, so that the kept copy holds what it printed after SIGTERM.

This runs beside the steps, which do not wait out a grace period. If it fails, the earlier copy stays.
"""

import asyncio
import contextlib
import logging
from collections.abc import Sequence

from paddle_controller.jobs import keeping
from paddle_controller.jobs.keeping import Shelf
from paddle_controller.jobs.pods import Pod
from paddle_core.kube.api import Api, ApiError, UnreachableError
from paddle_core.kube.mirrors import Key

logger = logging.getLogger(__name__)

# The grace period, and time for the node to say so.
_SECONDS = 45
# The longest that a step waits for the streams to open, or for the last copies to be written.
_WAIT_SECONDS = 3


class Followers:
    def __init__(self, api: Api) -> None:
        self._api = api
        # By job, then by the pod's UID. A finished task stays while its pod does, so none is followed twice.
        self._tasks: dict[Key, dict[str, asyncio.Task[None]]] = {}

    async def follow(self, key: Key, shelf: Shelf, pods: Sequence[Pod]) -> None:
        """Returns once the streams are open: the log of a pod that stops at once goes with it."""
        opened = []
        for pod in pods:
            if pod.uid not in (tasks := self._tasks.setdefault(key, {})):
                opened.append(event := asyncio.Event())
                tasks[pod.uid] = asyncio.create_task(self._read(shelf, pod, event))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                for event in opened:
                    await event.wait()

    async def finish(self, key: Key, present: Sequence[Pod]) -> None:
        """Lets the copies of the pods that have gone be written, before the status says that they have."""
        tasks, uids = self._tasks.get(key, {}), {pod.uid for pod in present}
        if gone := [uid for uid in tasks if uid not in uids]:
            await asyncio.wait([tasks[uid] for uid in gone], timeout=_WAIT_SECONDS)
            for uid in gone:
                tasks.pop(uid).cancel()
        if not tasks:
            self._tasks.pop(key, None)

    async def close(self) -> None:
        """A controller that no longer leads writes no more logs."""
        tasks = [task for by_pod in self._tasks.values() for task in by_pod.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _read(self, shelf: Shelf, pod: Pod, opened: asyncio.Event) -> None:
        try:
            async with asyncio.timeout(_SECONDS):
                text = await keeping.tail(self._api, shelf, pod, opened)
            if text:
                await keeping.write(shelf, pod, text)
        except (ApiError, UnreachableError, OSError) as error:
            logger.info("the last lines of %s/%s were not kept: %r", shelf.namespace, pod.name, error)
        finally:
            opened.set()
