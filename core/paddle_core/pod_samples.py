"""The files in which a job's pods report what they use: logs/NAME-UID8/samples/ROLE-RANK. No I/O.

The controller's sampler.sh writes them. A job can put anything there, so only numbers are taken from them.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, fields

from paddle_core import log_layout

MAX_BYTES = 2048
MAX_WORKERS = 1000
_FORMAT = 1
_WORKER = re.compile(r"(trainer|pserver)-(0|[1-9][0-9]{0,5})")
_LINE = re.compile(rb"^([a-z_]+) ([0-9]{1,18})$", re.MULTILINE)


@dataclass(frozen=True)
class Sample:
    """CPU is in millicores, memory in bytes, and a GPU's load in percent. None was not measured.

    The peaks cover all pods that the worker has had.
    """

    attempt: int = 0
    # 1 in the sample that a pod takes as it ends.
    ended: int = 0
    # Hundredths of a second since the pod printed or logged anything, if the job has a stall limit.
    silence: int | None = None
    cpu: int | None = None
    memory: int | None = None
    gpu: int | None = None
    gpu_memory: int | None = None
    gpu_capacity: int | None = None
    peak_cpu: int | None = None
    peak_memory: int | None = None
    peak_gpu: int | None = None
    peak_gpu_memory: int | None = None


def folder(name: str, uid: str) -> str:
    """The folder of a job's samples, relative to the home."""
    return f"{log_layout.folder(name, uid)}/samples"


def stall_marker(attempt: int) -> str:
    """The name of the file in that folder which tells the attempt's pods why they are stopped."""
    return f".stalled-{attempt}"


def select_workers(entries: Iterable[str]) -> list[str]:
    """The workers that have a sample, given the entries of the folder."""
    return log_layout.in_order(filter(_WORKER.fullmatch, entries))[:MAX_WORKERS]


def parse(content: bytes) -> Sample | None:
    """Return None for anything but a sample in this release's format."""
    if len(content) > MAX_BYTES:
        return None
    numbers = {name.decode(): int(value) for name, value in _LINE.findall(content)}
    if numbers.get("format") != _FORMAT:
        return None
    return Sample(**{field.name: numbers[field.name] for field in fields(Sample) if field.name in numbers})
