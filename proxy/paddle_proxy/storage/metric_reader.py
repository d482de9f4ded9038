"""Reads jobs' metric files on a disk thread. Pods write them, so every read has a limit."""

import contextlib
import itertools
import os
import stat
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from paddle_core import file_versions, log_layout, metric_curves, metric_files
from paddle_core.file_paths import Steps
from paddle_core.metric_curves import Curve
from paddle_core.metric_files import MetricFile
from paddle_core.stored_formats import NewerFormatError
from paddle_core.training_job import TrainingJob
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.storage.areas import Area, open_plain_file
from paddle_proxy.storage.disk_threads import heartbeat

# A job's latest attempts are read, up to this many.
MAX_ATTEMPTS = 1000
# What one request for last values may read. A folder's entry counts as _ENTRY_BYTES.
MAX_TABLE_BYTES = 64 * 2**20
_ENTRY_BYTES = 32
# paddle_job keeps its summary within a few KiB of the file's end.
_MAX_TAIL_BYTES = 2**18
# Parsing a chunk holds the interpreter's lock only briefly.
_CHUNK_BYTES = 2**16
# A plot in the console is about twice this many pixels wide.
_BUCKETS = 200
# Curves that have grown are read again only after this many times as long as the last reading took.
_REST_FACTOR = 20
_MAX_CACHED_JOBS = 500
_MAX_CACHED_POINTS = 2_000_000
_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC


@dataclass(frozen=True)
class LastValues:
    # By the job's name.
    values: Mapping[str, dict[str, float]]
    # Why some jobs have none.
    warnings: Sequence[str]


@dataclass(frozen=True)
class JobCurves:
    """One job's downsampled curves."""

    curves: Mapping[str, Curve]
    # The processes that have logged. The curves are the first one's.
    processes: Sequence[str] = ()
    # It is False if the earliest points were beyond the limit.
    is_complete: bool = True
    # Why the files cannot be read.
    problem: str = ""


def read_last_values(area: Area, jobs: Sequence[TrainingJob]) -> LastValues:
    try:
        with _open_logs(area) as logs:
            return _read_table(area, logs, jobs)
    except Refusal as refusal:
        if refusal.code >= 500:
            raise
        return LastValues({}, [] if refusal.code == 404 else [f"the metrics are left out: {refusal.message}"])


def _read_table(area: Area, logs: int, jobs: Sequence[TrainingJob]) -> LastValues:
    values, warnings, remaining = dict[str, dict[str, float]](), [], MAX_TABLE_BYTES
    for job in jobs:
        last: dict[str, float] = {}
        try:
            with _open_folder(area, logs, job) as (folder, entries):
                remaining -= _ENTRY_BYTES * len(entries)
                for file in metric_files.select_files(metric_files.find_files(entries))[-MAX_ATTEMPTS:]:
                    if remaining > 0:
                        remaining -= _add_last_values(last, folder, file)
        except Refusal as refusal:
            if refusal.code >= 500:
                raise
            if refusal.code != 404:
                warnings.append(f"the metrics of {job.name} are left out: {refusal.message}")
            continue
        if remaining <= 0:
            limit = f"{MAX_TABLE_BYTES // 2**20} MiB"
            warnings.append(f"the metrics of {job.name} and later trials are left out: they exceed {limit}")
            break
        values[job.name] = last
    return LastValues(values, warnings)


def _add_last_values(last: dict[str, float], folder: int, file: MetricFile) -> int:
    """Return the number of bytes that were read."""
    heartbeat()
    summary = b""
    # The summary is read first, so that it never covers more than the size that is seen below.
    with contextlib.suppress(OSError), open_plain_file(folder, file.summary_name) as descriptor:
        summary = os.read(descriptor, min(os.fstat(descriptor).st_size, metric_files.MAX_SUMMARY_BYTES))
    status = os.stat(file.name, dir_fd=folder, follow_symlinks=False)
    size = status.st_size
    start = max(metric_files.add_summary(last, summary, size), size - _MAX_TAIL_BYTES)
    # A finished job's file need not be opened. Opening is also what refuses anything but a plain file.
    if start < size or not stat.S_ISREG(status.st_mode):
        with open_plain_file(folder, file.name) as descriptor:
            metric_files.add_last_values(last, os.pread(descriptor, size - start, start))
    # Opening a file costs about as much as parsing this many bytes.
    return 1024 + len(summary) + size - start


@dataclass(frozen=True)
class _Reading:
    curves: JobCurves
    # The names and versions of the files that were read.
    versions: Sequence[tuple[str, str]]
    points: int
    rest_seconds: float
    rests_until: float


class CurveReader:
    """Reads curves and remembers them, because a live page asks for the same ones every few seconds."""

    def __init__(self) -> None:
        self._readings: dict[tuple[str, str, int], _Reading] = {}
        self._lock = threading.Lock()

    def read(self, area: Area, job: TrainingJob, max_bytes: int) -> JobCurves:
        """Read at most the last `max_bytes` of what the job's first process has logged."""
        try:
            with _open_logs(area) as logs, _open_folder(area, logs, job) as (folder, entries):
                return self._read_folder((area.id, job.uid, max_bytes), folder, entries, max_bytes)
        except Refusal as refusal:
            if refusal.code >= 500:
                raise
            return JobCurves({}, problem="" if refusal.code == 404 else refusal.message)

    def _read_folder(
        self, key: tuple[str, str, int], folder: int, entries: Sequence[str], max_bytes: int
    ) -> JobCurves:
        found = metric_files.find_files(entries)
        processes, files = metric_files.list_processes(found), metric_files.select_files(found)
        statuses = {
            file.name: os.stat(file.name, dir_fd=folder, follow_symlinks=False)
            for file in files[-MAX_ATTEMPTS:]
        }
        versions = [(name, file_versions.of(status)) for name, status in statuses.items()]
        if earlier := self._readings.get(key):
            if earlier.versions == versions or time.monotonic() < earlier.rests_until:
                return replace(earlier.curves, processes=processes)
            # Meanwhile other requests take the earlier reading, and do not repeat this one.
            self._remember(key, replace(earlier, rests_until=time.monotonic() + earlier.rest_seconds))
        began, curves = time.thread_time(), dict[str, Curve]()
        surplus = sum(status.st_size for status in statuses.values()) - max_bytes
        is_complete = surplus <= 0 and len(files) <= MAX_ATTEMPTS
        for name, status in statuses.items():
            metric_files.add_attempt(curves, _read_chunks(folder, name, max(surplus, 0), status.st_size))
            surplus -= status.st_size
        curves = {name: metric_curves.downsample(curves[name], _BUCKETS) for name in sorted(curves)}
        result, rest = JobCurves(curves, processes, is_complete), _REST_FACTOR * (time.thread_time() - began)
        points = sum(len(curve.steps) for curve in curves.values())
        self._remember(key, _Reading(result, versions, points, rest, time.monotonic() + rest))
        return result

    def _remember(self, key: tuple[str, str, int], reading: _Reading) -> None:
        with self._lock:
            self._readings.pop(key, None)
            self._readings[key] = reading
            points = sum(kept.points for kept in self._readings.values())
            while points > _MAX_CACHED_POINTS or len(self._readings) > _MAX_CACHED_JOBS:
                points -= self._readings.pop(next(iter(self._readings))).points


@contextlib.contextmanager
def _open_logs(area: Area) -> Iterator[int]:
    with area.translate_errors((log_layout.ROOT,)), area.folder((log_layout.ROOT,)) as logs:
        yield logs


@contextlib.contextmanager
def _open_folder(area: Area, logs: int, job: TrainingJob) -> Iterator[tuple[int, list[str]]]:
    """Yield the descriptor and the entries of a job's metrics folder. A fault inside becomes a refusal."""
    heartbeat()
    steps: Steps = tuple(log_layout.metrics_folder(job.name, job.uid).split("/"))
    with area.translate_errors(steps):
        parent = os.open(steps[1], _FOLDER_FLAGS, dir_fd=logs)
        try:
            folder = os.open(steps[2], _FOLDER_FLAGS, dir_fd=parent)
        finally:
            os.close(parent)
        try:
            with os.scandir(folder) as found:
                entries = [entry.name for entry in itertools.islice(found, metric_files.MAX_FOLDER_ENTRIES)]
            yield folder, entries
        except NewerFormatError as error:
            raise Refusal(409, str(error)) from None
        finally:
            os.close(folder)


def _read_chunks(folder: int, name: str, start: int, end: int) -> Iterator[bytes]:
    with open_plain_file(folder, name) as descriptor:
        for offset in range(start, end, _CHUNK_BYTES):
            heartbeat()
            yield os.pread(descriptor, min(_CHUNK_BYTES, end - offset), offset)
