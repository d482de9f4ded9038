"""Every path that the proxy answers itself, and what each needs. The rest is the Kubernetes API."""

import functools

from aiohttp import web

from paddle_core import names
from paddle_core.problems import quote
from paddle_proxy import parsing
from paddle_proxy.calls import CLUSTER, JOBS, POLICY, USERS, Call, Needs, Resource
from paddle_proxy.console import routes as console
from paddle_proxy.exchanges import Exchange, Handler
from paddle_proxy.kube import discovering, dispatching, openapi, reviewing
from paddle_proxy.refusals import Refusal
from paddle_proxy.routes import (
    accounts,
    credentials,
    files,
    inviting,
    policy,
    publishing,
    selves,
    sessions,
    submitting,
    usage,
)
from paddle_proxy.routes.tables import Route, ruled
from paddle_proxy.state import State


def why_not_ready(state: State) -> str:
    try:
        state.require_ready()
    except Refusal as refusal:
        return refusal.message
    return "this replica of the proxy is stopping" if state.draining else ""


async def _live(_: Exchange) -> web.StreamResponse:
    return web.Response(text="ok")


async def _ready(exchange: Exchange) -> web.StreamResponse:
    if reason := why_not_ready(exchange.state):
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
    Route("GET", "/version", discovering.version),
    Route("GET", "/api", discovering.root),
    Route("GET", "/apis", discovering.root),
    Route("GET", "/api/{version}", discovering.resources),
    Route("GET", "/apis/{group}", discovering.group),
    Route("GET", "/apis/{group}/{version}", discovering.resources),
    Route("GET", "/openapi/v2", openapi.v2),
    Route("GET", "/openapi/v3", openapi.index),
    Route("GET", "/openapi/v3/api/{version}", openapi.v3, parameters=("hash",)),
    Route("GET", "/openapi/v3/apis/{group}/{version}", openapi.v3, parameters=("hash",)),
    *(_review(resource, handler) for resource, handler in reviewing.HANDLERS.items()),
    Route("POST", "/paddle/v1/login", sessions.login, Needs.NOTHING, verb="login"),
    Route(
        "POST",
        "/paddle/v1/jobs",
        submitting.submit,
        Needs.RULE_SOMEWHERE,
        JOBS,
        "create",
        ("namespace", "dryRun", "workspaces"),
    ),
    *selves.ROUTES,
    *files.ROUTES,
    *publishing.ROUTES,
    *credentials.ROUTES,
    *usage.ROUTES,
    *inviting.ROUTES,
    *console.ROUTES,
    ruled("GET", "/users", accounts.list_users, USERS, "list"),
    ruled("POST", "/users", accounts.add_user, USERS, "create"),
    ruled("PATCH", "/users/{name}", accounts.change_user, USERS, "update", "id"),
    ruled("DELETE", "/users/{name}", accounts.remove_user, USERS, "delete", "id"),
    ruled("GET", "/users/{name}/tokens", accounts.list_tokens, USERS, "get"),
    ruled("POST", "/users/{name}/tokens", accounts.create_token, USERS, "update"),
    ruled("DELETE", "/users/{name}/tokens/{id}", accounts.revoke_token, USERS, "update"),
    ruled("GET", "/teams", accounts.list_teams, USERS, "list"),
    ruled("POST", "/teams", accounts.add_team, USERS, "create"),
    ruled("DELETE", "/teams/{name}", accounts.remove_team, USERS, "delete", "id"),
    ruled("GET", "/policy", policy.get, POLICY, "get", "revision"),
    ruled("PUT", "/policy", policy.put, POLICY, "update", "dryRun"),
    ruled("GET", "/policy/revisions", policy.history, POLICY, "get"),
    ruled("POST", "/policy/rollback", policy.rollback, POLICY, "update", "dryRun"),
    ruled(
        "GET", "/policy/check", policy.check, POLICY, "get", "user", "groups", "verb", "resource", "namespace"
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
    target = parsing.split(raw_target)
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
        parsing.check_parameters(query, {"timeout", "pretty", *candidate.parameters})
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
    return parsing.resource_call(method, target), dispatching.dispatch


_remembered = functools.lru_cache(_REMEMBERED)(_route)
