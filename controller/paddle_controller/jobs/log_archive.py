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

from paddle_controller import disk_calls
from paddle_controller.jobs.pod_state import Pod
from paddle_core import homes, job_logs, log_layout
from paddle_core.kube.api import Api, ApiError, UnreachableError
from paddle_core.kube.informer import Key

POD_BYTES = 10 * 2**20
ATTEMPT_BYTES = 200 * 2**20
SECONDS = 20
_LINES = 200_000
_AT_ONCE = 4
_LEAST_BYTES = 64 * 2**10


@dataclass(frozen=True)
class LogFolder:
    """Where one job's logs go, and among how many pods the room is shared."""

    root: Path
    namespace: str
    folder: str
    pods: int


@dataclass(frozen=True)
class ArchiveResult:
    kept: int
    # Why some log was not kept.
    fault: str


async def write(log_folder: LogFolder, pod: Pod, text: bytes) -> None:
    """ROLE-RANK.log is always the log of the latest pod to have that rank."""

    def work() -> None:
        steps = log_layout.attempt_folder(log_folder.folder, pod.attempt).split("/")
        name, room = log_layout.file_name(pod.member), len(text)
        with homes.folder(log_folder.root / homes.HOMES / log_folder.namespace, steps, create=True) as parent:
            if pod.joined:
                _set_aside(parent, pod)
                room = max(_LEAST_BYTES, ATTEMPT_BYTES - _used(parent, name))
            homes.write(parent, name, text if len(text) <= room else job_logs.TOO_LONG + text[-room:])

    await disk_calls.run(work)


def _set_aside(parent: int, pod: Pod) -> None:
    """Numbers the log of the rank's previous pod. A log is written more than once, so this leaves a mark."""
    present, mark = set(os.listdir(parent)), f".{pod.uid}"
    if mark in present:
        return
    if (latest := log_layout.file_name(pod.member)) in present:
        numbered = (log_layout.file_name(pod.member, number) for number in itertools.count(1))
        free = next(name for name in numbered if name not in present)
        os.rename(latest, free, src_dir_fd=parent, dst_dir_fd=parent)
    homes.write(parent, mark, b"")


def _used(parent: int, but: str) -> int:
    """There is no end to how many trainers may join one attempt."""
    total = 0
    with os.scandir(parent) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                total += entry.stat(follow_symlinks=False).st_size if entry.name != but else 0
    return total


async def archive(api: Api, log_folder: LogFolder, pods: Sequence[Pod]) -> ArchiveResult:
    """`pods` are taken in order, so the one that matters most should come first."""
    waiting, kept, fault = iter(pods), 0, ""

    async def worker() -> None:
        nonlocal kept, fault
        for pod in waiting:
            try:
                text = await tail(api, log_folder, pod)
                # The copy that is made once the pod has stopped replaces this one.
                if text and pod.running:
                    text = text.removesuffix(b"\n") + b"\n" + job_logs.UNFINISHED
                await write(log_folder, pod, text)
                kept += 1
            except (ApiError, UnreachableError) as error:
                fault = f"the log of {pod.member} cannot be read: {error}"
            except OSError as error:
                fault = f"{log_folder.folder} cannot be written: {error.strerror}"

    try:
        async with asyncio.timeout(SECONDS):
            await asyncio.gather(*(worker() for _ in range(_AT_ONCE)))
    except TimeoutError:
        fault = f"copying took more than {SECONDS} s"
    return ArchiveResult(kept, fault)


async def tail(api: Api, log_folder: LogFolder, pod: Pod, following: asyncio.Event | None = None) -> bytes:
    """The end of the log, which is where a failure is. The API's own size limit keeps the start.

    With `following`, which is set once the stream is open, it reads on until the pod has stopped.
    """
    cap = min(POD_BYTES, ATTEMPT_BYTES // max(1, log_folder.pods))
    query = {"tailLines": str(_LINES), **({"follow": "true"} if following else {})}
    path = f"/api/v1/namespaces/{log_folder.namespace}/pods/{pod.name}/log"
    text, cut, late = bytearray(), False, await _late_start(api, path, pod)
    async with api.open("GET", path, query=query, stream=True) as response:
        if response.status != 200:
            raise ApiError(response.status, await response.read())
        if following:
            following.set()
        async for chunk in response.chunks():
            text += chunk
            if len(text) > cap:
                del text[:-cap]
                cut = True
    if (surplus := text.count(b"\n") - _LINES) > 0:
        text = text.split(b"\n", surplus)[-1]
    if cut or surplus >= 0:
        return job_logs.TOO_LONG + text
    return (b"" if text.startswith(job_logs.NO_BEGINNING) else late) + text


async def _late_start(api: Api, path: str, pod: Pod) -> bytes:
    if not pod.started or time.time() - pod.started <= job_logs.LATE_START_SECONDS:
        return b""
    async with api.open("GET", path, query={"timestamps": "true", "limitBytes": "64"}) as response:
        stamp = (await response.read()).partition(b" ")[0]
    try:
        return job_logs.late_start(datetime.fromisoformat(stamp.decode()).timestamp() - pod.started)
    except ValueError:
        return b""


logger = logging.getLogger(__name__)

# The grace period, and time for the node to say so.
_FOLLOW_SECONDS = 45
# The longest that a step waits for the streams to open, or for the last copies to be written.
_WAIT_SECONDS = 3


class LogFollowers:
    def __init__(self, api: Api) -> None:
        self._api = api
        # By job, then by the pod's UID. A finished task stays while its pod does, so none is followed twice.
        self._tasks: dict[Key, dict[str, asyncio.Task[None]]] = {}

    async def follow(self, key: Key, log_folder: LogFolder, pods: Sequence[Pod]) -> None:
        """Returns once the streams are open: the log of a pod that stops at once goes with it."""
        opened = []
        for pod in pods:
            if pod.uid not in (tasks := self._tasks.setdefault(key, {})):
                opened.append(event := asyncio.Event())
                tasks[pod.uid] = asyncio.create_task(self._read(log_folder, pod, event))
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

    async def _read(self, log_folder: LogFolder, pod: Pod, opened: asyncio.Event) -> None:
        try:
            async with asyncio.timeout(_FOLLOW_SECONDS):
                text = await tail(self._api, log_folder, pod, opened)
            if text:
                await write(log_folder, pod, text)
        except (ApiError, UnreachableError, OSError) as error:
            logger.info("the last lines of %s/%s were not kept: %r", log_folder.namespace, pod.name, error)
        finally:
            opened.set()
