"""The client of the API server. It makes calls as bytes or as JSON.

The generated client in `kubernetes` is not used, because it cannot relay bytes, and builds a model of every
object that it reads.
"""

import asyncio
import contextlib
import functools
import random
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any, Self
from urllib.parse import urlencode

import orjson

from paddle_core import __version__, retry_after
from paddle_core.kube.byte_stream import ByteStream
from paddle_core.kube.cluster_credentials import Access, Credentials
from paddle_core.kube.connection_pool import ConnectionPool, Headers, Reply, Request, TransportError

Object = dict[str, Any]
Query = Mapping[str, str] | Sequence[tuple[str, str]]

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"

# The API server gives up on a request after 60 s, and its error says more than a timeout here would.
_CALL_SECONDS = 65
# The pauses between these tries grow, and add up to about 2 s.
_QUOTA_TRIES = 12
_HUNG_MESSAGE = "the Kubernetes API server cannot be reached (it does not answer)"


class UnreachableError(Exception):
    """No usable answer came from the API server."""


class ApiError(Exception):
    """The API server answered with a failure."""

    def __init__(self, code: int, body: bytes, retry_after_header: str = "") -> None:
        try:
            self.status: Object = orjson.loads(body)
            self.message = str(self.status["message"])
        except (ValueError, KeyError, TypeError):
            self.status, self.message = {}, f"the API server answered {code}"
        self.code = code
        self._retry_after = retry_after_header
        super().__init__(self.message)

    @property
    def retry_after_seconds(self) -> int:
        """How long the server has asked us to wait; 0 if it has not. A watch's event has no header."""
        text = self._retry_after or str((self.status.get("details") or {}).get("retryAfterSeconds", ""))
        return retry_after.parse(text)

    @property
    def lost_etcd(self) -> bool:
        """Return whether the API server could not reach etcd.

        It passes on its etcd client's error as a 500 with no reason, so only its message shows this.
        """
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
            # A transport closes its socket on the loop's next turn.
            await asyncio.sleep(0)

    def set_hung(self, hung: bool) -> None:
        """Mark the API server as hung or not.

        While it is, waiting and new calls fail at once, except probes.
        """
        self.hung = hung
        while hung and self._unanswered:
            self._unanswered.pop().abort(UnreachableError(_HUNG_MESSAGE))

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
        """Send a request, and yield the reply with its body unread, whatever its status.

        `path` is sent as it is. `repeated` holds headers that may occur more than once. A `stream` may stay
        silent for any length of time. `small_buffers` is for watches, of which there may be thousands.
        """
        if self.hung and not probe:
            raise UnreachableError(_HUNG_MESSAGE)
        target = f"{path}?{urlencode(query)}" if query else path
        all_headers = [*{**self._headers, **(headers or {})}.items(), *repeated]
        request = Request(
            method, target, all_headers, body or b"", None if stream else _CALL_SECONDS, small_buffers
        )
        try:
            pool, reply = await self._send(request, set() if probe else self._unanswered)
            try:
                yield reply
            finally:
                pool.release(reply)
        except TransportError as error:
            raise UnreachableError(f"the Kubernetes API server cannot be reached ({error})") from None

    async def _send(self, request: Request, waiting: set[ByteStream]) -> tuple[ConnectionPool, Reply]:
        """Send the request. After a 401, read the credentials again and send it once more."""
        access = await self._credentials.get()
        for renewed in (False, True):
            pool = self._get_pool(access)
            authorization = [("Authorization", access.authorization)] if access.authorization else []
            if (reply := await pool.send(request, authorization, waiting)).status != 401:
                return pool, reply
            pool.release(reply)
            if not renewed:
                access = await self._credentials.renew(access)
        raise UnreachableError("the Kubernetes API server does not accept this server's credentials")

    def _get_pool(self, access: Access) -> ConnectionPool:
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
        """Send JSON and return the JSON reply. Raise ApiError if the API server refuses."""
        data = None if body is None else orjson.dumps(body)
        all_headers = {**(headers or {}), "Content-Type": content_type}
        send = functools.partial(self.open, method, path, query=query, headers=all_headers, body=data)
        async with retry_quota_conflicts(send) as response:
            reply = await response.read()
        if response.status >= 300:
            raise ApiError(response.status, reply, response.headers.get("Retry-After", ""))
        return dict(orjson.loads(reply))

    async def find(self, path: str, *, headers: Mapping[str, str] | None = None) -> Object | None:
        """Return the object at `path`, or None if there is none."""
        return await self.unless(404, "GET", path, headers=headers)

    async def unless(
        self, code: int, method: str, path: str, body: object = None, **options: Any
    ) -> Object | None:
        """Do as `call` does, but return None if the API server answers with the expected failure `code`."""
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
    """Send a write again when it lost a race to update the namespace's ResourceQuota.

    Admission counts the object there before anything is stored, so such a write has not happened.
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
    """Tell a quota race from a server-side apply's conflict on a quota, which lists its causes."""
    return details is not None and details.get("kind") == "resourcequotas" and "causes" not in details


async def lines(response: Reply) -> AsyncIterator[bytes]:
    """Yield each complete line of a streamed reply, however long it is."""
    pending = b""
    async for chunk in response.chunks():
        *complete, pending = (pending + chunk).split(b"\n")
        # A watch is idle for most of its life, and must not hold on to its last burst meanwhile.
        del chunk
        complete.reverse()
        while complete:
            yield complete.pop() + b"\n"
