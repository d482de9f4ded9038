"""An informer: a local copy of a collection, which a watch keeps current."""

import asyncio
import functools
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import orjson
from prometheus_client import Counter

from paddle_core.kube.api import Api, ApiError, Object, UnreachableError, lines

logger = logging.getLogger(__name__)

T = TypeVar("T")
# An object's namespace, which is empty for a cluster-scoped object, and its name.
Key = tuple[str, str]
Listener = Callable[[Object | None, Object | None], None]

_PAGE = 500
# Each watch is asked to end after this long, so that a connection that died silently is noticed.
_WATCH_SECONDS = 120
_MAX_PAUSE_SECONDS = 2.0
# After a 429 the pauses double between these two lengths, which are those of client-go's reflector.
_FIRST_THROTTLE_SECONDS = 0.8
_MAX_THROTTLE_SECONDS = 30

_FAILURES = Counter("paddle_watch_failures", "Lists and watches that failed, and were begun again.")


def key_of(item: Object) -> Key:
    return item["metadata"].get("namespace", ""), item["metadata"]["name"]


def version_of(item: Object) -> int:
    """Return the resourceVersion as a number, since Kubernetes orders one resource's versions that way."""
    return int(item["metadata"]["resourceVersion"])


class Informer:
    """Keeps `objects` current, and calls `listener(old, new)` after each change to it."""

    def __init__(self, api: Api, path: str, listener: Listener, **selectors: str) -> None:
        self.objects: dict[Key, Object] = {}
        self.synced = asyncio.Event()
        # The copy holds every change made before this moment, on the monotonic clock.
        self.confirmed = 0.0
        self.watch_seconds = _WATCH_SECONDS
        self._api = api
        self._path = path
        self._listener = listener
        self._selectors = selectors
        self._version = 0

    def offer(self, item: Object) -> None:
        """Take an object from a write or a fresh read, so that nobody acts on the older copy meanwhile."""
        # The watch has reported everything up to this version, which may include the object's deletion.
        if version_of(item) > self._version:
            self._store(item)

    async def run(self) -> None:
        pause, listed = 0.1, False
        while True:
            try:
                if not listed:
                    started = time.monotonic()
                    await self._list()
                    self.confirmed, listed = started, True
                started = await self._retry_throttled(self._watch)
                pause = 0.1
                # A watch that ended at once, as on a server that is stopping, may have reported nothing.
                if time.monotonic() - started > 0.5:
                    self.confirmed = started
                    continue
            except (ApiError, UnreachableError, ValueError) as error:
                # After a 410 events were missed. After an outage the cluster may be a restored backup,
                # on which a watch from a version that is yet to come would wait in silence.
                listed = False
                _FAILURES.inc()
                if pause < _MAX_PAUSE_SECONDS:
                    logger.warning("watching %s: %s", self._path, error)
                pause = min(pause * 2, _MAX_PAUSE_SECONDS)
            await asyncio.sleep(pause * random.uniform(0.5, 1))

    async def _retry_throttled(self, request: Callable[[], Awaitable[T]]) -> T:
        """Repeat a request for as long as it gets a 429. Nothing was missed, so nothing is listed again."""
        pause = _FIRST_THROTTLE_SECONDS
        while True:
            version = self._version
            try:
                return await request()
            except ApiError as error:
                if error.code != 429:
                    raise
                _FAILURES.inc()
                if self._version != version:
                    pause = _FIRST_THROTTLE_SECONDS
                if pause == _FIRST_THROTTLE_SECONDS:
                    logger.warning("watching %s: backing off: %s", self._path, error)
                await asyncio.sleep(error.retry_after_seconds + pause * random.uniform(0.5, 1))
                # An owner that needs its copy confirmed often has asked for short watches.
                pause = min(pause * 2, _MAX_THROTTLE_SECONDS, self.watch_seconds)

    async def _read_page(self, query: dict[str, str]) -> Object:
        try:
            async with asyncio.timeout(self.watch_seconds + 10):
                return await self._api.call("GET", self._path, query=query)
        except TimeoutError:
            raise UnreachableError("the list did not come") from None

    async def _list(self) -> None:
        items: dict[Key, Object] = {}
        query = self._selectors | {"limit": str(_PAGE)}
        while True:
            page = await self._retry_throttled(functools.partial(self._read_page, query))
            items.update((key_of(item), item) for item in page["items"])
            if not page["metadata"].get("continue"):
                break
            query["continue"] = page["metadata"]["continue"]
        version = version_of(page)
        # A cluster restored from a backup goes back in time, and then the list is right.
        rewound, self._version = version < self._version, version
        for key, item in list(self.objects.items()):
            if key not in items and (rewound or version_of(item) <= version):
                self._listener(self.objects.pop(key), None)
        for item in items.values():
            self._store(item, even_older=rewound)
        self.synced.set()

    async def _watch(self) -> float:
        """Apply the events of one watch, and return when it began."""
        started = time.monotonic()
        query = self._selectors | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": str(self._version),
            "timeoutSeconds": str(self.watch_seconds),
        }
        try:
            async with (
                asyncio.timeout(self.watch_seconds + min(self.watch_seconds, 10)),
                self._api.open("GET", self._path, query=query, stream=True) as response,
            ):
                if response.status != 200:
                    retry_after = response.headers.get("Retry-After", "")
                    raise ApiError(response.status, await response.read(), retry_after)
                async for line in lines(response):
                    self._apply_event(orjson.loads(line))
        except TimeoutError:
            raise UnreachableError("the watch fell silent") from None
        return started

    def _apply_event(self, event: Object) -> None:
        item = event["object"]
        if event["type"] == "ERROR":
            raise ApiError(item.get("code", 500), orjson.dumps(item))
        self._version = version_of(item)
        if event["type"] == "DELETED":
            cached = self.objects.get(key_of(item))
            if cached and version_of(cached) <= self._version:
                self._listener(self.objects.pop(key_of(item)), None)
        elif event["type"] != "BOOKMARK":
            self._store(item)

    def _store(self, item: Object, *, even_older: bool = False) -> None:
        old = self.objects.get(key_of(item))
        if old is None or even_older or version_of(old) < version_of(item):
            item["metadata"].pop("managedFields", None)
            self.objects[key_of(item)] = item
            self._listener(old, item)
