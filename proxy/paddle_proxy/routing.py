"""Every path that the proxy answers itself, and what each needs. The rest is the Kubernetes API."""

from dataclasses import dataclass

from aiohttp import web

from paddle_proxy import parsing
from paddle_proxy.calls import CLUSTER, JOBS, POLICY, USERS, Call, Needs, Resource
from paddle_proxy.exchanges import Exchange, Handler
from paddle_proxy.kube import discovering, dispatching, openapi, reviewing
from paddle_proxy.policy import storing
from paddle_proxy.refusals import Refusal
from paddle_proxy.routes import accounts, policy, sessions, submitting
from paddle_proxy.state import State


@dataclass(frozen=True)
class Route:
    """In `path`, {x} is one segment. `parameters` are the ones that the query may hold."""

    method: str
    path: str
    handler: Handler
    needs: Needs = Needs.SIGN_IN
    resource: Resource | None = None
    verb: str = ""
    parameters: tuple[str, ...] = ()

    def match(self, segments: tuple[str, ...]) -> dict[str, str] | None:
        pattern = self.path.split("/")[1:]
        if len(pattern) != len(segments):
            return None
        pairs = list(zip(pattern, segments, strict=True))
        if any(step != segment and step[0] != "{" for step, segment in pairs):
            return None
        return {step[1:-1]: segment for step, segment in pairs if step[0] == "{"}


def require_ready(state: State) -> None:
    if not state.synced:
        raise Refusal(
            503, "the proxy has not yet read its accounts and policy from the cluster", retry_after=1
        )
    if state.policy.in_force is None:
        raise storing.no_policy()


async def _live(_: Exchange) -> web.StreamResponse:
    return web.Response(text="ok")


async def _ready(exchange: Exchange) -> web.StreamResponse:
    require_ready(exchange.state)
    return web.Response(text="ok")


def _admin(
    method: str, path: str, handler: Handler, resource: Resource, verb: str, *parameters: str
) -> Route:
    return Route(method, f"/paddle/v1{path}", handler, Needs.RULE, resource, verb, parameters)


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
        ("namespace", "dryRun"),
    ),
    _admin("GET", "/users", accounts.list_users, USERS, "list"),
    _admin("POST", "/users", accounts.add_user, USERS, "create"),
    _admin("PATCH", "/users/{name}", accounts.change_user, USERS, "update"),
    _admin("DELETE", "/users/{name}", accounts.remove_user, USERS, "delete"),
    _admin("GET", "/users/{name}/tokens", accounts.list_tokens, USERS, "get"),
    _admin("POST", "/users/{name}/tokens", accounts.create_token, USERS, "update"),
    _admin("DELETE", "/users/{name}/tokens/{id}", accounts.revoke_token, USERS, "update"),
    _admin("GET", "/teams", accounts.list_teams, USERS, "list"),
    _admin("POST", "/teams", accounts.add_team, USERS, "create"),
    _admin("DELETE", "/teams/{name}", accounts.remove_team, USERS, "delete"),
    _admin("GET", "/policy", policy.get, POLICY, "get", "revision"),
    _admin("PUT", "/policy", policy.put, POLICY, "update", "dryRun"),
    _admin("GET", "/policy/revisions", policy.history, POLICY, "get"),
    _admin("POST", "/policy/rollback", policy.rollback, POLICY, "update"),
    _admin("GET", "/policy/check", policy.check, POLICY, "get", "user", "verb", "resource", "namespace"),
)

_BY_LENGTH = {
    length: [route for route in ROUTES if route.path.count("/") == length]
    for length in {route.path.count("/") for route in ROUTES}
}


def route(method: str, raw_target: str) -> tuple[Call, Handler]:
    target = parsing.split(raw_target)
    methods = []
    for candidate in _BY_LENGTH.get(len(target.segments), ()):
        if (parts := candidate.match(target.segments)) is None:
            continue
        if candidate.method != method:
            methods.append(candidate.method)
            continue
        parsing.check_parameters(target.query, {"timeout", "pretty", *candidate.parameters})
        namespace = CLUSTER if candidate.needs is Needs.RULE else ""
        verb, name = candidate.verb or method.lower(), parts.get("name", "")
        call = Call(verb, candidate.resource, namespace, name, candidate.needs, "", target.query, parts)
        return call, candidate.handler
    if methods:
        raise Refusal(405, f"this path is served for {', '.join(methods)} only")
    return parsing.resource_call(method, target), dispatching.dispatch
