"""The scale subresource of a TrainingJob, which `kubectl scale` uses.

The proxy serves it, because a CRD's own scale subresource sets one field, and a fixed count is two:
min-instance and max-instance. A write becomes a patch of the job, and is admitted as any other.
"""

import dataclasses
from typing import Any

import orjson

from paddle_core import documents, job_spec, job_status, names, schemas
from paddle_core.kube.api import MERGE_PATCH, Object
from paddle_core.problems import Problem, quote, suggest
from paddle_proxy.base import refusals
from paddle_proxy.base.calls import JOBS, SCALE_VERBS, Call
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services.context import Context
from paddle_proxy.services.kubernetes import forwarder, patches, writes
from paddle_proxy.services.kubernetes.forwarder import Answer
from paddle_proxy.services.operations import AsRequested, operation

PATCH_TYPES = (MERGE_PATCH, patches.JSON_PATCH)
DISCOVERY_ENTRY: Object = {
    "subresource": "scale",
    "responseKind": {"group": "autoscaling", "version": "v1", "kind": "Scale"},
    "verbs": list(SCALE_VERBS),
}

_TYPE = {"apiVersion": "autoscaling/v1", "kind": "Scale"}
_METADATA = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")
_PRECONDITIONS = ("uid", "resourceVersion")


@operation(AsRequested(["get"]))
async def get_scale(context: Context, call: Call) -> Answer:
    return await _get(context, call)


@operation(AsRequested(["update", "patch"]))
async def set_scale(context: Context, call: Call, body: writes.Write) -> Answer:
    """Fix the job's number of trainers."""
    if not (current := await _get(context, call)).ok:
        return current
    scale = body.document.value
    if body.content_type == patches.JSON_PATCH:
        patches.check_shape(body.content_type, scale)
        scale = _apply_json_patch(scale, current.json())
    patch = documents.read_json(orjson.dumps(to_job_patch(scale, call)))
    job_call = dataclasses.replace(call, verb="patch", resource=JOBS)
    return _as_scale(await writes.patch_job(context, job_call, writes.Write(patch, MERGE_PATCH)))


def from_job(job: Object) -> Object:
    """Describe a job as a Scale. An elastic job asks for the trainers that it has, within its bounds."""
    trainers = job_status.read(job).trainers
    minimum, maximum = job_spec.instance_range(schemas.without_nulls(job.get("spec", {})).get("trainer", {}))
    return _TYPE | {
        "metadata": {key: job["metadata"][key] for key in _METADATA},
        "spec": {"replicas": max(minimum, min(trainers, maximum))},
        "status": {"replicas": trainers},
    }


def to_job_patch(scale: Any, call: Call) -> Object:
    """Turn a Scale, or a merge patch of one, into a merge patch of the job with the same preconditions."""
    if not isinstance(scale, dict) or any(scale.get(key, value) != value for key, value in _TYPE.items()):
        raise Refusal(400, "the body must be a Scale of autoscaling/v1")
    metadata, spec = scale.get("metadata") or {}, scale.get("spec") or {}
    if not isinstance(metadata, dict) or not isinstance(spec, dict):
        raise Refusal(400, "the metadata and the spec of a Scale are mappings of fields")
    for key, expected in (("name", call.name), ("namespace", call.namespace)):
        if (given := metadata.get(key)) not in (None, "", expected):
            raise Refusal(400, f'metadata.{key} is {quote(given)}, but the request is for "{expected}"')
    for key in spec.keys() - {"replicas"}:
        raise _invalid(call, Problem(("spec", key), f"unknown field{suggest(key, ['replicas'])}"))
    # Go clients leave out a count of 0.
    if type(count := spec.get("replicas")) is not int or count < 1:
        message = "must be a whole number, at least 1; to stop all of a job's trainers, suspend it"
        raise _invalid(call, Problem(("spec", "replicas"), message))
    return {
        "metadata": {key: metadata[key] for key in _PRECONDITIONS if metadata.get(key)},
        "spec": {"trainer": {"min-instance": count, "max-instance": count}},
    }


def _apply_json_patch(steps: list[Object], scale: Object) -> Any:
    changes = [step for step in steps if step.get("op") != "test"]
    if not changes or any(
        step.get("op") not in ("add", "replace") or step.get("path") not in ("/spec", "/spec/replicas")
        for step in changes
    ):
        raise Refusal(422, "a JSON patch of a Scale must set /spec/replicas, and can change nothing else")
    if (patched := patches.preview(patches.JSON_PATCH, steps, scale)) is None:
        raise Refusal(422, "the JSON patch does not apply: an operation is malformed, or a test failed")
    # Only a test depends on the version that was read, which the controller's status writes soon outdate.
    if changes == steps:
        del patched["metadata"]["resourceVersion"]
    return patched


async def _get(context: Context, call: Call) -> Answer:
    job_call = dataclasses.replace(call, verb="get", resource=JOBS, query={})
    return _as_scale(await forwarder.send(context, job_call))


def _as_scale(answer: Answer) -> Answer:
    """Replace the job in a successful answer, and keep the warnings."""
    return dataclasses.replace(answer, body=orjson.dumps(from_job(answer.json()))) if answer.ok else answer


def _invalid(call: Call, problem: Problem) -> Refusal:
    summary = f"{names.KIND} {quote(call.name)} was not scaled"
    return refusals.from_problems(422, summary, [problem], name=call.name, group=names.GROUP, kind=names.KIND)
