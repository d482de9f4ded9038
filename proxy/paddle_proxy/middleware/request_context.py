"""A request that has passed the pipeline, with what a handler needs to answer it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import orjson
from aiohttp import web
from aiohttp.http import HttpProcessingError

from paddle_core import documents
from paddle_core.problems import InputError, quote
from paddle_proxy.base import refusals
from paddle_proxy.base.calls import TENANT_RESOURCES, Call
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.base.subjects import Subject
from paddle_proxy.middleware import authentication
from paddle_proxy.middleware.audit_log import Entry
from paddle_proxy.middleware.authentication import Caller
from paddle_proxy.services import authorization
from paddle_proxy.services.proxy_settings import Settings
from paddle_proxy.services.replica_state import State

JSON = "application/json"
SMALL_BODY = 64 * 1024
BODY_SECONDS = 30
# Parsing more than this would hold up other users' requests, so it moves to a thread.
_INLINE_BYTES = 16 * 1024

_T = TypeVar("_T")


@dataclass(frozen=True)
class RequestContext:
    request: web.BaseRequest
    state: State
    settings: Settings
    call: Call
    caller: Caller | None
    audit: Entry
    # The pipeline, for a request that a console page makes in its visitor's name.
    enter: Callable[[web.BaseRequest, "RequestContext"], Awaitable[web.StreamResponse]]

    @property
    def user(self) -> str:
        assert self.caller
        return self.caller.name

    @property
    def subject(self) -> Subject:
        """Whom to ask the policy about. An outsider's name alone would leave out their groups."""
        assert self.caller
        return self.caller.outsider or self.caller.name

    def require_account(self, to: str) -> None:
        assert self.caller
        if self.caller.outsider:
            raise Refusal(
                403, f'only a local account can {to}, and "{self.user}" signs in through an organisation'
            )

    def authorize(self, call: Call | None = None) -> None:
        """Refuses unless the caller may, at this moment, make this call or another that it implies."""
        assert self.caller
        call = call or self.call
        self.state.freshness.require_fresh()
        authentication.confirm(self.caller, self.state)
        verdict = authorization.judge(self.state.policy.current.policy, self.subject, call)
        self.audit.allowed, self.audit.rule = verdict.allowed, verdict.rule
        if not verdict.allowed:
            raise authorization.forbidden(self.user, call, verdict.reason)
        # No API server stands behind these, to refuse a namespace that is nobody's.
        if call.resource in TENANT_RESOURCES and not self.state.accounts.is_tenant(call.namespace):
            raise authorization.forbidden(self.user, call, authorization.NO_HOME)

    async def body(self, limit: int, *types: str) -> bytes:
        request = self.request
        if not request.body_exists:
            return b""
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise Refusal(415, "a compressed body is not accepted")
        # `kubectl create --raw` names no type, and the API server then assumes JSON.
        given = request.content_type if "Content-Type" in request.headers else JSON
        if given not in types:
            raise Refusal(415, f"the body must be {' or '.join(types)}, not {quote(given)}")
        too_large = Refusal(
            413, f"the body is larger than {limit // 1024} KiB; keep data in files, not in it"
        )
        if (request.content_length or 0) > limit:
            raise too_large
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        data = bytearray()
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.content.iter_any():
                    data += chunk
                    if len(data) > limit:
                        raise too_large
        except TimeoutError:
            raise Refusal(408, f"the body did not arrive within {BODY_SECONDS} s") from None
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            raise Refusal(400, "the body was cut off or is badly framed") from None
        # A slow sender must not outlast a revocation.
        if self.caller:
            self.authorize()
        return bytes(data)

    async def fields(self, limit: int = SMALL_BODY, /, **defaults: Any) -> dict[str, Any]:
        """A JSON object with these fields only. A default gives its field's type; a type means required."""
        given = (await parse(documents.read_json, await self.body(limit, JSON) or b"{}")).value
        if not isinstance(given, dict):
            raise Refusal(400, "the body must be a JSON object")
        for key in given.keys() - defaults.keys():
            raise Refusal(400, f"the field {quote(key)} is not known; the fields are {', '.join(defaults)}")
        for key, default in defaults.items():
            wanted = default if isinstance(default, type) else type(default)
            if type(given.setdefault(key, default)) is not wanted:
                raise Refusal(400, f'the field "{key}" must be given, as {wanted.__name__}')
        return given


Handler = Callable[[RequestContext], Awaitable[web.StreamResponse]]


async def parse(reader: Callable[[bytes], _T], data: bytes) -> _T:
    try:
        return reader(data) if len(data) <= _INLINE_BYTES else await asyncio.to_thread(reader, data)
    except InputError as error:
        raise refusals.listing(400, "the body cannot be read", error.problems) from None


def reply(value: object, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(value), status=status, content_type=JSON)
