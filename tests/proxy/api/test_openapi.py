"""schemas/openapi.yaml, held against the server."""

import hashlib
import json
import time
from dataclasses import dataclass, field, replace
from importlib import resources
from urllib.parse import parse_qsl, urlencode, urlsplit

import jsonschema
import openapi_spec_validator
import pytest
import yaml

from paddle_core import accounts
from paddle_proxy.accounts import guests
from paddle_proxy.base.calls import Needs
from paddle_proxy.server import router
from paddle_proxy.web.routes import API_PREFIX as PREFIX
from tests.support import issuers, storage
from tests.support.jobs import job
from tests.support.waiting import eventually

DOCUMENT = yaml.safe_load(resources.files("paddle_schemas").joinpath("openapi.yaml").read_text())
ROUTES = {(route.method, route.path): route for route in router.ROUTES if route.path.startswith(PREFIX)}
JSON, BYTES = "application/json", "application/octet-stream"


def resolved(part):
    if "$ref" not in part:
        return part
    _, _, section, name = part["$ref"].split("/")
    return DOCUMENT["components"][section][name]


OPERATIONS = {
    (method.upper(), path): operation
    | {
        "parameters": [
            resolved(one) for one in (*item.get("parameters", ()), *operation.get("parameters", ()))
        ]
    }
    for path, item in DOCUMENT["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}


def test_the_file_is_valid_openapi():
    assert list(openapi_spec_validator.OpenAPIV31SpecValidator(DOCUMENT).iter_errors()) == []


def test_it_names_every_route_and_no_other():
    assert OPERATIONS.keys() == ROUTES.keys()


@pytest.mark.parametrize("key", ROUTES, ids=" ".join)
def test_a_route_takes_the_parameters_and_needs_the_token_that_it_says(key):
    operation, route = OPERATIONS[key], ROUTES[key]
    assert {one["name"] for one in operation["parameters"] if one["in"] == "query"} == set(route.parameters)
    assert (operation.get("security") == []) == (route.needs is Needs.NOTHING)


@dataclass
class Walk:
    """Makes calls, and checks each request and answer against its description."""

    parts: dict
    done: set = field(default_factory=set)

    def __call__(self, person, method, route, body=None, *, expect=None, parts=None, **query):
        key = method, PREFIX + route
        operation, kind = OPERATIONS[key], BYTES if isinstance(body, bytes) else JSON
        assert (body is not None) == ("requestBody" in operation)
        if body is not None:
            jsonschema.validate(body, resolved(operation["requestBody"])["content"][kind].get("schema", {}))
        target = key[1].format(**self.parts | (parts or {})) + "?" + urlencode(query)
        response = person.request(method, target, body, {"content-type": None if body is None else kind})
        assert response.status == expect if expect else response.status < 300, response.body
        described = resolved(operation["responses"]["default" if expect else str(response.status)])["content"]
        content = described[response.headers.get_content_type()]
        if "schema" not in content:
            self.done.add(key)
            return response.body
        jsonschema.validate(response.json, content["schema"])
        self.done |= set() if expect else {key}
        return response.json


def walk_files(call, person, top):
    def at(path):
        return {"path": f"described/{path}"}

    digest = hashlib.sha256(b"text")
    call(person, "POST", f"{top}/folder", path="described")
    listing = json.dumps([{**at("a"), "size": 4, "sha256": digest.hexdigest(), "executable": False}])
    call(person, "POST", f"{top}/batch", f"{listing}\ntext".encode())
    held = json.loads(call(person, "POST", f"{top}/upload", **at("b"), size=4))
    call(
        person,
        "PUT",
        f"{top}/upload",
        b"text" + digest.digest(),
        **at("b"),
        size=4,
        offset=0,
        version=held["version"],
    )
    call(person, "POST", f"{top}/move", {**at("b"), "to": "described/c"})
    assert call(person, "GET", f"{top}/content", **at("c")) == b"text"
    for action in ("read", "checksums"):
        assert digest.hexdigest().encode() in call(
            person, "POST", f"{top}/{action}", {"files": [{**at("a"), "size": 4}]}
        )
    call(person, "GET", top, path="described", depth="all")
    call(person, "GET", f"{top}/usage")
    call(person, "POST", f"{top}/folder", **at("d"))
    call(person, "POST", f"{top}/copy", {**at("d"), "to": "described/e"})
    call(person, "GET", f"{top}/content", **at("b"), expect=404)
    assert call(person, "POST", f"{top}/remove", {"files": [{**at("c"), "version": "0"}]}) == {
        "kept": ["described/c"]
    }
    call(person, "DELETE", top, **at("c"))


def walk_snapshots(call, person, top):
    small, large = hashlib.sha256(b"text"), hashlib.sha256(b"more")
    entries = [
        {"path": name, "sha256": digest.hexdigest(), "size": 4, "executable": False}
        for name, digest in (("a", small), ("b", large))
    ]
    manifest = {"format": 1, "entries": entries}
    parts = {"name": call(person, "POST", top, json.dumps(manifest).encode())["id"]}
    listing = json.dumps([entries[0] | {"path": small.hexdigest()}])
    call(person, "POST", f"{top}/{{name}}/batch", f"{listing}\ntext".encode(), parts=parts)
    content = {"parts": parts, "path": large.hexdigest(), "size": 4}
    version = json.loads(call(person, "POST", f"{top}/{{name}}/upload", **content))["version"]
    call(
        person,
        "PUT",
        f"{top}/{{name}}/upload",
        b"more" + large.digest(),
        **content,
        offset=0,
        version=version,
    )
    assert call(person, "POST", top, json.dumps(manifest).encode())["missing"] == []
    assert call(person, "GET", f"{top}/{{name}}", parts=parts) == manifest
    call(person, "POST", f"{top}/{{name}}/copy", parts=parts, path="jobs/described")


def walk_tenant(call, user):
    own = "/namespaces/{namespace}"
    call(user, "POST", "/jobs", job("described", suspend=True, master={}), dryRun="All")
    call(user, "POST", "/jobs", job("described", typo=1), expect=422)
    eventually(lambda: call(user, "GET", f"{own}/nodes"))
    call(user, "GET", f"{own}/job-defaults")
    call(
        user, "POST", "/jobs", job("swept-1", suspend=True, sweep={"name": "swept", "parameters": {"a": "1"}})
    )
    call(user, "GET", f"{own}/sweeps/{{name}}", parts={"name": "swept"})
    call(user, "GET", f"{own}/usage", by="day")
    eventually(lambda: call(user, "GET", f"{own}/queue")["shares"])
    call(user, "GET", "/queue")
    walk_files(call, user, f"{own}/files")
    walk_snapshots(call, user, f"{own}/snapshots")
    link = call(user, "POST", f"{own}/links", {"path": "described/a"})
    assert call(user, "GET", "/shared", **dict(parse_qsl(urlsplit(link["target"]).query))) == b"text"
    call(user, "GET", f"{own}/links")
    call(user, "DELETE", f"{own}/links/{{name}}", parts={"name": link["id"]})
    stored = {
        "registries": {"server": "registry.example.com", "username": "me", "password": "secret"},
        "job-secrets": {"values": {"KEY": "secret"}},
    }
    call(user, "PATCH", f"{own}/job-secrets/{{name}}", stored["job-secrets"])
    for plural, body in stored.items():
        call(user, "PUT", f"{own}/{plural}/{{name}}", body)
        call(user, "GET", f"{own}/{plural}")
        call(user, "DELETE", f"{own}/{plural}/{{name}}")


def walk_admin(call, admin):
    walk_files(call, admin, "/public/files")
    call(admin, "DELETE", "/public/files", path="described", recursive="true")
    token = call(admin, "POST", "/users/{name}/tokens", {"note": "described"})
    call(admin, "GET", "/users/{name}/tokens")
    call(admin, "DELETE", "/users/{name}/tokens/{id}", parts={"id": token["id"]})
    call(admin, "POST", "/users/{name}/password-link")
    call(admin, "POST", "/invitations", {"name": "described-guest", "email": "guest@example.com"})
    call(admin, "POST", "/teams", {"name": "described-team"})
    team = {"name": "described-team"}
    call(admin, "POST", "/teams/{name}/members", {"name": "described"}, parts=team)
    call(admin, "GET", "/teams/{name}/members", parts=team)
    call(admin, "DELETE", "/teams/{name}/members", parts=team, member="described")
    call(admin, "PATCH", "/quotas/{name}", {"gpus": 1})
    call(admin, "GET", "/quotas/{name}")
    for path in ("/users", "/teams", "/policy/revisions", "/usage", "/usage/now"):
        call(admin, "GET", path)
    call(admin, "GET", "/policy/check", user="described", verb="get", resource="pods")
    case = "- {user: described, verb: get, resource: pods, expect: allow}"
    assert call(admin, "POST", "/policy/test", {"files": {"tests.yaml": case}})["passed"] == 1
    draft = {
        "policy.csv": "p, described, *, pods, get, allow\n",
        "limits.yaml": "{format: 1, default: {quota: {storage: 0}}}",
    }
    call(
        admin,
        "POST",
        "/policy/check",
        {"user": "described", "verb": "get", "resource": "pods", "files": draft},
    )
    assert call(admin, "POST", "/policy/who-can", {"verb": "get", "resource": "pods"})["items"]
    assert call(admin, "POST", "/policy/effect", {"files": draft})["access"]
    text = call(admin, "GET", "/policy")["files"]["policy.csv"]
    call(
        admin,
        "PUT",
        "/policy",
        {"files": {"policy.csv": f"{text}g, nobody, role:viewer, *\n"}, "force": True},
    )
    call(admin, "POST", "/policy/rollback", {})
    call(admin, "DELETE", "/teams/{name}", parts={"name": "described-team"})
    call(admin, "DELETE", "/users/{name}")


def walk_sign_ups(call, admin, cluster):
    """The requests are stored directly, because the shared proxy has no mail server to confirm an address."""
    for name in ("described-a", "described-b"):
        guest = guests.Guest("applicant", f"{name}@example.com", int(time.time()) + 600, name=name)
        metadata = {"name": guests.id_of("applicant", guest.who), "labels": {guests.LABEL: "applicant"}}
        secret = {"metadata": metadata, "data": guests.encode(guest)}
        assert cluster.request("POST", accounts.PATH, secret).status == 201

    def waiting():
        ids = {item["name"]: item["id"] for item in call(admin, "GET", "/sign-ups")["items"]}
        return "described-b" in ids and ids

    ids = eventually(waiting)
    call(
        admin,
        "POST",
        "/sign-ups/{id}/approve",
        {"name": "other"},
        parts={"id": ids["described-a"]},
        expect=409,
    )
    call(admin, "POST", "/sign-ups/{id}/approve", {"name": "described-a"}, parts={"id": ids["described-a"]})
    call(admin, "DELETE", "/sign-ups/{id}", parts={"id": ids["described-b"]})
    assert {"described-a", "described-b"} & {
        user["name"] for user in call(admin, "GET", "/users")["items"]
    } == {"described-a"}


def walk_sso(call, admin, sandbox, folder):
    assert call(admin, "GET", "/sso") == {"enabled": False, "flows": []}
    call(admin, "POST", "/sso/device", {}, expect=404)
    with issuers.running(folder) as issuer, storage.replica(sandbox, *issuer.arguments) as port:
        issuer.offer_device_flow(email="described@example.com", sub="described", groups=[])
        stranger = replace(admin, server=f"https://127.0.0.1:{port}")
        request = {"redirect_uri": "http://127.0.0.1:8250/", "state": "s" * 16, "code_challenge": "c" * 43}
        call(stranger, "POST", "/sso/authorize", request)
        device_code = call(stranger, "POST", "/sso/device", {})["device_code"]
        call(stranger, "POST", "/sso/token", {"device_code": device_code, "code": "both"}, expect=400)
        login = call(stranger, "POST", "/sso/token", {"device_code": device_code})
        call(stranger, "POST", "/sso/revoke", {"refresh_token": login["refresh_token"]})
        call(replace(stranger, token=login["token"]), "POST", "/logout")


def test_every_route_takes_and_answers_what_it_says(admin, cluster, before, sandbox, tmp_path):
    call = Walk({"namespace": "described", "name": "described"})
    call(admin, "POST", "/users", {"name": "described"})
    call(admin, "PATCH", "/users/{name}", {"password": "first password"})
    signed_in = call(admin, "POST", "/login", {"username": "described", "password": "first password"})
    user = replace(admin, token=signed_in["token"])
    call(user, "GET", "/me")
    token = call(user, "POST", "/me/tokens", {"note": "described"})
    call(user, "GET", "/me/tokens")
    call(user, "DELETE", "/me/tokens/{id}", parts={"id": token["id"]})
    call(user, "PUT", "/me/password", {"old": "first password", "new": "second password"})
    walk_tenant(call, user)
    call(user, "POST", "/logout")
    walk_admin(call, admin)
    walk_sign_ups(call, admin, cluster)
    walk_sso(call, admin, sandbox, tmp_path)
    assert call.done == OPERATIONS.keys()
