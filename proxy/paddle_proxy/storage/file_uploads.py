"""Uploads. A file is written as a draft, checked, and only then renamed into its place.

Everything here blocks, so run it on a disk thread.
"""

import contextlib
import errno
import hashlib
import os
import secrets
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from paddle_core import file_moves, file_paths, homes
from paddle_core.file_moves import Place
from paddle_core.file_paths import Steps
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.storage import downloads, file_operations, partial_uploads
from paddle_proxy.storage.areas import Area
from paddle_proxy.storage.disk_threads import heartbeat
from paddle_proxy.storage.quota_meter import QuotaMeter

# A refusal has this reason if starting the same upload again will cure it.
RESTART = "Restart"


@dataclass(frozen=True)
class BatchItem:
    """One item of a batch: a whole file if `data` is set, a symbolic link if `link` is, or else a folder."""

    steps: Steps
    data: memoryview | None = None
    sha256: str = ""
    executable: bool = False
    link: str = ""


@dataclass(frozen=True)
class Upload:
    """A large file that arrives in chunks."""

    area: Area
    user: str
    steps: Steps
    size: int
    # Whether the upload may replace a file of the same name.
    replace: bool = True

    @property
    def draft(self) -> str:
        return f"{partial_uploads.key(self.area, self.user, self.steps)}-{self.size}"


def write_batch(meter: QuotaMeter, area: Area, items: Sequence[BatchItem]) -> None:
    """Write the items. Nothing is written unless every checksum matches and the whole batch fits."""
    total = growth = 0
    # If a path is named twice, only the last counts, so that the file which it replaces is credited once.
    items = list({item.steps: item for item in items}.values())
    for item in items:
        heartbeat()
        if item.link and file_paths.link_destination(item.steps, item.link) is None:
            raise area.refusal(422, item.steps, f"a link must be relative, and stay inside {area.shown}")
        if item.data is not None:
            if hashlib.sha256(item.data).hexdigest() != item.sha256:
                raise _checksum_refusal(area, item.steps)
            total += len(item.data)
            growth += len(item.data) - _replaced_size(area, item.steps)
    with (
        area.translate_errors(()),
        partial_uploads.folder(area) as parent,
        scratch(parent, max(growth, 0)) as (claim, _),
    ):
        meter.admit(area, parent, claim, growth, total)
        try:
            for item in items:
                if item.data is None:
                    heartbeat()
                    if item.link:
                        _place_link(area, item.steps, item.link)
                    else:
                        file_operations.make_folder(area, item.steps)
                    continue
                with area.translate_errors(item.steps), scratch(parent, 0) as (name, descriptor):
                    _write_all(descriptor, item.data)
                    _move_into_place(area, item.steps, parent, name, descriptor, item.executable)
        finally:
            meter.add(area, growth)


def begin(meter: QuotaMeter, upload: Upload) -> downloads.Chunks:
    """Reserve room for an upload. The last line that is yielded says how much earlier attempts have sent."""
    area, name = upload.area, upload.draft
    if not upload.replace:
        with area.translate_errors(upload.steps), contextlib.suppress(FileNotFoundError):
            area.status(upload.steps)
            raise FileExistsError(errno.EEXIST, "")
    growth = upload.size - _replaced_size(area, upload.steps)
    with _open_draft(upload, create=True) as (parent, descriptor):
        for other in partial_uploads.list_drafts(parent):
            if other.name != name and other.name.partition("-")[0] == name.partition("-")[0]:
                partial_uploads.discard(parent, other.name)
        received = os.fstat(descriptor).st_size
        try:
            meter.admit(area, parent, name, growth, upload.size - received)
        except Refusal:
            os.unlink(name, dir_fd=parent)
            raise
        os.utime(descriptor)
        sha256 = yield from downloads.hash_file(descriptor, received)
        answer = {"offset": received, "sha256": sha256, "version": _version(descriptor)}
    yield downloads.json_line(answer)


class UploadChunk:
    """One chunk of a large file, which has a checksum of its own."""

    def __init__(self, upload: Upload, parent: int, descriptor: int, offset: int) -> None:
        self._upload, self._parent, self._descriptor, self._offset = upload, parent, descriptor, offset
        self._digest = hashlib.sha256()

    @property
    def sha256(self) -> str:
        return self._digest.hexdigest()

    def write(self, chunks: Sequence[bytes]) -> None:
        data = b"".join(chunks)
        self._digest.update(data)
        with self._delete_draft_on_error():
            _write_all(self._descriptor, memoryview(data))

    def finish(self, meter: QuotaMeter, digest: bytes, executable: bool) -> str:
        """Check the chunk. Return the version for the next chunk, or "" once the file is in its place."""
        upload = self._upload
        with self._delete_draft_on_error():
            if digest != self._digest.digest():
                os.ftruncate(self._descriptor, self._offset)
                raise _checksum_refusal(upload.area, upload.steps)
            _flush(self._descriptor)
            if os.fstat(self._descriptor).st_size < upload.size:
                return _version(self._descriptor)
            if upload.area.is_snapshot_store and (self._hash_whole_file(),) != upload.steps:
                os.unlink(upload.draft, dir_fd=self._parent)
                raise _checksum_refusal(upload.area, upload.steps)
            meter.add(upload.area, upload.size)
            _move_into_place(
                upload.area,
                upload.steps,
                self._parent,
                upload.draft,
                self._descriptor,
                executable,
                upload.replace,
            )
        return ""

    def _hash_whole_file(self) -> str:
        if not self._offset:
            return self.sha256
        digest = hashlib.sha256()
        for data in downloads.read_range(self._descriptor, 0, self._upload.size):
            digest.update(data)
        return digest.hexdigest()

    @contextlib.contextmanager
    def _delete_draft_on_error(self) -> Iterator[None]:
        """Delete the draft after a disk error, so that it does not keep a full disk full."""
        with self._upload.area.translate_errors(self._upload.steps):
            try:
                yield
            except OSError:
                os.unlink(self._upload.draft, dir_fd=self._parent)
                raise


@contextlib.contextmanager
def open_chunk(upload: Upload, version: str, offset: int) -> Iterator[UploadChunk]:
    """Open the draft to write a chunk at `offset`. An offset of 0 starts the file again.

    `version` proves that nobody else has written to the draft since the sender last saw it.
    """
    with _open_draft(upload) as (parent, descriptor):
        if version != _version(descriptor) or offset not in (0, os.fstat(descriptor).st_size):
            raise _conflict_refusal(upload)
        if not offset and os.fstat(descriptor).st_size:
            os.ftruncate(descriptor, 0)
        os.lseek(descriptor, offset, os.SEEK_SET)
        yield UploadChunk(upload, parent, descriptor, offset)


@contextlib.contextmanager
def open_whole(meter: QuotaMeter, upload: Upload) -> Iterator[UploadChunk]:
    """Reserve room for a file that the proxy itself writes in one chunk. An unfinished draft is deleted."""
    with _open_draft(upload, create=True) as (parent, descriptor):
        try:
            meter.admit(upload.area, parent, upload.draft, upload.size, upload.size)
            yield UploadChunk(upload, parent, descriptor, 0)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(upload.draft, dir_fd=parent)


@contextlib.contextmanager
def _open_draft(upload: Upload, *, create: bool = False) -> Iterator[tuple[int, int]]:
    with upload.area.translate_errors(upload.steps), contextlib.ExitStack() as stack:
        parent = stack.enter_context(partial_uploads.folder(upload.area))
        try:
            descriptor = stack.enter_context(partial_uploads.locked(parent, upload.draft, create=create))
        except (BlockingIOError, FileNotFoundError):
            raise _conflict_refusal(upload) from None
        yield parent, descriptor


@contextlib.contextmanager
def scratch(parent: int, size: int) -> Iterator[tuple[str, int]]:
    """Create a temporary draft that reserves `size` bytes, and yield its name and descriptor."""
    name = f"{secrets.token_hex(16)}-{size}"
    descriptor = os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_CLOEXEC, 0o600, dir_fd=parent)
    try:
        yield name, descriptor
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name, dir_fd=parent)
        os.close(descriptor)


def _replaced_size(area: Area, steps: Steps) -> int:
    """Return the size of the file that an upload to this path would replace."""
    with area.translate_errors(steps), contextlib.suppress(FileNotFoundError):
        status = area.status(steps)
        if stat.S_ISDIR(status.st_mode):
            raise area.refusal(409, steps, "it is a folder, which a file cannot replace")
        return status.st_size if stat.S_ISREG(status.st_mode) else 0
    return 0


def _move_into_place(
    area: Area, steps: Steps, parent: int, name: str, descriptor: int, executable: bool, replace: bool = True
) -> None:
    def rename(source: Place, opened: int, target: Place) -> None:
        os.fchmod(opened, 0o755 if executable else 0o644)
        _flush(opened)
        homes.inherit_owner(opened, target.parent)
        heartbeat()
        if replace:
            source.rename(target)
        else:
            # Unlike a rename, this fails if a job has taken the name since the upload began.
            folders = {"src_dir_fd": source.parent, "dst_dir_fd": target.parent}
            os.link(source.name, target.name, **folders, follow_symlinks=False)
            source.unlink()

    with area.folder(steps[:-1], create=True) as folder:
        draft, target = Place(parent, name), Place(folder, steps[-1])
        try:
            rename(draft, descriptor, target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            # The target is under another quota of the file system, so the draft is copied beside it first.
            with file_moves.draft_copy(descriptor, folder, name, heartbeat) as (beside, copy):
                rename(beside, copy, target)
            draft.unlink()


def _place_link(area: Area, steps: Steps, link: str) -> None:
    draft = f".{secrets.token_hex(8)}.part"
    with area.translate_errors(steps), area.folder(steps[:-1], create=True) as folder:
        os.symlink(link, draft, dir_fd=folder)
        try:
            os.rename(draft, steps[-1], src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            os.unlink(draft, dir_fd=folder)
            raise


def _write_all(descriptor: int, data: memoryview) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def _flush(descriptor: int) -> None:
    """Close a copy of the descriptor, since NFS sends its buffered data and reports a full disk at a close.

    Closing only a copy keeps the lock.
    """
    os.close(os.dup(descriptor))


def _version(descriptor: int) -> str:
    status = os.fstat(descriptor)
    return f"{status.st_ino}.{status.st_size}.{status.st_mtime_ns}"


def _checksum_refusal(area: Area, steps: Steps) -> Refusal:
    return area.refusal(422, steps, "what arrived does not match its checksum, and was not stored", RESTART)


def _conflict_refusal(upload: Upload) -> Refusal:
    return upload.area.refusal(409, upload.steps, "another upload to this path got in between", RESTART)
