"""`kubectl auth can-i` and `whoami`, answered from our policy and not the cluster's."""

import fnmatch
from typing import Any

from aiohttp import web

from paddle_core import documents
from paddle_core.kube.api import JSON, Object
from paddle_proxy.base import protobuf
from paddle_proxy.base.calls import ACCESS_REVIEWS, IDENTITY_REVIEWS, RULES_REVIEWS, Resource
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import me
from paddle_proxy.services.kubernetes import discovery
from paddle_proxy.web.request import SMALL_BODY, Request, json_response, parse
from paddle_proxy.web.routes import RouteTable

_PROTOBUF = "application/vnd.kubernetes.protobuf"
_MAGIC = b"k8s\0"
# These are in the order of their field numbers in k8s.io/api/authorization/v1/generated.proto.
_ATTRIBUTES = {
    "resourceAttributes": ("namespace", "verb", "group", "version", "resource", "subresource", "name"),
    "nonResourceAttributes": ("path", "verb"),
}
_OPEN_PATHS = (
    "/api",
    "/api/*",
    "/apis",
    "/apis/*",
    "/openapi/*",
    "/version",
    "/healthz",
    "/livez",
    "/readyz",
)
_PARAMETERS = ("fieldManager", "fieldValidation")

table = RouteTable(prefix="/apis")


def _path(resource: Resource) -> str:
    return f"/{resource.group}/v1/{resource.plural}"


@table.add("POST", _path(ACCESS_REVIEWS), discovery.review_access, *_PARAMETERS)
async def _review_access(request: Request) -> web.StreamResponse:
    spec = await _read_spec(request)
    if isinstance(spec, bytes):
        given = dict(protobuf.fields(spec))
        spec = {
            key: {name: _read_text(given[number], index) for index, name in enumerate(names, 1)}
            for number, (key, names) in enumerate(_ATTRIBUTES.items(), 1)
            if number in given
        }
    if len(kinds := [key for key in _ATTRIBUTES if isinstance(spec.get(key), dict)]) != 1:
        raise Refusal(422, "spec must hold one of resourceAttributes and nonResourceAttributes")
    asked = {name: str(spec[kinds[0]].get(name) or "") for name in _ATTRIBUTES[kinds[0]]}
    if "path" in asked:
        is_served = any(fnmatch.fnmatchcase(asked["path"], pattern) for pattern in _OPEN_PATHS)
        allowed, reason = is_served and asked["verb"] == "get", ""
    else:
        allowed, reason = await discovery.review_access(request.context, asked)
    status = {"allowed": allowed} | ({"reason": reason} if reason else {})
    return _review(ACCESS_REVIEWS, "SelfSubjectAccessReview", spec={kinds[0]: asked}, status=status)


@table.add("POST", _path(RULES_REVIEWS), discovery.review_rules, *_PARAMETERS)
async def _review_rules(request: Request) -> web.StreamResponse:
    spec = await _read_spec(request)
    namespace = _read_text(spec, 1) if isinstance(spec, bytes) else str(spec.get("namespace") or "")
    if not namespace:
        raise Refusal(400, "spec.namespace is required")
    rules = [
        {"apiGroups": [resource.group], "resources": [str(resource._replace(group=""))], "verbs": verbs}
        for resource, verbs in (await discovery.review_rules(request.context, namespace)).items()
    ]
    status = {
        "resourceRules": rules,
        "nonResourceRules": [{"nonResourceURLs": _OPEN_PATHS, "verbs": ["get"]}],
        "incomplete": False,
    }
    return _review(RULES_REVIEWS, "SelfSubjectRulesReview", spec={"namespace": namespace}, status=status)


@table.add("POST", _path(IDENTITY_REVIEWS), me.review_identity, *_PARAMETERS)
async def _review_identity(request: Request) -> web.StreamResponse:
    await _read_spec(request)
    profile = await me.review_identity(request.context)
    details: Object = {"uid": profile.account_id} if profile.account_id else {}
    details |= {"groups": profile.groups} if profile.sso_name or not profile.account_id else {}
    return _review(
        IDENTITY_REVIEWS, "SelfSubjectReview", status={"userInfo": {"username": profile.name} | details}
    )


async def _read_spec(request: Request) -> bytes | Object:
    """Return the review's spec, as a well-formed protobuf message, or a JSON object."""
    data = await request.body(SMALL_BODY, JSON, _PROTOBUF)
    if request.http.content_type == _PROTOBUF:
        try:
            if not data.startswith(_MAGIC):
                raise ValueError("it does not start as a Kubernetes message")
            spec = protobuf.pick(data.removeprefix(_MAGIC), 2, 2)
            list(protobuf.fields(spec))
        except ValueError as error:
            raise Refusal(400, f"the body is not valid protobuf: {error}") from None
        return spec
    review = (await parse(documents.read_json, data or b"{}")).value
    if not isinstance(review, dict) or not isinstance(found := review.get("spec") or {}, dict):
        raise Refusal(400, "the body and its spec must be JSON objects")
    return found


def _read_text(message: bytes, number: int) -> str:
    try:
        return protobuf.pick(message, number).decode()
    except ValueError:
        raise Refusal(400, "the body is not valid protobuf: an attribute cannot be read") from None


def _review(resource: Resource, kind: str, **parts: Any) -> web.Response:
    return json_response({"apiVersion": f"{resource.group}/v1", "kind": kind, "metadata": {}, **parts}, 201)
