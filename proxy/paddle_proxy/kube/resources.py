"""The handler for every request on a Kubernetes resource. It reads the body and calls the operation."""

import functools
import re

from aiohttp import web

from paddle_core import documents
from paddle_core.documents import Document
from paddle_core.kube.api import JSON, Object
from paddle_proxy.base.calls import DEBUGGING, JOB_SCALE, JOBS, READS
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.kube import tunnel_relay
from paddle_proxy.services.kubernetes import admission, patches, reads, scale, writes
from paddle_proxy.services.kubernetes.forwarder import Answer
from paddle_proxy.web import streaming
from paddle_proxy.web.request import SMALL_BODY, YAML, Request, parse

_JSON_FORM = re.compile(r"application/json(;[a-z]+=[A-Za-z0-9.]+)*")


async def handle(request: Request) -> web.StreamResponse:
    call = request.call
    result: Answer | web.StreamResponse
    if call.resource == JOB_SCALE:
        result = await _scale(request)
    elif call.verb in READS:
        result = await _read(request)
    elif call.resource in DEBUGGING:
        result = await tunnel_relay.relay(request)
    elif call.verb in ("delete", "deletecollection"):
        result = await writes.delete(
            request.context, call, await _read_delete_options(request), _accept(request)
        )
    else:
        result = await writes.write(request.context, call, await _read_write(request))
    if isinstance(result, Answer):
        return web.Response(status=result.status, headers=result.headers, body=result.body)
    return result


async def _read(request: Request) -> Answer | web.StreamResponse:
    call, gzip = request.call, "gzip" in request.http.headers.get("Accept-Encoding", "")
    async with reads.read(request.context, call, _accept(request), gzip) as result:
        if isinstance(result, Answer):
            return result
        return await streaming.send_stream(request, result, result.headers, is_watch=call.verb == "watch")


async def _scale(request: Request) -> Answer:
    call, kind = request.call, request.http.content_type
    if call.verb == "get":
        return await scale.get_scale(request.context, call)
    if kind == patches.STRATEGIC_PATCH:
        raise Refusal(415, "a job's scale takes no strategic merge patch; use `kubectl patch --type merge`")
    accepted = scale.PATCH_TYPES if call.verb == "patch" else (JSON, YAML)
    body = writes.Write(await _read_document(request, *accepted), kind)
    return await scale.set_scale(request.context, call, body)


async def _read_delete_options(request: Request) -> Object:
    data = await request.body(SMALL_BODY, JSON)
    options = (await parse(documents.read_json, data)).value if data else {}
    if not isinstance(options, dict):
        raise Refusal(400, "the body of a delete must be DeleteOptions")
    return options


def _accept(request: Request) -> str:
    return _keep_json_forms(request.http.headers.get("Accept", ""))


@functools.lru_cache(32)
def _keep_json_forms(accept: str) -> str:
    """Keep the JSON forms, such as tables, that the client asked for. Every client reads JSON."""
    asked = accept.replace(" ", "").split(",")
    return ",".join([*(form for form in asked if _JSON_FORM.fullmatch(form)), JSON])


async def _read_write(request: Request) -> writes.Write:
    if request.call.verb != "patch":
        return writes.Write(await _read_document(request, JSON, YAML), JSON, _accept(request))
    kind, is_job = request.http.content_type, request.call.resource == JOBS
    if is_job and kind == patches.STRATEGIC_PATCH:
        raise Refusal(415, "a TrainingJob takes no strategic merge patch; use `kubectl patch --type merge`")
    accepted = patches.TYPES if is_job else (*patches.TYPES, patches.STRATEGIC_PATCH)
    return writes.Write(await _read_document(request, *accepted), kind, _accept(request))


async def _read_document(request: Request, *content_types: str) -> Document:
    if not (data := await request.body(admission.MAX_JOB_BYTES, *content_types)):
        raise Refusal(400, "the request has no body")
    # kubectl sends an apply patch as JSON, whose lines and columns are not those of the user's file.
    if not request.http.content_type.endswith("yaml") or data.startswith(b'{"'):
        return await parse(documents.read_json, data)
    found = await parse(documents.read_yaml, data)
    if len(found) != 1:
        raise Refusal(400, f"the body must hold one YAML document, not {len(found)}")
    return found[0]
