"""Fills a namespace's snapshot store within its quota, and copies snapshots into its home.

Everything here blocks, so run it on a disk thread.
"""

import contextlib
import dataclasses
import hashlib
import os
import secrets
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from paddle_core import file_paths, file_trees, snapshots, windows_scripts
from paddle_core.file_paths import Steps, show_size
from paddle_core.snapshot_store import SnapshotMissingError, SnapshotStore
from paddle_core.snapshots import Entry, Snapshot
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.storage import downloads, file_uploads, partial_uploads
from paddle_proxy.storage.areas import Area
from paddle_proxy.storage.disk_threads import heartbeat
from paddle_proxy.storage.file_uploads import BatchItem, Upload
from paddle_proxy.storage.quota_meter import QuotaMeter

# An Ignore takes a relative path and whether that is a folder, and says whether to leave it out.
Ignore = Callable[[str, bool], bool]


@dataclass(frozen=True)
class StoredFolder:
    id: str
    # This has a sentence for each link or special file that the snapshot cannot include.
    left_out: list[str]


@contextlib.contextmanager
def open_store(home: Area) -> Iterator[SnapshotStore]:
    """Yield the home's store, and turn its errors into refusals."""
    try:
        with contents_of(home).translate_errors(()):
            yield SnapshotStore(home.volume, home.name, heartbeat)
    except SnapshotMissingError as error:
        message = f'{error} in "{home.name}"; submit the package again'
        raise Refusal(404, message, reason="SnapshotMissing") from None


def contents_of(home: Area) -> Area:
    """Return the area in which each file is named by its checksum. It shares the home's quota."""
    return dataclasses.replace(home, shown=f"the snapshots of {home.name}", is_snapshot_store=True)


def add(meter: QuotaMeter, home: Area, snapshot: Snapshot) -> list[str]:
    """Store a manifest, and list the contents that it lacks. Refuse at once if those would not fit."""
    if home.allowed is not None and snapshot.folder_size > home.allowed:
        raise Refusal(
            413,
            f'the storage quota of "{home.name}" is {show_size(home.allowed)}, and the package holds'
            f" {show_size(snapshot.folder_size)}; leave files out, or ask an admin for a larger quota",
            reason="QuotaExceeded",
        )
    with open_store(home) as store, partial_uploads.folder(home) as uploads:
        # An earlier try may have left a draft of a content, which already reserves that content's room.
        reserved = sum(draft.size for draft in partial_uploads.list_drafts(uploads))

        def admit(size: int) -> None:
            meter.admit(home, uploads, "", max(size - reserved, min(size, len(snapshot.manifest))), size)

        missing = store.add(snapshot, admit)
    meter.add(home, len(snapshot.manifest))
    return missing


def read(home: Area, snapshot_id: str) -> bytes:
    with open_store(home) as store:
        return store.read(snapshot_id).manifest


def find(home: Area, snapshot_id: str) -> Snapshot | None:
    with open_store(home) as store:
        try:
            return store.read(snapshot_id)
        except SnapshotMissingError:
            return None


def write_batch(meter: QuotaMeter, home: Area, snapshot_id: str, items: Sequence[BatchItem]) -> None:
    if any(item.data is None or item.steps != (item.sha256,) for item in items):
        raise Refusal(400, "each item must be a file whose path is its SHA-256")
    renew_upload(home, snapshot_id)
    file_uploads.write_batch(meter, contents_of(home), items)


def renew_upload(home: Area, snapshot_id: str) -> None:
    with open_store(home) as store:
        store.renew(snapshot_id, pending=True)


def renew_for_jobs(home: Area, snapshot_id: str, folders: Sequence[Steps]) -> None:
    """Keep a snapshot until new jobs name it. They can do without it if their working folders exist."""
    with open_store(home) as store:
        try:
            store.renew(snapshot_id)
        except SnapshotMissingError:
            if not all(map(store.has_working_folder, folders)):
                raise


def make_working_folder(meter: QuotaMeter, home: Area, snapshot_id: str, steps: Steps) -> None:
    with open_store(home) as store, home.translate_errors(steps), partial_uploads.folder(home) as uploads:
        size = store.read(snapshot_id).folder_size
        with file_uploads.scratch(uploads, size) as (claim, _):
            meter.admit(home, uploads, claim, size, size)
            if not store.make_working_folder(snapshot_id, steps, secrets.token_hex()):
                raise home.refusal(409, steps, "it already exists", "AlreadyExists")
            meter.add(home, size)


def snapshot_folder(meter: QuotaMeter, home: Area, top: Steps, ignore: Ignore) -> StoredFolder:
    """Take a snapshot of a folder in the home."""
    entries: list[Entry] = []
    left_out: list[str] = []
    try:
        for entry in _list_entries(home, top, ignore, left_out):
            entries.append(entry)
            snapshots.check_entry_count(len(entries))
        snapshot = Snapshot.of(entries)
    except ValueError as error:
        raise home.refusal(422, top, str(error)) from None
    files = {entry.sha256: entry for entry in entries}
    if missing := add(meter, home, snapshot):
        for sha256 in missing:
            renew_upload(home, snapshot.id)
            _store_file(meter, home, top, files[sha256])
        if add(meter, home, snapshot):
            raise _changed(home, top)
    return StoredFolder(snapshot.id, left_out)


def _list_entries(home: Area, top: Steps, ignore: Ignore, left_out: list[str]) -> Iterator[Entry]:
    pending: list[Steps] = [()]
    while pending:
        above = pending.pop()
        with (
            home.translate_errors((*top, *above)),
            home.folder((*top, *above)) as folder,
            contextlib.closing(file_trees.walk(folder, recursive=False, above=above)) as walk,
        ):
            for found in walk:
                heartbeat()
                steps, mode, path = found.steps, found.status.st_mode, "/".join(found.steps)
                if ignore(path, stat.S_ISDIR(mode)):
                    continue
                if fault := file_paths.fault(steps):
                    raise ValueError(f"{file_paths.show(path)}: {fault}")
                if stat.S_ISDIR(mode):
                    pending.append(steps)
                    yield Entry(steps)
                elif stat.S_ISREG(mode):
                    yield _hash_file(home, top, steps, executable=bool(mode & stat.S_IXUSR))
                elif not stat.S_ISLNK(mode):
                    left_out.append(f"{file_paths.show(path)} is not a plain file, and was left out")
                elif (
                    file_paths.link_destination(steps, link := os.readlink(steps[-1], dir_fd=folder)) is None
                ):
                    left_out.append(
                        f"{file_paths.show(path)} is a symbolic link to {file_paths.show(link)},"
                        " which is not part of this copy, and was left out"
                    )
                else:
                    yield Entry(steps, link=link)


def _read_file(home: Area, steps: Steps, *, executable: bool) -> Iterator[bytes]:
    """Yield a file as its snapshot has it."""
    with home.file(steps) as descriptor:
        size = os.fstat(descriptor).st_size
        if home.allowed is not None and size > home.allowed:
            raise home.refusal(413, steps, "it is larger than the storage quota", "QuotaExceeded")
        chunks = downloads.read_consistent_range(descriptor, 0, size)
        try:
            if windows_scripts.may_be_script(steps[-1], size, executable=executable):
                yield windows_scripts.convert(steps[-1], b"".join(chunks))
            else:
                yield from chunks
        except EOFError:
            raise _changed(home, steps) from None


def _hash_file(home: Area, top: Steps, steps: Steps, *, executable: bool) -> Entry:
    digest, size = hashlib.sha256(), 0
    for chunk in _read_file(home, (*top, *steps), executable=executable):
        digest.update(chunk)
        size += len(chunk)
    return Entry(steps, digest.hexdigest(), size, executable)


def _store_file(meter: QuotaMeter, home: Area, top: Steps, entry: Entry) -> None:
    steps, written = (*top, *entry.steps), 0
    # No other request shares this upload's draft, so none can get in between.
    upload = Upload(contents_of(home), secrets.token_hex(), (entry.sha256,), entry.size)
    with file_uploads.open_whole(meter, upload) as chunk:
        for data in _read_file(home, steps, executable=entry.executable):
            if (written := written + len(data)) > entry.size:
                break
            chunk.write([data])
        if written != entry.size or chunk.sha256 != entry.sha256:
            raise _changed(home, steps)
        chunk.finish(meter, bytes.fromhex(entry.sha256), executable=False)


def _changed(home: Area, steps: Steps) -> Refusal:
    return home.refusal(409, steps, "it changed while it was copied; try again when nothing writes to it")
