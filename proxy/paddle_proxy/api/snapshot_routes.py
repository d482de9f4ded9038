"""The routes of a namespace's snapshots. Contents arrive as files do, each with its SHA-256 as its path."""

import asyncio

from aiohttp import web

from paddle_core import file_paths
from paddle_core.kube.api import JSON
from paddle_core.snapshots import MAX_MANIFEST_BYTES
from paddle_proxy.api.file_routes import parse_batch
from paddle_proxy.services import snapshots
from paddle_proxy.services.files import BatchItem
from paddle_proxy.web import streaming
from paddle_proxy.web.file_transfers import RequestBody, path_of, read_size
from paddle_proxy.web.request import Request, json_response
from paddle_proxy.web.routes import API_PREFIX, RouteTable

table = RouteTable(prefix=f"{API_PREFIX}/namespaces/{{namespace}}/snapshots")


@table.add("POST", "", snapshots.add_snapshot)
async def _add(request: Request) -> web.StreamResponse:
    body = RequestBody(request, MAX_MANIFEST_BYTES)
    snapshot_id, missing = await snapshots.add_snapshot(
        request.context, request.call.namespace, lambda: body.read(body.length)
    )
    return json_response({"id": snapshot_id, "missing": missing})


@table.add("GET", "/{name}", snapshots.get_manifest)
async def _get(request: Request) -> web.StreamResponse:
    manifest = await snapshots.get_manifest(request.context, request.call.namespace, request.call.name)
    return web.Response(body=manifest, content_type=JSON)


@table.add("POST", "/{name}/batch", snapshots.write_contents)
async def _write_batch(request: Request) -> web.StreamResponse:
    body = RequestBody(request, file_paths.MAX_BATCH_BYTES)

    async def receive() -> list[BatchItem]:
        return await asyncio.to_thread(parse_batch, await body.read(body.length))

    await snapshots.write_contents(request.context, request.call.namespace, request.call.name, receive)
    return json_response({})


@table.add("POST", "/{name}/upload", snapshots.begin_content, "path", "size")
async def _begin_upload(request: Request) -> web.StreamResponse:
    async with snapshots.begin_content(request.context, *_content(request)) as answer:
        return await streaming.send_download(request, answer)


# A manifest says which files are executable, so that parameter has no effect here.
@table.add(
    "PUT", "/{name}/upload", snapshots.write_content_chunk, "path", "size", "offset", "version", "executable"
)
async def _write_chunk(request: Request) -> web.StreamResponse:
    version = await snapshots.write_content_chunk(
        request.context,
        *_content(request),
        request.query.get("version", ""),
        read_size(request, "offset"),
        RequestBody(request, file_paths.MAX_PIECE_BYTES),
    )
    return json_response({"version": version})


@table.add("POST", "/{name}/copy", snapshots.make_working_folder, "path")
async def _copy(request: Request) -> web.StreamResponse:
    await snapshots.make_working_folder(
        request.context, request.call.namespace, request.call.name, path_of(request)
    )
    return json_response({})


def _content(request: Request) -> tuple[str, str, str, int]:
    """Return the namespace, the snapshot's ID, and the content's checksum and size."""
    return request.call.namespace, request.call.name, path_of(request), read_size(request, "size")
