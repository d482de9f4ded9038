"""The routes of a home and of the public folder, and those of published links."""

import asyncio
from typing import Any

import orjson
from aiohttp import web

from paddle_core import file_paths
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import files, links
from paddle_proxy.services.files import BatchItem, FileRange, steps_of
from paddle_proxy.web import file_transfers, streaming
from paddle_proxy.web.file_transfers import RequestBody, check_size, namespace_of, path_of, read_flag
from paddle_proxy.web.request import Request, json_response
from paddle_proxy.web.routes import API_PREFIX, RouteTable

_MAX_NAMES_BYTES = 2**20

table = RouteTable()
# These paths are relative to a home or to the public folder.
_in_area = RouteTable(prefix="")


@_in_area.add("GET", "", files.stream_listing, "path", "depth")
async def _list(request: Request) -> web.StreamResponse:
    depth = request.query.get("depth", "1")
    async with files.stream_listing(request.context, namespace_of(request), path_of(request), depth) as lines:
        return await streaming.send_download(request, lines)


@_in_area.add("DELETE", "", files.remove, "path", "recursive")
async def _remove(request: Request) -> web.StreamResponse:
    await files.remove(
        request.context, namespace_of(request), path_of(request), read_flag(request, "recursive")
    )
    return json_response({})


@_in_area.add("GET", "/usage", files.get_usage)
async def _get_usage(request: Request) -> web.StreamResponse:
    return json_response(await files.get_usage(request.context, namespace_of(request)))


@_in_area.add("POST", "/read", files.stream_contents)
async def _read(request: Request) -> web.StreamResponse:
    ranges = await _read_ranges(request)
    async with files.stream_contents(request.context, namespace_of(request), ranges) as contents:
        return await streaming.send_download(request, contents)


@_in_area.add("POST", "/checksums", files.stream_checksums)
async def _checksums(request: Request) -> web.StreamResponse:
    ranges = await _read_ranges(request)
    async with files.stream_checksums(request.context, namespace_of(request), ranges) as lines:
        return await streaming.send_download(request, lines)


@_in_area.add("POST", "/batch", files.write_batch)
async def _write_batch(request: Request) -> web.StreamResponse:
    body = RequestBody(request, file_paths.MAX_BATCH_BYTES)

    async def receive() -> list[BatchItem]:
        return await asyncio.to_thread(parse_batch, await body.read(body.length))

    await files.write_batch(request.context, namespace_of(request), receive)
    return json_response({})


@_in_area.add("POST", "/folder", files.make_folder, "path")
async def _make_folder(request: Request) -> web.StreamResponse:
    return json_response(
        {"made": await files.make_folder(request.context, namespace_of(request), path_of(request))}
    )


@_in_area.add("POST", "/move", files.move)
async def _move(request: Request) -> web.StreamResponse:
    given = await request.fields(path=str, to=str)
    await files.move(request.context, namespace_of(request), given["path"], given["to"])
    return json_response({})


@_in_area.add("POST", "/copy", files.copy_folder)
async def _copy(request: Request) -> web.StreamResponse:
    given = await request.fields(path=str, to=str)
    await files.copy_folder(request.context, namespace_of(request), given["path"], given["to"])
    return json_response({})


@_in_area.add("POST", "/remove", files.remove_unchanged)
async def _remove_unchanged(request: Request) -> web.StreamResponse:
    records = _check_records((await request.fields(_MAX_NAMES_BYTES, files=list))["files"], "version")
    versions = [(steps_of(record["path"]), str(record.get("version", ""))) for record in records]
    return json_response(
        {"kept": await files.remove_unchanged(request.context, namespace_of(request), versions)}
    )


table.routes += file_transfers.mount(API_PREFIX, [*_in_area.routes, *file_transfers.table.routes])


@table.add("GET", "/namespaces/{namespace}/links", links.list_links)
async def _list_links(request: Request) -> web.StreamResponse:
    return json_response({"items": await links.list_links(request.context, request.call.namespace)})


@table.add("POST", "/namespaces/{namespace}/links", links.publish)
async def _publish(request: Request) -> web.StreamResponse:
    request.context.require_account("publish a link")
    given = await request.fields(path=str, seconds=links.DEFAULT_SECONDS)
    return json_response(await links.publish(request.context, request.call.namespace, **given), 201)


@table.add("DELETE", "/namespaces/{namespace}/links/{name}", links.revoke_link)
async def _revoke_link(request: Request) -> web.StreamResponse:
    await links.revoke_link(request.context, request.call.namespace, request.call.name)
    return json_response({})


@table.add("GET", links.DOWNLOAD_PATH.removeprefix(API_PREFIX), links.open_link, "key")
async def _download_link(request: Request) -> web.StreamResponse:
    async with links.open_link(request.context, request.query.get("key", "")) as file:
        return await streaming.send_file(request, file)


def parse_batch(body: bytes) -> list[BatchItem]:
    """Parse a line that lists the files, then their bytes. An item with no size is a link or a folder."""
    offset = body.find(b"\n", 0, _MAX_NAMES_BYTES) + 1
    try:
        listed = orjson.loads(body[:offset])
    except ValueError:
        raise Refusal(400, "the body must start with a line of JSON, of at most 1 MiB") from None
    items = []
    for record in _check_records(listed, "size", "sha256", "executable", "link"):
        data, link = None, record.get("link", "")
        if not isinstance(link, str) or len(link) > file_paths.MAX_PATH_BYTES or (link and "size" in record):
            raise Refusal(400, '"link" must be a path, and a link has no size')
        if "size" in record:
            start, offset = offset, offset + check_size(record["size"], "size")
            data = memoryview(body)[start:offset]
        executable = record.get("executable") is True
        items.append(BatchItem(steps_of(record["path"]), data, str(record.get("sha256")), executable, link))
    if offset != len(body):
        raise Refusal(400, "the files' sizes do not add up to the body's length")
    return items


async def _read_ranges(request: Request) -> list[FileRange]:
    records = _check_records((await request.fields(_MAX_NAMES_BYTES, files=list))["files"], "offset", "size")
    return [
        FileRange(
            steps_of(record["path"]),
            check_size(record.get("offset", 0), "offset"),
            check_size(record["size"], "size") if "size" in record else None,
        )
        for record in records
    ]


def _check_records(value: object, *optional: str) -> list[dict[str, Any]]:
    def is_record(item: object) -> bool:
        return isinstance(item, dict) and "path" in item and item.keys() <= {"path", *optional}

    if not (
        isinstance(value, list)
        and 0 < len(value) <= file_paths.MAX_BATCH_FILES
        and all(map(is_record, value))
    ):
        raise Refusal(
            400, f"give 1 to {file_paths.MAX_BATCH_FILES} files, with the fields path, {', '.join(optional)}"
        )
    return value
