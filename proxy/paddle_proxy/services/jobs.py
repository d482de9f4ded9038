"""Typed operations on TrainingJobs, their pods, events and logs. `submission.py` creates jobs."""

import contextlib
import dataclasses
import sys
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass

import orjson

from paddle_core import compute_resources, documents, job_pods, names
from paddle_core.job_status import Phase
from paddle_core.kube.api import MERGE_PATCH, Object
from paddle_core.limits import JobLimits
from paddle_core.training_job import TrainingJob
from paddle_proxy.base import refusals, request_parser
from paddle_proxy.base.calls import EVENTS, JOBS, POD_LOGS, PODS, RESOURCE_QUOTAS, Call
from paddle_proxy.base.refusals import Cause, Refusal
from paddle_proxy.services import authorization
from paddle_proxy.services.context import Context
from paddle_proxy.services.kubernetes import reads, writes
from paddle_proxy.services.kubernetes.forwarder import Answer, Stream
from paddle_proxy.services.operations import operation, rule, signed_in, stream_operation

_PAGE_SIZE = 250
_MAX_PAGE_BYTES = 32 * 2**20
_MAX_PODS = 500
_MAX_EVENTS = 1000
_MAX_QUOTAS = 100
_EDIT_ATTEMPTS = 5
_REPLACED = "this is a later job of the same name, so nothing was changed"


@dataclass(frozen=True)
class JobList:
    jobs: list[TrainingJob]
    # A watch from this resourceVersion sees every later change.
    version: str


@operation(rule("get", JOBS))
async def get_job(context: Context, namespace: str, name: str) -> TrainingJob:
    return await _get(context)


@operation(rule("list", JOBS))
async def list_jobs(context: Context, namespace: str, limit: int = sys.maxsize) -> JobList:
    """List the first `limit` jobs. An empty namespace stands for all in which the caller may list them."""
    manifests, version = await _list(context, limit)
    return JobList([TrainingJob.read(manifest) for manifest in manifests], version)


@stream_operation(rule("list", JOBS))
async def open_job_pages(context: Context, namespace: str) -> AsyncIterator[AsyncIterator[list[TrainingJob]]]:
    """List jobs as `list_jobs` does, a page at a time, so that they never all have to fit in memory."""
    async with contextlib.aclosing(_read_pages(context)) as pages:
        yield ([TrainingJob.read(manifest) for manifest in page["items"]] async for page in pages)


@operation(rule("watch", JOBS))
async def wait_for_change(
    context: Context, namespace: str, job_name: str, version: str, seconds: int
) -> None:
    """Return when one job, or with no name any job, differs from `version`, or when the time is up."""
    # An old job's own version is too old to watch from. With none, a watch starts with the job as it is.
    start = {"fieldSelector": f"metadata.name={job_name}"} if job_name else {"resourceVersion": version}
    call = _upstream_call(context, watch="true", timeoutSeconds=str(seconds), **start)
    async with reads.open_read(context, call) as result:
        if isinstance(result, Answer):
            raise result.refusal()
        has_failed = False

        async def until_changed(line: bytes) -> bool:
            nonlocal has_failed
            event = orjson.loads(line)
            has_failed = event["type"] == "ERROR"
            return bool(
                event["type"] == "ADDED" and event["object"]["metadata"]["resourceVersion"] == version
            )

        await result.pump(until_changed)
        has_failed |= result.stopped.done() and result.stopped.result() is not None
    if has_failed:
        raise Refusal(410, "the changes cannot be followed from there; load the page again")


@operation(rule("list", PODS))
async def list_pods(context: Context, namespace: str, job: TrainingJob) -> list[Object]:
    """List the job's pods, without those of an earlier job of the same name."""
    pods, _ = await _list(context, _MAX_PODS, labelSelector=f"{names.JOB_LABEL}={job.name}")
    return [
        pod
        for pod in pods
        if any(ref["uid"] == job.uid for ref in pod["metadata"].get("ownerReferences", ()))
    ]


@operation(rule("list", EVENTS))
async def list_events(context: Context, namespace: str, job: TrainingJob) -> list[Object]:
    return (await _list(context, _MAX_EVENTS, fieldSelector=f"involvedObject.uid={job.uid}"))[0]


@stream_operation(rule("get", POD_LOGS))
async def open_pod_log(
    context: Context, namespace: str, name: str, last_lines: int | None, follow: bool
) -> AsyncIterator[Stream]:
    """Open the whole log as it is now, or its last lines. With `follow`, later output comes too."""
    query = {"follow": "true" if follow else "", "tailLines": "" if last_lines is None else str(last_lines)}
    async with reads.open_read(
        context, _upstream_call(context, container=job_pods.CONTAINER, **query)
    ) as result:
        if isinstance(result, Answer):
            raise result.refusal()
        yield result


@operation(rule("list", RESOURCE_QUOTAS))
async def get_quota_usage(context: Context, namespace: str) -> list[Object]:
    return compute_resources.summarize_quotas((await _list(context, _MAX_QUOTAS))[0])


@operation(rule("list", RESOURCE_QUOTAS))
async def list_quotas(context: Context, namespace: str) -> list[Object]:
    return (await _list(context, _MAX_QUOTAS))[0]


@operation(signed_in())
async def get_job_limits(context: Context, namespace: str) -> JobLimits | None:
    """Return what one job may ask for. Only someone who may create jobs there learns it."""
    if not authorization.review(context, "create", JOBS, namespace).allowed:
        return None
    return context.state.policy.current.limits.of(namespace).job


@operation(rule("create", JOBS))
async def get_default_image(context: Context, namespace: str) -> str:
    """Return the admin's image for jobs that name none. It is empty if the admin has set none."""
    authorization.require_tenant(context, namespace)
    return context.state.policy.current.limits.of(namespace).job.default_image


@operation(rule("patch", JOBS, ("get", JOBS)))
async def change_job(context: Context, namespace: str, name: str, uid: str, spec: Object) -> list[Cause]:
    """Merge `spec` into the spec of an unfinished job, and return the warnings of the admin's rules.

    `uid` keeps a later job of that name from changing.
    """
    job = await _get(context)
    stored = job.manifest.get("spec", {})
    if job.uid != uid:
        raise Refusal(409, _REPLACED)
    if job.status.is_finished:
        raise Refusal(409, f"the job has already ended ({job.status.phase}), so nothing was changed")
    if stored.get("kill") and "kill" not in spec:
        raise Refusal(409, "the job is being killed, so nothing was changed")
    if spec == {"suspend": None} and not stored.get("suspend"):
        raise Refusal(409, "the job is not suspended")
    return await _patch(context, {"uid": uid}, spec)


@operation(rule("patch", JOBS, ("get", JOBS)))
async def change_waiting_job(
    context: Context, namespace: str, name: str, uid: str, generation: int, spec: Object
) -> list[Cause]:
    """Change a job as `change_job` does, but only while it waits and its spec is still at `generation`."""
    for _ in range(_EDIT_ATTEMPTS):
        job = await _get(context)
        if job.uid != uid:
            raise Refusal(409, _REPLACED)
        if obstacle := why_not_waiting(job):
            raise Refusal(409, f"nothing was changed, because {obstacle}")
        if job.generation != generation:
            raise Refusal(409, "the job has been changed since you opened it; check it and edit it again")
        try:
            return await _patch(context, {"resourceVersion": job.resource_version}, spec) if spec else []
        except Refusal as refusal:
            # The controller has written the status, perhaps to start the job.
            if refusal.code != 409:
                raise
    raise Refusal(409, "the job keeps changing, so your edit was not saved; send it again")


def why_not_waiting(job: TrainingJob) -> str:
    """Say why the job's resources cannot change. The result is empty for a queued or suspended job."""
    if job.status.is_finished:
        return f"the job has ended ({job.status.phase})"
    if job.deleting or job.manifest.get("spec", {}).get("kill"):
        return "the job is being stopped for good"
    if job.status.current or job.status.phase is Phase.RESTARTING:
        return "the job has started; suspend it to edit its resources"
    return ""


@operation(rule("delete", JOBS))
async def delete_job(context: Context, namespace: str, name: str, uid: str) -> None:
    answer = await writes.send_delete(context, _upstream_call(context), {"preconditions": {"uid": uid}})
    if not answer.ok:
        raise Refusal(409, _REPLACED) if answer.status == 409 else answer.refusal()


async def _patch(context: Context, preconditions: Object, spec: Object) -> list[Cause]:
    patch = documents.read_json(orjson.dumps({"metadata": preconditions, "spec": spec}))
    answer = await writes.patch_job(context, _upstream_call(context), writes.Write(patch, MERGE_PATCH))
    if not answer.ok:
        raise answer.refusal()
    return [refusals.cause(warning) for warning in answer.warnings if warning.from_rule]


def _upstream_call(context: Context, /, **query: str) -> Call:
    """Turn the call that the operation was authorized for into one for the API server."""
    call = context.call
    if call.verb not in ("list", "watch"):
        request_parser.check_segment(call.namespace)
        request_parser.check_segment(call.name)
    return dataclasses.replace(call, version="v1", query={key: text for key, text in query.items() if text})


async def _get(context: Context) -> TrainingJob:
    call = dataclasses.replace(_upstream_call(context), verb="get")
    try:
        return TrainingJob.read(await _fetch(context, call))
    except Refusal as refusal:
        if refusal.code != 404:
            raise
        message = f'there is no job "{call.name}" in {call.namespace}; it may have been deleted'
        raise Refusal(404, message) from None


async def _list(context: Context, most: int, /, **selectors: str) -> tuple[list[Object], str]:
    items: list[Object] = []
    async with contextlib.aclosing(_read_pages(context, **selectors)) as pages:
        async for page in pages:
            items += page["items"]
            if len(items) >= most:
                break
    return items[:most], page["metadata"]["resourceVersion"]


async def _read_pages(context: Context, /, **selectors: str) -> AsyncGenerator[Object, None]:
    query = {"limit": str(_PAGE_SIZE), **selectors}
    while True:
        page = await _fetch(context, _upstream_call(context, **query))
        yield page
        query["continue"] = page["metadata"].get("continue", "")
        if not query["continue"]:
            return


async def _fetch(context: Context, call: Call) -> Object:
    async with reads.open_read(context, call) as result:
        if isinstance(result, Answer):
            if not result.ok:
                raise result.refusal()
            return result.json()
        body = bytearray()

        async def collect(chunk: bytes) -> bool:
            body.extend(chunk)
            return len(body) < _MAX_PAGE_BYTES

        is_complete = await result.pump(collect)
    if len(body) >= _MAX_PAGE_BYTES:
        raise Refusal(413, "there is too much to show on one page; narrow it down, or use paddlectl")
    if not is_complete:
        raise Refusal(503, "the answer was cut short; try again", retry_after=1)
    return dict(orjson.loads(body))
