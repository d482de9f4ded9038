"""Registry credentials and job secrets. They can be stored, listed and deleted, but never read.

The proxy writes them as an identity that can neither read nor list Secrets, so a ConfigMap records the ones
that it made. Each later write carries the recorded UID as a precondition. The API server itself therefore
protects a Secret of the same name that someone else made.
"""

import asyncio
import base64
import dataclasses
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass

import orjson

from paddle_core import job_secrets, names
from paddle_core.job_secrets import INDEX
from paddle_core.kube.api import APPLY_PATCH, JSON, MERGE_PATCH, ApiError, Object
from paddle_core.problems import suggest
from paddle_proxy.base.calls import JOB_SECRETS, REGISTRIES, Call, Resource
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.base.stores import ConflictError, retry_on_conflict
from paddle_proxy.services import authorization
from paddle_proxy.services.context import Context
from paddle_proxy.services.kubernetes import forwarder
from paddle_proxy.services.kubernetes.forwarder import Answer
from paddle_proxy.services.operations import operation, rule

FORMAT = 1

_SECRETS, _CONFIGMAPS = Resource("", "secrets"), Resource("", "configmaps")
# A Secret that another request has just made is in the index a moment later.
_PAUSES = (0, 0.1, 0.4)
# A listing shows the server, so "@" is not allowed: it could carry a password.
_SERVER = re.compile(r"(https?://)?[-A-Za-z0-9.*\[\]:]{1,253}(/[-A-Za-z0-9._/]{0,253})?")


@dataclass(frozen=True)
class Registry:
    name: str
    server: str
    updated: int
    by: str


@dataclass(frozen=True)
class JobSecret:
    name: str
    keys: list[str]
    updated: int
    by: str


@dataclass(frozen=True)
class StoredSecret:
    name: str
    replaced: bool
    # The keys that the replaced secret had and the new one lacks.
    dropped: list[str]
    created: bool


@operation(rule("list", REGISTRIES))
async def list_registries(context: Context, namespace: str) -> list[Registry]:
    records = sorted((await _list_records(context)).items())
    return [
        Registry(name, record.get("server", ""), record["updated"], record["by"]) for name, record in records
    ]


@operation(rule("create", REGISTRIES))
async def store_registry(
    context: Context, namespace: str, name: str, server: str, username: str, password: str
) -> bool:
    """Return whether it replaced earlier credentials, which also needs the verb update."""
    secret_name = _secret_name(context)
    if not _SERVER.fullmatch(server):
        raise Refusal(422, "the server must be a registry's address, such as registry.example.com:5000")
    if not username or ":" in username or not password:
        raise Refusal(422, "a registry needs a password, and a username with no ':'")
    auth = base64.b64encode(f"{username}:{password}".encode()).decode()
    config = {"auths": {server: {"username": username, "password": password, "auth": auth}}}
    values = {".dockerconfigjson": orjson.dumps(config).decode()}
    kind = "kubernetes.io/dockerconfigjson"
    return bool(await _SecretWriter(context).store(secret_name, kind, values, {"server": server}))


@operation(rule("delete", REGISTRIES))
async def delete_registry(context: Context, namespace: str, name: str) -> None:
    await _delete(context, "registry")


@operation(rule("list", JOB_SECRETS))
async def list_secrets(context: Context, namespace: str) -> list[JobSecret]:
    records = sorted((await _list_records(context)).items())
    return [
        JobSecret(name, record.get("keys", []), record["updated"], record["by"]) for name, record in records
    ]


@operation(rule("create", JOB_SECRETS))
async def store_secret(context: Context, namespace: str, name: str, values: dict[str, str]) -> StoredSecret:
    """Create the secret, or replace all of its keys, which also needs the verb update."""
    _check_values(values)
    return await _replace_secret(context, values)


@operation(rule("create", JOB_SECRETS))
async def add_keys(context: Context, namespace: str, name: str, values: dict[str, str]) -> StoredSecret:
    """Store each key in a Secret of its own, because the existing Secret can be neither read nor patched."""
    secret_name = _secret_name(context)
    _check_values(values)
    if (record := (await _list_records(context)).get(name)) is None:
        return await _replace_secret(context, values)
    authorization.require(context, dataclasses.replace(context.call, verb="update"))
    if len({*record["keys"], *values}) > job_secrets.MAX_KEYS:
        raise Refusal(422, f"a secret holds 1 to {job_secrets.MAX_KEYS} keys")
    for count, (key, value) in enumerate(values.items()):
        part, about = job_secrets.added_key_secret(secret_name, key), {"keys": [key], "addedTo": secret_name}
        try:
            await _SecretWriter(context).store(part, "Opaque", {key: value}, about)
        except Refusal as refusal:
            done = f"only {', '.join([*values][:count])} was added: " if count else ""
            raise Refusal(refusal.code, done + refusal.message, reason=refusal.reason) from None
    return StoredSecret(name, replaced=False, dropped=[], created=False)


@operation(rule("delete", JOB_SECRETS))
async def delete_secret(context: Context, namespace: str, name: str) -> None:
    await _delete(context, "secret")


def _check_values(values: dict[str, str]) -> None:
    if fault := job_secrets.values_fault(values):
        raise Refusal(422, fault)


def _secret_name(context: Context) -> str:
    name, is_registry = context.call.name, context.call.resource == REGISTRIES
    if fault := job_secrets.name_fault(name, registry=is_registry):
        raise Refusal(422, fault)
    return name if is_registry else names.JOB_SECRET_PREFIX + name


async def _replace_secret(context: Context, values: dict[str, str]) -> StoredSecret:
    secret_name = _secret_name(context)
    old = await _SecretWriter(context).store(secret_name, "Opaque", values, {"keys": sorted(values)})
    old_keys = {*(old or {}).get("keys", ()), *await _remove_added_keys(context, secret_name)}
    return StoredSecret(context.call.name, bool(old), sorted(old_keys - values.keys()), created=not old)


async def _remove_added_keys(context: Context, secret_name: str) -> list[str]:
    writer, keys = _SecretWriter(context), []
    for part, record in (await writer.index()).items():
        if record.get("addedTo") == secret_name:
            await writer.remove(part)
            keys += record["keys"]
    return keys


async def _delete(context: Context, noun: str) -> None:
    call, secret_name = context.call, _secret_name(context)
    await _remove_added_keys(context, secret_name)
    if not await _SecretWriter(context).remove(secret_name):
        listing = authorization.can_i(context.state, context.subject, dataclasses.replace(call, verb="list"))
        hint = suggest(call.name, await _list_records(context)) if listing.allowed else ""
        raise Refusal(404, f'there is no {noun} "{call.name}" in {call.namespace}{hint}')


async def _list_records(context: Context) -> dict[str, Object]:
    """Return the records of the operation's own kind, by the names that users know."""
    index = await _SecretWriter(context).index()
    additions = (record for record in index.values() if "addedTo" in record)
    for added in sorted(additions, key=lambda record: record["updated"]):
        if first := index.get(added["addedTo"]):
            keys = sorted({*first["keys"], *added["keys"]})
            first |= {"keys": keys, "updated": added["updated"], "by": added["by"]}
    return {
        name.removeprefix(names.JOB_SECRET_PREFIX): record
        for name, record in index.items()
        if name.startswith(names.JOB_SECRET_PREFIX) == (context.call.resource == JOB_SECRETS)
        and "addedTo" not in record
    }


class _SecretWriter:
    """Writes the Secrets of the operation's namespace, and keeps their index."""

    def __init__(self, context: Context) -> None:
        self._context = context

    async def index(self) -> dict[str, Object]:
        """Each Secret's record, by the Secret's name."""
        answer = await self._send("get", _CONFIGMAPS, INDEX)
        texts = {} if answer.status == 404 else _require_ok(answer).get("data", {})
        return {name: _parse_record(name, text) for name, text in texts.items()}

    async def store(self, name: str, kind: str, values: Mapping[str, str], about: Object) -> Object | None:
        """Return the record that was replaced, if any. `about` is what a listing may show."""
        # A client that hangs up must not leave a Secret that the index does not know.
        return await asyncio.shield(self._store(name, kind, values, about))

    async def remove(self, name: str) -> bool:
        if (known := (await self.index()).get(name)) is None:
            return False
        await self._delete(name, known["uid"])
        await self._write_record(name, None)
        return True

    async def _store(self, name: str, kind: str, values: Mapping[str, str], about: Object) -> Object | None:
        data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
        metadata = {"name": name, "labels": {"app.kubernetes.io/managed-by": "paddle-proxy"}}
        secret = {"apiVersion": "v1", "kind": "Secret", "type": kind, "metadata": metadata, "data": data}
        record = {"format": FORMAT, "updated": int(time.time()), "by": self._context.user, **about}

        async def attempt() -> Object | None:
            if known := (await self.index()).get(name):
                authorization.require(self._context, dataclasses.replace(self._context.call, verb="update"))
                ours = secret | {"metadata": metadata | {"uid": known["uid"]}}
                if (answer := await self._send("update", _SECRETS, name, ours)).status not in (404, 409):
                    _require_ok(answer)
                    await self._write_record(name, record | {"uid": known["uid"]})
                    return known
            if (answer := await self._send("create", _SECRETS, "", secret)).status != 409:
                uid = _require_ok(answer)["metadata"]["uid"]
                try:
                    await self._write_record(name, record | {"uid": uid})
                except Exception:
                    await self._delete(name, uid)
                    raise
                return None
            raise ConflictError

        name_taken = Refusal(
            409,
            f'the namespace has a Secret "{name}" that was not stored through PaddleCloud;'
            " choose another name, or ask an admin to delete it",
            reason="AlreadyExists",
        )
        return await retry_on_conflict(attempt, name_taken, _PAUSES)

    async def _delete(self, name: str, uid: str) -> None:
        answer = await self._send("delete", _SECRETS, name, {"preconditions": {"uid": uid}})
        # Either way, the one that we made is gone already.
        if answer.status not in (404, 409):
            _require_ok(answer)

    async def _write_record(self, name: str, record: Object | None) -> None:
        """A merge patch touches one key, so writers of other Secrets do not collide."""
        patch = {"data": {name: record and orjson.dumps(record).decode()}}
        if (answer := await self._send("patch", _CONFIGMAPS, INDEX, patch, MERGE_PATCH)).status == 404:
            empty = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": INDEX}}
            if (made := await self._send("patch", _CONFIGMAPS, INDEX, empty, APPLY_PATCH)).status != 409:
                _require_ok(made)
            answer = await self._send("patch", _CONFIGMAPS, INDEX, patch, MERGE_PATCH)
        if answer.status == 422:
            raise Refusal(409, "the list of this namespace's secrets and their keys is full; delete some")
        _require_ok(answer)

    async def _send(
        self, verb: str, resource: Resource, name: str, body: object = None, content_type: str = JSON
    ) -> Answer:
        query = {"fieldManager": "paddle-proxy"} if content_type == APPLY_PATCH else {}
        call = Call(verb, resource, self._context.call.namespace, name, version="v1", query=query)
        headers = {"Accept": JSON, "Content-Type": content_type}
        data = None if body is None else orjson.dumps(body)
        async with forwarder.open_upstream(
            self._context, call, headers, data, service_account=names.SECRETS_IDENTITY
        ) as response:
            return await forwarder.read_answer(response)


def _require_ok(answer: Answer) -> Object:
    if answer.ok:
        return answer.json()
    if answer.status == 403 and b"exceeded quota" in answer.body:
        raise Refusal(
            403, "the namespace holds as many registries and secrets as its quota allows; delete one first"
        )
    # The API server's message is dropped, because an admission webhook may quote the values in it.
    raise ApiError(answer.status, b"")


def _parse_record(name: str, text: str) -> Object:
    try:
        record = orjson.loads(text)
        # An empty UID would be no precondition at all.
        if record["format"] == FORMAT and record["uid"] and {"updated", "by"} <= record.keys():
            return dict(record)
    except (ValueError, KeyError, TypeError):
        pass
    raise Refusal(
        409,
        f'the record of "{name}" in the ConfigMap {INDEX} is damaged, or a later release wrote it;'
        " ask an admin",
    )
