"""Copies pods' logs into their owner's home before the pods are deleted.

A first copy is made before a pod is told to stop, within a time limit, so that slow storage cannot hold up
the job. `LogFollowers` then reads the log to its end in the background, and replaces that copy with one that
holds what the pod printed after SIGTERM. If that fails, the first copy stays.
"""

import asyncio
import contextlib
import itertools
import logging
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from paddle_controller.base import disk_calls
from paddle_controller.jobs.pod_state import PodState
from paddle_controller.scheduler.model import JobKey
from paddle_core import homes, job_logs, job_pods, log_layout
from paddle_core.kube.api import Api, ApiError, UnreachableError

logger = logging.getLogger(__name__)

MAX_POD_BYTES = 10 * 2**20
MAX_ATTEMPT_BYTES = 200 * 2**20
_MAX_LINES = 200_000
# A trainer that joins late keeps this much of its log even if the attempt has used up its bytes.
_MIN_POD_BYTES = 64 * 2**10
_PARALLEL_COPIES = 4
_ARCHIVE_SECONDS = 20
# Another job waits for a preempted one, whose first copy therefore gets less time.
_URGENT_ARCHIVE_SECONDS = 5
# A log is followed for this long after the pod's grace period, while its node reports the end.
_FOLLOW_MARGIN_SECONDS = 15
# The longest that a step waits for the streams to open, or for the last copies to be written.
_WAIT_SECONDS = 3
_CONTAINER_QUERY = {"container": job_pods.CONTAINER}


@dataclass(frozen=True)
class LogFolder:
    """Where one job's logs go."""

    storage_dir: Path
    namespace: str
    # Relative to the namespace's home.
    path: str
    # How many pods share MAX_ATTEMPT_BYTES.
    pod_count: int


@dataclass(frozen=True)
class ArchiveResult:
    archived: int
    # Why some log was not archived; empty if all were.
    error: str


async def archive(
    api: Api, folder: LogFolder, pods: Sequence[PodState], *, is_urgent: bool = False
) -> ArchiveResult:
    """Copy the logs in order until time runs out, so the pod that matters most should come first."""
    remaining, archived, error_text = iter(pods), 0, ""
    seconds = _URGENT_ARCHIVE_SECONDS if is_urgent else _ARCHIVE_SECONDS

    async def copy_logs() -> None:
        nonlocal archived, error_text
        for pod in remaining:
            try:
                text = await read_tail(api, folder, pod)
                # The copy that is made once the pod has stopped replaces this one.
                if text and pod.running:
                    text = text.removesuffix(b"\n") + b"\n" + job_logs.UNFINISHED
                await write_log(folder, pod, text)
                archived += 1
            except (ApiError, UnreachableError) as error:
                error_text = f"the log of {pod.member} cannot be read: {error}"
            except OSError as error:
                error_text = f"{folder.path} cannot be written: {error.strerror}"

    try:
        async with asyncio.timeout(seconds):
            await asyncio.gather(*(copy_logs() for _ in range(_PARALLEL_COPIES)))
    except TimeoutError:
        error_text = f"copying took more than {seconds} s"
    return ArchiveResult(archived, error_text)


async def read_tail(api: Api, folder: LogFolder, pod: PodState, opened: asyncio.Event | None = None) -> bytes:
    """Read the end of a log, which is where a failure shows. The API's own size limit would keep the start.

    With `opened`, follow the log until the pod has stopped, and set that event once the stream is open.
    """
    max_bytes = min(MAX_POD_BYTES, MAX_ATTEMPT_BYTES // max(1, folder.pod_count))
    query = _CONTAINER_QUERY | {"tailLines": str(_MAX_LINES)} | ({"follow": "true"} if opened else {})
    path = f"/api/v1/namespaces/{folder.namespace}/pods/{pod.name}/log"
    text, is_truncated, warning = bytearray(), False, await _read_rotation_warning(api, path, pod)
    async with api.open("GET", path, query=query, stream=True) as response:
        if response.status != 200:
            raise ApiError(response.status, await response.read())
        if opened:
            opened.set()
        async for chunk in response.chunks():
            text += chunk
            if len(text) > max_bytes:
                del text[:-max_bytes]
                is_truncated = True
    if (surplus_lines := text.count(b"\n") - _MAX_LINES) > 0:
        text = text.split(b"\n", surplus_lines)[-1]
    if is_truncated or surplus_lines >= 0:
        return job_logs.TOO_LONG + text
    return (b"" if text.startswith(job_logs.NO_BEGINNING) else warning) + text


async def _read_rotation_warning(api: Api, path: str, pod: PodState) -> bytes:
    """Return a warning if the log's first line is so late that the node may have rotated the log."""
    if not pod.start_time or time.time() - pod.start_time <= job_logs.LATE_START_SECONDS:
        return b""
    query = _CONTAINER_QUERY | {"timestamps": "true", "limitBytes": "64"}
    async with api.open("GET", path, query=query) as response:
        first_timestamp = (await response.read()).partition(b" ")[0]
    try:
        return job_logs.late_start(
            datetime.fromisoformat(first_timestamp.decode()).timestamp() - pod.start_time
        )
    except ValueError:
        return b""


async def write_log(folder: LogFolder, pod: PodState, text: bytes) -> None:
    """Write ROLE-RANK.log, which is always the log of the latest pod to have that rank."""

    def write() -> None:
        home = folder.storage_dir / homes.HOMES / folder.namespace
        steps = log_layout.attempt_folder(folder.path, pod.attempt).split("/")
        name, max_bytes = log_layout.file_name(pod.member), len(text)
        with homes.folder(home, steps, create=True) as parent:
            if pod.joined:
                _number_previous_log(parent, pod)
                # Any number of trainers may join one attempt, so each gets only what is left.
                max_bytes = max(_MIN_POD_BYTES, MAX_ATTEMPT_BYTES - _folder_size(parent, excluding=name))
            homes.write(
                parent, name, text if len(text) <= max_bytes else job_logs.TOO_LONG + text[-max_bytes:]
            )

    await disk_calls.run(write)


def _number_previous_log(parent: int, pod: PodState) -> None:
    """Rename the log of the rank's previous pod to ROLE-RANK.N.log.

    A pod's log is written more than once, so a marker file records that this has been done for the pod.
    """
    existing, marker = set(os.listdir(parent)), f".{pod.uid}"
    if marker in existing:
        return
    if (latest := log_layout.file_name(pod.member)) in existing:
        numbered = (log_layout.file_name(pod.member, number) for number in itertools.count(1))
        unused = next(name for name in numbered if name not in existing)
        os.rename(latest, unused, src_dir_fd=parent, dst_dir_fd=parent)
    homes.write(parent, marker, b"")


def _folder_size(parent: int, excluding: str) -> int:
    total = 0
    with os.scandir(parent) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                total += entry.stat(follow_symlinks=False).st_size if entry.name != excluding else 0
    return total


class LogFollowers:
    """Reads the logs of terminating pods to their ends, in the background."""

    def __init__(self, api: Api) -> None:
        self._api = api
        # The tasks by job, then by pod UID. A finished task stays while its pod does, so that no pod is
        # followed twice.
        self._tasks: dict[JobKey, dict[str, asyncio.Task[None]]] = {}

    async def follow(self, key: JobKey, folder: LogFolder, pods: Sequence[PodState]) -> None:
        """Start following, and wait for the streams to open, since a pod's log is deleted with the pod."""
        streams_opened = []
        for pod in pods:
            if pod.uid not in (tasks := self._tasks.setdefault(key, {})):
                streams_opened.append(opened := asyncio.Event())
                tasks[pod.uid] = asyncio.create_task(self._copy_to_end(folder, pod, opened))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                for opened in streams_opened:
                    await opened.wait()

    async def finish(self, key: JobKey, present: Sequence[PodState]) -> None:
        """Wait for the last copies of the pods that are gone, before the status says that they are."""
        tasks, present_uids = self._tasks.get(key, {}), {pod.uid for pod in present}
        if gone := [uid for uid in tasks if uid not in present_uids]:
            await asyncio.wait([tasks[uid] for uid in gone], timeout=_WAIT_SECONDS)
            for uid in gone:
                tasks.pop(uid).cancel()
        if not tasks:
            self._tasks.pop(key, None)

    async def close(self) -> None:
        """Stop following, because a controller that has lost the lease must write no more logs."""
        tasks = [task for by_pod in self._tasks.values() for task in by_pod.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _copy_to_end(self, folder: LogFolder, pod: PodState, opened: asyncio.Event) -> None:
        try:
            async with asyncio.timeout(pod.grace_seconds + _FOLLOW_MARGIN_SECONDS):
                text = await read_tail(self._api, folder, pod, opened)
            if text:
                await write_log(folder, pod, text)
        except (ApiError, UnreachableError, OSError) as error:
            logger.info("the last lines of %s/%s were not kept: %r", folder.namespace, pod.name, error)
        finally:
            opened.set()
