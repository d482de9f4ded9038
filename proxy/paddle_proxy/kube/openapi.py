"""The OpenAPI documents, cut down to what the user may use."""

import hashlib
import re
from collections.abc import Mapping

import orjson
from aiohttp import web

from paddle_core import names
from paddle_core.kube.api import Object
from paddle_proxy.base import request_parser
from paddle_proxy.base.calls import Resource
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.kube import discovery, protobufs, visible_api
from paddle_proxy.middleware.request_context import RequestContext

Grants = Mapping[tuple[str, Resource], list[str]]

_PROTOBUF = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
_REFERENCE = re.compile(rb'"\$ref":"#/(?:components/)?(?:schemas|definitions|parameters)/([^"]+)"')
# Field numbers in gnostic's OpenAPIv2.proto.
_PATHS, _DEFINITIONS = 8, 9
_OPERATIONS = {2: "get", 3: "put", 4: "post", 5: "delete", 6: "options", 7: "head", 8: "patch"}


async def index(context: RequestContext) -> web.StreamResponse:
    grants = await _grants(context)
    listed = orjson.loads((await context.state.catalog.original("/openapi/v3")).body)["paths"]
    paths = {}
    for path in sorted({_path(version, resource.group) for version, resource in grants} & listed.keys()):
        digest = hashlib.sha256(repr((listed[path], grants)).encode()).hexdigest()
        paths[path] = {"serverRelativeURL": f"/openapi/v3/{path}?hash={digest}"}
    return discovery.document(context, orjson.dumps({"paths": paths}))


async def v3(context: RequestContext) -> web.StreamResponse:
    grants, catalog = await _grants(context), context.state.catalog
    path = _path(context.call.parts["version"], context.call.parts.get("group", ""))
    if path not in {_path(version, resource.group) for version, resource in grants}:
        raise Refusal(404, discovery.NOT_SERVED)
    original = await catalog.original(f"/openapi/v3/{path}")
    body = await catalog.derived(
        (original.digest, repr(grants)), lambda: orjson.dumps(_cut(original.body, grants))
    )
    return discovery.document(context, body)


async def v2(context: RequestContext) -> web.StreamResponse:
    grants, catalog = await _grants(context), context.state.catalog
    original = await catalog.original("/openapi/v2")
    body = await catalog.derived(
        (original.digest, repr(grants)), lambda: orjson.dumps(_cut(original.body, grants))
    )
    if "protobuf" not in context.request.headers.get("Accept", ""):
        return discovery.document(context, body)
    encoded = await catalog.original("/openapi/v2", _PROTOBUF)
    key = (encoded.digest, original.digest, repr(grants))
    cut = await catalog.derived(key, lambda: _cut_protobuf(encoded.body, orjson.loads(body)))
    return discovery.document(context, cut, _PROTOBUF)


async def _grants(context: RequestContext) -> Grants:
    return {
        (version, resource): verbs
        for version, resource, verbs in visible_api.grants(await visible_api.visible(context))
    }


def _path(version: str, group: str) -> str:
    return f"apis/{group}/{version}" if group else f"api/{version}"


def _cut(body: bytes, grants: Grants) -> Object:
    """The operations that are granted, and the definitions that those need."""
    whole: Object = orjson.loads(body)
    paths = {}
    for path, item in whole["paths"].items():
        kept = {method: one for method, one in item.items() if _offered(method, path, grants)}
        if kept:
            paths[path] = kept | {"parameters": item.get("parameters", [])}
    holder = whole.get("components", whole)
    sections = [key for key in ("schemas", "definitions", "parameters") if key in holder]
    known = {name: value for key in sections for name, value in holder[key].items()}
    needed: set[str] = set()
    waiting = [paths]
    while waiting:
        found = {name.decode() for name in _REFERENCE.findall(orjson.dumps(waiting.pop()))} - needed
        needed |= found
        waiting += (known[name] for name in found if name in known)
    for key in sections:
        holder[key] = {name: value for name, value in holder[key].items() if name in needed}
    return whole | {"paths": paths}


def _offered(method: str, path: str, grants: Grants) -> bool:
    try:
        call = request_parser.resource_call(
            method.upper(), request_parser.split(re.sub(r"\{\w+\}", "x", path))
        )
    except Refusal:
        return False
    assert call.resource
    verbs = grants.get((call.version, call.resource))
    # kubectl looks at the PATCH operation to learn that the server checks fields. Without it, it asks
    # for the list of CRDs, and the user sees that refusal in place of the real one.
    return verbs is not None and (
        call.verb in verbs or (call.verb == "patch" and not call.resource.subresource)
    )


def _cut_protobuf(body: bytes, cut: Object) -> bytes:
    # kubectl checks a `kind: List` by itself against this document, and stops at the first bad item with
    # no suggestion. It leaves a kind that it does not find here to the server.
    ours = ".".join(reversed(names.GROUP.split("."))) + "."
    definitions = {name for name in cut["definitions"] if not name.startswith(ours)}
    parts = []
    for number, data in protobufs.fields(body):
        if number == _PATHS:
            entries = ((field, _cut_path(entry, cut["paths"])) for field, entry in protobufs.fields(data))
            parts.append((number, protobufs.build((field, entry) for field, entry in entries if entry)))
        elif number == _DEFINITIONS:
            kept = (
                pair for pair in protobufs.fields(data) if protobufs.pick(pair[1], 1).decode() in definitions
            )
            parts.append((number, protobufs.build(kept)))
        else:
            parts.append((number, data))
    return protobufs.build(parts)


def _cut_path(entry: bytes, paths: Object) -> bytes:
    name = protobufs.pick(entry, 1)
    if (kept := paths.get(name.decode())) is None:
        return b""
    item = protobufs.fields(protobufs.pick(entry, 2))
    operations = (pair for pair in item if pair[0] not in _OPERATIONS or _OPERATIONS[pair[0]] in kept)
    return protobufs.build([(1, name), (2, protobufs.build(operations))])
