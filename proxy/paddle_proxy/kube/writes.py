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
from paddle_proxy.base import refusals
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.kube import admission, forwarder, patches
from paddle_proxy.middleware.request_context import RequestContext, parse

YAML = "application/yaml"
_STRATEGIC_PATCH = "application/strategic-merge-patch+json"
# The controller's status writes conflict with a pinned patch. Each retry starts from the newer job.
_ATTEMPTS = 30
# A lock for each job, by namespace and name, for as long as a patch waits for it.
_turns: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()


async def create(context: RequestContext) -> web.StreamResponse:
    document = await _document(context, JSON, YAML)
    _admit(context, document.value, None, document)
    context.audit.name = document.value["metadata"].get("name", "")
    answer = await forwarder.send(context, context.call, document.value, form=forwarder.accept(context))
    return answer.response(admission.new_warnings(document.value, None))


async def update(context: RequestContext) -> web.StreamResponse:
    document = await _document(context, JSON, YAML)
    stored = await _stored(context)
    if not stored.ok:
        return stored.response()
    job, old = document.value, stored.json()
    if isinstance(job, dict) and isinstance(metadata := job.get("metadata"), dict):
        if not metadata.get("resourceVersion"):
            raise Refusal(422, "metadata.resourceVersion: must be given for an update; read the job first")
        # The API server holds the write to this version, which is then the one that was checked.
        if metadata["resourceVersion"] != old["metadata"]["resourceVersion"]:
            raise _conflict(context)
        # `kubectl replace -f` sends the user's file, which knows nothing of the controller's finalizer.
        if "finalizers" in old["metadata"]:
            metadata.setdefault("finalizers", old["metadata"]["finalizers"])
    _admit(context, job, old, document)
    answer = await forwarder.send(context, context.call, job, form=forwarder.accept(context))
    return answer.response(admission.new_warnings(job, old))


async def patch(context: RequestContext) -> web.StreamResponse:
    """A dry run says what the patch would give; that is checked; the write is pinned to the same version."""
    call, kind = context.call, context.request.content_type
    if kind == _STRATEGIC_PATCH:
        raise Refusal(415, "a TrainingJob takes no strategic merge patch; use `kubectl patch --type merge`")
    document = await _document(context, *patches.TYPES)
    patches.check_shape(kind, document.value)
    if (response := await _try_patch(context, kind, document)) is not None:
        return response
    # Those that lost a race take turns, or a crowd of them would keep each other out.
    async with _turns.setdefault((call.namespace, call.name), asyncio.Lock()):
        for attempt in range(_ATTEMPTS):
            context.authorize()
            if (response := await _try_patch(context, kind, document)) is not None:
                return response
            await asyncio.sleep(random.uniform(0, 0.01 * attempt))
    raise _conflict(context)


async def _try_patch(context: RequestContext, kind: str, document: Document) -> web.Response | None:
    """None if another write came in between."""
    call = context.call
    stored = await _stored(context)
    if stored.status == 404 and kind == APPLY_PATCH:
        context.authorize(dataclasses.replace(call, verb="create"))
    elif not stored.ok:
        return stored.response()
    old = stored.json() if stored.ok else None
    # Strict, since the API server would otherwise drop a misspelt field before we saw it.
    rehearsal = dataclasses.replace(call, query={**call.query, "dryRun": "All", "fieldValidation": "Strict"})
    trial = await forwarder.send(context, rehearsal, document.value, kind)
    if not trial.ok:
        # The API server stops at the first kind of fault, and suggests nothing.
        if trial.status in (400, 422, 500) and (guess := patches.preview(kind, document.value, old)):
            _admit(context, guess, old, document)
        return trial.response()
    result = trial.json()
    if not _based_on(result, trial.status, old):
        return None
    _admit(context, result, old, document)
    body = patches.pinned(kind, document.value, old)
    answer = await forwarder.send(context, call, body, kind, forwarder.accept(context))
    return None if answer.status == 409 else answer.response(admission.new_warnings(result, old))


async def other_kind(context: RequestContext) -> web.StreamResponse:
    """A kind that an admin has added to the policy. There is no schema for it; RBAC decides."""
    call, kind = context.call, JSON
    if call.verb == "patch":
        kind = context.request.content_type
        document = await _document(context, *patches.TYPES, _STRATEGIC_PATCH)
        if kind == APPLY_PATCH:
            context.authorize(dataclasses.replace(call, verb="create"))
    else:
        document = await _document(context, JSON, YAML)
    return (await forwarder.send(context, call, document.value, kind, forwarder.accept(context))).response()


async def _document(context: RequestContext, *types: str) -> Document:
    if not (data := await context.body(admission.MAX_JOB_BYTES, *types)):
        raise Refusal(400, "the request has no body")
    # kubectl sends an apply patch as JSON, whose lines and columns are not those of the user's file.
    if not context.request.content_type.endswith("yaml") or data.startswith(b'{"'):
        return await parse(documents.read_json, data)
    found = await parse(documents.read_yaml, data)
    if len(found) != 1:
        raise Refusal(400, f"the body must hold one YAML document, not {len(found)}")
    return found[0]


async def _stored(context: RequestContext) -> forwarder.Answer:
    return await forwarder.send(context, dataclasses.replace(context.call, verb="get", query={}))


def _based_on(result: Object, status: int, old: Object | None) -> bool:
    """A dry run leaves the version as it was, so this tells whether another write came in between."""
    if old is None or status == 201:
        return old is None and status == 201
    return bool(result["metadata"].get("resourceVersion") == old["metadata"]["resourceVersion"])


def _admit(context: RequestContext, job: Any, old: Object | None, document: Document) -> None:
    call = context.call
    metadata = job.get("metadata") if isinstance(job, dict) else None
    metadata = metadata if isinstance(metadata, dict) else {}
    if (namespace := metadata.get("namespace")) not in (None, "", call.namespace):
        raise Refusal(
            400, f'metadata.namespace is {quote(namespace)}, but the request is for "{call.namespace}"'
        )
    limits = context.state.policy.current.limits.of(call.namespace).job
    if problems := admission.violations(job, old, limits):
        name = call.name or str(metadata.get("name") or "")[:63]
        name = name if name.isprintable() else ""
        located = [document.locate(problem) for problem in problems]
        headline = f"{names.KIND} {quote(name)} is invalid"
        raise refusals.listing(422, headline, located, name=name, group=names.GROUP, kind=names.KIND)


def _conflict(context: RequestContext) -> Refusal:
    return Refusal(
        409,
        f'the job "{context.call.name}" has been modified;'
        " apply your changes to the latest version and try again",
        details={"name": context.call.name, "group": names.GROUP, "kind": "trainingjobs"},
    )
