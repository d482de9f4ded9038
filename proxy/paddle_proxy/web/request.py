"""A request that has passed the pipeline, and the ways to read its body."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import orjson
from aiohttp import web
from aiohttp.http import HttpProcessingError

from paddle_core import documents
from paddle_core.kube.api import JSON
from paddle_core.problems import InputError, quote
from paddle_proxy.base import refusals
from paddle_proxy.base.calls import Call
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services.context import Context

T = TypeVar("T")

YAML = "application/yaml"
SMALL_BODY = 64 * 1024
BODY_SECONDS = 30
# aiohttp raises one of these when a body is cut off or badly framed.
BODY_ERRORS = (web.RequestPayloadError, HttpProcessingError, ConnectionError)
# Parsing more than this would hold up other users' requests, so it moves to a thread.
_INLINE_BYTES = 16 * 1024


@dataclass(frozen=True)
class Omittable:
    """Declares a field of this type that is None when the body leaves it out."""

    kind: type


@dataclass(frozen=True, slots=True)
class Request:
    http: web.BaseRequest
    call: Call
    # The values of the placeholders in the route's path.
    parts: Mapping[str, str]
    context: Context

    @property
    def query(self) -> Mapping[str, str]:
        return self.call.query

    async def body(self, limit: int, *content_types: str) -> bytes:
        http = self.http
        if not http.body_exists:
            return b""
        if http.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise Refusal(415, "a compressed body is not accepted")
        # `kubectl create --raw` names no type, and the API server then assumes JSON.
        given = http.content_type if "Content-Type" in http.headers else JSON
        if given not in content_types:
            raise Refusal(415, f"the body must be {' or '.join(content_types)}, not {quote(given)}")
        too_large = Refusal(
            413, f"the body is larger than {limit // 1024} KiB; keep data in files, not in it"
        )
        if (http.content_length or 0) > limit:
            raise too_large
        if http.headers.get("Expect", "").lower() == "100-continue" and http.transport:
            http.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        data = bytearray()
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in http.content.iter_any():
                    data += chunk
                    if len(data) > limit:
                        raise too_large
        except TimeoutError:
            raise Refusal(408, f"the body did not arrive within {BODY_SECONDS} s") from None
        except BODY_ERRORS:
            raise Refusal(400, "the body was cut off or is badly framed") from None
        return bytes(data)

    async def json_object(self, limit: int = SMALL_BODY) -> dict[str, Any]:
        value = (await parse(documents.read_json, await self.body(limit, JSON) or b"{}")).value
        if not isinstance(value, dict):
            raise Refusal(400, "the body must be a JSON object")
        return value

    async def fields(self, limit: int = SMALL_BODY, /, **declared: Any) -> dict[str, Any]:
        """Read a JSON object that has only the declared fields.

        A field is declared by its default value, by its type if it is required, or by an Omittable.
        """
        given = await self.json_object(limit)
        for key in given.keys() - declared.keys():
            raise Refusal(400, f"the field {quote(key)} is not known; the fields are {', '.join(declared)}")
        for key, default in declared.items():
            if isinstance(default, Omittable):
                if key not in given:
                    given[key] = None
                    continue
                kind = default.kind
            else:
                kind = default if isinstance(default, type) else type(default)
            if type(given.setdefault(key, default)) is not kind:
                raise Refusal(400, f'the field "{key}" must be given, as {kind.__name__}')
        return given


async def parse(reader: Callable[[bytes], T], data: bytes, summary: str = "the body cannot be read") -> T:
    try:
        return reader(data) if len(data) <= _INLINE_BYTES else await asyncio.to_thread(reader, data)
    except InputError as error:
        raise refusals.from_problems(400, summary, error.problems) from None


def json_response(value: object, status: int = 200) -> web.Response:
    """A dataclass becomes an object with the same field names."""
    return web.Response(body=orjson.dumps(value), status=status, content_type=JSON)
