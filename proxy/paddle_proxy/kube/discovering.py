"""Discovery, in the aggregated form and the older one."""

import hashlib
from collections.abc import Iterator

import orjson
from aiohttp import web

from paddle_core.kube.api import JSON, Object
from paddle_proxy.exchanges import Exchange
from paddle_proxy.kube import views
from paddle_proxy.kube.catalogs import AGGREGATED
from paddle_proxy.refusals import Refusal

NOT_SERVED = "this API is not served to you; `kubectl api-resources` lists what is"


def document(exchange: Exchange, body: bytes, content_type: str = JSON) -> web.Response:
    """kubectl's cache is shared by all who use one server, so it must ask again each time."""
    etag = f'"{hashlib.sha256(body).hexdigest()[:32]}"'
    headers = {
        "ETag": etag,
        "Cache-Control": "no-cache, private",
        "Vary": "Accept",
        "Content-Type": content_type,
    }
    if exchange.request.headers.get("If-None-Match") == etag:
        return web.Response(status=304, headers=headers)
    return web.Response(body=body, headers=headers)


async def version(exchange: Exchange) -> web.StreamResponse:
    return document(exchange, (await exchange.state.catalog.original("/version")).body)


async def root(exchange: Exchange) -> web.StreamResponse:
    core = exchange.request.path.rstrip("/") == "/api"
    groups = [group for group in await views.visible(exchange) if (views.name_of(group) == "") == core]
    forms = exchange.request.headers.get("Accept", "").replace(" ", "").split(",")
    if any(set(AGGREGATED.split(";")) <= set(form.split(";")) for form in forms):
        found = {"kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "metadata": {}}
        return document(exchange, orjson.dumps(found | {"items": groups}), AGGREGATED)
    if core:
        names = [one["version"] for group in groups for one in group["versions"]]
        old: Object = {"kind": "APIVersions", "versions": names, "serverAddressByClientCIDRs": []}
    else:
        old = {"kind": "APIGroupList", "apiVersion": "v1", "groups": [_old_group(group) for group in groups]}
    return document(exchange, orjson.dumps(old))


async def group(exchange: Exchange) -> web.StreamResponse:
    found = {"kind": "APIGroup", "apiVersion": "v1"} | _old_group(await _group(exchange))
    return document(exchange, orjson.dumps(found))


async def resources(exchange: Exchange) -> web.StreamResponse:
    found = await _group(exchange)
    for one in found["versions"]:
        if one["version"] == exchange.call.parts["version"]:
            listing = {
                "kind": "APIResourceList",
                "apiVersion": "v1",
                "groupVersion": f"{views.name_of(found)}/{one['version']}".removeprefix("/"),
                "resources": [old for entry in one["resources"] for old in _old_resources(entry)],
            }
            return document(exchange, orjson.dumps(listing))
    raise Refusal(404, NOT_SERVED)


async def _group(exchange: Exchange) -> Object:
    for found in await views.visible(exchange):
        if views.name_of(found) == exchange.call.parts.get("group", ""):
            return found
    raise Refusal(404, NOT_SERVED)


def _old_group(found: Object) -> Object:
    name = views.name_of(found)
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
