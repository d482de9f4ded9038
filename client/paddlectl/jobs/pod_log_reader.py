"""One pod's output, each line once: from the pod while it exists, and from the kept copy afterwards."""

import re
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from paddle_core import job_logs, log_layout, names
from paddlectl.errors import Refused, Unreachable
from paddlectl.http_client import Object
from paddlectl.jobs import handles, log_filter
from paddlectl.jobs.handles import Handle
from paddlectl.jobs.watches import Backoff
from paddlectl.storage import home_files as storage

MEMBER = re.compile(r"(trainer|pserver)-([0-9]{1,5})")
_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT[0-9:.]+(?:Z|[-+]\d\d:\d\d)) ")


@dataclass(frozen=True)
class Archive:
    """Where a job's output is. `folder` holds the kept logs, and is relative to the home."""

    handle: Handle
    folder: str

    def names_in(self, folder: str) -> list[str]:
        try:
            return [
                one.name for one in storage.listing(self.handle.connection, self.handle.namespace, folder)
            ]
        except Refused as refusal:
            # Someone who may read pods' logs but not files still gets the former.
            if refusal.code in (403, 404):
                return []
            raise

    def attempts(self) -> list[int]:
        return log_layout.attempts(self.names_in(self.folder))

    def members(self, attempt: int) -> list[str]:
        """Those that left any output, trainers first."""
        prefix = f"{self.handle.name}-"
        kept = self.names_in(log_layout.attempt_folder(self.folder, attempt))
        found = {
            pod["metadata"]["name"].removeprefix(prefix)
            for pod in self.handle.pods()
            if self.owns(pod, attempt) and _has_begun(pod)
        } | {name.removesuffix(log_layout.SUFFIX) for name in kept}
        return log_layout.in_order(filter(MEMBER.fullmatch, found))

    def owns(self, pod: Object, attempt: int) -> bool:
        """Pods have the same names in every attempt, and in a later job of the same name."""
        metadata = pod["metadata"]
        return metadata.get("labels", {}).get(names.ATTEMPT_LABEL) == str(attempt) and any(
            log_layout.belongs_to(self.folder, owner["uid"]) for owner in metadata.get("ownerReferences", ())
        )


def _has_begun(pod: Object) -> bool:
    return bool(pod.get("status", {}).get("phase", "Pending") != "Pending")


def _late_start(pod: Object, stamp: bytes, first_line: bytes) -> bytes:
    state = (pod["status"].get("containerStatuses") or [{}])[0].get("state", {})
    started = (state.get("running") or state.get("terminated", {})).get("startedAt")
    if not started or first_line.startswith(job_logs.NO_BEGINNING):
        return b""
    delay = datetime.fromisoformat(stamp.decode()) - datetime.fromisoformat(started)
    return job_logs.late_start(delay.total_seconds()).strip()


class Tail:
    """`last` is how many earlier lines to start with, or None for all."""

    def __init__(self, archive: Archive, attempt: int, member: str, last: int | None) -> None:
        self._archive, self._attempt, self._member, self._last = archive, attempt, member, last
        self._connection = archive.handle.connection
        self._path = f"{handles.core_path(archive.handle.namespace, 'pods')}/{archive.handle.name}-{member}"
        # The time of the newest line given, and how many lines of that time were given.
        self._stamp, self._ties = b"", 0
        self._count, self._previous = 0, b""

    def read(self) -> Iterator[bytes]:
        if (pod := self._pod()) and _has_begun(pod):
            try:
                yield from self._live(pod, follow=False)
                return
            except Refused as refusal:
                # A pod that is going, or whose node is gone, has no log to serve.
                if refusal.code == 403 or not self._is_kept():
                    raise
        yield from self._kept()

    def follow(self, over: threading.Event) -> Iterator[bytes]:
        """`over` is set when the attempt has ended, and so its logs have been kept."""
        failures, idling = Backoff(), Backoff()
        while True:
            ended, before = over.is_set(), self._count
            try:
                if ended:
                    yield from self.read()
                    return
                if (pod := self._pod()) and _has_begun(pod):
                    yield from self._live(pod, follow=True)
                    if pod["status"]["phase"] in ("Succeeded", "Failed"):
                        return
                failures = Backoff()
            except Refused as refusal:
                if refusal.code == 403 or (ended and refusal.code != 429):
                    raise
            except Unreachable as error:
                # A stream that is silent for long ends this way too.
                failures = Backoff() if self._count > before else failures
                failures.endure(error)
            idling = Backoff() if self._count > before else idling
            if not ended:
                over.wait(idling.pause())

    def _pod(self) -> Object | None:
        pod = handles.find(self._connection, self._path)
        return pod if pod and self._archive.owns(pod, self._attempt) else None

    def _live(self, pod: Object, *, follow: bool) -> Iterator[bytes]:
        query = {"timestamps": "true", "follow": str(follow).lower()}
        if self._stamp:
            query["sinceTime"] = self._stamp.decode()
        elif self._last is not None:
            query["tailLines"] = str(self._last)
        # The server goes back to the start of that second, so some lines come again.
        since, ties = self._stamp, self._ties
        with self._connection.open("GET", f"{self._path}/log", query=query) as reply:
            if not self._pod():
                raise Refused(404, {"message": f"{self._member} was replaced while its log was opened"})
            for line in log_filter.lines(reply.chunks(), bars=follow):
                found = _STAMP.match(line)
                stamp, text = (found[1], line[found.end() :]) if found else (self._stamp, line)
                if isinstance(line, log_filter.Unfinished):
                    yield text
                    continue
                if since and (stamp < since or (stamp == since and ties)):
                    ties -= stamp == since
                    continue
                if since and ties == self._ties:
                    # The node no longer has the last line that was shown.
                    yield job_logs.GAP.strip()
                elif (
                    found
                    and not self._stamp
                    and self._last is None
                    and (late := _late_start(pod, stamp, text))
                ):
                    yield late
                since = b""
                self._stamp, self._ties = stamp, self._ties + 1 if stamp == self._stamp else 1
                self._count, self._previous = self._count + 1, text
                yield text

    def _is_kept(self) -> bool:
        folder = log_layout.attempt_folder(self._archive.folder, self._attempt)
        return log_layout.file_name(self._member) in self._archive.names_in(folder)

    def _kept(self) -> Iterator[bytes]:
        if not self._is_kept():
            return
        folder = log_layout.attempt_folder(self._archive.folder, self._attempt)
        path = f"{folder}/{log_layout.file_name(self._member)}"
        found = log_filter.lines(storage.read(self._connection, self._archive.handle.namespace, path))
        if not self._count:
            rest = found if self._last is None else iter(deque(found, self._last))
        else:
            rest = iter(self._unseen(list(found)))
        for text in rest:
            self._count, self._previous = self._count + 1, text
            yield text

    def _unseen(self, kept: list[bytes]) -> list[bytes]:
        """The copy has no times. Count lines if both began at the start, and else look for the last one."""
        cut = bool(kept) and kept[0].startswith(job_logs.NO_BEGINNING)
        if self._last is None and not cut:
            return kept[self._count :]
        places = [index for index, text in enumerate(kept) if text == self._previous]
        return kept[places[-1] + 1 :] if places else [job_logs.GAP.strip(), *kept[1:]] if cut else []
