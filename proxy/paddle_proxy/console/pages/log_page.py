"""A worker's output: from its pod while that exists, and from the kept copy afterwards."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from aiohttp import web

from paddle_core import job_summary, log_layout, names
from paddle_core.kube.api import Object
from paddle_proxy.base.calls import Needs
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import api_client, folder_listing, renderer
from paddle_proxy.console.page_request import PageRequest, page
from paddle_proxy.console.pages import job_list_page
from paddle_proxy.console.renderer import url

LINES = 5000
KEPT_BYTES = 2**20

# A number after the rank marks the log of an earlier pod that had it.
_WORKER = re.compile(r"(trainer|pserver)-([0-9]{1,5})(\.[0-9]{1,9})?")
_TEXT = {"Content-Type": "text/plain; charset=utf-8", "X-Accel-Buffering": "no"}


@dataclass(frozen=True)
class Source:
    """`stream` is empty while there is nothing to read. It changes whenever the log must be read anew."""

    attempt: int
    worker: str
    workers: Sequence[str]
    stream: str = ""
    download: str = ""
    live: bool = False


async def job_of(visit: PageRequest) -> Object:
    namespace, name = visit.parts["namespace"], visit.parts["name"]
    try:
        return await visit.api.call("GET", job_list_page.path_of(namespace, name))
    except Refusal as refusal:
        if refusal.code == 404:
            raise Refusal(404, f'there is no job "{name}" in {namespace}; it may have been deleted') from None
        raise


def owns(job: Object, pod: Object) -> bool:
    return any(owner["uid"] == job["metadata"]["uid"] for owner in pod["metadata"].get("ownerReferences", ()))


async def source(visit: PageRequest, job: Object, pods: Sequence[Object]) -> Source:
    namespace, name, status = job["metadata"]["namespace"], job["metadata"]["name"], job_summary.status(job)
    attempt = min(visit.number("attempt", 0) or status["attempt"], status["attempt"])
    begun = {
        pod["metadata"]["name"].removeprefix(f"{name}-"): pod
        for pod in pods
        if pod["metadata"].get("labels", {}).get(names.ATTEMPT_LABEL) == str(attempt)
        and pod.get("status", {}).get("phase", "Pending") != "Pending"
    }
    folder = log_layout.attempt_folder(log_layout.folder_of(job), attempt)
    kept = await _kept(visit, namespace, folder) if attempt else {}
    workers = log_layout.in_order(filter(_WORKER.fullmatch, {*begun, *kept}))
    if not workers:
        return Source(attempt, "", workers)
    failed = status.get("lastFailure", {}).get("pod", "").removeprefix(f"{name}-")
    wishes = (visit.query.get("worker"), failed if status["phase"] == "Failed" else "", workers[0])
    worker = next(wish for wish in wishes if wish and wish in workers)
    if pod := begun.get(worker):
        where = ("pods", namespace, pod["metadata"]["name"], "log")
        live = pod["status"]["phase"] == "Running"
        return Source(
            attempt, worker, workers, url(*where, pod=pod["metadata"]["uid"]), url(*where, whole=1), live
        )
    path = f"{folder}/{log_layout.file_name(worker)}"
    stream = url("kept", namespace, path=path, size=kept[worker], end=kept[worker] > KEPT_BYTES)
    return Source(attempt, worker, workers, stream, folder_listing.download(namespace, path))


async def _kept(visit: PageRequest, namespace: str, folder: str) -> dict[str, int]:
    """The size of each kept log. Someone who may read pods' logs but not files still gets the former."""
    if not visit.may("list", "files", namespace):
        return {}
    try:
        entries = (await folder_listing.listing(visit.api, namespace, folder)).entries
    except Refusal as refusal:
        if refusal.code in (404, 409):
            return {}
        raise
    logs = (one for one in entries if one["path"].endswith(log_layout.SUFFIX))
    return {one["path"].removesuffix(log_layout.SUFFIX): one["size"] for one in logs}


async def _relay(visit: PageRequest, path: str, query: Object, asking: dict[str, str]) -> web.StreamResponse:
    """Whatever it holds, a browser that opens it saves it as a file."""
    context = visit.context
    saved = {"Content-Disposition": f'attachment; filename="{visit.parts.get("name", "kept")}.log"'}
    response = web.StreamResponse(headers=renderer.HEADERS | _TEXT | saved)

    async def sink(chunk: bytes) -> None:
        context.audit.write(200)
        await response.prepare(context.request)
        await response.write(chunk)

    whole = False
    try:
        with contextlib.suppress(ConnectionError):
            whole = await visit.api.open("GET", path, query, sink, headers=asking)
    except Refusal:
        if not response.prepared:
            raise
    if not whole and context.request.transport:
        context.request.transport.abort()
    return response


async def _from_pod(visit: PageRequest) -> web.StreamResponse:
    path = api_client.core(visit.parts["namespace"], "pods", visit.parts["name"], "log")
    return await _relay(
        visit, path, {} if "whole" in visit.query else {"follow": "true", "tailLines": LINES}, {}
    )


async def _from_file(visit: PageRequest) -> web.StreamResponse:
    path = api_client.own("namespaces", visit.parts["namespace"], "files", "content")
    end = {"Range": f"bytes=-{KEPT_BYTES}"} if "end" in visit.query else {}
    return await _relay(visit, path, {"path": visit.query.get("path", "")}, end)


ROUTES = (
    page("/pods/{namespace}/{name}/log", _from_pod, "whole", needs=Needs.SIGN_IN, verb="watch"),
    page("/kept/{namespace}", _from_file, "path", "end", needs=Needs.SIGN_IN, verb="watch"),
)
