"""`kubectl auth can-i` and `whoami`, answered from our policy and not the cluster's."""

from typing import Any

from aiohttp import web

from paddle_core import documents
from paddle_core.kube.api import JSON, Object
from paddle_proxy.base.calls import (
    CLUSTER,
    CLUSTER_RESOURCES,
    DEBUGGING,
    NAMESPACES,
    OWN_RESOURCES,
    VERBS,
    Call,
    Needs,
    Resource,
    needs_of,
)
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.kube import protobufs, visible_api
from paddle_proxy.middleware.request_context import SMALL_BODY, Handler, RequestContext, parse, reply
from paddle_proxy.services import authorization
from paddle_proxy.services.authorization import Verdict

_PROTOBUF = "application/vnd.kubernetes.protobuf"
_MAGIC = b"k8s\0"
# In the order of their field numbers in k8s.io/api/authorization/v1/generated.proto.
_ATTRIBUTES = {
    "resourceAttributes": ("namespace", "verb", "group", "version", "resource", "subresource", "name"),
    "nonResourceAttributes": ("path", "verb"),
}
OPEN_PATHS = ("/api", "/api/*", "/apis", "/apis/*", "/openapi/*", "/version", "/healthz", "/livez", "/readyz")


def question(verb: str, resource: Resource, namespace: str, name: str = "") -> Call:
    """The call that a client would make to do this."""
    if resource in visible_api.REVIEWS and verb == "create":
        return Call(verb, resource, needs=Needs.SIGN_IN)
    if resource in OWN_RESOURCES:
        return Call(verb, resource, CLUSTER if resource in CLUSTER_RESOURCES else namespace)
    if resource in DEBUGGING and verb == "get":
        verb = "create"
    if resource == NAMESPACES:
        # kubectl sends its current namespace even when it asks about the namespaces themselves.
        namespace = "" if verb in ("list", "watch", "create") else name or namespace
    return Call(verb, resource, namespace, name, needs_of(verb, namespace))


async def access(context: RequestContext) -> web.StreamResponse:
    spec = await _spec(context)
    if isinstance(spec, bytes):
        given = dict(protobufs.fields(spec))
        spec = {
            key: {name: _text(given[number], index) for index, name in enumerate(names, 1)}
            for number, (key, names) in enumerate(_ATTRIBUTES.items(), 1)
            if number in given
        }
    if len(kinds := [key for key in _ATTRIBUTES if isinstance(spec.get(key), dict)]) != 1:
        raise Refusal(422, "spec must hold one of resourceAttributes and nonResourceAttributes")
    asked = {name: str(spec[kinds[0]].get(name) or "") for name in _ATTRIBUTES[kinds[0]]}
    if "path" in asked:
        served = any(
            asked["path"] == one or (one[-1] == "*" and asked["path"].startswith(one[:-1]))
            for one in OPEN_PATHS
        )
        verdict = Verdict(served and asked["verb"] == "get", "")
    else:
        verdict = _foresee(context, asked)
    status = {"allowed": verdict.allowed} | ({"reason": verdict.reason} if verdict.reason else {})
    return _answer(
        visible_api.ACCESS_REVIEWS, "SelfSubjectAccessReview", spec={kinds[0]: asked}, status=status
    )


def _foresee(context: RequestContext, asked: dict[str, str]) -> Verdict:
    if asked["verb"] not in (*VERBS, "*") or "*" in (asked["resource"], asked["group"]):
        return Verdict(False, "")
    resource = Resource(asked["group"], asked["resource"], asked["subresource"])
    # kubectl passes on a name that is not in discovery as it was typed.
    resource = Resource.read(str(resource))
    for verb in VERBS if asked["verb"] == "*" else (asked["verb"],):
        call = question(verb, resource, asked["namespace"], asked["name"])
        if not (verdict := authorization.can_i(context.state, context.subject, call)).allowed:
            break
    return verdict


async def rules(context: RequestContext) -> web.StreamResponse:
    spec = await _spec(context)
    namespace = _text(spec, 1) if isinstance(spec, bytes) else str(spec.get("namespace") or "")
    if not namespace:
        raise Refusal(400, "spec.namespace is required")
    offered = {
        resource: verbs for _, resource, verbs in visible_api.grants(await visible_api.visible(context))
    }
    found = []
    for resource, verbs in offered.items():
        calls = {verb: question(verb, resource, namespace) for verb in verbs}
        if allowed := [
            verb
            for verb, call in calls.items()
            if authorization.can_i(context.state, context.subject, call).allowed
        ]:
            plural = str(Resource("", resource.plural, resource.subresource))
            found.append({"apiGroups": [resource.group], "resources": [plural], "verbs": allowed})
    status = {
        "resourceRules": found,
        "nonResourceRules": [{"nonResourceURLs": OPEN_PATHS, "verbs": ["get"]}],
        "incomplete": False,
    }
    return _answer(
        visible_api.RULES_REVIEWS, "SelfSubjectRulesReview", spec={"namespace": namespace}, status=status
    )


async def identity(context: RequestContext) -> web.StreamResponse:
    await _spec(context)
    user: Object = {"username": context.user}
    if isinstance(subject := context.subject, str):
        user["uid"] = context.state.accounts.all[subject].id
    else:
        user["groups"] = subject.groups
    return _answer(visible_api.IDENTITY_REVIEWS, "SelfSubjectReview", status={"userInfo": user})


async def _spec(context: RequestContext) -> bytes | Object:
    """The review's spec: a well-formed protobuf message, or a JSON object."""
    data = await context.body(SMALL_BODY, JSON, _PROTOBUF)
    if context.request.content_type == _PROTOBUF:
        try:
            if not data.startswith(_MAGIC):
                raise ValueError("it does not start as a Kubernetes message")
            spec = protobufs.pick(data.removeprefix(_MAGIC), 2, 2)
            list(protobufs.fields(spec))
        except ValueError as error:
            raise Refusal(400, f"the body is not valid protobuf: {error}") from None
        return spec
    review = (await parse(documents.read_json, data or b"{}")).value
    if not isinstance(review, dict) or not isinstance(found := review.get("spec") or {}, dict):
        raise Refusal(400, "the body and its spec must be JSON objects")
    return found


def _text(message: bytes, number: int) -> str:
    try:
        return protobufs.pick(message, number).decode()
    except ValueError:
        raise Refusal(400, "the body is not valid protobuf: an attribute cannot be read") from None


def _answer(resource: Resource, kind: str, **parts: Any) -> web.Response:
    return reply({"apiVersion": f"{resource.group}/v1", "kind": kind, "metadata": {}, **parts}, 201)


HANDLERS: dict[Resource, Handler] = {
    visible_api.ACCESS_REVIEWS: access,
    visible_api.RULES_REVIEWS: rules,
    visible_api.IDENTITY_REVIEWS: identity,
}
