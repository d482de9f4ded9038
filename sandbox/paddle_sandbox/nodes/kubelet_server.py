"""Serves the kubelet's route for container logs, to the API server only. No other route is supported."""

import ssl
import sys
from collections.abc import Callable
from contextlib import aclosing, suppress
from datetime import UTC, datetime, timedelta

from aiohttp import web

from paddle_core.kube.informer import Key
from paddle_sandbox.folders import Folder
from paddle_sandbox.nodes import logs
from paddle_sandbox.nodes.pod_worker import PodWorker


async def serve(folder: Folder, port: int, find: Callable[[Key], PodWorker | None]) -> None:
    async def log(request: web.Request) -> web.StreamResponse:
        name = request.match_info["pod"]
        if not (worker := find((request.match_info["namespace"], name))):
            raise web.HTTPNotFound(text=f'pod "{name}" does not exist')
        container = f'container "{request.match_info["container"]}" in pod "{name}"'
        if request.query.get("previous") == "true":
            raise web.HTTPBadRequest(text=f"previous terminated {container} not found")
        if not worker.log.path.exists():
            why = "is not available" if worker.ended else f"is waiting to start: {worker.status.waiting}"
            raise web.HTTPBadRequest(text=f"{container} {why}")
        return await _stream_log(request, worker)

    async def unsupported(request: web.Request) -> web.StreamResponse:
        raise web.HTTPBadRequest(text="the sandbox's nodes serve logs only: no exec, attach or port-forward")

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder.secret("nodes-ca.crt"))
    tls.load_cert_chain(folder.secret("kubelet.crt"), folder.secret("kubelet.key"))
    tls.verify_mode = ssl.CERT_REQUIRED
    app = web.Application()
    app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", log)
    app.router.add_route("*", "/{path:.*}", unsupported)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()


async def _stream_log(request: web.Request, worker: PodWorker) -> web.StreamResponse:
    """Streams the log as the query asks. The API server has already validated the query."""
    query = request.query
    follow, timestamps = query.get("follow") == "true", query.get("timestamps") == "true"
    tail = int(query["tailLines"]) if "tailLines" in query else None
    bytes_left = int(query.get("limitBytes", sys.maxsize))
    since, at_line_start = b"", True
    if "sinceTime" in query:
        since = logs.stamp(datetime.fromisoformat(query["sinceTime"]))
    elif "sinceSeconds" in query:
        with suppress(OverflowError):
            since = logs.stamp(datetime.now(UTC) - timedelta(seconds=int(query["sinceSeconds"])))
    response = web.StreamResponse(headers={"Content-Type": "text/plain"})
    await response.prepare(request)
    with suppress(ConnectionError, FileNotFoundError):
        async with aclosing(worker.log.read(lambda: follow and not worker.ended)) as batches:
            async for batch in batches:
                records = batch if tail is None else batch[max(0, len(batch) - tail) :]
                tail = None
                pieces = []
                for record in (record for record in records if record >= since):
                    # As in a kubelet, a long line gets one timestamp, and not one for each of its parts.
                    pieces.append(logs.record_text(record, timestamps=timestamps and at_line_start))
                    at_line_start = pieces[-1].endswith(b"\n")
                text = b"".join(pieces)
                await response.write(text[:bytes_left])
                if (bytes_left := bytes_left - len(text)) <= 0:
                    break
    return response
