"""The routes of a home, and the same ones for the public folder."""

import dataclasses
import itertools
from collections.abc import Callable, Coroutine
from typing import Any

import orjson
from aiohttp import web

from paddle_core import file_paths
from paddle_core.file_paths import Steps
from paddle_proxy.api import transfers
from paddle_proxy.api.route_table import ruled
from paddle_proxy.base.calls import FILES, PUBLIC_FILES
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.middleware.request_context import Handler, RequestContext, reply
from paddle_proxy.storage import downloads, file_operations, file_uploads, folder_copy
from paddle_proxy.storage.areas import Area, steps_of
from paddle_proxy.storage.disk_threads import DiskThread

_Work = Callable[[RequestContext, DiskThread, Area], Coroutine[Any, Any, web.StreamResponse]]

_DIGEST_BYTES = 32
_NAMES_BYTES = 2**20


async def _list(context: RequestContext, disk: DiskThread, area: Area) -> web.StreamResponse:
    if (depth := context.call.query.get("depth", "1")) not in ("0", "1", "all"):
        raise Refusal(400, '"depth" must be 0, 1 or all')
    return await transfers.send(context, disk, downloads.listing(area, _path(context), depth))


async def _usage(context: RequestContext, disk: DiskThread, area: Area) -> web.StreamResponse:
    return reply({"used": await disk.run(context.state.meter.used, area), "allowed": area.allowed})


async def _content(context: RequestContext, disk: DiskThread, area: Area) -> web.StreamResponse:
    return await transfers.attach(context, disk, area, _path(context))


async def _read(context: RequestContext, disk: DiskThread, area: Area) -> web.StreamResponse:
    return await transfers.send(context, disk, downloads.contents(area, await _wanted(context)))


async def _checksums(context: RequestContext, disk: DiskThread, area: Area) -> web.StreamResponse:
    return await transfers.send(context, disk, downloads.checksums(area, await _wanted(context)))


async def _batch(context: RequestContext, disk: DiskThread, area: Area) -> web.StreamResponse:
    length = transfers.body_length(context, file_paths.MAX_BATCH_BYTES)
    items = await disk.run(_unpack, await transfers.receive_whole(context, length))
    _record(context, [item.steps for item in items])
    await disk.run(file_uploads.write_batch, context.state.meter, area, items)
    return reply({})


async def _begin(context: RequestContext, disk: DiskThread, area: Area) -> web.StreamResponse:
    chunks = file_uploads.begin(context.state.meter, _upload(context, area))
    return await transfers.send(context, disk, chunks)


async def _piece(context: RequestContext, disk: DiskThread, area: Area) -> web.StreamResponse:
    upload, offset, query = _upload(context, area), _number(context, "offset"), context.call.query
    length = transfers.body_length(context, file_paths.MAX_PIECE_BYTES) - _DIGEST_BYTES
    if length < 0 or offset + length > upload.size:
        raise Refusal(400, "the body must be a piece that ends within the file, and then its SHA-256")
    executable = _flag(context, "executable")
    piece = await disk.enter_context(file_uploads.open_chunk(upload, query.get("version", ""), offset))
    # The disk thread hashes and writes one chunk while the next is received.
    writing_now = disk.start(lambda: None)
    async for chunks in transfers.receive(context, length):
        await disk.finish(writing_now)
        writing_now = disk.start(piece.write, chunks)
    digest = await transfers.receive_whole(context, _DIGEST_BYTES)
    await disk.finish(writing_now)
    version = await disk.run(piece.finish, context.state.meter, digest, executable)
    await disk.release()
    return reply({"version": version})


async def _make_folder(context: RequestContext, disk: DiskThread, area: Area) -> web.StreamResponse:
    return reply({"made": await disk.run(file_operations.make_folder, area, _path(context))})


async def _move(context: RequestContext, disk: DiskThread, area: Area) -> web.StreamResponse:
    fields = await context.fields(path=str, to=str)
    source, target = steps_of(fields["path"]), steps_of(fields["to"])
    context.audit.name = f"{'/'.join(source)} -> {'/'.join(target)}"
    # A move makes one name and takes another away, so a rule against either holds.
    for verb in ("create", "delete", "update"):
        context.authorize(dataclasses.replace(context.call, verb=verb))
    await disk.run(file_operations.move, area, source, target)
    return reply({})


async def _copy(context: RequestContext, disk: DiskThread, area: Area) -> web.StreamResponse:
    fields = await context.fields(path=str, to=str)
    source, target = steps_of(fields["path"]), steps_of(fields["to"])
    context.audit.name = f"{'/'.join(source)} -> {'/'.join(target)}"
    for verb in ("list", "get", "create"):
        context.authorize(dataclasses.replace(context.call, verb=verb))
    if not target:
        raise Refusal(409, "the top folder exists already")
    await disk.run(folder_copy.copy_folder, context.state.meter, area, source, target)
    return reply({})


async def _remove(context: RequestContext, disk: DiskThread, area: Area) -> web.StreamResponse:
    await disk.run(file_operations.remove, area, _path(context), _flag(context, "recursive"))
    return reply({})


async def _remove_unchanged(context: RequestContext, disk: DiskThread, area: Area) -> web.StreamResponse:
    listed = _records((await context.fields(_NAMES_BYTES, files=list))["files"], "version")
    versions = [(steps_of(one["path"]), str(one.get("version", ""))) for one in listed]
    _record(context, [steps for steps, _ in versions])
    kept = await disk.run(file_operations.remove_unchanged, area, versions)
    return reply({"kept": ["/".join(steps) for steps in kept]})


def _path(context: RequestContext) -> Steps:
    context.audit.name = context.call.query.get("path", "")
    return steps_of(context.audit.name)


def _upload(context: RequestContext, area: Area) -> file_uploads.Upload:
    """A browser replaces a file only when its user has been asked."""
    replace = _flag(context, "replace", default=not context.call.browser)
    return file_uploads.Upload(area, context.user, _path(context), _number(context, "size"), replace)


def _number(context: RequestContext, name: str) -> int:
    text = context.call.query.get(name, "")
    return _count(int(text) if text.isascii() and text.isdigit() and len(text) < 20 else None, name)


def _count(value: object, name: str) -> int:
    if type(value) is not int or not 0 <= value < 2**62:
        raise Refusal(400, f'"{name}" must be a number of bytes')
    return value


def _flag(context: RequestContext, name: str, *, default: bool = False) -> bool:
    if (text := context.call.query.get(name, str(default).lower())) not in ("true", "false"):
        raise Refusal(400, f'"{name}" must be true or false')
    return text == "true"


def _records(value: object, *known: str) -> list[dict[str, Any]]:
    if not (
        isinstance(value, list)
        and 0 < len(value) <= file_paths.MAX_BATCH_FILES
        and all(isinstance(one, dict) and "path" in one and one.keys() <= {"path", *known} for one in value)
    ):
        raise Refusal(
            400, f"give 1 to {file_paths.MAX_BATCH_FILES} files, with the fields path, {', '.join(known)}"
        )
    return value


async def _wanted(context: RequestContext) -> list[downloads.FileRange]:
    wanted = [
        downloads.FileRange(
            steps_of(one["path"]),
            _count(one.get("offset", 0), "offset"),
            _count(one["size"], "size") if "size" in one else None,
        )
        for one in _records((await context.fields(_NAMES_BYTES, files=list))["files"], "offset", "size")
    ]
    _record(context, [one.steps for one in wanted])
    return wanted


def _unpack(body: bytes) -> list[file_uploads.BatchItem]:
    """A line that lists the files, then their bytes in that order. One with no size is a link or a folder."""
    at = body.find(b"\n", 0, _NAMES_BYTES) + 1
    try:
        listed = orjson.loads(body[:at])
    except ValueError:
        raise Refusal(400, "the body must start with a line of JSON, of at most 1 MiB") from None
    items = []
    for one in _records(listed, "size", "sha256", "executable", "link"):
        data, link = None, one.get("link", "")
        if not isinstance(link, str) or len(link) > file_paths.MAX_PATH_BYTES or (link and "size" in one):
            raise Refusal(400, '"link" must be a path, and a link has no size')
        if "size" in one:
            start, at = at, at + _count(one["size"], "size")
            data = memoryview(body)[start:at]
        items.append(
            file_uploads.BatchItem(
                steps_of(one["path"]), data, str(one.get("sha256")), one.get("executable") is True, link
            )
        )
    if at != len(body):
        raise Refusal(400, "the files' sizes do not add up to the body's length")
    return items


def _record(context: RequestContext, paths: list[Steps]) -> None:
    levels = itertools.takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False))
    shared = "/".join(level[0] for level in levels)
    context.audit.name = shared if len(paths) == 1 else f"{shared}/ ({len(paths)} paths)"


def _on_a_disk_thread(work: _Work) -> Handler:
    async def handler(context: RequestContext) -> web.StreamResponse:
        assert context.caller
        area = transfers.area_of(context, context.call.namespace)
        with context.state.disks.open(context.user) as disk:
            return await transfers.while_allowed(
                context, context.authorize, context.caller.token.expires, work(context, disk, area)
            )

    return handler


_TABLE: tuple[tuple[str, str, _Work, str, tuple[str, ...]], ...] = (
    ("GET", "", _list, "list", ("path", "depth")),
    ("DELETE", "", _remove, "delete", ("path", "recursive")),
    ("GET", "/usage", _usage, "list", ()),
    ("GET", "/content", _content, "get", ("path",)),
    ("POST", "/read", _read, "get", ()),
    ("POST", "/checksums", _checksums, "get", ()),
    ("POST", "/batch", _batch, "create", ()),
    ("POST", "/upload", _begin, "create", ("path", "size", "replace")),
    ("PUT", "/upload", _piece, "create", ("path", "size", "offset", "version", "executable", "replace")),
    ("POST", "/folder", _make_folder, "create", ("path",)),
    ("POST", "/move", _move, "update", ()),
    ("POST", "/copy", _copy, "create", ()),
    ("POST", "/remove", _remove_unchanged, "delete", ()),
)

ROUTES = tuple(
    ruled(method, top + tail, _on_a_disk_thread(work), resource, verb, *parameters)
    for top, resource in (("/namespaces/{namespace}/files", FILES), ("/public/files", PUBLIC_FILES))
    for method, tail, work, verb, parameters in _TABLE
)
