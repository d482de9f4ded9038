"""Watches Kubernetes objects, across broken connections and restarted proxies."""

import contextlib
import json
import math
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from paddle_core import names
from paddle_core.training_job import TrainingJob
from paddlecloud import errors
from paddlecloud.connection import Connection, Object
from paddlecloud.errors import Refused, Throttled, TimedOut, Unreachable

# This is below the connection's own limit on silence, so that only a dead connection meets that limit.
_WATCH_SECONDS = 60
# Only the pauses between tries count towards this, so the hours for which a laptop slept do not.
_OUTAGE_SECONDS = 600
_LONGEST_PAUSE = 3.0
_LONGEST_THROTTLED_PAUSE = 30.0


@dataclass(frozen=True)
class Change:
    """An object's new state, or its last state if it was deleted."""

    manifest: Object
    deleted: bool = False


class Backoff:
    """Pauses that grow for as long as something keeps failing."""

    def __init__(self) -> None:
        self.waited = 0.0

    def next_pause(self, shortest: float = 0, longest: float = _LONGEST_PAUSE) -> float:
        length = max(shortest, min(longest, 0.2 + self.waited / 2))
        self.waited += length
        return length

    def sleep_or_raise(self, error: Unreachable | Refused, deadline: float = math.inf) -> None:
        """Pause if the error may be temporary, and raise it again if it is not or has lasted too long."""
        is_permanent = isinstance(error, Refused) and error.code < 500 and error.code not in (410, 429)
        if is_permanent or self.waited > _OUTAGE_SECONDS:
            raise error
        if isinstance(error, Throttled):
            pause = self.next_pause(error.seconds, _LONGEST_THROTTLED_PAUSE)
        else:
            pause = self.next_pause()
        time.sleep(max(0, min(pause, deadline - time.monotonic())))


def watch(
    connection: Connection,
    path: str,
    seen: Iterable[Object],
    selectors: dict[str, str],
    deadline: float = math.inf,
    stop: threading.Event | None = None,
) -> Iterator[Change]:
    """Yield each object that differs from `seen`, at present or later, until the deadline raises TimedOut.

    Setting `stop` ends the watch at its next reconnection, which comes within a minute.
    """
    known = {manifest["metadata"]["uid"]: manifest for manifest in seen}
    backoff = Backoff()
    while (remaining := deadline - time.monotonic()) > 0:
        if stop and stop.is_set():
            return
        seconds = math.ceil(min(_WATCH_SECONDS, remaining))
        query = {**selectors, "watch": "true", "timeoutSeconds": str(seconds)}
        try:
            # A new watch starts with all that exists. Only a list, made after it, shows what has gone.
            with connection.open("GET", path, query=query) as reply:
                present = _list_uids(connection, path, selectors, deadline)
                if backoff.waited:
                    connection.reporter.note("Connected again.")
                backoff = Backoff()
                for uid in known.keys() - present:
                    yield Change(_last_state(connection, known.pop(uid)), deleted=True)
                for line in reply.lines():
                    if change := _apply_event(json.loads(line), known):
                        yield change
            time.sleep(0.1)
        except (Unreachable, Refused) as error:
            if not backoff.waited and isinstance(error, Unreachable):
                connection.reporter.warn(f"{error.message}; trying again")
            backoff.sleep_or_raise(error, deadline)
    raise TimedOut("the time is up")


def watch_jobs(
    connection: Connection,
    jobs: Sequence[TrainingJob],
    deadline: float = math.inf,
    stop: threading.Event | None = None,
) -> Iterator[tuple[TrainingJob, bool]]:
    """Yield each later state of these jobs, and whether it was deleted. A job is told by its UID."""
    namespace, *other_namespaces = {job.namespace for job in jobs}
    path = names.jobs_path("" if other_namespaces else namespace)
    selectors = {} if jobs[1:] else {"fieldSelector": f"metadata.name={jobs[0].name}"}
    uids = {job.uid for job in jobs}
    for change in watch(connection, path, (job.manifest for job in jobs), selectors, deadline, stop):
        if change.manifest["metadata"]["uid"] in uids:
            yield TrainingJob.read(change.manifest), change.deleted


def job_states(
    connection: Connection, job: TrainingJob, deadline: float = math.inf, stop: threading.Event | None = None
) -> Iterator[TrainingJob]:
    """Yield the job, and then each later state of it, until it is deleted."""
    yield job
    for state, deleted in watch_jobs(connection, [job], deadline, stop):
        yield state
        if deleted:
            return


def _list_uids(connection: Connection, path: str, selectors: dict[str, str], deadline: float) -> set[str]:
    """Wait out a 429 while the watch stays open, since a new watch would send every object again."""
    backoff = Backoff()
    while time.monotonic() < deadline or not backoff.waited:
        try:
            return {manifest["metadata"]["uid"] for manifest in connection.items(path, **selectors)}
        except Throttled as error:
            backoff.sleep_or_raise(error, deadline)
    raise TimedOut("the time is up")


def _last_state(connection: Connection, seen: Object) -> Object:
    """Recover the last state of a job that was deleted unwatched. The API server can replay a few minutes."""
    metadata = seen["metadata"]
    query = {
        "watch": "true",
        "fieldSelector": f"metadata.name={metadata['name']}",
        "resourceVersion": metadata["resourceVersion"],
        "timeoutSeconds": "1",
    }
    if seen.get("kind") == names.KIND:
        path = names.jobs_path(metadata["namespace"])
        with contextlib.suppress(Refused, Unreachable), connection.open("GET", path, query=query) as reply:
            for event in map(json.loads, reply.lines()):
                if event["type"] == "DELETED" and event["object"]["metadata"]["uid"] == metadata["uid"]:
                    return dict(event["object"])
    return seen


def _apply_event(event: Object, known: dict[str, Object]) -> Change | None:
    """Update `known` with one event of a watch, and return the change if it is news."""
    if event["type"] == "ERROR":
        if event["object"].get("code") == 429:
            raise errors.from_status(429, event["object"])
        # If the cause still holds, the next request gets the same refusal as a proper exception.
        return None
    manifest = event["object"]
    uid, version = manifest["metadata"]["uid"], manifest["metadata"]["resourceVersion"]
    if event["type"] == "DELETED":
        return Change(manifest, deleted=True) if known.pop(uid, None) else None
    if uid in known and known[uid]["metadata"]["resourceVersion"] == version:
        return None
    known[uid] = manifest
    return Change(manifest)
