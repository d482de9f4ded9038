"""Calls to the API server, as bytes or as JSON.

The generated client in `kubernetes` cannot relay bytes, and builds a model of every object it reads.
"""

import asyncio
import contextlib
import functools
import random
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any, Self
from urllib.parse import urlencode

import orjson

from paddle_core import __version__
from paddle_core.kube.byte_stream import ByteStream
from paddle_core.kube.cluster_credentials import Access, Credentials
from paddle_core.kube.connection_pool import ConnectionPool, Headers, Reply, Request, TransportError

Object = dict[str, Any]
Query = Mapping[str, str] | Sequence[tuple[str, str]]

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"

# The API server gives up on a request after 60 s, and its answer is better than ours.
_CALL_SECONDS = 65
# With pauses that grow, about 2 s in all.
_QUOTA_TRIES = 12
_HUNG = "the Kubernetes API server cannot be reached (it does not answer)"


class UnreachableError(Exception):
    """No usable answer came from the API server."""


class ApiError(Exception):
    """The API server answered with a failure."""

    def __init__(self, code: int, body: bytes) -> None:
        try:
            self.status: Object = orjson.loads(body)
            self.message = str(self.status["message"])
        except (ValueError, KeyError, TypeError):
            self.status, self.message = {}, f"the API server answered {code}"
        self.code = code
        super().__init__(self.message)

    @property
    def lost_etcd(self) -> bool:
        """The API server passes on its etcd client's error as a 500, with no reason to tell it by."""
        return self.code == 500 and self.message.startswith(("rpc error: code = ", "etcdserver: "))


class Api:
    def __init__(self, credentials: Credentials, program: str) -> None:
        self.hung = False
        self._unanswered: set[ByteStream] = set()
        self._credentials = credentials
        self._headers = {"User-Agent": f"{program}/{__version__}", "Accept": JSON}
        self._pool: ConnectionPool | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._pool:
            self._pool.close()
            # A transport gives up its socket on the loop's next turn.
            await asyncio.sleep(0)

    def set_hung(self, hung: bool) -> None:
        """While it is, every call but a probe fails at once, and so do those that wait for an answer."""
        self.hung = hung
        while hung and self._unanswered:
            self._unanswered.pop().abort(UnreachableError(_HUNG))

    @contextlib.asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        *,
        query: Query = (),
        headers: Mapping[str, str] | None = None,
        repeated: Headers = (),
        body: bytes | None = None,
        stream: bool = False,
        small_buffers: bool = False,
        probe: bool = False,
    ) -> AsyncIterator[Reply]:
        """The reply with its body unread, whatever its status. `path` is sent as it is."""
        if self.hung and not probe:
            raise UnreachableError(_HUNG)
        target = f"{path}?{urlencode(query)}" if query else path
        sent = [*{**self._headers, **(headers or {})}.items(), *repeated]
        request = Request(method, target, sent, body or b"", None if stream else _CALL_SECONDS, small_buffers)
        try:
            pool, reply = await self._send(request, set() if probe else self._unanswered)
            try:
                yield reply
            finally:
                pool.release(reply)
        except TransportError as error:
            raise UnreachableError(f"the Kubernetes API server cannot be reached ({error})") from None

    async def _send(self, request: Request, waiting: set[ByteStream]) -> tuple[ConnectionPool, Reply]:
        access = await self._credentials.get()
        for renewed in (False, True):
            pool = self._pool_for(access)
            proof = [("Authorization", access.authorization)] if access.authorization else []
            if (reply := await pool.send(request, proof, waiting)).status != 401:
                return pool, reply
            pool.release(reply)
            if not renewed:
                access = await self._credentials.renew(access)
        raise UnreachableError("the Kubernetes API server does not accept this server's credentials")

    def _pool_for(self, access: Access) -> ConnectionPool:
        if self._pool is None or not self._pool.matches(access):
            if self._pool:
                self._pool.close()
            self._pool = ConnectionPool(access)
        return self._pool

    async def call(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query = (),
        content_type: str = JSON,
        headers: Mapping[str, str] | None = None,
    ) -> Object:
        data = None if body is None else orjson.dumps(body)
        sent = {**(headers or {}), "Content-Type": content_type}
        send = functools.partial(self.open, method, path, query=query, headers=sent, body=data)
        async with retry_quota_conflicts(send) as response:
            reply = await response.read()
        if response.status >= 300:
            raise ApiError(response.status, reply)
        return dict(orjson.loads(reply))

    async def find(self, path: str, *, headers: Mapping[str, str] | None = None) -> Object | None:
        return await self.unless(404, "GET", path, headers=headers)

    async def unless(
        self, code: int, method: str, path: str, body: object = None, **options: Any
    ) -> Object | None:
        """As `call`, but None for the one failure that the caller expects."""
        try:
            return await self.call(method, path, body, **options)
        except ApiError as error:
            if error.code == code:
                return None
            raise


@contextlib.asynccontextmanager
async def retry_quota_conflicts(
    send: Callable[[], contextlib.AbstractAsyncContextManager[Reply]],
) -> AsyncIterator[Reply]:
    """Sends a write again when it lost a race to update the namespace's ResourceQuota.

    Admission counts the object there before anything is stored, so the write has not happened.
    """
    for attempt in range(1, _QUOTA_TRIES + 1):
        async with send() as response:
            details = (
                ApiError(409, await response.read()).status.get("details") if response.status == 409 else None
            )
            if attempt == _QUOTA_TRIES or not _is_quota_admission(details):
                yield response
                return
        await asyncio.sleep(random.uniform(0, 0.06 * attempt))


def _is_quota_admission(details: Object | None) -> bool:
    """A conflict of a server-side apply lists its causes, and is no race."""
    return details is not None and details.get("kind") == "resourcequotas" and "causes" not in details


async def lines(response: Reply) -> AsyncIterator[bytes]:
    """Each whole line of a stream. aiohttp's own reader gives up on a line as long as a large event."""
    pending = b""
    async for chunk in response.chunks():
        *whole, pending = (pending + chunk).split(b"\n")
        # A watch is idle for most of its life, and must not hold on to its last burst meanwhile.
        del chunk
        whole.reverse()
        while whole:
            yield whole.pop() + b"\n"
