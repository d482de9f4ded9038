"""Copies pods' logs into their owner's home. It gives up sooner than hold a job's resources."""

import asyncio
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from paddle_controller import disks
from paddle_controller.jobs.pods import Pod
from paddle_core import homes
from paddle_core.kube.api import Api, ApiError, UnreachableError

POD_BYTES = 10 * 2**20
ATTEMPT_BYTES = 200 * 2**20
SECONDS = 20
_LINES = 200_000
_AT_ONCE = 4
_CUT = b"[paddlecloud] the earlier part of this log was too long to keep\n"


@dataclass(frozen=True)
class Outcome:
    kept: int
    # Why some log was not kept.
    fault: str


def folder_of(job: str, uid: str) -> tuple[str, str]:
    """Under the home. The UID tells a job from an earlier one of the same name."""
    return "logs", f"{job}-{uid[:8]}"


async def keep(api: Api, root: Path, namespace: str, folder: Sequence[str], pods: Sequence[Pod]) -> Outcome:
    """`pods` are taken in order, so the one that matters most should come first."""
    cap, waiting = min(POD_BYTES, ATTEMPT_BYTES // len(pods)), iter(pods)
    kept, fault = 0, ""

    def write(pod: Pod, text: bytes) -> None:
        steps = (*folder, f"attempt-{pod.attempt}")
        with homes.folder(root / homes.HOMES / namespace, steps, create=True) as parent:
            homes.write(parent, f"{pod.member}.log", text)

    async def worker() -> None:
        nonlocal kept, fault
        for pod in waiting:
            try:
                await disks.run(functools.partial(write, pod, await _tail(api, namespace, pod, cap)))
                kept += 1
            except (ApiError, UnreachableError) as error:
                fault = f"the log of {pod.member} cannot be read: {error}"
            except OSError as error:
                fault = f"{'/'.join(folder)} cannot be written: {error.strerror}"

    try:
        async with asyncio.timeout(SECONDS):
            await asyncio.gather(*(worker() for _ in range(_AT_ONCE)))
    except TimeoutError:
        fault = f"copying took more than {SECONDS} s"
    return Outcome(kept, fault)


async def _tail(api: Api, namespace: str, pod: Pod, cap: int) -> bytes:
    """The end of the log, which is where a failure is. The API's own size limit keeps the start."""
    path = f"/api/v1/namespaces/{namespace}/pods/{pod.name}/log"
    text, cut = bytearray(), False
    async with api.open("GET", path, query={"tailLines": str(_LINES)}, stream=True) as response:
        if response.status != 200:
            raise ApiError(response.status, await response.read())
        async for chunk in response.content.iter_any():
            text += chunk
            if len(text) > cap:
                del text[:-cap]
                cut = True
    return (_CUT if cut or text.count(b"\n") >= _LINES else b"") + text
