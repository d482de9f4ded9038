"""Operations on a namespace's snapshots. They need the same permissions as the files in its home."""

from collections.abc import AsyncIterator, Awaitable, Callable

from paddle_core import snapshots
from paddle_core.file_paths import Steps
from paddle_core.ignore_rules import IgnoreRules
from paddle_core.problems import quote
from paddle_core.snapshots import Snapshot
from paddle_proxy.base.calls import FILES
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import authorization, files
from paddle_proxy.services.context import Context
from paddle_proxy.services.operations import operation, rule, stream_operation
from paddle_proxy.storage import file_uploads, snapshot_uploads
from paddle_proxy.storage.areas import Area, steps_of
from paddle_proxy.storage.file_uploads import BatchItem, Upload
from paddle_proxy.storage.package_folder import HomePackageFolder
from paddle_proxy.storage.snapshot_uploads import StoredFolder


@operation(rule("create", FILES))
async def add_snapshot(
    context: Context, namespace: str, receive: Callable[[], Awaitable[bytes]]
) -> tuple[str, list[str]]:
    """Store a manifest. Return its ID and the contents that it lacks; with none, the snapshot is complete."""
    async with files.open_area(context) as (disk, home):
        snapshot = await disk.run(_read_manifest, await receive())
        _name_in_audit(context, snapshot.id)
        return snapshot.id, await disk.run(snapshot_uploads.add, context.state.meter, home, snapshot)


@operation(rule("get", FILES, ("list", FILES)))
async def get_manifest(context: Context, namespace: str, snapshot_id: str) -> bytes:
    _name_in_audit(context, snapshot_id)
    async with files.open_area(context) as (disk, home):
        return await disk.run(snapshot_uploads.read, home, snapshot_id)


@operation(rule("create", FILES))
async def write_contents(
    context: Context, namespace: str, snapshot_id: str, receive: Callable[[], Awaitable[list[BatchItem]]]
) -> None:
    """Store small contents that a snapshot lacks."""
    _name_in_audit(context, snapshot_id)
    async with files.open_area(context) as (disk, home):
        await disk.run(snapshot_uploads.write_batch, context.state.meter, home, snapshot_id, await receive())


@stream_operation(rule("create", FILES))
async def begin_content(
    context: Context, namespace: str, snapshot_id: str, sha256: str, size: int
) -> AsyncIterator[files.Download]:
    """Start or resume the upload of a large content."""
    _name_in_audit(context, snapshot_id)
    async with files.open_area(context) as (disk, home):
        upload = _upload(context, home, sha256, size)
        await disk.run(snapshot_uploads.renew_upload, home, snapshot_id)
        yield await files.start_download(disk, file_uploads.begin(context.state.meter, upload))


@operation(rule("create", FILES))
async def write_content_chunk(
    context: Context,
    namespace: str,
    snapshot_id: str,
    sha256: str,
    size: int,
    version: str,
    offset: int,
    body: files.Body,
) -> str:
    """Write the next part of a large content. Return the upload's new version."""
    _name_in_audit(context, snapshot_id)
    async with files.open_area(context) as (disk, home):
        upload = _upload(context, home, sha256, size)
        await disk.run(snapshot_uploads.renew_upload, home, snapshot_id)
        return await files.receive_chunk(context, disk, upload, version, offset, False, body)


@operation(rule("create", FILES))
async def make_working_folder(context: Context, namespace: str, snapshot_id: str, path: str) -> None:
    """Copy a snapshot to a new folder in the home."""
    _check_sha256(snapshot_id)
    if not (steps := steps_of(path)):
        raise Refusal(409, "the top folder exists already")
    async with files.open_area(context) as (disk, home):
        await disk.run(snapshot_uploads.make_working_folder, context.state.meter, home, snapshot_id, steps)


@operation(rule("create", FILES, ("list", FILES), ("get", FILES)))
async def snapshot_folder(context: Context, namespace: str, path: str) -> StoredFolder:
    """Take a snapshot of a folder in the home, without what its ignore rules leave out."""
    top = steps_of(path)
    async with files.open_area(context) as (disk, home):
        rules = await disk.run(IgnoreRules, HomePackageFolder(home, top))
        return await disk.run(snapshot_uploads.snapshot_folder, context.state.meter, home, top, rules)


async def find_snapshot(context: Context, namespace: str, snapshot_id: str) -> Snapshot | None:
    """Read a snapshot, unless it is not stored or the caller may not list the home's files."""
    if not authorization.review(context, "list", FILES, namespace).allowed:
        return None
    with context.state.disks.open(context.user) as disk:
        return await disk.run(snapshot_uploads.find, files.area_of(context, namespace), snapshot_id)


async def renew_for_jobs(context: Context, namespace: str, snapshot_id: str, folders: list[Steps]) -> None:
    """Keep a snapshot for jobs with these working folders, which the user has been allowed to create."""
    with context.state.disks.open(context.user) as disk:
        await disk.run(
            snapshot_uploads.renew_for_jobs, files.area_of(context, namespace), snapshot_id, folders
        )


def _read_manifest(manifest: bytes) -> Snapshot:
    try:
        return Snapshot.read(manifest)
    except ValueError as error:
        raise Refusal(400, str(error)) from None


def _check_sha256(text: str) -> str:
    if not snapshots.is_sha256(text):
        raise Refusal(400, f"{quote(text)} is not a SHA-256, which is 64 hexadecimal digits")
    return text


def _name_in_audit(context: Context, snapshot_id: str) -> None:
    context.audit.name = f"snapshot {_check_sha256(snapshot_id)}"


def _upload(context: Context, home: Area, sha256: str, size: int) -> Upload:
    return Upload(snapshot_uploads.contents_of(home), context.user, (_check_sha256(sha256),), size)
