"""Changes to Kubernetes objects as they happen, across broken connections and restarted proxies."""

import contextlib
import json
import math
import time
from collections.abc import Iterable, Iterator, Sequence

from paddle_core import names
from paddlectl import terminal
from paddlectl.errors import Refused, TimedOut, Unreachable
from paddlectl.http_client import Connection, Object
from paddlectl.jobs.handles import Handle

# Below the connection's own limit on silence, so that only a dead connection meets that one.
_WATCH_SECONDS = 60
# Of pauses between tries, so that the hours for which a laptop slept do not count.
OUTAGE_SECONDS = 600
_LONGEST_PAUSE = 3.0


class Backoff:
    """Pauses that grow for as long as something keeps failing."""

    def __init__(self) -> None:
        self.waited = 0.0

    def pause(self) -> float:
        length = min(_LONGEST_PAUSE, 0.2 + self.waited / 2)
        self.waited += length
        return length

    def endure(self, error: Unreachable | Refused) -> None:
        """Raises the error again unless it may pass."""
        lasting = isinstance(error, Refused) and error.code < 500 and error.code not in (410, 429)
        if lasting or self.waited > OUTAGE_SECONDS:
            raise error
        time.sleep(self.pause())


def changes(
    connection: Connection,
    path: str,
    seen: Iterable[Object],
    selectors: dict[str, str],
    deadline: float = math.inf,
) -> Iterator[tuple[bool, Object]]:
    """Whether it still exists, and the object, for each that differs from `seen` now or later."""
    known = {one["metadata"]["uid"]: one for one in seen}
    backoff = Backoff()
    while (left := deadline - time.monotonic()) > 0:
        query = {**selectors, "watch": "true", "timeoutSeconds": str(math.ceil(min(_WATCH_SECONDS, left)))}
        try:
            # A new watch starts with all that exists. Only a list, made after it, shows what has gone.
            with connection.open("GET", path, query=query) as reply:
                present = {one["metadata"]["uid"] for one in connection.items(path, **selectors)}
                if backoff.waited:
                    terminal.note("Connected again.")
                backoff = Backoff()
                for uid in known.keys() - present:
                    yield False, _last_state(connection, known.pop(uid))
                for line in reply.lines():
                    yield from _news(json.loads(line), known)
            time.sleep(0.1)
        except (Unreachable, Refused) as error:
            if not backoff.waited and isinstance(error, Unreachable):
                terminal.warn(f"{error.message}; trying again")
            backoff.endure(error)
    raise TimedOut("the time is up")


def _last_state(connection: Connection, seen: Object) -> Object:
    """Of a job that went while nobody watched. The API server can replay the last few minutes."""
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


def _news(event: Object, known: dict[str, Object]) -> Iterator[tuple[bool, Object]]:
    one = event["object"]
    if event["type"] == "ERROR":
        # The next request gets the same refusal, with its proper exit code, if it still holds.
        return
    uid = one["metadata"]["uid"]
    if event["type"] == "DELETED":
        if known.pop(uid, None):
            yield False, one
    elif uid not in known or known[uid]["metadata"]["resourceVersion"] != one["metadata"]["resourceVersion"]:
        known[uid] = one
        yield True, one


def lives(
    connection: Connection, jobs: Sequence[Object], deadline: float = math.inf
) -> Iterator[tuple[bool, Object]]:
    """Whether it still exists, and the job, for each later state of these jobs. A namesake is another job."""
    namespace, *elsewhere = {job["metadata"]["namespace"] for job in jobs}
    selectors = {} if jobs[1:] else {"fieldSelector": f"metadata.name={jobs[0]['metadata']['name']}"}
    uids = {job["metadata"]["uid"] for job in jobs}
    for exists, one in changes(
        connection, names.jobs_path("" if elsewhere else namespace), jobs, selectors, deadline
    ):
        if one["metadata"]["uid"] in uids:
            yield exists, one


def life(handle: Handle, job: Object, deadline: float = math.inf) -> Iterator[Object]:
    """The job, then each later state of it. Ends when it is gone."""
    yield job
    for exists, one in lives(handle.connection, [job], deadline):
        yield one
        if not exists:
            return
