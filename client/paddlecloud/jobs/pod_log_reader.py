"""Reads each line of one pod's output once: from the pod while it exists, and from the archive afterwards."""

import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from paddle_core import job_logs, job_pods, log_layout, names
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection, Object
from paddlecloud.errors import NotFound, Refused, Throttled, Unreachable
from paddlecloud.jobs import log_filter, lookup
from paddlecloud.jobs.watches import Backoff
from paddlecloud.storage.remote_side import RemoteSide

WORKER = re.compile(r"(trainer|pserver)-([0-9]{1,5})")
_TIMESTAMP = re.compile(rb"(\d{4}-\d\d-\d\dT[0-9:.]+(?:Z|[-+]\d\d:\d\d)) ")


@dataclass(frozen=True)
class JobLogs:
    """Where a job's output is. `folder` holds the archived logs, and is relative to the home."""

    connection: Connection
    namespace: str
    job_name: str
    folder: str

    @classmethod
    def of(cls, connection: Connection, job: TrainingJob) -> Self:
        return cls(connection, job.namespace, job.name, log_layout.job_folder(job))

    @property
    def home(self) -> RemoteSide:
        return RemoteSide(self.connection, self.namespace)

    def names_in(self, folder: str) -> list[str]:
        try:
            return [entry.name for entry in self.home.children(tuple(folder.split("/")))]
        except Refused as refusal:
            # Someone who may read pods' logs but not files still gets the former.
            if refusal.code in (403, 404):
                return []
            raise

    def attempts(self) -> list[int]:
        return log_layout.attempts(self.names_in(self.folder))

    def workers(self, attempt: int) -> list[str]:
        """List the workers that left any output in this attempt, trainers first."""
        archived = self.names_in(log_layout.attempt_folder(self.folder, attempt))
        live = {
            pod["metadata"]["name"].removeprefix(f"{self.job_name}-")
            for pod in lookup.list_pods(self.connection, self.namespace, self.job_name)
            if self.owns(pod, attempt) and job_pods.has_started(pod)
        }
        workers = live | {name.removesuffix(log_layout.SUFFIX) for name in archived}
        return log_layout.in_order(filter(WORKER.fullmatch, workers))

    def owns(self, pod: Object, attempt: int) -> bool:
        """Check a pod's attempt and owner, since its name is the same in other attempts and in later jobs."""
        metadata = pod["metadata"]
        return metadata.get("labels", {}).get(names.ATTEMPT_LABEL) == str(attempt) and any(
            log_layout.belongs_to(self.folder, owner["uid"]) for owner in metadata.get("ownerReferences", ())
        )


class PodLogReader:
    """Reads one worker's output in one attempt.

    `tail` is how many earlier lines to start with, or None for all.
    """

    def __init__(self, logs: JobLogs, attempt: int, worker: str, tail: int | None) -> None:
        self._logs, self._attempt, self._worker, self._tail = logs, attempt, worker, tail
        self._pod_path = f"{lookup.core_path(logs.namespace, 'pods')}/{logs.job_name}-{worker}"
        self._archive_folder = log_layout.attempt_folder(logs.folder, attempt)
        # These are the time of the newest line that was yielded, and how many yielded lines had that time.
        self._timestamp, self._lines_at_timestamp = b"", 0
        self._line_count, self._last_line = 0, b""

    def read(self) -> Iterator[bytes]:
        """Yield the lines that exist at present and were not yielded before."""
        if (pod := self._find_pod()) and job_pods.has_started(pod):
            try:
                yield from self._read_live(pod, follow=False)
                return
            except Refused as refusal:
                # A pod that is being deleted, or whose node is gone, has no log to serve.
                if refusal.code == 403 or not self._is_archived():
                    raise
        yield from self._read_archived()

    def follow(self, attempt_ended: threading.Event) -> Iterator[bytes]:
        """Yield lines as they come.

        Once `attempt_ended` is set, the logs are archived and the rest is read.
        """
        error_backoff, idle_backoff = Backoff(), Backoff()
        while True:
            ended, count_before = attempt_ended.is_set(), self._line_count
            try:
                if ended:
                    yield from self.read()
                    return
                if (pod := self._find_pod()) and job_pods.has_started(pod):
                    yield from self._read_live(pod, follow=True)
                    if job_pods.has_ended(pod):
                        return
                error_backoff = Backoff()
            except Throttled as refusal:
                time.sleep(idle_backoff.next_pause(refusal.seconds))
                continue
            except Refused as refusal:
                if refusal.code == 403 or ended:
                    raise
            except Unreachable as error:
                # A stream that is silent for long ends this way too.
                error_backoff = Backoff() if self._line_count > count_before else error_backoff
                error_backoff.sleep_or_raise(error)
            idle_backoff = Backoff() if self._line_count > count_before else idle_backoff
            if not ended:
                attempt_ended.wait(idle_backoff.next_pause())

    def _find_pod(self) -> Object | None:
        pod = lookup.find_object(self._logs.connection, self._pod_path)
        return pod if pod and self._logs.owns(pod, self._attempt) else None

    def _read_live(self, pod: Object, *, follow: bool) -> Iterator[bytes]:
        query = {"container": job_pods.CONTAINER, "timestamps": "true", "follow": str(follow).lower()}
        if self._timestamp:
            query["sinceTime"] = self._timestamp.decode()
        elif self._tail is not None:
            query["tailLines"] = str(self._tail)
        # The server goes back to the start of that second, so some lines come again and must be skipped.
        since, to_skip = self._timestamp, self._lines_at_timestamp
        with self._logs.connection.open("GET", f"{self._pod_path}/log", query=query) as reply:
            if not self._find_pod():
                raise NotFound(f"{self._worker} was replaced while its log was opened")
            for line in log_filter.split_lines(reply.chunks(), progress_bars=follow):
                match = _TIMESTAMP.match(line)
                timestamp, text = (match[1], line[match.end() :]) if match else (self._timestamp, line)
                if isinstance(line, log_filter.PartialLine):
                    yield text
                    continue
                if since and (timestamp < since or (timestamp == since and to_skip)):
                    to_skip -= timestamp == since
                    continue
                is_first_line = match and not self._timestamp and self._tail is None
                if since and to_skip == self._lines_at_timestamp:
                    # The node has dropped the last line that was yielded, and perhaps others after it.
                    yield job_logs.GAP.strip()
                elif is_first_line and (marker := _late_start_marker(pod, timestamp, text)):
                    yield marker
                since = b""
                self._lines_at_timestamp = self._lines_at_timestamp + 1 if timestamp == self._timestamp else 1
                self._timestamp, self._line_count, self._last_line = timestamp, self._line_count + 1, text
                yield text

    def _is_archived(self) -> bool:
        return log_layout.file_name(self._worker) in self._logs.names_in(self._archive_folder)

    def _read_archived(self) -> Iterator[bytes]:
        if not self._is_archived():
            return
        steps = (*self._archive_folder.split("/"), log_layout.file_name(self._worker))
        lines = log_filter.split_lines(self._logs.home.read(steps))
        if self._line_count:
            lines = iter(self._skip_yielded(list(lines)))
        elif self._tail is not None:
            lines = iter(deque(lines, self._tail))
        for text in lines:
            self._line_count, self._last_line = self._line_count + 1, text
            yield text

    def _skip_yielded(self, archived: list[bytes]) -> list[bytes]:
        """Drop the archived lines that were already read from the pod.

        The archive has no times. So lines are counted if both readings began at the start, and otherwise the
        last line that was yielded is searched for.
        """
        is_truncated = bool(archived) and archived[0].startswith(job_logs.NO_BEGINNING)
        if self._tail is None and not is_truncated:
            return archived[self._line_count :]
        if positions := [index for index, text in enumerate(archived) if text == self._last_line]:
            return archived[positions[-1] + 1 :]
        return [job_logs.GAP.strip(), *archived[1:]] if is_truncated else []


def _late_start_marker(pod: Object, timestamp: bytes, first_line: bytes) -> bytes:
    """Return a line that warns of a dropped beginning, if the log starts long after its container."""
    state = job_pods.container_state(pod)
    started = (state.get("running") or state.get("terminated", {})).get("startedAt")
    if not started or first_line.startswith(job_logs.NO_BEGINNING):
        return b""
    delay = datetime.fromisoformat(timestamp.decode()) - datetime.fromisoformat(started)
    return job_logs.late_start(delay.total_seconds()).strip()
