"""Every path that the proxy answers itself. Any other path is read as a Kubernetes resource."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from aiohttp import web

from paddle_proxy.api import (
    account_routes,
    file_routes,
    job_routes,
    policy_routes,
    snapshot_routes,
    sso_routes,
)
from paddle_proxy.base import request_parser
from paddle_proxy.base.calls import Call
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import console_routes
from paddle_proxy.kube import discovery_routes, resources, review_routes
from paddle_proxy.services.operations import public
from paddle_proxy.web.request import Request
from paddle_proxy.web.routes import Handler, Route, RouteTable

# Clients poll, so most targets have been seen before. These two limits bound the cache at a few MB.
_CACHED_TARGETS = 2048
_MAX_CACHED_LENGTH = 256

_probes = RouteTable(prefix="")


@_probes.add("GET", "/livez", public())
@_probes.add("GET", "/healthz", public())
async def _live(_: Request) -> web.StreamResponse:
    return web.Response(text="ok")


@_probes.add("GET", "/readyz", public())
async def _ready(request: Request) -> web.StreamResponse:
    if reason := request.context.state.why_not_ready():
        raise Refusal(503, reason, retry_after=1)
    return web.Response(text="ok")


ROUTES = (
    *_probes.routes,
    *discovery_routes.table.routes,
    *review_routes.table.routes,
    *account_routes.table.routes,
    *file_routes.table.routes,
    *job_routes.table.routes,
    *policy_routes.table.routes,
    *snapshot_routes.table.routes,
    *sso_routes.table.routes,
    *console_routes.ROUTES,
)

_BY_LENGTH = {
    length: [route for route in ROUTES if route.path.count("/") == length]
    for length in {route.path.count("/") for route in ROUTES}
}


class Match(NamedTuple):
    call: Call
    handler: Handler
    parts: Mapping[str, str]
    # It is None for a Kubernetes resource.
    route: Route | None


def match(method: str, raw_target: str) -> Match:
    return (_match_cached if len(raw_target) <= _MAX_CACHED_LENGTH else _match)(method, raw_target)


def _match(method: str, raw_target: str) -> Match:
    target = request_parser.split(raw_target)
    other_methods = []
    for route in _BY_LENGTH.get(len(target.segments), ()):
        if (parts := route.match(target.segments)) is None:
            continue
        if route.method != method:
            other_methods.append(route.method)
            continue
        query = target.query
        if route.browser:
            # Mail programs and providers add parameters of their own to a link.
            query = {key: value for key, value in query.items() if key in route.parameters}
        request_parser.check_parameters(query, {"timeout", "pretty", *route.parameters})
        return Match(route.call(parts, query), route.handler, parts, route)
    if other_methods:
        raise Refusal(405, f"this path is served for {', '.join(other_methods)} only")
    if target.segments[:1] == ("console",):
        raise Refusal(404, "there is no such page")
    return Match(request_parser.resource_call(method, target), resources.handle, {}, None)


_match_cached = functools.lru_cache(_CACHED_TARGETS)(_match)
