"""Takes a snapshot of a package, and sends the proxy the contents that it lacks."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from paddle_core import file_paths, formatting, snapshots
from paddle_core.file_paths import Steps
from paddle_core.ignore_rules import IGNORE_FILE
from paddle_core.snapshots import Snapshot
from paddlecloud import git_history
from paddlecloud.connection import Connection, route
from paddlecloud.errors import Error, NotFound, Refused
from paddlecloud.jobs.checksum_cache import ChecksumCache
from paddlecloud.jobs.packages import Package
from paddlecloud.storage import copier
from paddlecloud.storage.chunked_upload import BYTES
from paddlecloud.storage.copier import CopyReport
from paddlecloud.storage.remote_side import RemoteSide
from paddlecloud.storage.sides import Checksum, CopyItem, SourceChanged

_HASH_THREADS = 4


class SnapshotsNotServed(Error):
    """The proxy is from a release that has no snapshots."""


@dataclass(frozen=True)
class LocalSnapshot:
    """A package's snapshot, and where each of its contents is found."""

    package: Package
    snapshot: Snapshot
    # One file for each checksum.
    files: Mapping[str, CopyItem]
    # These bytes are sent in place of their files.
    substitutes: Mapping[CopyItem, bytes]


class _Contents(RemoteSide):
    """The target of a snapshot's upload, where each file's path is its checksum."""

    def __init__(self, connection: Connection, namespace: str, snapshot_id: str) -> None:
        super().__init__(connection, namespace, "snapshot:")
        self._base_path = route("namespaces", namespace, "snapshots", snapshot_id)

    def checksums(self, files: Sequence[tuple[Steps, int]]) -> list[Checksum | None]:
        """Only missing contents are sent, so there is nothing to compare with."""
        return [None] * len(files)


def take(package: Package, substitutes: Mapping[CopyItem, bytes]) -> LocalSnapshot:
    """Find the checksum of every file. This needs no server."""
    try:
        snapshots.check_entry_count(len(package.items) - 1)
        checksums = _hash_files(package, [item for item in package.files if item not in substitutes])
        checksums |= {item: hashlib.sha256(data).hexdigest() for item, data in substitutes.items()}
        snapshot = Snapshot.of(
            snapshots.Entry(
                item.target,
                checksums.get(item, ""),
                len(substitutes[item]) if item in substitutes else item.entry.size,
                item.entry.executable,
                item.entry.link,
            )
            for item in package.items
            if item.target
        )
    except ValueError as error:
        raise Error(
            f"{package.folder}: {error}; list data in {IGNORE_FILE}, and upload it once with `paddlectl cp`"
        ) from None
    return LocalSnapshot(package, snapshot, {sha256: item for item, sha256 in checksums.items()}, substitutes)


def upload(connection: Connection, namespace: str, local: LocalSnapshot) -> None:
    """Store the snapshot in a namespace. It is kept only if a job soon names it."""
    missing = _send_manifest(connection, namespace, local)
    if missing:
        _send_contents(_Contents(connection, namespace, local.snapshot.id), local, missing)
        if _send_manifest(connection, namespace, local):
            raise SourceChanged(str(local.package.folder))
    size = file_paths.show_size(sum(local.snapshot.sizes[sha256] for sha256 in missing))
    sent = f"sent {formatting.format_count(len(missing), 'new file')} ({size})"
    connection.reporter.note(
        f"Snapshot {local.snapshot.id[:12]}: {sent if missing else 'every file was already stored'}."
    )


def build_annotations(local: LocalSnapshot) -> dict[str, str]:
    """Return the annotations that tell what code a job runs."""
    annotations = {snapshots.ANNOTATION: local.snapshot.id}
    if checkout := git_history.find_checkout(local.package.folder):
        annotations[snapshots.GIT_COMMIT_ANNOTATION] = checkout.commit
        annotations[snapshots.GIT_DIRTY_ANNOTATION] = str(checkout.is_dirty).lower()
    return annotations


def make_working_folder(connection: Connection, namespace: str, snapshot_id: str, folder: Steps) -> None:
    target = route("namespaces", namespace, "snapshots", snapshot_id, "copy")
    connection.call("POST", target, b"", query={"path": "/".join(folder)}, slow_answer=True)


def _hash_files(package: Package, files: Sequence[CopyItem]) -> dict[CopyItem, str]:
    # This import loads `logging`, for which commands that upload nothing should not wait.
    from concurrent.futures import ThreadPoolExecutor

    def hash_batch(batch: list[CopyItem]) -> dict[CopyItem, str]:
        return {item: _hash_file(package, item) for item in batch}

    cache = ChecksumCache(package.folder)
    checksums = {item: sha256 for item in files if (sha256 := cache.find(item.entry))}
    pool = ThreadPoolExecutor(_HASH_THREADS)
    try:
        for hashed in pool.map(hash_batch, copier.batches(item for item in files if item not in checksums)):
            checksums |= hashed
    finally:
        pool.shutdown(cancel_futures=True)
    cache.save({item.entry: sha256 for item, sha256 in checksums.items()})
    return checksums


def _hash_file(package: Package, item: CopyItem) -> str:
    digest, size = hashlib.sha256(), 0
    for chunk in package.side.read(item.source):
        digest.update(chunk)
        size += len(chunk)
    if size != item.entry.size:
        raise SourceChanged(package.side.show(item.source))
    return digest.hexdigest()


def _send_manifest(connection: Connection, namespace: str, local: LocalSnapshot) -> list[str]:
    """Return the checksums of the contents that the proxy lacks."""
    target, snapshot = route("namespaces", namespace, "snapshots"), local.snapshot
    try:
        answer = connection.call("POST", target, snapshot.manifest, content_type=BYTES, slow_answer=True)
    except NotFound:
        raise SnapshotsNotServed("the proxy is too old to store snapshots") from None
    match answer:
        case {"id": snapshot.id, "missing": list(missing)} if set(map(str, missing)) <= local.files.keys():
            return missing
    raise Error("the server's answer about the snapshot is not in the form that PaddleCloud's proxy uses")


def _send_contents(target: _Contents, local: LocalSnapshot, missing: list[str]) -> None:
    package, outcome = local.package, CopyReport()
    items = {
        local.files[sha256]: dataclasses.replace(local.files[sha256], target=(sha256,)) for sha256 in missing
    }
    unconverted = [named for item, named in items.items() if item not in local.substitutes]
    converted = {named: local.substitutes[item] for item, named in items.items() if item in local.substitutes}
    label = f"Uploading {package.folder.resolve().name}"
    try:
        copier.run(package.side, target, unconverted, outcome, target.connection.reporter, label)
    except Refused as refusal:
        if refusal.code != 422:
            raise
        # A content does not have the checksum that its file had a moment ago.
        raise SourceChanged(str(package.folder)) from None
    if outcome.failed:
        raise Error("\n".join(outcome.failed))
    for batch in copier.batches(converted):
        target.write_small([(item, converted[item]) for item in batch])
