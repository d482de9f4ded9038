"""Every path that the proxy answers itself, and what each needs. The rest is the Kubernetes API."""

import functools

from aiohttp import web

from paddle_core import names
from paddle_core.problems import quote
from paddle_proxy.api import (
    account_routes,
    file_routes,
    invitation_routes,
    job_routes,
    link_routes,
    login_routes,
    me_routes,
    policy_routes,
    secret_routes,
    usage_routes,
)
from paddle_proxy.api.route_table import Route, ruled
from paddle_proxy.base import request_parser
from paddle_proxy.base.calls import CLUSTER, JOBS, POLICY, USERS, Call, Needs, Resource
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import console_routes as console
from paddle_proxy.kube import access_reviews, discovery, dispatcher, openapi
from paddle_proxy.middleware.request_context import Handler, RequestContext
from paddle_proxy.services.replica_state import State


def why_not_ready(state: State) -> str:
    try:
        state.require_ready()
    except Refusal as refusal:
        return refusal.message
    return "this replica of the proxy is stopping" if state.draining else ""


async def _live(_: RequestContext) -> web.StreamResponse:
    return web.Response(text="ok")


async def _ready(context: RequestContext) -> web.StreamResponse:
    if reason := why_not_ready(context.state):
        raise Refusal(503, reason, retry_after=1)
    return web.Response(text="ok")


def _review(resource: Resource, handler: Handler) -> Route:
    path = f"/apis/{resource.group}/v1/{resource.plural}"
    return Route(
        "POST", path, handler, Needs.SIGN_IN, resource, "create", ("fieldManager", "fieldValidation")
    )


ROUTES = (
    Route("GET", "/livez", _live, Needs.NOTHING),
    Route("GET", "/healthz", _live, Needs.NOTHING),
    Route("GET", "/readyz", _ready, Needs.NOTHING),
    Route("GET", "/version", discovery.version, Needs.SIGN_IN),
    Route("GET", "/api", discovery.root, Needs.SIGN_IN),
    Route("GET", "/apis", discovery.root, Needs.SIGN_IN),
    Route("GET", "/api/{version}", discovery.resources, Needs.SIGN_IN),
    Route("GET", "/apis/{group}", discovery.group, Needs.SIGN_IN),
    Route("GET", "/apis/{group}/{version}", discovery.resources, Needs.SIGN_IN),
    Route("GET", "/openapi/v2", openapi.v2, Needs.SIGN_IN),
    Route("GET", "/openapi/v3", openapi.index, Needs.SIGN_IN),
    Route("GET", "/openapi/v3/api/{version}", openapi.v3, Needs.SIGN_IN, parameters=("hash",)),
    Route("GET", "/openapi/v3/apis/{group}/{version}", openapi.v3, Needs.SIGN_IN, parameters=("hash",)),
    *(_review(resource, handler) for resource, handler in access_reviews.HANDLERS.items()),
    Route("POST", "/paddle/v1/login", login_routes.login, Needs.NOTHING, verb="login"),
    Route(
        "POST",
        "/paddle/v1/jobs",
        job_routes.submit,
        Needs.RULE_SOMEWHERE,
        JOBS,
        "create",
        ("namespace", "dryRun", "workspaces"),
    ),
    *me_routes.ROUTES,
    *file_routes.ROUTES,
    *link_routes.ROUTES,
    *secret_routes.ROUTES,
    *usage_routes.ROUTES,
    *invitation_routes.ROUTES,
    *console.ROUTES,
    ruled("GET", "/users", account_routes.list_users, USERS, "list"),
    ruled("POST", "/users", account_routes.add_user, USERS, "create"),
    ruled("PATCH", "/users/{name}", account_routes.change_user, USERS, "update", "id"),
    ruled("DELETE", "/users/{name}", account_routes.remove_user, USERS, "delete", "id"),
    ruled("GET", "/users/{name}/tokens", account_routes.list_tokens, USERS, "get"),
    ruled("POST", "/users/{name}/tokens", account_routes.create_token, USERS, "update"),
    ruled("DELETE", "/users/{name}/tokens/{id}", account_routes.revoke_token, USERS, "update"),
    ruled("GET", "/teams", account_routes.list_teams, USERS, "list"),
    ruled("POST", "/teams", account_routes.add_team, USERS, "create"),
    ruled("DELETE", "/teams/{name}", account_routes.remove_team, USERS, "delete", "id"),
    ruled("GET", "/policy", policy_routes.get, POLICY, "get", "revision"),
    ruled("PUT", "/policy", policy_routes.put, POLICY, "update", "dryRun"),
    ruled("GET", "/policy/revisions", policy_routes.history, POLICY, "get"),
    ruled("POST", "/policy/rollback", policy_routes.rollback, POLICY, "update", "dryRun"),
    ruled(
        "GET",
        "/policy/check",
        policy_routes.check,
        POLICY,
        "get",
        "user",
        "groups",
        "verb",
        "resource",
        "namespace",
    ),
)

_BY_LENGTH = {
    length: [route for route in ROUTES if route.path.count("/") == length]
    for length in {route.path.count("/") for route in ROUTES}
}

# Clients poll, so most targets have been seen before. These two bound the memory at a few MB.
_REMEMBERED = 2048
_REMEMBERED_LENGTH = 256


def route(method: str, raw_target: str) -> tuple[Call, Handler]:
    return (_remembered if len(raw_target) <= _REMEMBERED_LENGTH else _route)(method, raw_target)


def _route(method: str, raw_target: str) -> tuple[Call, Handler]:
    target = request_parser.split(raw_target)
    methods = []
    for candidate in _BY_LENGTH.get(len(target.segments), ()):
        if (parts := candidate.match(target.segments)) is None:
            continue
        if candidate.method != method:
            methods.append(candidate.method)
            continue
        query = target.query
        if candidate.browser:
            # Mail programs and providers add parameters of their own to a link.
            query = {key: value for key, value in query.items() if key in candidate.parameters}
        request_parser.check_parameters(query, {"timeout", "pretty", *candidate.parameters})
        if (namespace := parts.get("namespace", "")) and not names.is_dns_label(namespace):
            raise Refusal(400, f"{quote(namespace)} is not a valid name for a namespace")
        namespace = namespace or (CLUSTER if candidate.needs is Needs.RULE else "")
        verb, name = candidate.verb or method.lower(), parts.get("name", "")
        call = Call(
            verb,
            candidate.resource,
            namespace,
            name,
            candidate.needs,
            "",
            query,
            parts,
            browser=candidate.browser,
        )
        return call, candidate.handler
    if methods:
        raise Refusal(405, f"this path is served for {', '.join(methods)} only")
    if target.segments[:1] == ("console",):
        raise Refusal(404, "there is no such page")
    return request_parser.resource_call(method, target), dispatcher.dispatch


_remembered = functools.lru_cache(_REMEMBERED)(_route)
