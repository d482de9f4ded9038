"""What the stores share: the read-change-retry loop, and a watched collection of records in Secrets."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from paddle_core import accounts
from paddle_core.kube.api import Api, Object
from paddle_core.kube.informer import Informer
from paddle_proxy.base.refusals import Refusal

logger = logging.getLogger(__name__)

T = TypeVar("T")

_NO_PAUSES = (0.0,) * 20


class ConflictError(Exception):
    """Another writer changed the object after it was read."""


async def retry_on_conflict(
    attempt: Callable[[], Awaitable[T]], give_up: Refusal, pauses: Sequence[float] = _NO_PAUSES
) -> T:
    """Call `attempt`, which reads, changes and writes, again for as long as it raises ConflictError.

    `pauses` holds the seconds to wait before each attempt. After the last attempt, `give_up` is raised.
    """
    for seconds in pauses:
        if seconds:
            await asyncio.sleep(seconds)
        try:
            return await attempt()
        except ConflictError:
            continue
    raise give_up


async def write_object(api: Api, informer: Informer, method: str, path: str, body: Object) -> None:
    """Write an object, or raise ConflictError. The informer gets the result before its watch brings it."""
    if (written := await api.unless(409, method, path, body)) is None:
        raise ConflictError
    informer.offer(written)


class SecretStore(Generic[T]):
    """The records in the system namespace's Secrets that have one label. A watch keeps `all` current.

    A record's key is its Secret's name without `prefix`. `decode` raises ValueError for an unreadable record.
    """

    def __init__(
        self, api: Api, label: str, prefix: str, decode: Callable[[Object], T], on_change: Callable[[], None]
    ) -> None:
        self.informer = Informer(api, accounts.PATH, self._on_event, labelSelector=label)
        self.all: dict[str, T] = {}
        self._api = api
        self._prefix = prefix
        self._decode = decode
        self._on_change = on_change

    def _path(self, key: str) -> str:
        return f"{accounts.PATH}/{self._prefix}{key}"

    async def _read_record(self, key: str) -> tuple[T | None, Object]:
        """Return a record and its Secret's metadata from the API server, or None and {} if there is none."""
        if (secret := await self._api.find(self._path(key))) is None:
            return None, {}
        try:
            record = self._decode(secret)
        except ValueError as error:
            raise Refusal(409, f"the Secret {self._prefix}{key} cannot be used: {error}") from None
        self.informer.offer(secret)
        return record, secret["metadata"]

    async def _write_secret(self, key: str, secret: Object) -> None:
        """Replace the version that the Secret's metadata names, or create the Secret if it names none."""
        exists = "resourceVersion" in secret["metadata"]
        method, path = ("PUT", self._path(key)) if exists else ("POST", accounts.PATH)
        await write_object(self._api, self.informer, method, path, secret)

    def _on_event(self, old: Object | None, new: Object | None) -> None:
        name = (new or old or {})["metadata"]["name"]
        if name.startswith(self._prefix):
            self._update_cache(name.removeprefix(self._prefix), new)
            self._on_change()

    def _update_cache(self, key: str, secret: Object | None) -> None:
        self.all.pop(key, None)
        if secret:
            try:
                self.all[key] = self._decode(secret)
            except ValueError as error:
                logger.error("ignoring the Secret %s%s: %s", self._prefix, key, error)
