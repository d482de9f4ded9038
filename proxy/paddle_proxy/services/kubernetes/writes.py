"""Forwarded creates, updates, patches and deletes. A TrainingJob is stored only as it was admitted."""

import asyncio
import dataclasses
import random
import time
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from paddle_core import names
from paddle_core.documents import Document
from paddle_core.job_review import Review
from paddle_core.kube.api import APPLY_PATCH, JSON, Object
from paddle_core.problems import Problem, quote
from paddle_proxy.base import refusals, request_parser
from paddle_proxy.base.calls import JOBS, Call
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import authorization
from paddle_proxy.services.context import Context
from paddle_proxy.services.kubernetes import (
    admission,
    attribution,
    dependencies,
    forwarder,
    patches,
    sweep_names,
)
from paddle_proxy.services.kubernetes.forwarder import Answer
from paddle_proxy.services.operations import AsRequested, operation

_DELETE_OPTIONS = ("dryRun", "gracePeriodSeconds", "orphanDependents", "propagationPolicy")
# The controller's status writes conflict with a patch that is pinned to a version, so it is tried again.
_PATCH_ATTEMPTS = 30
# There is a lock for each job, by namespace and name, for as long as a patch waits for it.
_patch_locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()


@dataclass(frozen=True)
class Write:
    """A request's parsed body. `content_type` is the kind of a patch, and otherwise JSON."""

    document: Document
    content_type: str = JSON
    accept: str = JSON


@operation(AsRequested(["create", "update", "patch"]))
async def write(context: Context, call: Call, body: Write) -> Answer:
    if call.resource == JOBS:
        return await {"create": _create_job, "update": _update_job, "patch": patch_job}[call.verb](
            context, call, body
        )
    # An admin has added this kind to the policy. We have no schema for it, and the cluster's RBAC decides.
    if body.content_type == APPLY_PATCH:
        authorization.require(context, dataclasses.replace(call, verb="create"))
    return await forwarder.send(context, call, body.document.value, body.content_type, body.accept)


@operation(AsRequested(["delete", "deletecollection"]))
async def delete(context: Context, call: Call, options: Object, accept: str) -> Answer:
    return await send_delete(context, call, options, accept)


async def send_delete(context: Context, call: Call, given: Object, accept: str = JSON) -> Answer:
    """Send a delete with all of its options in the body. `given` is the request's DeleteOptions."""
    for key in given.keys() - {"apiVersion", "kind", "preconditions", *_DELETE_OPTIONS}:
        raise Refusal(400, f"the delete option {quote(key)} is not known here")
    # With a body, the API server ignores the query's options, so a dry run in the query would really delete.
    options = _delete_options_in_query(call) | {
        key: value for key, value in given.items() if value not in (None, [])
    }
    if call.resource == JOBS:
        if options.pop("orphanDependents", False) or options.get("propagationPolicy") == "Orphan":
            raise Refusal(422, "a job's pods cannot outlive it; delete it without --cascade=orphan")
        # The controller removes the pods first in any case, and keeps their logs as it does.
        options["propagationPolicy"] = "Background"
    context.audit.dry_run = bool(options.get("dryRun"))
    query = {key: value for key, value in call.query.items() if key not in _DELETE_OPTIONS}
    return await forwarder.send(context, dataclasses.replace(call, query=query), options, accept=accept)


def _delete_options_in_query(call: Call) -> Object:
    options: Object = {key: call.query[key] for key in _DELETE_OPTIONS if key in call.query}
    if "dryRun" in options:
        options["dryRun"] = [options["dryRun"]]
    if "orphanDependents" in options:
        options["orphanDependents"] = request_parser.is_true(options["orphanDependents"])
    if "gracePeriodSeconds" in options:
        try:
            options["gracePeriodSeconds"] = int(options["gracePeriodSeconds"][:18])
        except ValueError:
            raise Refusal(400, "gracePeriodSeconds must be a whole number") from None
    return options


async def send_job(
    context: Context, call: Call, job: Object, old: Object | None = None, accept: str = JSON
) -> Answer:
    """Create or replace an admitted job, with the record of who did so."""
    answer = await forwarder.send(context, call, _record(context, job, old), accept=accept)
    sweep_names.note_write(context, call, job, answer)
    return answer


def _record(context: Context, job: Object, old: Object | None) -> Object:
    return attribution.record(job, old, context.user, int(time.time()))


async def _create_job(context: Context, call: Call, body: Write) -> Answer:
    job = body.document.value
    warnings = await _admit(context, call, job, None, body.document)
    context.audit.name = job["metadata"].get("name", "")
    answer = await send_job(context, call, job, accept=body.accept)
    return answer.with_warnings(warnings)


async def _update_job(context: Context, call: Call, body: Write) -> Answer:
    if not (stored := await _get_stored(context, call)).ok:
        return stored
    job, old = body.document.value, stored.json()
    if isinstance(job, dict) and isinstance(metadata := job.get("metadata"), dict):
        if not metadata.get("resourceVersion"):
            raise Refusal(422, "metadata.resourceVersion: must be given for an update; read the job first")
        # The API server accepts the write only at this version, which is the one that admission compared.
        if metadata["resourceVersion"] != old["metadata"]["resourceVersion"]:
            raise _conflict(call)
        # `kubectl replace -f` sends the user's file, which lacks the controller's finalizer.
        if "finalizers" in old["metadata"]:
            metadata.setdefault("finalizers", old["metadata"]["finalizers"])
    warnings = await _admit(context, call, job, old, body.document)
    answer = await send_job(context, call, job, old, body.accept)
    return answer.with_warnings(warnings + attribution.warn_of_edits(job, old, is_whole=True))


async def patch_job(context: Context, call: Call, body: Write) -> Answer:
    """Find the patch's result, admit that, and send the patch pinned to the same version."""
    patches.check_shape(body.content_type, body.document.value)
    if answer := await _try_patch(context, call, body):
        return answer
    # Patches that lost a race take turns, because many of them at once would keep defeating each other.
    async with _patch_locks.setdefault((call.namespace, call.name), asyncio.Lock()):
        for attempt in range(_PATCH_ATTEMPTS):
            authorization.require(context)
            if answer := await _try_patch(context, call, body):
                return answer
            await asyncio.sleep(random.uniform(0, 0.01 * attempt))
    raise _conflict(call)


async def _try_patch(context: Context, call: Call, body: Write) -> Answer | None:
    """Return None if another write came in between."""
    kind = body.content_type
    patch = patches.without_records(kind, body.document.value)
    stored = await _get_stored(context, call)
    if stored.status == 404 and kind == APPLY_PATCH:
        authorization.require(context, dataclasses.replace(call, verb="create"))
    elif not stored.ok:
        return stored
    old = stored.json() if stored.ok else None
    # A kill or a suspension comes once for each trial of a sweep, and its result is plain without a dry run.
    if (result := patches.apply_switches(kind, patch, old)) is None:
        # Without strict validation, the API server would drop a misspelt field before we saw it.
        query = {**call.query, "dryRun": "All", "fieldValidation": "Strict"}
        trial = await forwarder.send(context, dataclasses.replace(call, query=query), patch, kind)
        if not trial.ok:
            # Our message is better: the API server stops at the first kind of fault, and suggests nothing.
            if trial.status in (400, 422, 500) and (guess := patches.preview(kind, patch, old)):
                await _admit(context, call, guess, old, body.document)
            return trial
        result = trial.json()
        if not _is_based_on(result, trial.status, old):
            return None
    warnings = await _admit(context, call, result, old, body.document)
    if old:
        warnings = warnings + attribution.warn_of_edits(result, old, is_whole=kind == APPLY_PATCH)
    patch = patches.with_annotations(kind, patch, _record(context, result, old), old)
    if kind == APPLY_PATCH:
        # The dry run found no conflict in the user's fields, so this takes over only the records.
        call = dataclasses.replace(call, query={**call.query, "force": "true"})
    answer = await forwarder.send(context, call, patches.pinned(kind, patch, old), kind, body.accept)
    sweep_names.note_write(context, call, result, answer)
    return None if answer.status == 409 else answer.with_warnings(warnings)


async def _get_stored(context: Context, call: Call) -> Answer:
    return await forwarder.send(context, dataclasses.replace(call, verb="get", query={}))


def _is_based_on(result: Object, status: int, old: Object | None) -> bool:
    """A dry run leaves the version as it was, so a different version means that another write came first."""
    if old is None or status == 201:
        return old is None and status == 201
    return bool(result["metadata"].get("resourceVersion") == old["metadata"]["resourceVersion"])


async def _admit(
    context: Context, call: Call, job: Any, old: Object | None, document: Document
) -> list[Problem]:
    """Refuse the write, or return its warnings."""
    metadata = job.get("metadata") if isinstance(job, dict) else None
    metadata = metadata if isinstance(metadata, dict) else {}
    if (namespace := metadata.get("namespace")) not in (None, "", call.namespace):
        raise Refusal(
            400, f'metadata.namespace is {quote(namespace)}, but the request is for "{call.namespace}"'
        )
    limits = context.state.policy.current.limits
    borrowable = limits.guaranteed_to_others(call.namespace) if old else frozenset()
    review = await admission.review(job, old, limits.of(call.namespace).job, call.namespace, borrowable)
    if not review.problems:
        (checked,) = await dependencies.check(context, call.namespace, [job], old)
        (clashes,) = await sweep_names.check(context, call.namespace, [job], old)
        review = Review(checked.review.problems + clashes, review.warnings + checked.review.warnings)
    if review.problems:
        name = call.name or str(metadata.get("name") or "")[:63]
        name = name if name.isprintable() else ""
        located = [document.locate(problem) for problem in review.problems]
        summary = f"{names.KIND} {quote(name)} is invalid"
        raise refusals.from_problems(422, summary, located, name=name, group=names.GROUP, kind=names.KIND)
    return review.warnings


def _conflict(call: Call) -> Refusal:
    return Refusal(
        409,
        f'the job "{call.name}" has been modified; apply your changes to the latest version and try again',
        details={"name": call.name, "group": names.GROUP, "kind": "trainingjobs"},
    )
