"""A worker's log on the job's page. It comes from the pod while that exists, and then from the kept copy."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from aiohttp import web

from paddle_core import job_pods, log_layout, names
from paddle_core.job_status import Phase
from paddle_core.kube.api import Object
from paddle_core.training_job import TrainingJob
from paddle_proxy.base.calls import FILES
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import renderer, web_sockets
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.console.pages import files_page
from paddle_proxy.console.renderer import url
from paddle_proxy.services import files, jobs
from paddle_proxy.services.operations import signed_in
from paddle_proxy.web import streaming

LINES = 5000
KEPT_BYTES = 2**20

# A number after the rank marks the log of an earlier pod that had that rank.
_WORKER = re.compile(r"(trainer|pserver)-([0-9]{1,5})(\.[0-9]{1,9})?")

table = PageTable()


@dataclass(frozen=True)
class LogChoice:
    attempt: int
    worker: str
    workers: Sequence[str]
    # The URL is empty while there is nothing to read, and changes whenever the log must be read again.
    stream: str = ""
    download: str = ""
    is_running: bool = False


async def choose_log(page: PageRequest, job: TrainingJob, pods: Sequence[Object]) -> LogChoice:
    """Choose the log that was asked for, or else that of the worker that failed, or else the first."""
    status, prefix = job.status, f"{job.name}-"
    attempt = min(page.number_parameter("attempt", 0) or status.attempt, status.attempt)
    started = {
        pod["metadata"]["name"].removeprefix(prefix): pod
        for pod in pods
        if pod["metadata"].get("labels", {}).get(names.ATTEMPT_LABEL) == str(attempt)
        and job_pods.has_started(pod)
    }
    folder = log_layout.attempt_folder(log_layout.job_folder(job), attempt)
    kept = await _kept_log_sizes(page, job.namespace, folder) if attempt else {}
    workers = log_layout.in_order(filter(_WORKER.fullmatch, {*started, *kept}))
    if not workers:
        return LogChoice(attempt, "", workers)
    failed = status.last_failure.pod if status.last_failure and status.phase is Phase.FAILED else ""
    preferences = (page.query.get("worker", ""), failed.removeprefix(prefix), workers[0])
    worker = next(name for name in preferences if name in workers)
    if pod := started.get(worker):
        steps = ("pods", job.namespace, pod["metadata"]["name"], "log")
        stream, is_running = url(*steps, pod=pod["metadata"]["uid"]), not job_pods.has_ended(pod)
        return LogChoice(attempt, worker, workers, stream, url(*steps, whole=1), is_running)
    path = f"{folder}/{log_layout.file_name(worker)}"
    stream = url("kept", job.namespace, path=path, size=kept[worker], end=kept[worker] > KEPT_BYTES)
    return LogChoice(
        attempt, worker, workers, stream, files_page.transfer_url(job.namespace, "content", path=path)
    )


@table.page("/pods/{namespace}/{name}/log", signed_in("watch"), "whole", "once")
async def _stream_from_pod(page: PageRequest) -> web.StreamResponse:
    namespace, pod = page.parts["namespace"], page.parts["name"]
    last_lines = None if "whole" in page.query else LINES
    follow = not ("whole" in page.query or "once" in page.query)

    async def produce(send: web_sockets.Send) -> bool:
        async with jobs.open_pod_log(page.context, namespace, pod, last_lines, follow) as stream:
            # The page clears its view at the first message, though the worker may have printed nothing.
            await send(b"")
            return await stream.pump(send)

    if web_sockets.is_requested(page):
        return await web_sockets.serve(page, produce)
    async with jobs.open_pod_log(page.context, namespace, pod, last_lines, follow) as stream:
        return await streaming.send_stream(page.request, stream, _headers(pod))


@table.page("/kept/{namespace}", signed_in("watch"), "path", "end")
async def _stream_from_file(page: PageRequest) -> web.StreamResponse:
    async with files.open_file(page.context, page.parts["namespace"], page.query.get("path", "")) as file:
        start = max(file.size - KEPT_BYTES, 0) if "end" in page.query else 0
        return await streaming.send_download(
            page.request, await file.read(start, file.size), _headers("kept")
        )


def _headers(name: str) -> dict[str, str]:
    """Whatever a log holds, a browser that opens its URL saves it as a file."""
    return renderer.HEADERS | {
        "Content-Type": "text/plain; charset=utf-8",
        "Content-Disposition": f'attachment; filename="{name}.log"',
    }


async def _kept_log_sizes(page: PageRequest, namespace: str, path: str) -> dict[str, int]:
    # Someone who may read pods' logs but not files still gets the former.
    if not page.can("list", FILES, namespace):
        return {}
    try:
        folder = await files.list_folder(page.context, namespace, path)
    except Refusal as refusal:
        if refusal.code in (404, 409):
            return {}
        raise
    logs = (entry for entry in (folder.entries if folder else ()) if entry.name.endswith(log_layout.SUFFIX))
    return {entry.name.removesuffix(log_layout.SUFFIX): entry.size for entry in logs}
