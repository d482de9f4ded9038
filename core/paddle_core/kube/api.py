"""Calls to the API server, as bytes or as JSON.

The generated client in `kubernetes` cannot relay bytes, and builds a model of every object it reads.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, Self
from urllib.parse import urlencode

import aiohttp
import orjson
from yarl import URL

from paddle_core import __version__
from paddle_core.kube.credentials import Access, Credentials

Object = dict[str, Any]
Query = Mapping[str, str] | Sequence[tuple[str, str]]

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"

_CONNECT_SECONDS = 5
# The API server gives up on a request after 60 s, and its answer is better than ours.
_CALL = aiohttp.ClientTimeout(total=65, sock_connect=_CONNECT_SECONDS)
_STREAM = aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS)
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


def _session(program: str, *, reusing: bool) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=not reusing),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept-Encoding", "Content-Type"),
        headers={"User-Agent": f"{program}/{__version__}", "Accept": JSON},
    )


class Api:
    def __init__(self, credentials: Credentials, program: str) -> None:
        self.hung = False
        self._unanswered: set[asyncio.Timeout] = set()
        self._credentials = credentials
        self._session = _session(program, reusing=True)
        # After a failed upgrade the API server may have left the connection joined to a kubelet.
        self._upgrades = _session(program, reusing=False)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()
        await self._upgrades.close()

    def set_hung(self, hung: bool) -> None:
        """While it is, every call but a probe fails at once, and so do those that wait for an answer."""
        self.hung = hung
        while hung and self._unanswered:
            self._unanswered.pop().reschedule(0)

    @contextlib.asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        *,
        query: Query = (),
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        stream: bool = False,
        probe: bool = False,
        upgrade: bool = False,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """The reply with its body unread, whatever its status. `path` is sent as it is."""
        target = f"{path}?{urlencode(query)}" if query else path

        async def send(access: Access) -> aiohttp.ClientResponse:
            authorization = {"Authorization": access.authorization} if access.authorization else {}
            return await (self._upgrades if upgrade else self._session).request(
                method,
                URL(access.server + target, encoded=True),
                headers={**(headers or {}), **authorization},
                data=body,
                ssl=access.tls,
                server_hostname=access.server_name,
                allow_redirects=False,
                timeout=_STREAM if stream or upgrade else _CALL,
            )

        if self.hung and not probe:
            raise UnreachableError(_HUNG)
        patience = asyncio.timeout(None)
        try:
            async with patience:
                if not probe:
                    self._unanswered.add(patience)
                try:
                    response = await send(access := await self._credentials.get())
                    if response.status == 401:
                        response.release()
                        response = await send(await self._credentials.renew(access))
                finally:
                    self._unanswered.discard(patience)
            async with response:
                if response.status == 401:
                    raise UnreachableError(
                        "the Kubernetes API server does not accept this server's credentials"
                    )
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            if patience.expired():
                raise UnreachableError(_HUNG) from None
            # Only the type: the text of some of aiohttp's errors holds the request's headers.
            kind = type(error).__name__
            raise UnreachableError(f"the Kubernetes API server cannot be reached ({kind})") from None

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
        async with self.open(method, path, query=query, headers=sent, body=data) as response:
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


async def lines(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """Each whole line of a stream. aiohttp's own reader gives up on a line as long as a large event."""
    pending = b""
    async for chunk in response.content.iter_any():
        *whole, pending = (pending + chunk).split(b"\n")
        # A watch is idle for most of its life, and must not hold on to its last burst meanwhile.
        del chunk
        whole.reverse()
        while whole:
            yield whole.pop() + b"\n"
