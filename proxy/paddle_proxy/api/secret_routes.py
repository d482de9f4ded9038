"""Registry credentials and job secrets. They can be stored, listed and deleted, but never read."""

import base64
import dataclasses
import re

import orjson
from aiohttp import web

from paddle_core import job_secrets, names
from paddle_core.kube.api import Object
from paddle_core.problems import suggest
from paddle_proxy.api.route_table import ruled
from paddle_proxy.base.calls import JOB_SECRETS, REGISTRIES
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.kube.tenant_secrets import TenantSecrets
from paddle_proxy.middleware.request_context import RequestContext, reply

# The values at their largest, with room for JSON's escapes.
_MAX_BODY = 2 * 2**20
# No "@": a listing shows the server, so it must not carry a password.
_SERVER = re.compile(r"(https?://)?[-A-Za-z0-9.*\[\]:]{1,253}(/[-A-Za-z0-9._/]{0,253})?")
_SHOWN = ("server", "keys", "updated", "by")


async def store_registry(context: RequestContext) -> web.StreamResponse:
    name = _secret_name(context)
    given = await context.fields(server=str, username=str, password=str)
    server, username, password = given["server"], given["username"], given["password"]
    if not _SERVER.fullmatch(server):
        raise Refusal(422, "the server must be a registry's address, such as registry.example.com:5000")
    if not username or ":" in username or not password:
        raise Refusal(422, "a registry needs a password, and a username with no ':'")
    auth = base64.b64encode(f"{username}:{password}".encode()).decode()
    config = {"auths": {server: {"username": username, "password": password, "auth": auth}}}
    values = {".dockerconfigjson": orjson.dumps(config).decode()}
    old = await TenantSecrets(context).store(
        name, "kubernetes.io/dockerconfigjson", values, {"server": server}
    )
    return reply({"name": context.call.name, "replaced": bool(old)}, 200 if old else 201)


async def store_secret(context: RequestContext) -> web.StreamResponse:
    return await _replace_secret(context, await _values(context))


async def add_keys(context: RequestContext) -> web.StreamResponse:
    """Each key goes into a Secret of its own, which a job's pod then names in place of the first."""
    name, values = _secret_name(context), await _values(context)
    if (stored := (await _stored(context)).get(context.call.name)) is None:
        return await _replace_secret(context, values)
    context.authorize(dataclasses.replace(context.call, verb="update"))
    if len({*stored["keys"], *values}) > job_secrets.MAX_KEYS:
        raise Refusal(422, f"a secret holds 1 to {job_secrets.MAX_KEYS} keys")
    for count, (key, value) in enumerate(values.items()):
        about = {"keys": [key], "addedTo": name}
        try:
            await TenantSecrets(context).store(
                job_secrets.added_key_secret(name, key), "Opaque", {key: value}, about
            )
        except Refusal as refusal:
            done = f"only {', '.join([*values][:count])} was added: " if count else ""
            raise Refusal(refusal.code, done + refusal.message, reason=refusal.reason) from None
    return reply({"name": context.call.name, "replaced": False, "dropped": []})


async def _values(context: RequestContext) -> dict[str, str]:
    values: dict[str, str] = (await context.fields(_MAX_BODY, values=dict))["values"]
    if fault := job_secrets.values_fault(values):
        raise Refusal(422, fault)
    return values


async def _replace_secret(context: RequestContext, values: dict[str, str]) -> web.StreamResponse:
    name = _secret_name(context)
    old = await TenantSecrets(context).store(name, "Opaque", values, {"keys": sorted(values)})
    held = {*(old or {}).get("keys", ()), *await _remove_added_keys(context, name)}
    dropped = sorted(held - values.keys())
    return reply({"name": context.call.name, "replaced": bool(old), "dropped": dropped}, 200 if old else 201)


async def _remove_added_keys(context: RequestContext, name: str) -> list[str]:
    vault, keys = TenantSecrets(context), []
    for part, record in (await vault.index()).items():
        if record.get("addedTo") == name:
            await vault.remove(part)
            keys += record["keys"]
    return keys


async def listing(context: RequestContext) -> web.StreamResponse:
    items = [
        {"name": name} | {field: record[field] for field in _SHOWN if field in record}
        for name, record in sorted((await _stored(context)).items())
    ]
    return reply({"items": items})


async def remove(context: RequestContext) -> web.StreamResponse:
    call = context.call
    await _remove_added_keys(context, _secret_name(context))
    if not await TenantSecrets(context).remove(_secret_name(context)):
        kind = "registry" if call.resource == REGISTRIES else "secret"
        may_list = context.state.policy.current.policy.decide(
            context.subject, call.namespace, str(call.resource), "list"
        )
        hint = suggest(call.name, await _stored(context)) if may_list.allowed else ""
        raise Refusal(404, f'there is no {kind} "{call.name}" in {call.namespace}{hint}')
    return reply({"name": call.name})


def _secret_name(context: RequestContext) -> str:
    name, registry = context.call.name, context.call.resource == REGISTRIES
    if fault := job_secrets.name_fault(name, registry=registry):
        raise Refusal(422, fault)
    return name if registry else names.JOB_SECRET_PREFIX + name


async def _stored(context: RequestContext) -> dict[str, Object]:
    """The records of the call's own kind, by the names that users know."""
    index = await TenantSecrets(context).index()
    for added in sorted((one for one in index.values() if "addedTo" in one), key=lambda one: one["updated"]):
        if first := index.get(added["addedTo"]):
            first |= {
                "keys": sorted({*first["keys"], *added["keys"]}),
                "updated": added["updated"],
                "by": added["by"],
            }
    return {
        name.removeprefix(names.JOB_SECRET_PREFIX): record
        for name, record in index.items()
        if name.startswith(names.JOB_SECRET_PREFIX) == (context.call.resource == JOB_SECRETS)
        and "addedTo" not in record
    }


ROUTES = (
    ruled("GET", "/namespaces/{namespace}/registries", listing, REGISTRIES, "list"),
    ruled("PUT", "/namespaces/{namespace}/registries/{name}", store_registry, REGISTRIES, "create"),
    ruled("DELETE", "/namespaces/{namespace}/registries/{name}", remove, REGISTRIES, "delete"),
    ruled("GET", "/namespaces/{namespace}/job-secrets", listing, JOB_SECRETS, "list"),
    ruled("PUT", "/namespaces/{namespace}/job-secrets/{name}", store_secret, JOB_SECRETS, "create"),
    ruled("PATCH", "/namespaces/{namespace}/job-secrets/{name}", add_keys, JOB_SECRETS, "create"),
    ruled("DELETE", "/namespaces/{namespace}/job-secrets/{name}", remove, JOB_SECRETS, "delete"),
)
