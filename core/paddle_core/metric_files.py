"""Reads paddle_job's files. A pod can write anything there, so only names and numbers are taken.

Each process of each attempt appends to attempt-N.ROLE-RANK.LOCALRANK.v1.jsonl, with a line for each call:

    {"step":10,"time":1798744764.934,"values":{"loss":0.5,"gradient":"NaN"}}

The summary beside it, with the suffix .last, holds the last values within the file's first `size` bytes:

    {"size":6986,"values":{"loss":0.5,"gradient":"NaN"}}

This module does no I/O.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from paddle_core import log_layout
from paddle_core.metric_curves import Curve
from paddle_core.stored_formats import NewerFormatError

FORMAT = 1
MAX_NAMES = 1000
# This is above 64 pods with 8 processes each, in 20 attempts, with their summaries.
MAX_FOLDER_ENTRIES = 25_000
# It holds MAX_NAMES names of the greatest length.
MAX_SUMMARY_BYTES = 2**19
_MAX_NAME_LENGTH = 100
_MAX_STEP = 2**53
_MAX_LINE_BYTES = 4096
# Lines that cannot be a record are passed over without running Python for each.
_LINE = re.compile(rb"(?m)^\{.{16,%d}\n" % _MAX_LINE_BYTES)
_FILE_NAME = re.compile(
    r"attempt-([0-9]{1,9})\.((?:trainer|pserver)-[0-9]{1,9})\.([0-9]{1,9})\.v([0-9]{1,9})\.jsonl"
)
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


@dataclass(frozen=True)
class MetricFile:
    name: str
    attempt: int
    # Such as trainer-0 for a pod's first process, and trainer-0.1 for that of local rank 1.
    process: str
    format: int

    @property
    def summary_name(self) -> str:
        return self.name.removesuffix(".jsonl") + ".last"


def find_files(entries: Iterable[str]) -> list[MetricFile]:
    """Pick the metric files from a folder's entries, the earliest attempt first."""
    files = [
        MetricFile(match[0], int(match[1]), match[2] + f".{match[3]}" * (match[3] != "0"), int(match[4]))
        for match in map(_FILE_NAME.fullmatch, entries)
        if match
    ]
    return sorted(files, key=lambda file: file.attempt)


def list_processes(files: Iterable[MetricFile]) -> list[str]:
    """List the processes that have logged, by rank. The first one's metrics count as the job's."""
    processes = {file.process: file.process.partition(".") for file in files}
    if len(processes) <= 1:
        return list(processes)
    workers = log_layout.in_order({worker for worker, _, _ in processes.values()})
    places = {worker: place for place, worker in enumerate(workers)}
    return sorted(processes, key=lambda name: (places[processes[name][0]], int(processes[name][2] or 0)))


def select_files(files: Sequence[MetricFile], process: str = "") -> list[MetricFile]:
    """Select the files of one process, by default the first."""
    process = process or next(iter(list_processes(files)), "")
    selected = [file for file in files if file.process == process]
    if any(file.format > FORMAT for file in selected):
        raise NewerFormatError("the metrics were written by a later release of PaddleCloud")
    return selected


def add_attempt(curves: dict[str, Curve], chunks: Iterable[bytes]) -> None:
    """Add a file's points. A metric's first one replaces what earlier attempts logged from its step on."""
    started: dict[str, Curve] = {}
    for record in _read_records(chunks):
        step = record.get("step")
        if type(step) not in (int, float) or abs(record["step"]) > _MAX_STEP:
            step = None
        for name, written in record["values"].items():
            if (value := written if type(written) is float else read_number(written)) is None:
                continue
            if (curve := started.get(name)) is None:
                if not _has_room(curves, name):
                    continue
                curve = started[name] = curves.setdefault(name, Curve())
                while step is not None and curve.steps and curve.steps[-1] >= step:
                    del curve.steps[-1], curve.values[-1]
            curve.steps.append(step if step is not None else curve.steps[-1] + 1 if curve.steps else 0)
            curve.values.append(value)


def add_summary(last: dict[str, float], content: bytes, file_size: int) -> int:
    """Take a summary's values, and return how many of the file's bytes it covers. A bad one covers none."""
    summary = _parse(content)
    if not summary or type(size := summary.get("size")) is not int or not 0 <= size <= file_size:
        return 0
    _add_values(last, summary)
    return size


def add_last_values(last: dict[str, float], lines: bytes) -> None:
    for record in _read_records([lines]):
        _add_values(last, record)


def read_number(written: object) -> float | None:
    if isinstance(written, str):
        return _NOT_FINITE.get(written)
    return float(written) if isinstance(written, int | float) else None


def write_number(value: float) -> float | str:
    """JSON has no NaN and no infinity, so those become the words that float() and Number() read."""
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def format_number(value: float) -> str:
    return f"{value:.6g}" if math.isfinite(value) else str(write_number(value))


def _add_values(last: dict[str, float], record: dict[str, Any]) -> None:
    for name, written in record["values"].items():
        if (value := read_number(written)) is not None and _has_room(last, name):
            last[name] = value


def _has_room(known: dict[str, Any], name: str) -> bool:
    return name in known or (
        len(known) < MAX_NAMES and 0 < len(name) <= _MAX_NAME_LENGTH and name.isprintable()
    )


def _read_records(chunks: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """A last line with no newline is still being written, and is left out."""
    partial_line = b""
    for chunk in chunks:
        text = partial_line + chunk
        start = text.rfind(b"\n") + 1
        # One byte more than a line may have keeps a longer one from passing as a record.
        partial_line = text[start : start + _MAX_LINE_BYTES + 2]
        yield from filter(None, map(_parse, _LINE.findall(text)))


def _parse(text: bytes) -> dict[str, Any] | None:
    try:
        record = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    return record if type(record) is dict and type(record.get("values")) is dict else None
