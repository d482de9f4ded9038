"""Discovery, in the aggregated form and the older one."""

import hashlib
from collections.abc import Iterator

import orjson
from aiohttp import web

from paddle_core.kube.api import JSON, Object
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.kube import visible_api
from paddle_proxy.middleware.request_context import RequestContext
from paddle_proxy.services.api_catalog import AGGREGATED

NOT_SERVED = "this API is not served to you; `kubectl api-resources` lists what is"


def document(context: RequestContext, body: bytes, content_type: str = JSON) -> web.Response:
    """kubectl's cache is shared by all who use one server, so it must ask again each time."""
    etag = f'"{hashlib.sha256(body).hexdigest()[:32]}"'
    headers = {
        "ETag": etag,
        "Cache-Control": "no-cache, private",
        "Vary": "Accept",
        "Content-Type": content_type,
    }
    if context.request.headers.get("If-None-Match") == etag:
        return web.Response(status=304, headers=headers)
    return web.Response(body=body, headers=headers)


async def version(context: RequestContext) -> web.StreamResponse:
    return document(context, (await context.state.catalog.original("/version")).body)


async def root(context: RequestContext) -> web.StreamResponse:
    core = context.request.path.rstrip("/") == "/api"
    groups = [
        group for group in await visible_api.visible(context) if (visible_api.name_of(group) == "") == core
    ]
    forms = context.request.headers.get("Accept", "").replace(" ", "").split(",")
    if any(set(AGGREGATED.split(";")) <= set(form.split(";")) for form in forms):
        found = {"kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "metadata": {}}
        return document(context, orjson.dumps(found | {"items": groups}), AGGREGATED)
    if core:
        names = [one["version"] for group in groups for one in group["versions"]]
        old: Object = {"kind": "APIVersions", "versions": names, "serverAddressByClientCIDRs": []}
    else:
        old = {"kind": "APIGroupList", "apiVersion": "v1", "groups": [_old_group(group) for group in groups]}
    return document(context, orjson.dumps(old))


async def group(context: RequestContext) -> web.StreamResponse:
    found = {"kind": "APIGroup", "apiVersion": "v1"} | _old_group(await _group(context))
    return document(context, orjson.dumps(found))


async def resources(context: RequestContext) -> web.StreamResponse:
    found = await _group(context)
    for one in found["versions"]:
        if one["version"] == context.call.parts["version"]:
            listing = {
                "kind": "APIResourceList",
                "apiVersion": "v1",
                "groupVersion": f"{visible_api.name_of(found)}/{one['version']}".removeprefix("/"),
                "resources": [old for entry in one["resources"] for old in _old_resources(entry)],
            }
            return document(context, orjson.dumps(listing))
    raise Refusal(404, NOT_SERVED)


async def _group(context: RequestContext) -> Object:
    for found in await visible_api.visible(context):
        if visible_api.name_of(found) == context.call.parts.get("group", ""):
            return found
    raise Refusal(404, NOT_SERVED)


def _old_group(found: Object) -> Object:
    name = visible_api.name_of(found)
    versions = [
        {"groupVersion": f"{name}/{one['version']}", "version": one["version"]} for one in found["versions"]
    ]
    return {"name": name, "versions": versions, "preferredVersion": versions[0]}


def _old_resources(entry: Object) -> Iterator[Object]:
    for part in (entry, *entry["subresources"]):
        yield {
            "name": "/".join(filter(None, (entry["resource"], part.get("subresource")))),
            "singularName": part.get("singularResource", ""),
            "namespaced": entry["scope"] == "Namespaced",
            "kind": part.get("responseKind", {}).get("kind", ""),
            **{key: part[key] for key in ("verbs", "shortNames", "categories") if key in part},
        }
