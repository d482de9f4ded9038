"""Registry credentials and job secrets. They can be stored, listed and deleted, but never read."""

import base64
import re

import orjson
from aiohttp import web

from paddle_core import credentials, names
from paddle_core.kube.api import Object
from paddle_core.problems import suggest
from paddle_proxy.calls import JOB_SECRETS, REGISTRIES
from paddle_proxy.exchanges import Exchange, reply
from paddle_proxy.kube.vaults import Vault
from paddle_proxy.refusals import Refusal
from paddle_proxy.routes.tables import ruled

# The values at their largest, with room for JSON's escapes.
_MAX_BODY = 2 * 2**20
# No "@": a listing shows the server, so it must not carry a password.
_SERVER = re.compile(r"(https?://)?[-A-Za-z0-9.*\[\]:]{1,253}(/[-A-Za-z0-9._/]{0,253})?")
_SHOWN = ("server", "keys", "updated", "by")


async def store_registry(exchange: Exchange) -> web.StreamResponse:
    name = _secret_name(exchange)
    given = await exchange.fields(server=str, username=str, password=str)
    server, username, password = given["server"], given["username"], given["password"]
    if not _SERVER.fullmatch(server):
        raise Refusal(422, "the server must be a registry's address, such as registry.example.com:5000")
    if not username or ":" in username or not password:
        raise Refusal(422, "a registry needs a password, and a username with no ':'")
    auth = base64.b64encode(f"{username}:{password}".encode()).decode()
    config = {"auths": {server: {"username": username, "password": password, "auth": auth}}}
    values = {".dockerconfigjson": orjson.dumps(config).decode()}
    old = await Vault(exchange).store(name, "kubernetes.io/dockerconfigjson", values, {"server": server})
    return reply({"name": exchange.call.name, "replaced": bool(old)}, 200 if old else 201)


async def store_secret(exchange: Exchange) -> web.StreamResponse:
    name = _secret_name(exchange)
    values = (await exchange.fields(_MAX_BODY, values=dict))["values"]
    if fault := credentials.values_fault(values):
        raise Refusal(422, fault)
    old = await Vault(exchange).store(name, "Opaque", values, {"keys": sorted(values)})
    dropped = [key for key in (old or {}).get("keys", ()) if key not in values]
    return reply({"name": exchange.call.name, "replaced": bool(old), "dropped": dropped}, 200 if old else 201)


async def listing(exchange: Exchange) -> web.StreamResponse:
    items = [
        {"name": name} | {field: record[field] for field in _SHOWN if field in record}
        for name, record in sorted((await _stored(exchange)).items())
    ]
    return reply({"items": items})


async def remove(exchange: Exchange) -> web.StreamResponse:
    call = exchange.call
    if not await Vault(exchange).remove(_secret_name(exchange)):
        kind = "registry" if call.resource == REGISTRIES else "secret"
        may_list = exchange.state.policy.current.policy.decide(
            exchange.subject, call.namespace, str(call.resource), "list"
        )
        hint = suggest(call.name, await _stored(exchange)) if may_list.allowed else ""
        raise Refusal(404, f'there is no {kind} "{call.name}" in {call.namespace}{hint}')
    return reply({"name": call.name})


def _secret_name(exchange: Exchange) -> str:
    name, registry = exchange.call.name, exchange.call.resource == REGISTRIES
    if fault := credentials.name_fault(name, registry=registry):
        raise Refusal(422, fault)
    return name if registry else names.JOB_SECRET_PREFIX + name


async def _stored(exchange: Exchange) -> dict[str, Object]:
    """The records of the call's own kind, by the names that users know."""
    return {
        name.removeprefix(names.JOB_SECRET_PREFIX): record
        for name, record in (await Vault(exchange).index()).items()
        if name.startswith(names.JOB_SECRET_PREFIX) == (exchange.call.resource == JOB_SECRETS)
    }


ROUTES = (
    ruled("GET", "/namespaces/{namespace}/registries", listing, REGISTRIES, "list"),
    ruled("PUT", "/namespaces/{namespace}/registries/{name}", store_registry, REGISTRIES, "create"),
    ruled("DELETE", "/namespaces/{namespace}/registries/{name}", remove, REGISTRIES, "delete"),
    ruled("GET", "/namespaces/{namespace}/job-secrets", listing, JOB_SECRETS, "list"),
    ruled("PUT", "/namespaces/{namespace}/job-secrets/{name}", store_secret, JOB_SECRETS, "create"),
    ruled("DELETE", "/namespaces/{namespace}/job-secrets/{name}", remove, JOB_SECRETS, "delete"),
)
