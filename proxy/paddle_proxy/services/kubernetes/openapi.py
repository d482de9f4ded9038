"""The OpenAPI documents, cut down to what the user may use."""

import hashlib
import re
from collections.abc import Mapping

import orjson

from paddle_core import names
from paddle_core.kube.api import Object
from paddle_proxy.base import protobuf, request_parser
from paddle_proxy.base.calls import Resource
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services.api_catalog import Document
from paddle_proxy.services.context import Context
from paddle_proxy.services.kubernetes import discovery
from paddle_proxy.services.operations import operation, signed_in

Grants = Mapping[tuple[str, Resource], list[str]]

PROTOBUF = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
_REFERENCE = re.compile(rb'"\$ref":"#/(?:components/)?(?:schemas|definitions|parameters)/([^"]+)"')
# These are field numbers in gnostic's OpenAPIv2.proto.
_PATHS, _DEFINITIONS = 8, 9
_OPERATIONS = {2: "get", 3: "put", 4: "post", 5: "delete", 6: "options", 7: "head", 8: "patch"}


@operation(signed_in())
async def get_v3_index(context: Context) -> bytes:
    grants = await _grants(context)
    listed = orjson.loads((await context.state.catalog.fetch("/openapi/v3")).body)["paths"]
    paths = {}
    for path in sorted({_path(version, resource.group) for version, resource in grants} & listed.keys()):
        digest = hashlib.sha256(repr((listed[path], grants)).encode()).hexdigest()
        paths[path] = {"serverRelativeURL": f"/openapi/v3/{path}?hash={digest}"}
    return orjson.dumps({"paths": paths})


@operation(signed_in())
async def get_v3(context: Context, group: str, version: str) -> bytes:
    grants, path = await _grants(context), _path(version, group)
    if path not in {_path(granted, resource.group) for granted, resource in grants}:
        raise Refusal(404, discovery.NOT_SERVED)
    return await _filter_cached(context, await context.state.catalog.fetch(f"/openapi/v3/{path}"), grants)


@operation(signed_in())
async def get_v2(context: Context, as_protobuf: bool) -> bytes:
    grants, catalog = await _grants(context), context.state.catalog
    original = await catalog.fetch("/openapi/v2")
    body = await _filter_cached(context, original, grants)
    if not as_protobuf:
        return body
    encoded = await catalog.fetch("/openapi/v2", PROTOBUF)
    key = (encoded.digest, original.digest, repr(grants))
    return await catalog.derived(key, lambda: _filter_protobuf(encoded.body, orjson.loads(body)))


async def _grants(context: Context) -> Grants:
    groups = await discovery.usable_groups(context)
    return {(version, resource): verbs for version, resource, verbs in discovery.list_verbs(groups)}


async def _filter_cached(context: Context, original: Document, grants: Grants) -> bytes:
    return await context.state.catalog.derived(
        (original.digest, repr(grants)), lambda: orjson.dumps(_filter(original.body, grants))
    )


def _path(version: str, group: str) -> str:
    return f"apis/{group}/{version}" if group else f"api/{version}"


def _filter(body: bytes, grants: Grants) -> Object:
    """Keep the operations that are granted, and the definitions that they refer to."""
    document: Object = orjson.loads(body)
    paths = {}
    for path, item in document["paths"].items():
        kept = {method: spec for method, spec in item.items() if _is_offered(method, path, grants)}
        if kept:
            paths[path] = kept | {"parameters": item.get("parameters", [])}
    holder = document.get("components", document)
    sections = [key for key in ("schemas", "definitions", "parameters") if key in holder]
    known = {name: value for key in sections for name, value in holder[key].items()}
    needed: set[str] = set()
    unvisited = [paths]
    while unvisited:
        found = {name.decode() for name in _REFERENCE.findall(orjson.dumps(unvisited.pop()))} - needed
        needed |= found
        unvisited += (known[name] for name in found if name in known)
    for key in sections:
        holder[key] = {name: value for name, value in holder[key].items() if name in needed}
    return document | {"paths": paths}


def _is_offered(method: str, path: str, grants: Grants) -> bool:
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


def _filter_protobuf(body: bytes, filtered: Object) -> bytes:
    # kubectl checks a `kind: List` by itself against this document, and stops at the first bad item with
    # no suggestion. It leaves a kind that it does not find here to the server.
    ours = ".".join(reversed(names.GROUP.split("."))) + "."
    definitions = {name for name in filtered["definitions"] if not name.startswith(ours)}
    parts = []
    for number, data in protobuf.fields(body):
        if number == _PATHS:
            entries = (
                (field, _filter_path(entry, filtered["paths"])) for field, entry in protobuf.fields(data)
            )
            parts.append((number, protobuf.build((field, entry) for field, entry in entries if entry)))
        elif number == _DEFINITIONS:
            kept = (
                pair for pair in protobuf.fields(data) if protobuf.pick(pair[1], 1).decode() in definitions
            )
            parts.append((number, protobuf.build(kept)))
        else:
            parts.append((number, data))
    return protobuf.build(parts)


def _filter_path(entry: bytes, paths: Object) -> bytes:
    name = protobuf.pick(entry, 1)
    if (kept := paths.get(name.decode())) is None:
        return b""
    item = protobuf.fields(protobuf.pick(entry, 2))
    operations = (pair for pair in item if pair[0] not in _OPERATIONS or _OPERATIONS[pair[0]] in kept)
    return protobuf.build([(1, name), (2, protobuf.build(operations))])
