"""Operations on a home, or with the namespace PUBLIC_FOLDER on the public folder.

Each runs its disk work on a disk thread, and is cancelled if the caller loses the right to it meanwhile.
"""

import contextlib
import functools
import itertools
import os
import posixpath
import re
import stat
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from paddle_core import file_paths, file_versions, job_folders, names
from paddle_core.file_paths import Steps
from paddle_proxy.base.calls import CLUSTER, FILES, PUBLIC_FILES, PUBLIC_FOLDER
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import authorization, stream_guard
from paddle_proxy.services.context import Context
from paddle_proxy.services.operations import operation, rule, signed_in, stream_operation
from paddle_proxy.storage import downloads, file_operations, file_uploads, folder_archive, folder_copy
from paddle_proxy.storage.areas import Area, steps_of
from paddle_proxy.storage.disk_threads import DiskThread
from paddle_proxy.storage.downloads import FileRange
from paddle_proxy.storage.file_uploads import BatchItem

# Front ends build these arguments, and may not import the storage package.
__all__ = ["BatchItem", "FileRange", "steps_of"]

CHUNK_BYTES = downloads.CHUNK
DIGEST_BYTES = 32
MAX_LISTED = 20_000


@dataclass(frozen=True)
class Entry:
    """One thing in a folder. `kind` is file, folder, link or special."""

    name: str
    kind: str
    size: int
    modified: int
    link: str


@dataclass(frozen=True)
class Folder:
    # Folders come first, and numbers in names are in numeric order.
    entries: list[Entry]
    # It is False if there are more than MAX_LISTED.
    is_complete: bool


@dataclass(frozen=True)
class StorageUsage:
    used: int
    # It is None for the public folder, which has no quota.
    allowed: int | None


@dataclass(frozen=True)
class Download:
    """Bytes that a disk thread produces. The first chunk is already read, so an early fault is a refusal."""

    _disk: DiskThread
    _source: downloads.Chunks
    _first: list[bytes]

    async def chunks(self) -> AsyncIterator[bytes]:
        """Yield each chunk while the disk thread reads the next. EOFError means that the file changed."""
        data = self._first.pop()
        while data:
            following = self._disk.start(downloads.read_batch, self._source)
            yield data
            data = await self._disk.finish(following)


@dataclass(frozen=True)
class OpenFile:
    name: str
    size: int
    version: str
    _disk: DiskThread
    _descriptor: int

    async def read(self, start: int, end: int) -> Download:
        return await start_download(self._disk, downloads.read_consistent_range(self._descriptor, start, end))

    async def read_start(self, most: int) -> bytes:
        try:
            return b"".join([chunk async for chunk in (await self.read(0, min(most, self.size))).chunks()])
        except EOFError:
            raise _changed_while_read() from None


@dataclass(frozen=True)
class UploadTarget:
    path: str
    size: int
    # Whether the upload may take the place of a file that has its name.
    replace: bool


class Body(Protocol):
    """The bytes that a client is sending."""

    @property
    def length(self) -> int: ...

    def receive(self, count: int) -> AsyncIterator[list[bytes]]: ...

    async def read(self, count: int) -> bytes: ...


@stream_operation(rule("list", FILES))
async def stream_listing(context: Context, namespace: str, path: str, depth: str) -> AsyncIterator[Download]:
    """Yield a line of JSON for the path and for each thing in it, to a depth of 0, 1 or all."""
    if depth not in ("0", "1", "all"):
        raise Refusal(400, '"depth" must be 0, 1 or all')
    async with open_area(context) as (disk, area):
        yield await start_download(disk, downloads.listing(area, steps_of(path), depth))


@operation(rule("list", FILES))
async def list_folder(context: Context, namespace: str, path: str) -> Folder | None:
    """List a folder for a person to read. Return None if the path is not a folder."""
    async with open_area(context) as (disk, area):
        return await disk.run(_read_folder, area, steps_of(path))


@operation(rule("list", FILES))
async def get_usage(context: Context, namespace: str) -> StorageUsage:
    async with open_area(context) as (disk, area):
        return StorageUsage(await disk.run(context.state.meter.used, area), area.allowed)


@stream_operation(rule("get", FILES))
async def open_file(context: Context, namespace: str, path: str) -> AsyncIterator[OpenFile]:
    async with open_area(context) as (disk, area):
        yield await open_on(disk, area, steps_of(path))


@operation(rule("get", FILES))
async def read_start(context: Context, namespace: str, path: str, most: int) -> bytes:
    """Read at most the first `most` bytes of a file."""
    async with open_area(context) as (disk, area):
        return await (await open_on(disk, area, steps_of(path))).read_start(most)


@stream_operation(rule("get", FILES, ("list", FILES)))
async def stream_archive(context: Context, namespace: str, path: str) -> AsyncIterator[tuple[str, Download]]:
    """Yield a file name for the folder's tar archive, and the archive."""
    async with open_area(context) as (disk, area):
        steps = steps_of(path)
        name = f"{folder_archive.top_name(area, steps)}.tar"
        yield name, await start_download(disk, folder_archive.archive(area, steps))


@stream_operation(rule("get", FILES))
async def stream_contents(
    context: Context, namespace: str, files: list[FileRange]
) -> AsyncIterator[Download]:
    _audit_paths(context, [file.steps for file in files])
    async with open_area(context) as (disk, area):
        yield await start_download(disk, downloads.contents(area, files))


@stream_operation(rule("get", FILES))
async def stream_checksums(
    context: Context, namespace: str, files: list[FileRange]
) -> AsyncIterator[Download]:
    _audit_paths(context, [file.steps for file in files])
    async with open_area(context) as (disk, area):
        yield await start_download(disk, downloads.checksums(area, files))


@operation(rule("create", FILES))
async def write_batch(
    context: Context, namespace: str, receive: Callable[[], Awaitable[list[BatchItem]]]
) -> None:
    """Store small files. They are received only once there is a disk thread, which bounds the memory."""
    async with open_area(context) as (disk, area):
        items = await receive()
        _audit_paths(context, [item.steps for item in items])
        await disk.run(file_uploads.write_batch, context.state.meter, area, items)


@stream_operation(rule("create", FILES))
async def begin_upload(context: Context, namespace: str, target: UploadTarget) -> AsyncIterator[Download]:
    """Start or resume an upload. The answer says how much of it the server already has."""
    async with open_area(context) as (disk, area):
        yield await start_download(
            disk, file_uploads.begin(context.state.meter, _upload(context, area, target))
        )


@operation(rule("create", FILES))
async def write_chunk(
    context: Context,
    namespace: str,
    target: UploadTarget,
    version: str,
    offset: int,
    executable: bool,
    body: Body,
) -> str:
    """Write the next part of an upload, which `body` follows with its SHA-256. Return the new version."""
    async with open_area(context) as (disk, area):
        upload = _upload(context, area, target)
        return await receive_chunk(context, disk, upload, version, offset, executable, body)


@operation(rule("create", FILES))
async def make_folder(context: Context, namespace: str, path: str) -> bool:
    """Return False if the folder was there already."""
    async with open_area(context) as (disk, area):
        return await disk.run(file_operations.make_folder, area, steps_of(path))


# A move makes one name and takes another away, so a rule that denies either stops it.
@operation(rule("update", FILES, ("create", FILES), ("delete", FILES)))
async def move(context: Context, namespace: str, source: str, target: str) -> None:
    async with open_area(context) as (disk, area):
        await disk.run(file_operations.move, area, steps_of(source), steps_of(target))


@operation(rule("update", FILES, ("create", FILES), ("delete", FILES)))
async def rename(context: Context, namespace: str, source: str, target: str) -> None:
    """Rename within one folder. Unlike `move`, this never replaces anything."""
    old, new = steps_of(source), steps_of(target)
    if not new or old[:-1] != new[:-1]:
        raise Refusal(422, 'give a new name with no "/" in it')
    async with open_area(context) as (disk, area):
        await disk.run(file_operations.rename, area, old, new[-1])


@operation(rule("create", FILES, ("list", FILES), ("get", FILES)))
async def copy_folder(context: Context, namespace: str, source: str, target: str) -> None:
    source_steps, target_steps = steps_of(source), steps_of(target)
    if not target_steps:
        raise Refusal(409, "the top folder exists already")
    async with open_area(context) as (disk, area):
        await disk.run(folder_copy.copy_folder, context.state.meter, area, source_steps, target_steps)


@operation(rule("delete", FILES))
async def remove(context: Context, namespace: str, path: str, recursive: bool) -> None:
    async with open_area(context) as (disk, area):
        await disk.run(file_operations.remove, area, steps_of(path), recursive)


@operation(rule("delete", FILES))
async def remove_unchanged(context: Context, namespace: str, versions: list[tuple[Steps, str]]) -> list[str]:
    """Remove each path that still has the given version. Return the paths that were kept."""
    _audit_paths(context, [steps for steps, _ in versions])
    async with open_area(context) as (disk, area):
        return ["/".join(steps) for steps in await disk.run(file_operations.remove_unchanged, area, versions)]


@operation(signed_in())
async def check_workspace(context: Context, namespace: str, workspace: str) -> str:
    return await workspace_fault(context, namespace, workspace)


async def workspace_fault(context: Context, namespace: str, workspace: str, *, is_file: bool = False) -> str:
    """Say why a job could not start in this folder, or with `is_file`, could not read this file.

    The result is also empty where the proxy cannot tell: in the image, or where the caller may not list.
    """
    datacenter, path = context.settings.datacenter, posixpath.normpath(workspace)
    if unmounted := job_folders.unmounted(path, namespace, datacenter):
        return unmounted
    for top, resource, place in (
        (names.home_path(datacenter, namespace), FILES, namespace),
        (names.public_path(datacenter), PUBLIC_FILES, CLUSTER),
    ):
        if path.startswith(f"{top}/") and authorization.review(context, "list", resource, place).allowed:
            with context.state.disks.open(context.user) as disk:
                area = area_of(context, place)
                return await disk.run(_find_workspace_fault, area, path.removeprefix(top), is_file)
    return ""


def area_of(context: Context, namespace: str) -> Area:
    settings, state = context.settings, context.state
    if namespace == CLUSTER:
        return Area(settings.storage_dir, PUBLIC_FOLDER, "", names.public_path(settings.datacenter), None)
    mount = names.home_path(settings.datacenter, namespace)
    quota = state.policy.current.limits.of(namespace).quota.storage
    return Area(settings.storage_dir, namespace, state.accounts.all[namespace].id, mount, quota)


async def receive_chunk(
    context: Context,
    disk: DiskThread,
    upload: file_uploads.Upload,
    version: str,
    offset: int,
    executable: bool,
    body: Body,
) -> str:
    length = body.length - DIGEST_BYTES
    if length < 0 or offset + length > upload.size:
        raise Refusal(400, "the body must be a piece that ends within the file, and then its SHA-256")
    chunk = await disk.enter_context(file_uploads.open_chunk(upload, version, offset))
    # The disk thread hashes and writes one part while the next is received.
    writing = disk.start(lambda: None)
    async for parts in body.receive(length):
        await disk.finish(writing)
        writing = disk.start(chunk.write, parts)
    digest = await body.read(DIGEST_BYTES)
    await disk.finish(writing)
    version = await disk.run(chunk.finish, context.state.meter, digest, executable)
    await disk.release()
    return version


async def open_on(disk: DiskThread, area: Area, steps: Steps) -> OpenFile:
    descriptor = await disk.enter_context(area.file(steps))
    status = await disk.run(os.fstat, descriptor)
    return OpenFile(steps[-1], status.st_size, file_versions.of(status), disk, descriptor)


@contextlib.asynccontextmanager
async def open_area(context: Context) -> AsyncIterator[tuple[DiskThread, Area]]:
    area, check = area_of(context, context.call.namespace), functools.partial(authorization.require, context)
    with context.state.disks.open(context.user) as disk:
        async with stream_guard.while_allowed(context, check, context.caller.token.expires):
            yield disk, area


async def start_download(disk: DiskThread, source: downloads.Chunks) -> Download:
    await disk.enter_context(contextlib.closing(source))
    try:
        return Download(disk, source, [await disk.run(downloads.read_batch, source)])
    except EOFError:
        raise _changed_while_read() from None


def _changed_while_read() -> Refusal:
    return Refusal(409, "the file changed while it was read; try again", reason=file_uploads.RESTART)


def _upload(context: Context, area: Area, target: UploadTarget) -> file_uploads.Upload:
    context.audit.name = target.path
    steps = steps_of(target.path)
    return file_uploads.Upload(area, context.user, steps, target.size, target.replace)


def _audit_paths(context: Context, paths: Sequence[Steps]) -> None:
    """Name several paths by the folder that holds them all."""
    levels = itertools.takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False))
    common = "/".join(level[0] for level in levels)
    context.audit.name = common if len(paths) == 1 else f"{common}/ ({len(paths)} paths)"


def _read_folder(area: Area, steps: Steps) -> Folder | None:
    with contextlib.closing(downloads.entries(area, steps, "1")) as found:
        if next(found)["kind"] != "folder":
            return None
        entries = [
            Entry(item["path"], item["kind"], item["size"], item["modified"], item.get("link", ""))
            for item in itertools.islice(found, MAX_LISTED)
        ]
        entries.sort(key=lambda entry: (entry.kind != "folder", _natural_key(entry.name)))
        return Folder(entries, next(found, None) is None)


def _natural_key(name: str) -> str:
    """Sort ckpt-2 before ckpt-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name.casefold())


def _find_workspace_fault(area: Area, path: str, is_file: bool) -> str:
    shown = file_paths.show(area.shown + path)
    try:
        steps = file_paths.split(path)
        for depth in range(1, len(steps) + 1):
            # A pod follows a symbolic link, but the proxy does not, so it cannot tell what lies beyond one.
            if stat.S_ISLNK(mode := area.status(steps[:depth]).st_mode):
                break
            if is_file and depth == len(steps):
                return "" if stat.S_ISREG(mode) else f"{shown} is not a file"
            if not stat.S_ISDIR(mode):
                return (
                    f"{shown} is {'a' if depth == len(steps) else 'under a'} file, where a folder is needed"
                )
    except FileNotFoundError:
        return f"{shown}: no such file or folder"
    except (OSError, ValueError):
        # The pod may be able to enter what the proxy cannot.
        pass
    return ""
