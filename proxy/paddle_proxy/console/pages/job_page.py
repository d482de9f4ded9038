"""One job's page, and its buttons."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from datetime import datetime

from aiohttp import web

from paddle_core import (
    formatting,
    job_logs,
    job_spec,
    job_summary,
    names,
    shard_progress,
    validation,
    yaml_writer,
)
from paddle_core.kube.api import MERGE_PATCH, Object
from paddle_proxy.base.calls import Needs
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import api_client, job_form, size_plot
from paddle_proxy.console.page_request import PageRequest, View, action, page
from paddle_proxy.console.pages import job_list_page, log_page
from paddle_proxy.console.renderer import url

MAX_WORKERS = 500
_MAX_EVENTS = 1000
_SHOWN_EVENTS = 30
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@contextlib.contextmanager
def _part(gaps: dict[str, str], name: str) -> Iterator[None]:
    """A part that cannot be read says why in its own place, and the rest of the page stands."""
    try:
        yield
    except Refusal as refusal:
        if refusal.code == 401:
            raise
        gaps[name] = refusal.message


def manifest(job: Object) -> Object:
    """What its owner wrote."""
    metadata = job["metadata"]
    notes = {key: value for key, value in metadata.get("annotations", {}).items() if key != _LAST_APPLIED}
    own = {"name": metadata["name"], "labels": metadata.get("labels"), "annotations": notes}
    kept = {key: value for key, value in own.items() if value}
    return {
        "apiVersion": job["apiVersion"],
        "kind": job["kind"],
        "metadata": kept,
        "spec": job.get("spec", {}),
    }


async def _job(visit: PageRequest) -> web.StreamResponse:
    namespace, name = visit.parts["namespace"], visit.parts["name"]
    job = await log_page.job_of(visit)
    status, uid, gaps = job_summary.status(job), job["metadata"]["uid"], dict[str, str]()
    pods: list[Object] = []
    events: list[Object] = []
    shards = source = None
    with _part(gaps, "workers"):
        selector = f"{names.JOB_LABEL}={name}"
        pods, _ = await visit.api.items(
            api_client.core(namespace, "pods"), MAX_WORKERS, labelSelector=selector
        )
        pods = sorted((pod for pod in pods if log_page.owns(job, pod)), key=job_summary.pod_order)
    with _part(gaps, "events"):
        selector = f"involvedObject.uid={uid}"
        events, _ = await visit.api.items(
            api_client.core(namespace, "events"), _MAX_EVENTS, fieldSelector=selector
        )
    with _part(gaps, "shards"):
        shards = await _shards(visit, job)
    with _part(gaps, "log"):
        source = await log_page.source(visit, job, pods)
    # A job that was put in past the proxy may be beyond the model.
    model = None if validation.check(job) else job_spec.read(job)
    sees_all = model and source and "workers" not in gaps and visit.may("list", "files", namespace)
    lost = job_logs.missing(job, source.attempt, source.workers) if source and sees_all else []
    return visit.show(
        "job",
        namespace=namespace,
        job=job,
        status=status,
        model=model,
        shapes=[job_summary.shape(job, role) for role in ("trainer", "pserver")] if model else ["", ""],
        ended=status["phase"] in names.FINISHED,
        seconds=_run_seconds(status),
        workers=[(pod, *job_summary.pod_state(pod)) for pod in pods],
        events=[
            event | {"time": job_summary.event_time(event)}
            for event in sorted(events, key=job_summary.event_order, reverse=True)[:_SHOWN_EVENTS]
        ],
        shards=shards,
        source=source,
        lost=lost and job_logs.describe_missing(lost),
        plot=size_plot.plot(status, time.time()),
        manifest="" if visit.by_script else await asyncio.to_thread(yaml_writer.dump, manifest(job)),
        gaps=gaps,
    )


def _run_seconds(status: Object) -> float:
    began = status.get("current", {}).get("startTime")
    return float(
        status.get("runSeconds", 0)
        + (time.time() - datetime.fromisoformat(began).timestamp() if began else 0)
    )


async def _shards(visit: PageRequest, job: Object) -> shard_progress.Progress | None:
    namespace, file = job["metadata"]["namespace"], shard_progress.file(job)
    if not (file and visit.may("get", "files", namespace)):
        return None
    try:
        path = api_client.own("namespaces", namespace, "files", "content")
        return shard_progress.read(
            await visit.api.start_of(path, shard_progress.MAX_BYTES + 1, path=file), job["metadata"]["uid"]
        )
    except shard_progress.UnreadableError as error:
        raise Refusal(409, str(error)) from None
    except Refusal as refusal:
        if refusal.code == 404:
            return None
        raise


def _uid(visit: PageRequest) -> dict[str, str]:
    """Keeps a button on an old page from acting on a later job of the same name."""
    if not visit.field("uid"):
        raise Refusal(400, "the form does not say which job it is for")
    return {"uid": visit.field("uid")}


async def _patch(visit: PageRequest, spec: Object, note: str) -> web.StreamResponse:
    namespace, name = visit.parts["namespace"], visit.parts["name"]
    job = await log_page.job_of(visit)
    if job["metadata"]["uid"] != _uid(visit)["uid"]:
        raise Refusal(409, "this is a later job of the same name, so nothing was changed")
    if (phase := job_summary.status(job)["phase"]) in names.FINISHED:
        raise Refusal(409, f"the job has already ended ({phase}), so nothing was changed")
    if job["spec"].get("kill") and "kill" not in spec:
        raise Refusal(409, "the job is being killed, so nothing was changed")
    if spec == {"suspend": None} and not job["spec"].get("suspend"):
        raise Refusal(409, "the job is not suspended")
    change = {"metadata": _uid(visit), "spec": spec}
    await visit.api.call("PATCH", job_list_page.path_of(namespace, name), change, MERGE_PATCH)
    return visit.go(url("jobs", namespace, name), note)


def _switch(field: str, value: bool | None, note: str) -> View:
    return lambda visit: _patch(visit, {field: value}, note)


async def _scale(visit: PageRequest) -> web.StreamResponse:
    fewest, most = (visit.count(name, "a number of trainers") for name in ("fewest", "most"))
    if most < fewest:
        raise Refusal(422, f"it cannot have at least {fewest} trainers and at most {most}")
    size = formatting.format_count(most, "trainer")
    note = f"The job is to run with {f'{fewest} to ' if fewest < most else ''}{size}."
    try:
        return await _patch(visit, {"trainer": {"min-instance": fewest, "max-instance": most}}, note)
    except Refusal as refusal:
        if not (faults := job_form.by_field(refusal.details.get("causes", ()))):
            raise
        raise Refusal(refusal.code, next(iter(faults.values()))[0]) from None


async def _delete(visit: PageRequest) -> web.StreamResponse:
    namespace, name = visit.parts["namespace"], visit.parts["name"]
    await visit.api.call("DELETE", job_list_page.path_of(namespace, name), {"preconditions": _uid(visit)})
    return visit.go(url(namespace=namespace), f"{name} is deleted. Its files and kept logs stay.")


ROUTES = (
    _shown := page("/jobs/{namespace}/{name}", _job, "worker", "attempt", needs=Needs.SIGN_IN),
    action("/kill", _switch("kill", True, "The job is being killed."), _shown, _job),
    action("/suspend", _switch("suspend", True, "The job is being suspended."), _shown, _job),
    action("/resume", _switch("suspend", None, "The job will start again."), _shown, _job),
    action("/scale", _scale, _shown, _job),
    action("/delete", _delete, _shown, _job),
)
