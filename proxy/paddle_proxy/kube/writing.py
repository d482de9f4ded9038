"""Creates, replaces and patches. A TrainingJob is stored only in a form that was checked."""

import asyncio
import dataclasses
import random
from typing import Any
from weakref import WeakValueDictionary

from aiohttp import web

from paddle_core import documents, names
from paddle_core.documents import Document
from paddle_core.kube.api import APPLY_PATCH, JSON, Object
from paddle_core.problems import quote
from paddle_proxy import refusals
from paddle_proxy.exchanges import Exchange, parse
from paddle_proxy.kube import admitting, forwarding, patches
from paddle_proxy.refusals import Refusal

YAML = "application/yaml"
_STRATEGIC_PATCH = "application/strategic-merge-patch+json"
# The controller's status writes conflict with a pinned patch. Each retry starts from the newer job.
_ATTEMPTS = 30
# A lock for each job, by namespace and name, for as long as a patch waits for it.
_turns: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()


async def create(exchange: Exchange) -> web.StreamResponse:
    document = await _document(exchange, JSON, YAML)
    _admit(exchange, document.value, None, document)
    exchange.audit.name = document.value["metadata"].get("name", "")
    answer = await forwarding.send(exchange, exchange.call, document.value, form=forwarding.accept(exchange))
    return answer.response(admitting.new_warnings(document.value, None))


async def update(exchange: Exchange) -> web.StreamResponse:
    document = await _document(exchange, JSON, YAML)
    stored = await _stored(exchange)
    if not stored.ok:
        return stored.response()
    job, old = document.value, stored.json()
    if isinstance(job, dict) and isinstance(metadata := job.get("metadata"), dict):
        if not metadata.get("resourceVersion"):
            raise Refusal(422, "metadata.resourceVersion: must be given for an update; read the job first")
        # The API server holds the write to this version, which is then the one that was checked.
        if metadata["resourceVersion"] != old["metadata"]["resourceVersion"]:
            raise _conflict(exchange)
        # `kubectl replace -f` sends the user's file, which knows nothing of the controller's finalizer.
        if "finalizers" in old["metadata"]:
            metadata.setdefault("finalizers", old["metadata"]["finalizers"])
    _admit(exchange, job, old, document)
    answer = await forwarding.send(exchange, exchange.call, job, form=forwarding.accept(exchange))
    return answer.response(admitting.new_warnings(job, old))


async def patch(exchange: Exchange) -> web.StreamResponse:
    """A dry run says what the patch would give; that is checked; the write is pinned to the same version."""
    call, kind = exchange.call, exchange.request.content_type
    if kind == _STRATEGIC_PATCH:
        raise Refusal(415, "a TrainingJob takes no strategic merge patch; use `kubectl patch --type merge`")
    document = await _document(exchange, *patches.TYPES)
    patches.check_shape(kind, document.value)
    if (response := await _try_patch(exchange, kind, document)) is not None:
        return response
    # Those that lost a race take turns, or a crowd of them would keep each other out.
    async with _turns.setdefault((call.namespace, call.name), asyncio.Lock()):
        for attempt in range(_ATTEMPTS):
            exchange.authorize()
            if (response := await _try_patch(exchange, kind, document)) is not None:
                return response
            await asyncio.sleep(random.uniform(0, 0.01 * attempt))
    raise _conflict(exchange)


async def _try_patch(exchange: Exchange, kind: str, document: Document) -> web.Response | None:
    """None if another write came in between."""
    call = exchange.call
    stored = await _stored(exchange)
    if stored.status == 404 and kind == APPLY_PATCH:
        exchange.authorize(dataclasses.replace(call, verb="create"))
    elif not stored.ok:
        return stored.response()
    old = stored.json() if stored.ok else None
    # Strict, since the API server would otherwise drop a misspelt field before we saw it.
    rehearsal = dataclasses.replace(call, query={**call.query, "dryRun": "All", "fieldValidation": "Strict"})
    trial = await forwarding.send(exchange, rehearsal, document.value, kind)
    if not trial.ok:
        # The API server stops at the first kind of fault, and suggests nothing.
        if trial.status in (400, 422, 500) and (guess := patches.preview(kind, document.value, old)):
            _admit(exchange, guess, old, document)
        return trial.response()
    result = trial.json()
    if not _based_on(result, trial.status, old):
        return None
    _admit(exchange, result, old, document)
    body = patches.pinned(kind, document.value, old)
    answer = await forwarding.send(exchange, call, body, kind, forwarding.accept(exchange))
    return None if answer.status == 409 else answer.response(admitting.new_warnings(result, old))


async def other_kind(exchange: Exchange) -> web.StreamResponse:
    """A kind that an admin has added to the policy. There is no schema for it; RBAC decides."""
    call, kind = exchange.call, JSON
    if call.verb == "patch":
        kind = exchange.request.content_type
        document = await _document(exchange, *patches.TYPES, _STRATEGIC_PATCH)
        if kind == APPLY_PATCH:
            exchange.authorize(dataclasses.replace(call, verb="create"))
    else:
        document = await _document(exchange, JSON, YAML)
    return (
        await forwarding.send(exchange, call, document.value, kind, forwarding.accept(exchange))
    ).response()


async def _document(exchange: Exchange, *types: str) -> Document:
    if not (data := await exchange.body(admitting.MAX_JOB_BYTES, *types)):
        raise Refusal(400, "the request has no body")
    # kubectl sends an apply patch as JSON, whose lines and columns are not those of the user's file.
    if not exchange.request.content_type.endswith("yaml") or data.startswith(b'{"'):
        return await parse(documents.read_json, data)
    found = await parse(documents.read_yaml, data)
    if len(found) != 1:
        raise Refusal(400, f"the body must hold one YAML document, not {len(found)}")
    return found[0]


async def _stored(exchange: Exchange) -> forwarding.Answer:
    return await forwarding.send(exchange, dataclasses.replace(exchange.call, verb="get", query={}))


def _based_on(result: Object, status: int, old: Object | None) -> bool:
    """A dry run leaves the version as it was, so this tells whether another write came in between."""
    if old is None or status == 201:
        return old is None and status == 201
    return bool(result["metadata"].get("resourceVersion") == old["metadata"]["resourceVersion"])


def _admit(exchange: Exchange, job: Any, old: Object | None, document: Document) -> None:
    call = exchange.call
    metadata = job.get("metadata") if isinstance(job, dict) else None
    metadata = metadata if isinstance(metadata, dict) else {}
    if (namespace := metadata.get("namespace")) not in (None, "", call.namespace):
        raise Refusal(
            400, f'metadata.namespace is {quote(namespace)}, but the request is for "{call.namespace}"'
        )
    limits = exchange.state.policy.current.limits.of(call.namespace).job
    if problems := admitting.violations(job, old, limits):
        name = call.name or str(metadata.get("name") or "")[:63]
        name = name if name.isprintable() else ""
        located = [document.locate(problem) for problem in problems]
        headline = f"{names.KIND} {quote(name)} is invalid"
        raise refusals.listing(422, headline, located, name=name, group=names.GROUP, kind=names.KIND)


def _conflict(exchange: Exchange) -> Refusal:
    return Refusal(
        409,
        f'the job "{exchange.call.name}" has been modified;'
        " apply your changes to the latest version and try again",
        details={"name": exchange.call.name, "group": names.GROUP, "kind": "trainingjobs"},
    )
