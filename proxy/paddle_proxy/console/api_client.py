"""How a page reads and changes things: by the API, as its visitor, with each call checked and audited."""

import contextlib
from collections.abc import Mapping
from urllib.parse import quote, urlencode

import orjson
from aiohttp import web

from paddle_core.kube.api import JSON, ApiError, Object
from paddle_proxy.api.route_table import PREFIX
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import internal_requests
from paddle_proxy.middleware.request_context import RequestContext

_MAX_ANSWER_BYTES = 32 * 2**20
_PAGE = 250


def own(*steps: str) -> str:
    """A path under /paddle/v1/."""
    return "/".join([PREFIX, *(quote(step, safe="") for step in steps)])


def core(namespace: str, *steps: str) -> str:
    return "/".join(["/api/v1/namespaces", *(quote(step, safe="") for step in (namespace, *steps))])


class Client:
    def __init__(self, context: RequestContext) -> None:
        self._context = context

    async def open(
        self,
        method: str,
        path: str,
        query: Mapping[str, object],
        sink: internal_requests.Sink,
        body: bytes = b"",
        headers: Mapping[str, str] | None = None,
    ) -> bool:
        """Gives the answer to `sink`, and says whether it was whole. Raises a failure as a Refusal."""
        context, line = self._context, internal_requests.Line(sink)
        given = urlencode({key: value for key, value in query.items() if value != ""})
        sent = {"User-Agent": "paddle-console", "Accept": JSON, **(headers or {})}
        request = line.request(method, f"{path}?{given}", sent, body, context.audit.source)
        response = await context.enter(request, context)
        if isinstance(response, web.Response) and isinstance(response.body, bytes):
            if response.status >= 300:
                error = ApiError(response.status, response.body)
                reason, details = error.status.get("reason", ""), error.status.get("details")
                raise Refusal(error.code, error.message, reason=reason, details=details)
            with contextlib.suppress(ConnectionError):
                await sink(response.body)
        return not line.cut

    async def start_of(self, path: str, most: int, /, **query: object) -> bytes:
        """Hangs up once `most` bytes have come, so an answer of that length may have more."""
        return (await self._collect("GET", path, query, most))[:most]

    async def call(
        self, method: str, path: str, body: object = None, kind: str = JSON, /, **query: object
    ) -> Object:
        data = body if isinstance(body, bytes) else b"" if body is None else orjson.dumps(body)
        answer = await self._collect(method, path, query, _MAX_ANSWER_BYTES, data, {"Content-Type": kind})
        if len(answer) >= _MAX_ANSWER_BYTES:
            raise Refusal(413, "there is too much to show on one page; narrow it down, or use paddlectl")
        return dict(orjson.loads(answer))

    async def items(self, path: str, most: int, **query: object) -> tuple[list[Object], str]:
        """A Kubernetes list, or its start, and the version to watch from."""
        found: list[Object] = []
        while True:
            page = await self.call("GET", path, limit=_PAGE, **query)
            found += page["items"]
            query["continue"] = page["metadata"].get("continue", "")
            if not query["continue"] or len(found) >= most:
                return found[:most], page["metadata"]["resourceVersion"]

    async def _collect(
        self,
        method: str,
        path: str,
        query: Mapping[str, object],
        most: int,
        body: bytes = b"",
        headers: Mapping[str, str] | None = None,
    ) -> bytes:
        data = bytearray()

        async def sink(chunk: bytes) -> None:
            data.extend(chunk)
            if len(data) >= most:
                raise ConnectionResetError

        if not await self.open(method, path, query, sink, body, headers) and len(data) < most:
            raise Refusal(503, "the answer was cut short; try again", retry_after=1)
        return bytes(data)
