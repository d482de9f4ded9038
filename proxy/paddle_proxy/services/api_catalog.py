"""The API server's descriptions of itself, fetched once for all users."""

import asyncio
import hashlib
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import orjson

from paddle_core.kube.api import JSON, Api, ApiError, Object

AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"

# They change only with an upgrade or a new CRD, and asking again costs a 304.
_FRESH_SECONDS = 10
# Users with the same rights share a filtered document, so a few dozen serve a whole installation.
_KEPT_DERIVED = 128
# One command asks for its user's view several times in a row, so the latest few users' are enough.
_KEPT_VIEWS = 256


@dataclass(frozen=True)
class Document:
    body: bytes
    digest: str
    etag: str


class Catalog:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._documents: dict[tuple[str, str], tuple[float, Document]] = {}
        self._derived: OrderedDict[Hashable, bytes] = OrderedDict()
        self._groups: tuple[tuple[str, ...], list[Object]] = ((), [])
        self._deriving = asyncio.Lock()
        self._views: dict[Hashable, list[Object]] = {}
        self._basis: Sequence[object] = ()

    async def fetch(self, path: str, form: str = JSON) -> Document:
        """Fetch and cache a document. Callers pass only paths that the API server listed, which bounds it."""
        fetched, cached = self._documents.get((path, form), (0.0, None))
        if cached and time.monotonic() - fetched < _FRESH_SECONDS:
            return cached
        headers = {"Accept": form} | ({"If-None-Match": cached.etag} if cached and cached.etag else {})
        async with self._api.open("GET", path, headers=headers) as response:
            body = await response.read()
        if response.status == 200:
            cached = Document(body, hashlib.sha256(body).hexdigest(), response.headers.get("ETag", ""))
        elif response.status != 304 or cached is None:
            raise ApiError(response.status, body)
        self._documents[path, form] = (time.monotonic(), cached)
        return cached

    async def groups(self) -> list[Object]:
        """Every API group in aggregated form, the core group first."""
        documents = [await self.fetch(path, AGGREGATED) for path in ("/api", "/apis")]
        if (digests := tuple(document.digest for document in documents)) != self._groups[0]:
            self._groups = (
                digests,
                [group for root in documents for group in orjson.loads(root.body)["items"]],
            )
        return self._groups[1]

    def view(self, basis: Sequence[object], user: Hashable, make: Callable[[], list[Object]]) -> list[Object]:
        """Return a user's part of the API. It is cached for as long as `basis` holds the same objects."""
        if list(map(id, basis)) != list(map(id, self._basis)) or len(self._views) >= _KEPT_VIEWS:
            self._basis, self._views = basis, {}
        if user not in self._views:
            self._views[user] = make()
        return self._views[user]

    async def derived(self, key: Hashable, make: Callable[[], bytes]) -> bytes:
        """Make a document in a thread, or return the one that is cached under this key."""
        if key not in self._derived:
            async with self._deriving:
                if key not in self._derived:
                    self._derived[key] = await asyncio.to_thread(make)
                if len(self._derived) > _KEPT_DERIVED:
                    self._derived.popitem(last=False)
        self._derived.move_to_end(key)
        return self._derived[key]
