"""Uploads. A file is written as a draft, checked, and only then renamed into its place. Blocking."""

import contextlib
import errno
import hashlib
import os
import secrets
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from paddle_core import file_paths, homes
from paddle_core.file_paths import Steps
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.storage import downloads, file_operations, partial_uploads
from paddle_proxy.storage.areas import Area
from paddle_proxy.storage.disk_threads import heartbeat
from paddle_proxy.storage.quota_meter import QuotaMeter

# The reason of a refusal that starting the same upload again will cure.
RESTART = "Restart"


@dataclass(frozen=True)
class BatchItem:
    """A file that comes whole, a symbolic link to `link`, or with neither a folder."""

    steps: Steps
    data: memoryview | None = None
    sha256: str = ""
    executable: bool = False
    link: str = ""


@dataclass(frozen=True)
class Upload:
    area: Area
    user: str
    steps: Steps
    size: int
    # Whether the file may take the place of one that has its name.
    replace: bool = True

    @property
    def draft(self) -> str:
        return f"{partial_uploads.key(self.area, self.user, self.steps)}-{self.size}"


def write_batch(meter: QuotaMeter, area: Area, items: Sequence[BatchItem]) -> None:
    """Nothing is written unless every checksum holds and all of it fits."""
    total = growth = 0
    # Of a path that is named twice the last counts, so that the file it replaces is credited once.
    items = list({item.steps: item for item in items}.values())
    for item in items:
        heartbeat()
        if item.link and file_paths.link_destination(item.steps, item.link) is None:
            raise area.refusal(422, item.steps, f"a link must be relative, and stay inside {area.shown}")
        if item.data is not None:
            if hashlib.sha256(item.data).hexdigest() != item.sha256:
                raise _damaged(area, item.steps)
            total += len(item.data)
            growth += len(item.data) - _replaced(area, item.steps)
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
                    _write(descriptor, item.data)
                    _place(area, item.steps, parent, name, descriptor, item.executable)
        finally:
            meter.add(area, growth)


def begin(meter: QuotaMeter, upload: Upload) -> downloads.Chunks:
    """Reserves room, and ends with a line that says what earlier tries have left."""
    area, name = upload.area, upload.draft
    if not upload.replace:
        with area.translate_errors(upload.steps), contextlib.suppress(FileNotFoundError):
            area.status(upload.steps)
            raise FileExistsError(errno.EEXIST, "")
    growth = upload.size - _replaced(area, upload.steps)
    with _opened(upload, create=True) as (parent, descriptor):
        for other in partial_uploads.survey(parent):
            if other.name != name and other.name.partition("-")[0] == name.partition("-")[0]:
                partial_uploads.discard(parent, other.name)
        held = os.fstat(descriptor).st_size
        try:
            meter.admit(area, parent, name, growth, upload.size - held)
        except Refusal:
            os.unlink(name, dir_fd=parent)
            raise
        os.utime(descriptor)
        sha256 = yield from downloads.hash_file(descriptor, held)
        answer = {"offset": held, "sha256": sha256, "version": _version(descriptor)}
    yield downloads.json_line(answer)


class UploadChunk:
    """One stretch of a large file, with a checksum of its own."""

    def __init__(self, upload: Upload, parent: int, descriptor: int, offset: int) -> None:
        self._upload, self._parent, self._descriptor, self._offset = upload, parent, descriptor, offset
        self._digest = hashlib.sha256()

    def write(self, chunks: Sequence[bytes]) -> None:
        data = b"".join(chunks)
        self._digest.update(data)
        with self._dropping_on_error():
            _write(self._descriptor, memoryview(data))

    def finish(self, meter: QuotaMeter, digest: bytes, executable: bool) -> str:
        """Returns the version to name with the next piece, or nothing once the file is in its place."""
        upload = self._upload
        with self._dropping_on_error():
            if digest != self._digest.digest():
                os.ftruncate(self._descriptor, self._offset)
                raise _damaged(upload.area, upload.steps)
            _flush(self._descriptor)
            if os.fstat(self._descriptor).st_size < upload.size:
                return _version(self._descriptor)
            meter.add(upload.area, upload.size)
            _place(
                upload.area,
                upload.steps,
                self._parent,
                upload.draft,
                self._descriptor,
                executable,
                upload.replace,
            )
        return ""

    @contextlib.contextmanager
    def _dropping_on_error(self) -> Iterator[None]:
        """A draft that filled the disk must not keep it full."""
        with self._upload.area.translate_errors(self._upload.steps):
            try:
                yield
            except OSError:
                os.unlink(self._upload.draft, dir_fd=self._parent)
                raise


@contextlib.contextmanager
def open_chunk(upload: Upload, version: str, offset: int) -> Iterator[UploadChunk]:
    """`version` proves that nobody else has written since the sender last looked. Offset 0 starts afresh."""
    with _opened(upload) as (parent, descriptor):
        if version != _version(descriptor) or offset not in (0, os.fstat(descriptor).st_size):
            raise _contested(upload)
        if not offset and os.fstat(descriptor).st_size:
            os.ftruncate(descriptor, 0)
        os.lseek(descriptor, offset, os.SEEK_SET)
        yield UploadChunk(upload, parent, descriptor, offset)


@contextlib.contextmanager
def _opened(upload: Upload, *, create: bool = False) -> Iterator[tuple[int, int]]:
    with upload.area.translate_errors(upload.steps), contextlib.ExitStack() as held:
        parent = held.enter_context(partial_uploads.folder(upload.area))
        try:
            descriptor = held.enter_context(partial_uploads.locked(parent, upload.draft, create=create))
        except (BlockingIOError, FileNotFoundError):
            raise _contested(upload) from None
        yield parent, descriptor


@contextlib.contextmanager
def scratch(parent: int, size: int) -> Iterator[tuple[str, int]]:
    name = f"{secrets.token_hex(16)}-{size}"
    descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_CLOEXEC, 0o600, dir_fd=parent)
    try:
        yield name, descriptor
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name, dir_fd=parent)
        os.close(descriptor)


def _replaced(area: Area, steps: Steps) -> int:
    """The size of the file that an upload here would replace."""
    with area.translate_errors(steps), contextlib.suppress(FileNotFoundError):
        status = area.status(steps)
        if stat.S_ISDIR(status.st_mode):
            raise area.refusal(409, steps, "it is a folder, which a file cannot replace")
        return status.st_size if stat.S_ISREG(status.st_mode) else 0
    return 0


def _place(
    area: Area, steps: Steps, parent: int, name: str, descriptor: int, executable: bool, replace: bool = True
) -> None:
    os.fchmod(descriptor, 0o755 if executable else 0o644)
    _flush(descriptor)
    with area.folder(steps[:-1], create=True) as target:
        homes.inherit_owner(descriptor, target)
        heartbeat()
        if replace:
            os.rename(name, steps[-1], src_dir_fd=parent, dst_dir_fd=target)
        else:
            # Unlike a rename, this fails if a job has taken the name since the upload began.
            os.link(name, steps[-1], src_dir_fd=parent, dst_dir_fd=target)
            os.unlink(name, dir_fd=parent)


def _place_link(area: Area, steps: Steps, link: str) -> None:
    draft = f".{secrets.token_hex(8)}.part"
    with area.translate_errors(steps), area.folder(steps[:-1], create=True) as folder:
        os.symlink(link, draft, dir_fd=folder)
        try:
            os.rename(draft, steps[-1], src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            os.unlink(draft, dir_fd=folder)
            raise


def _write(descriptor: int, data: memoryview) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def _flush(descriptor: int) -> None:
    """NFS sends what it has held back, and reports a full disk, at a close. Closing a copy keeps the lock."""
    os.close(os.dup(descriptor))


def _version(descriptor: int) -> str:
    status = os.fstat(descriptor)
    return f"{status.st_ino}.{status.st_size}.{status.st_mtime_ns}"


def _damaged(area: Area, steps: Steps) -> Refusal:
    return area.refusal(422, steps, "what arrived does not match its checksum, and was not stored", RESTART)


def _contested(upload: Upload) -> Refusal:
    return upload.area.refusal(409, upload.steps, "another upload to this path got in between", RESTART)
