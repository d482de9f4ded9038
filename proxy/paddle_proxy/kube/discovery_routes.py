"""The routes that describe the API: its version, aggregated and legacy discovery, and OpenAPI."""

import hashlib
from collections.abc import Iterator

import orjson
from aiohttp import web

from paddle_core.kube.api import JSON, Object
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services.api_catalog import AGGREGATED
from paddle_proxy.services.kubernetes import discovery, openapi
from paddle_proxy.services.kubernetes.discovery import NOT_SERVED, group_name
from paddle_proxy.web.request import Request
from paddle_proxy.web.routes import RouteTable

table = RouteTable(prefix="")


@table.add("GET", "/version", discovery.get_version)
async def _version(request: Request) -> web.StreamResponse:
    return _document(request, await discovery.get_version(request.context))


@table.add("GET", "/api", discovery.list_groups)
@table.add("GET", "/apis", discovery.list_groups)
async def _root(request: Request) -> web.StreamResponse:
    is_core = request.http.path.rstrip("/").endswith("/api")
    groups = [
        group
        for group in await discovery.list_groups(request.context)
        if (group_name(group) == "") == is_core
    ]
    forms = request.http.headers.get("Accept", "").replace(" ", "").split(",")
    if any(set(AGGREGATED.split(";")) <= set(form.split(";")) for form in forms):
        header = {"kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "metadata": {}}
        return _document(request, orjson.dumps(header | {"items": groups}), AGGREGATED)
    if is_core:
        versions = [version["version"] for group in groups for version in group["versions"]]
        legacy: Object = {"kind": "APIVersions", "versions": versions, "serverAddressByClientCIDRs": []}
    else:
        legacy = {"kind": "APIGroupList", "apiVersion": "v1", "groups": [*map(_legacy_group, groups)]}
    return _document(request, orjson.dumps(legacy))


@table.add("GET", "/apis/{group}", discovery.list_groups)
async def _group(request: Request) -> web.StreamResponse:
    group = {"kind": "APIGroup", "apiVersion": "v1"} | _legacy_group(await _find_group(request))
    return _document(request, orjson.dumps(group))


@table.add("GET", "/api/{version}", discovery.list_groups)
@table.add("GET", "/apis/{group}/{version}", discovery.list_groups)
async def _resources(request: Request) -> web.StreamResponse:
    group = await _find_group(request)
    for version in group["versions"]:
        if version["version"] == request.parts["version"]:
            listing = {
                "kind": "APIResourceList",
                "apiVersion": "v1",
                "groupVersion": f"{group_name(group)}/{version['version']}".removeprefix("/"),
                "resources": [
                    legacy for entry in version["resources"] for legacy in _legacy_resources(entry)
                ],
            }
            return _document(request, orjson.dumps(listing))
    raise Refusal(404, NOT_SERVED)


@table.add("GET", "/openapi/v2", openapi.get_v2)
async def _openapi_v2(request: Request) -> web.StreamResponse:
    as_protobuf = "protobuf" in request.http.headers.get("Accept", "")
    body = await openapi.get_v2(request.context, as_protobuf)
    return _document(request, body, openapi.PROTOBUF if as_protobuf else JSON)


@table.add("GET", "/openapi/v3", openapi.get_v3_index)
async def _openapi_v3_index(request: Request) -> web.StreamResponse:
    return _document(request, await openapi.get_v3_index(request.context))


@table.add("GET", "/openapi/v3/api/{version}", openapi.get_v3, "hash")
@table.add("GET", "/openapi/v3/apis/{group}/{version}", openapi.get_v3, "hash")
async def _openapi_v3(request: Request) -> web.StreamResponse:
    group, version = request.parts.get("group", ""), request.parts["version"]
    return _document(request, await openapi.get_v3(request.context, group, version))


def _document(request: Request, body: bytes, content_type: str = JSON) -> web.Response:
    """kubectl shares its cache among all who use one server, so it must revalidate each time."""
    etag = f'"{hashlib.sha256(body).hexdigest()[:32]}"'
    headers = {
        "ETag": etag,
        "Cache-Control": "no-cache, private",
        "Vary": "Accept",
        "Content-Type": content_type,
    }
    if request.http.headers.get("If-None-Match") == etag:
        return web.Response(status=304, headers=headers)
    return web.Response(body=body, headers=headers)


async def _find_group(request: Request) -> Object:
    for group in await discovery.list_groups(request.context):
        if group_name(group) == request.parts.get("group", ""):
            return group
    raise Refusal(404, NOT_SERVED)


def _legacy_group(group: Object) -> Object:
    name = group_name(group)
    versions = [
        {"groupVersion": f"{name}/{version['version']}", "version": version["version"]}
        for version in group["versions"]
    ]
    return {"name": name, "versions": versions, "preferredVersion": versions[0]}


def _legacy_resources(entry: Object) -> Iterator[Object]:
    for part in (entry, *entry["subresources"]):
        kind = part.get("responseKind", {})
        # A subresource names its group and version only if they are not its parent's, as with a Scale.
        is_foreign = kind.get("group") != entry.get("responseKind", {}).get("group")
        yield {
            "name": "/".join(filter(None, (entry["resource"], part.get("subresource")))),
            "singularName": part.get("singularResource", ""),
            "namespaced": entry["scope"] == "Namespaced",
            "kind": kind.get("kind", ""),
            **{key: kind[key] for key in ("group", "version") if is_foreign and key in kind},
            **{key: part[key] for key in ("verbs", "shortNames", "categories") if key in part},
        }
