"""A tenant's Secrets, written by an identity that cannot read them.

Since it cannot list them either, a ConfigMap records the ones that it made. Each later write carries the
recorded UID as a precondition, so the API server itself protects a namesake that someone else made.
"""

import asyncio
import base64
import dataclasses
import time
from collections.abc import Mapping

import orjson

from paddle_core import names
from paddle_core.job_secrets import INDEX
from paddle_core.kube.api import APPLY_PATCH, JSON, MERGE_PATCH, ApiError, Object
from paddle_proxy.base.calls import Call, Resource
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.base.stores import ConflictError, retry_on_conflict
from paddle_proxy.kube import forwarder
from paddle_proxy.kube.forwarder import Answer
from paddle_proxy.middleware.request_context import RequestContext

FORMAT = 1

_SECRETS, _CONFIGMAPS = Resource("", "secrets"), Resource("", "configmaps")
# A Secret that another request has just made is in the index a moment later.
_PAUSES = (0, 0.1, 0.4)


class TenantSecrets:
    def __init__(self, context: RequestContext) -> None:
        self._context = context

    async def index(self) -> dict[str, Object]:
        """Each Secret's record, by the Secret's name."""
        answer = await self._send("get", _CONFIGMAPS, INDEX)
        texts = {} if answer.status == 404 else _expect(answer).get("data", {})
        return {name: _record(name, text) for name, text in texts.items()}

    async def store(self, name: str, kind: str, values: Mapping[str, str], about: Object) -> Object | None:
        """Returns the record that was replaced, if any. `about` is what a listing may show."""
        # A client that hangs up must not leave a Secret that the index does not know.
        return await asyncio.shield(self._store(name, kind, values, about))

    async def remove(self, name: str) -> bool:
        if (known := (await self.index()).get(name)) is None:
            return False
        await self._delete(name, known["uid"])
        await self._note(name, None)
        return True

    async def _store(self, name: str, kind: str, values: Mapping[str, str], about: Object) -> Object | None:
        data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
        metadata = {"name": name, "labels": {"app.kubernetes.io/managed-by": "paddle-proxy"}}
        secret = {"apiVersion": "v1", "kind": "Secret", "type": kind, "metadata": metadata, "data": data}
        record = {"format": FORMAT, "updated": int(time.time()), "by": self._context.user, **about}

        async def attempt() -> Object | None:
            if known := (await self.index()).get(name):
                self._context.authorize(dataclasses.replace(self._context.call, verb="update"))
                ours = secret | {"metadata": metadata | {"uid": known["uid"]}}
                if (answer := await self._send("update", _SECRETS, name, ours)).status not in (404, 409):
                    _expect(answer)
                    await self._note(name, record | {"uid": known["uid"]})
                    return known
            if (answer := await self._send("create", _SECRETS, "", secret)).status != 409:
                uid = _expect(answer)["metadata"]["uid"]
                try:
                    await self._note(name, record | {"uid": uid})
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
            _expect(answer)

    async def _note(self, name: str, record: Object | None) -> None:
        """A merge patch touches one key, so writers of other Secrets do not collide."""
        patch = {"data": {name: record and orjson.dumps(record).decode()}}
        if (answer := await self._send("patch", _CONFIGMAPS, INDEX, patch, MERGE_PATCH)).status == 404:
            empty = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": INDEX}}
            if (made := await self._send("patch", _CONFIGMAPS, INDEX, empty, APPLY_PATCH)).status != 409:
                _expect(made)
            answer = await self._send("patch", _CONFIGMAPS, INDEX, patch, MERGE_PATCH)
        if answer.status == 422:
            raise Refusal(409, "the list of this namespace's secrets and their keys is full; delete some")
        _expect(answer)

    async def _send(
        self, verb: str, resource: Resource, name: str, body: object = None, content_type: str = JSON
    ) -> Answer:
        query = {"fieldManager": "paddle-proxy"} if content_type == APPLY_PATCH else {}
        call = Call(verb, resource, self._context.call.namespace, name, version="v1", query=query)
        headers = {"Accept": JSON, "Content-Type": content_type}
        data = None if body is None else orjson.dumps(body)
        async with forwarder.upstream(
            self._context, call, headers, data, acting_as=names.SECRETS_IDENTITY
        ) as response:
            return await forwarder.whole(response)


def _expect(answer: Answer) -> Object:
    if answer.ok:
        return answer.json()
    if answer.status == 403 and b"exceeded quota" in answer.body:
        raise Refusal(
            403, "the namespace holds as many registries and secrets as its quota allows; delete one first"
        )
    # Not the API server's own words: an admission webhook may quote what it was sent.
    raise ApiError(answer.status, b"")


def _record(name: str, text: str) -> Object:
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
