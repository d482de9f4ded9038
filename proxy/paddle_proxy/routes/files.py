"""The routes of a home, and the same ones for the public folder."""

import dataclasses
import itertools
from collections.abc import Callable, Coroutine
from typing import Any

import orjson
from aiohttp import web

from paddle_core import file_paths
from paddle_core.file_paths import Steps
from paddle_proxy.calls import FILES, PUBLIC_FILES
from paddle_proxy.exchanges import Exchange, Handler, reply
from paddle_proxy.refusals import Refusal
from paddle_proxy.routes import transferring
from paddle_proxy.routes.tables import ruled
from paddle_proxy.storage import arranging, copies, reading, writing
from paddle_proxy.storage.areas import Area, steps_of
from paddle_proxy.storage.lanes import Lane

_Work = Callable[[Exchange, Lane, Area], Coroutine[Any, Any, web.StreamResponse]]

_DIGEST_BYTES = 32
_NAMES_BYTES = 2**20


async def _list(exchange: Exchange, lane: Lane, area: Area) -> web.StreamResponse:
    if (depth := exchange.call.query.get("depth", "1")) not in ("0", "1", "all"):
        raise Refusal(400, '"depth" must be 0, 1 or all')
    return await transferring.send(exchange, lane, reading.listing(area, _path(exchange), depth))


async def _usage(exchange: Exchange, lane: Lane, area: Area) -> web.StreamResponse:
    return reply({"used": await lane.run(exchange.state.meter.used, area), "allowed": area.allowed})


async def _content(exchange: Exchange, lane: Lane, area: Area) -> web.StreamResponse:
    return await transferring.attach(exchange, lane, area, _path(exchange))


async def _read(exchange: Exchange, lane: Lane, area: Area) -> web.StreamResponse:
    return await transferring.send(exchange, lane, reading.contents(area, await _wanted(exchange)))


async def _checksums(exchange: Exchange, lane: Lane, area: Area) -> web.StreamResponse:
    return await transferring.send(exchange, lane, reading.checksums(area, await _wanted(exchange)))


async def _batch(exchange: Exchange, lane: Lane, area: Area) -> web.StreamResponse:
    length = transferring.body_length(exchange, file_paths.MAX_BATCH_BYTES)
    items = await lane.run(_unpack, await transferring.receive_whole(exchange, length))
    _record(exchange, [item.steps for item in items])
    await lane.run(writing.write_batch, exchange.state.meter, area, items)
    return reply({})


async def _begin(exchange: Exchange, lane: Lane, area: Area) -> web.StreamResponse:
    chunks = writing.begin(exchange.state.meter, _upload(exchange, area))
    return await transferring.send(exchange, lane, chunks)


async def _piece(exchange: Exchange, lane: Lane, area: Area) -> web.StreamResponse:
    upload, offset, query = _upload(exchange, area), _number(exchange, "offset"), exchange.call.query
    length = transferring.body_length(exchange, file_paths.MAX_PIECE_BYTES) - _DIGEST_BYTES
    if length < 0 or offset + length > upload.size:
        raise Refusal(400, "the body must be a piece that ends within the file, and then its SHA-256")
    executable = _flag(exchange, "executable")
    piece = await lane.hold(writing.piece(upload, query.get("version", ""), offset))
    # The lane hashes and writes one chunk while the next is received.
    writing_now = lane.start(lambda: None)
    async for chunks in transferring.receive(exchange, length):
        await lane.finish(writing_now)
        writing_now = lane.start(piece.write, chunks)
    digest = await transferring.receive_whole(exchange, _DIGEST_BYTES)
    await lane.finish(writing_now)
    version = await lane.run(piece.finish, exchange.state.meter, digest, executable)
    await lane.release()
    return reply({"version": version})


async def _make_folder(exchange: Exchange, lane: Lane, area: Area) -> web.StreamResponse:
    return reply({"made": await lane.run(arranging.make_folder, area, _path(exchange))})


async def _move(exchange: Exchange, lane: Lane, area: Area) -> web.StreamResponse:
    fields = await exchange.fields(path=str, to=str)
    source, target = steps_of(fields["path"]), steps_of(fields["to"])
    exchange.audit.name = f"{'/'.join(source)} -> {'/'.join(target)}"
    # A move makes one name and takes another away, so a rule against either holds.
    for verb in ("create", "delete", "update"):
        exchange.authorize(dataclasses.replace(exchange.call, verb=verb))
    await lane.run(arranging.move, area, source, target)
    return reply({})


async def _copy(exchange: Exchange, lane: Lane, area: Area) -> web.StreamResponse:
    fields = await exchange.fields(path=str, to=str)
    source, target = steps_of(fields["path"]), steps_of(fields["to"])
    exchange.audit.name = f"{'/'.join(source)} -> {'/'.join(target)}"
    for verb in ("list", "get", "create"):
        exchange.authorize(dataclasses.replace(exchange.call, verb=verb))
    if not target:
        raise Refusal(409, "the top folder exists already")
    await lane.run(copies.copy_folder, exchange.state.meter, area, source, target)
    return reply({})


async def _remove(exchange: Exchange, lane: Lane, area: Area) -> web.StreamResponse:
    await lane.run(arranging.remove, area, _path(exchange), _flag(exchange, "recursive"))
    return reply({})


async def _remove_unchanged(exchange: Exchange, lane: Lane, area: Area) -> web.StreamResponse:
    listed = _records((await exchange.fields(_NAMES_BYTES, files=list))["files"], "version")
    versions = [(steps_of(one["path"]), str(one.get("version", ""))) for one in listed]
    _record(exchange, [steps for steps, _ in versions])
    kept = await lane.run(arranging.remove_unchanged, area, versions)
    return reply({"kept": ["/".join(steps) for steps in kept]})


def _path(exchange: Exchange) -> Steps:
    exchange.audit.name = exchange.call.query.get("path", "")
    return steps_of(exchange.audit.name)


def _upload(exchange: Exchange, area: Area) -> writing.Upload:
    """A browser replaces a file only when its user has been asked."""
    replace = _flag(exchange, "replace", default=not exchange.call.browser)
    return writing.Upload(area, exchange.user, _path(exchange), _number(exchange, "size"), replace)


def _number(exchange: Exchange, name: str) -> int:
    text = exchange.call.query.get(name, "")
    return _count(int(text) if text.isascii() and text.isdigit() and len(text) < 20 else None, name)


def _count(value: object, name: str) -> int:
    if type(value) is not int or not 0 <= value < 2**62:
        raise Refusal(400, f'"{name}" must be a number of bytes')
    return value


def _flag(exchange: Exchange, name: str, *, default: bool = False) -> bool:
    if (text := exchange.call.query.get(name, str(default).lower())) not in ("true", "false"):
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


async def _wanted(exchange: Exchange) -> list[reading.Wanted]:
    wanted = [
        reading.Wanted(
            steps_of(one["path"]),
            _count(one.get("offset", 0), "offset"),
            _count(one["size"], "size") if "size" in one else None,
        )
        for one in _records((await exchange.fields(_NAMES_BYTES, files=list))["files"], "offset", "size")
    ]
    _record(exchange, [one.steps for one in wanted])
    return wanted


def _unpack(body: bytes) -> list[writing.Small]:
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
            writing.Small(
                steps_of(one["path"]), data, str(one.get("sha256")), one.get("executable") is True, link
            )
        )
    if at != len(body):
        raise Refusal(400, "the files' sizes do not add up to the body's length")
    return items


def _record(exchange: Exchange, paths: list[Steps]) -> None:
    levels = itertools.takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False))
    shared = "/".join(level[0] for level in levels)
    exchange.audit.name = shared if len(paths) == 1 else f"{shared}/ ({len(paths)} paths)"


def _on_a_lane(work: _Work) -> Handler:
    async def handler(exchange: Exchange) -> web.StreamResponse:
        assert exchange.caller
        area = transferring.area_of(exchange, exchange.call.namespace)
        with exchange.state.lanes.open(exchange.user) as lane:
            return await transferring.while_allowed(
                exchange, exchange.authorize, exchange.caller.token.expires, work(exchange, lane, area)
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
    ruled(method, top + tail, _on_a_lane(work), resource, verb, *parameters)
    for top, resource in (("/namespaces/{namespace}/files", FILES), ("/public/files", PUBLIC_FILES))
    for method, tail, work, verb, parameters in _TABLE
)
