"""Reads a whole job's output: that of every chosen worker, through every attempt."""

import contextlib
import functools
import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from paddle_core import formatting, job_logs, log_layout
from paddle_core.problems import quote
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, Refused, Unreachable
from paddlecloud.jobs import lifecycle, log_filter, lookup, watches
from paddlecloud.jobs.pod_log_reader import WORKER, JobLogs, PodLogReader

# A pod on a node that has gone silent never ends its stream, so it is given up after this long.
_SILENCE_SECONDS = 15
_QUEUED_LINES = 256
# Windows does not interrupt a wait that has no time limit.
_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class LogLine:
    """One line of a worker's output. Of the terminal's controls, `text` holds only colours."""

    worker: str
    text: str


@dataclass(frozen=True)
class LogSelection:
    """Which output to read. An empty `worker` means all, and `tail` limits each one's earlier lines."""

    worker: str = ""
    tail: int | None = None

    def among(self, workers: list[str]) -> list[str]:
        return [worker for worker in workers if self.worker in ("", worker)]


def parse_worker(job_name: str, text: str) -> str:
    """Turn a worker's name, its pod's name or a trainer's rank into a name such as trainer-0."""
    for worker in (text, text.removeprefix(f"{job_name}-"), f"trainer-{text}"):
        if WORKER.fullmatch(worker):
            return worker
    raise Error(f"{quote(text)} is not a worker of {job_name}; name one such as trainer-0 or pserver-0")


def find_logs_of_deleted_job(connection: Connection, namespace: str, name: str) -> JobLogs | None:
    folders = log_layout.folders_named(
        name, JobLogs(connection, namespace, name, "").names_in(log_layout.ROOT)
    )
    if folders[1:]:
        places = ", ".join(f"pfs:{folder}" for folder in folders)
        raise Error(f"several deleted jobs were named {name}; their logs are in {places}")
    return JobLogs(connection, namespace, name, folders[0]) if folders else None


def latest_attempt(logs: JobLogs, job: TrainingJob | None) -> int:
    return job.status.attempt if job else max(logs.attempts(), default=0)


def read_attempt(
    logs: JobLogs, job: TrainingJob | None, selection: LogSelection, attempt: int | None
) -> Iterator[LogLine]:
    """Yield one attempt's output, by default the latest. `job` is None for a job that was deleted.

    The workers come one after another, so that a traceback stays in one piece.
    """
    reporter, latest = logs.connection.reporter, latest_attempt(logs, job)
    if job and not latest and attempt is None:
        reporter.note(f"{job.name} has not started. {job.status.message}".strip())
        return
    attempt = latest if attempt is None else attempt
    if not 0 < attempt <= latest:
        raise Error(f"{logs.job_name} has had {formatting.format_count(latest, 'attempt')}")
    workers = logs.workers(attempt)
    if job and (warning := _describe_missing(job, attempt, workers, selection)):
        reporter.warn(warning)
    if not workers:
        advice = (
            f"; `paddlectl describe {lifecycle.command_line_name(logs.connection, job)}` says more"
            if job
            else ""
        )
        reporter.note(f"Attempt {attempt} of {logs.job_name} has no output{advice}.")
    elif not selection.among(workers):
        raise Error(f"{logs.job_name} has no output from {selection.worker}, only from {', '.join(workers)}")
    for worker in selection.among(workers):
        for line in PodLogReader(logs, attempt, worker, selection.tail).read():
            yield LogLine(worker, log_filter.sanitize(line))


def follow(
    logs: JobLogs, job: TrainingJob, selection: LogSelection, on_state: Callable[[TrainingJob], None]
) -> Iterator[LogLine]:
    """Yield the output as it comes, until the job ends or is deleted.

    `on_state` gets each state of the job.
    """
    if selection.worker:
        _require_worker(job, selection.worker)
    return _Follower(logs, job, selection, on_state).lines()


def _require_worker(job: TrainingJob, worker: str) -> None:
    """Refuse a worker that can never exist, since following it would be silent until the job ends."""
    role, _, rank = worker.partition("-")
    fields = lookup.written_spec(job).get(role, {"min-instance": 0})
    if int(rank) >= (count := max(fields.get("min-instance", 1), fields.get("max-instance", 0))):
        raise Error(
            f"there is no {worker}: the job has {formatting.format_count(count, role)}, counted from 0"
        )


def _describe_missing(job: TrainingJob, attempt: int, workers: list[str], selection: LogSelection) -> str:
    missing = selection.among(job_logs.find_missing(job, attempt, workers))
    return job_logs.describe_missing(missing) if missing else ""


class _Abandoned(Exception):
    """Ends a thread of a follower whose caller has stopped reading."""


class _Follower:
    """Watches the job in one thread, and reads each worker in another.

    The threads queue lines, reports and errors for the caller's thread. That keeps them in order, and lets
    Ctrl-C and a closed pipe reach the caller.
    """

    def __init__(
        self,
        logs: JobLogs,
        job: TrainingJob,
        selection: LogSelection,
        on_state: Callable[[TrainingJob], None],
    ) -> None:
        self._logs, self._job, self._selection, self._on_state = logs, job, selection, on_state
        # Each item is a line to yield, a function to call, an error to raise, or None at the end.
        self._queue: queue.Queue[LogLine | Callable[[], None] | Exception | None] = queue.Queue(_QUEUED_LINES)
        self._last_taken = time.monotonic()
        self._abandoned = threading.Event()
        self._first_attempt = max(1, job.status.attempt)
        self._attempt, self._attempt_ended = self._first_attempt, threading.Event()
        self._readers: dict[str, threading.Thread] = {}

    def lines(self) -> Iterator[LogLine]:
        self._spawn(self._watch_job)
        try:
            while True:
                try:
                    item = self._queue.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    continue
                if item is None:
                    return
                if isinstance(item, Exception):
                    raise item
                if isinstance(item, LogLine):
                    yield item
                else:
                    item()
                self._last_taken = time.monotonic()
        finally:
            self._abandoned.set()
            self._attempt_ended.set()

    def _put(self, item: LogLine | Callable[[], None] | Exception | None) -> None:
        while not self._abandoned.is_set():
            with contextlib.suppress(queue.Full):
                self._queue.put(item, timeout=_POLL_SECONDS)
                return
        raise _Abandoned

    def _warn(self, message: str) -> None:
        self._put(functools.partial(self._logs.connection.reporter.warn, message))

    def _spawn(self, work: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                work()
            except Exception as error:
                with contextlib.suppress(_Abandoned):
                    self._put(error)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def _watch_job(self) -> None:
        status_reporter = lifecycle.StatusReporter(self._logs.connection.reporter)
        for job in watches.job_states(self._logs.connection, self._job, stop=self._abandoned):
            self._job = job
            self._put(functools.partial(self._on_state, job))
            while self._attempt < job.status.attempt:
                self._finish_attempt()
                self._attempt, self._attempt_ended, self._readers = self._attempt + 1, threading.Event(), {}
            if current := job.status.current:
                # Trainers print nothing until they are told to begin.
                trainers = current.trainers if current.start_time else 0
                self._start_readers([f"pserver-{rank}" for rank in range(current.pservers)])
                self._start_readers([f"trainer-{rank}" for rank in range(trainers)])
            elif job.status.attempt:
                self._finish_attempt()
            self._put(functools.partial(status_reporter.report, job))
            if job.status.is_finished:
                break
        self._finish_attempt()
        self._put(None)

    def _start_readers(self, workers: list[str]) -> None:
        if self._abandoned.is_set():
            raise _Abandoned
        tail = self._selection.tail if self._attempt == self._first_attempt else None
        for worker in self._selection.among(workers):
            if worker not in self._readers:
                reader = PodLogReader(self._logs, self._attempt, worker, tail)
                self._readers[worker] = self._spawn(
                    functools.partial(self._read, worker, reader, self._attempt_ended)
                )

    def _read(self, worker: str, reader: PodLogReader, attempt_ended: threading.Event) -> None:
        try:
            for line in reader.follow(attempt_ended):
                self._put(LogLine(worker, log_filter.sanitize(line)))
        except Refused as refusal:
            # The job's outcome is still worth waiting for.
            self._warn(f"the log of {worker}: {refusal.message}")

    def _finish_attempt(self) -> None:
        """Read the attempt to its end, including pods that came and went between two states of the job."""
        if self._attempt_ended.is_set():
            return
        self._attempt_ended.set()
        backoff = watches.Backoff()
        while True:
            try:
                self._start_readers(workers := self._logs.workers(self._attempt))
                break
            except (Unreachable, Refused) as error:
                backoff.sleep_or_raise(error)
        began = time.monotonic()
        for worker, reader in self._readers.items():
            while reader.is_alive():
                if self._queue.empty() and time.monotonic() - max(began, self._last_taken) > _SILENCE_SECONDS:
                    self._warn(f"the log of {worker} may be cut short")
                    break
                reader.join(_POLL_SECONDS)
        if warning := _describe_missing(self._job, self._attempt, workers, self._selection):
            self._warn(warning)
