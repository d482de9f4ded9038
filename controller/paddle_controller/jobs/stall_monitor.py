"""Finds the attempts that have been silent for their job's stall limit.

Each pod times its own silence, in stall.sh, so no two clocks are compared. Whatever is in doubt counts as
activity: a pod that has not begun, a sample that cannot be read, and one that is not being renewed.
"""

import asyncio
import contextlib
import logging
from asyncio import sleep
from collections.abc import Callable
from pathlib import Path

from paddle_controller.base import disk_calls
from paddle_controller.jobs.observed import ObservedJob
from paddle_controller.scheduler.model import JobKey
from paddle_core import homes, pod_samples, sample_files
from paddle_core.job_spec import JobSpec

logger = logging.getLogger(__name__)

_MIN_POLL_SECONDS = 1
_DOUBT_POLL_SECONDS = 5


class StallMonitor:
    """Keeps a task for each running attempt that has a limit, so that slow storage holds up no reconcile."""

    def __init__(self, storage_dir: Path, notify: Callable[[JobKey], None]) -> None:
        self._storage_dir = storage_dir
        self._notify = notify
        self._watches: dict[JobKey, tuple[object, asyncio.Task[None]]] = {}

    def has_stalled(self, key: JobKey, observed: ObservedJob) -> bool:
        """The wait starts again when a pod joins, or ends: that one may have just printed."""
        spec, attempt = observed.spec, observed.status.current
        is_running = attempt and attempt.start_time and not (attempt.ending or attempt.joining)
        if not (spec and spec.stall_seconds and is_running):
            self.forget(key)
            return False
        pods = {str(member): pod.uid for member, pod in observed.member_pods.items() if not pod.exit}
        subject = (pods, spec.stall_seconds)
        if key not in self._watches or self._watches[key][0] != subject:
            self.forget(key)
            task = asyncio.create_task(self._wait_for_stall(spec, observed.status.attempt, list(pods)))
            task.add_done_callback(lambda _: self._notify(key))
            self._watches[key] = subject, task
        task = self._watches[key][1]
        return task.done() and not task.exception()

    def forget(self, key: JobKey) -> None:
        if watch := self._watches.pop(key, None):
            watch[1].cancel()

    def close(self) -> None:
        for key in list(self._watches):
            self.forget(key)

    async def _wait_for_stall(self, spec: JobSpec, attempt: int, workers: list[str]) -> None:
        """Return once every worker has reported, in two different samples, that it is past the limit."""
        folder, limit = pod_samples.folder(spec.name, spec.uid), spec.stall_seconds
        pause: float = limit
        first: list[float] = []
        while True:
            await sleep(max(pause, _MIN_POLL_SECONDS))
            silences = await self._read_silences(spec.namespace, folder, attempt, workers)
            pause = limit - min(silences) if silences else min(limit, _DOUBT_POLL_SECONDS)
            if pause > 0:
                first = []
            elif not first:
                first = silences
            elif all(later != earlier for later, earlier in zip(silences, first, strict=True)):
                break
        # Without the marker the pods print no stacks, but the attempt still ends.
        with contextlib.suppress(OSError):
            await disk_calls.run(lambda: self._write_marker(spec.namespace, folder, attempt))

    async def _read_silences(
        self, namespace: str, folder: str, attempt: int, workers: list[str]
    ) -> list[float]:
        """Each worker's silence in seconds; empty unless all have reported one."""
        try:
            samples = await disk_calls.run(
                lambda: sample_files.read_all(self._storage_dir, namespace, folder)
            )
        except OSError as error:
            logger.info("cannot read %s in the home of %s: %s", folder, namespace, error.strerror)
            return []
        found = (samples[worker][0] for worker in workers if worker in samples)
        silences = [one.silence / 100 for one in found if one.attempt == attempt and one.silence is not None]
        return silences if len(silences) == len(workers) else []

    def _write_marker(self, namespace: str, folder: str, attempt: int) -> None:
        with homes.folder(self._storage_dir, (homes.HOMES, namespace, *folder.split("/"))) as parent:
            homes.write(parent, pod_samples.stall_marker(attempt), b"")
