"""Reads a trace of jobs from a CSV file."""

import codecs
import csv
import io
import math
from dataclasses import dataclass
from pathlib import Path

MAX_BYTES = 64 * 2**20
# Each is far above what a real trace holds. A submission time may be a Unix time.
_MAXIMUMS = {"submission_time": 10**10, "duration": 10**8, "num_gpu": 10**6}


class TraceError(Exception):
    """The trace cannot be replayed. The message says where and why."""


@dataclass(frozen=True)
class TraceJob:
    # The line of the file that holds the job.
    line: int
    submitted: float
    duration: float
    gpus: int


def read_trace(path: Path) -> list[TraceJob]:
    """Return the jobs in the order of their submission. Other columns than the three needed are ignored."""
    text = _read_text(path)
    first_line = text.lstrip().partition("\n")[0]
    reader = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=first_line.count), skipinitialspace=True)
    try:
        rows = [(reader.line_num, row) for row in reader if any(map(str.strip, row))]
    except csv.Error as error:
        raise TraceError(f"line {reader.line_num} is not CSV: {error}") from None
    header = [name.strip().lower() for name in rows[0][1]] if rows else []
    for column in _MAXIMUMS:
        if header.count(column) != 1:
            raise TraceError(
                f"the first line must name the column {column} once; a trace needs {', '.join(_MAXIMUMS)}"
            )
    jobs = [_read_job(line, header, row) for line, row in rows[1:]]
    if not jobs:
        raise TraceError("the trace holds no jobs")
    return sorted(jobs, key=lambda job: job.submitted)


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise TraceError(error.strerror) from None
    if len(content) > MAX_BYTES:
        raise TraceError(f"the file is larger than {MAX_BYTES // 2**20} MiB; replay a part of it")
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # The columns that are read hold only ASCII, so a job's name may be in any encoding.
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    if "\0" in text:
        raise TraceError("the file is not text; unpack it, or save it as CSV")
    return io.StringIO(text, newline=None).read()


def _read_job(line: int, header: list[str], row: list[str]) -> TraceJob:
    if any(map(str.strip, row[len(header) :])):
        raise TraceError(f"line {line} has {len(row)} values, but the first line names {len(header)} columns")
    cells = dict(zip(header, row, strict=False))
    submitted, duration, gpus = (_read_number(line, column, cells.get(column, "")) for column in _MAXIMUMS)
    if gpus < 1 or not gpus.is_integer():
        raise TraceError(f"line {line}: num_gpu must be a whole number of at least 1, not {gpus:g}")
    return TraceJob(line, submitted, duration, int(gpus))


def _read_number(line: int, column: str, cell: str) -> float:
    try:
        number = float(cell)
    except ValueError:
        number = math.nan
    if not 0 <= number <= _MAXIMUMS[column]:
        unit = "GPUs" if column == "num_gpu" else "seconds"
        raise TraceError(
            f"line {line}: {column} must be a number of {unit} from 0 to {_MAXIMUMS[column]:,}, "
            f"not {cell[:40]!r}"
        )
    return number
