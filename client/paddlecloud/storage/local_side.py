"""This machine's files, under one path that the user named.

That path may be a link. No link below it is written through, so a download stays inside it.
"""

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from paddle_core import file_paths, file_versions
from paddle_core.file_paths import Steps
from paddlecloud.errors import Error
from paddlecloud.storage import part_files
from paddlecloud.storage.sides import (
    CHUNK_BYTES,
    Checksum,
    Chunks,
    CopyItem,
    Entry,
    Ignore,
    OnPosition,
    Side,
    SourceChanged,
    is_ignored,
)

_BINARY = getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
# This is IO_REPARSE_TAG_MOUNT_POINT, which `stat` defines only on Windows.
_JUNCTION = 0xA0000003


class LocalSide:
    def __init__(self, root: Path, *, file_links: bool = False) -> None:
        """A link to a file counts as that file, unless `file_links` is set and the file is copied too."""
        self.root, self._file_links = root, file_links

    def show(self, steps: Steps) -> str:
        return str(self.root.joinpath(*steps))

    def fault(self, steps: Steps) -> str | None:
        if os.name == "nt" and any(map(_is_invalid_on_windows, steps)):
            return "Windows cannot have a file of that name"
        return file_paths.fault(steps)

    def find(self, steps: Steps) -> Entry | None:
        with self._translate_errors(steps), contextlib.suppress(FileNotFoundError):
            return _entry("", self.root.joinpath(*steps).stat())
        return None

    def walk(self, steps: Steps, ignore: Ignore | None = None) -> Iterator[Entry]:
        """No link to a folder is followed."""
        pending = [""]
        while pending:
            folder, list_error = pending.pop(), ""
            try:
                with os.scandir(self.root.joinpath(*steps, folder)) as listing:
                    children = sorted(listing, key=lambda child: child.name)
            except OSError as error:
                children, list_error = [], error.strerror or "it cannot be read"
            if folder or list_error:
                yield Entry(folder, "folder", list_error=list_error)
            for child in children:
                name = f"{folder}/{child.name}" if folder else child.name
                try:
                    entry = _entry(name, child.stat())
                except OSError:
                    entry = Entry(name, "special")
                if ignore and ignore(name, entry.is_dir):
                    continue
                if child.is_symlink():
                    yield self._link_entry((*steps, *name.split("/")), entry, ignore)
                elif entry.is_dir:
                    pending.append(name)
                else:
                    yield entry

    def destination(self, steps: Steps, link: str) -> Steps | None:
        if (written := file_paths.link_destination(steps, link)) is not None:
            return written
        return self._real_path(steps)

    def _real_path(self, steps: Steps) -> Steps | None:
        """Return where a path ends after all of its links, or None if that is outside the root."""
        real, root = (Path(os.path.realpath(path)) for path in (self.root.joinpath(*steps), self.root))
        return real.relative_to(root).parts if real.is_relative_to(root) else None

    def _link_entry(self, steps: Steps, followed: Entry, ignore: Ignore | None) -> Entry:
        """Describe a symbolic link as a link, or as its file where that file is copied in its place."""
        path = self.root.joinpath(*steps)
        with self._translate_errors(steps):
            text, version = os.readlink(path), file_versions.of(path.lstat())  # noqa: PTH115
        if followed.kind == "file" and not self._file_links:
            return followed
        # A link is kept only if the copy includes its direct target and the file at the end of the chain.
        ends = (self.destination(steps, text), self._real_path(steps)) if followed.kind == "file" else ()
        if any(end is None or is_ignored(end, ignore) for end in ends):
            return followed
        return Entry(followed.name, "link", version=version, link=text)

    def checksums(self, files: Sequence[tuple[Steps, int]]) -> list[Checksum | None]:
        return [self._checksum(steps, size) for steps, size in files]

    def read_small(self, files: Sequence[tuple[Steps, int]]) -> list[bytes | Error]:
        contents: list[bytes | Error] = []
        for steps, size in files:
            try:
                with self._open_for_reading(steps) as file:
                    data = file.read(size + 1)
                contents.append(data if len(data) <= size else SourceChanged(self.show(steps)))
            except Error as failure:
                contents.append(failure)
        return contents

    def read(self, steps: Steps, offset: int = 0, end: int | None = None) -> Chunks:
        with self._open_for_reading(steps) as file:
            end = os.fstat(file.fileno()).st_size if end is None else end
            file.seek(offset)
            while offset < end:
                if not (chunk := file.read(min(CHUNK_BYTES, end - offset))):
                    raise SourceChanged(self.show(steps))
                offset += len(chunk)
                yield chunk

    def write_small(self, items: Sequence[tuple[CopyItem, bytes]]) -> None:
        made: set[Steps | None] = set()
        for item, data in items:
            final = self.root.joinpath(*item.target)
            with self._translate_errors(item.target):
                if (folder := _folder_to_make(item)) not in made:
                    self._make_folder(folder)
                    made.add(folder)
                if item.entry.kind == "link":
                    part_files.require_replaceable(final)
                    (part := part_files.private_name(final)).symlink_to(item.entry.link)
                    part.replace(final)
                elif not item.entry.is_dir:
                    with part_files.open_part(
                        final, executable=item.entry.executable, resumable=False
                    ) as file:
                        file.write(data)

    def write(self, item: CopyItem, source: Side, on_position: OnPosition) -> int:
        """The file is read to its end as it is when opened, since it may have been replaced after listing."""
        final = self.root.joinpath(*item.target)
        with self._translate_errors(item.target):
            self._make_folder(_folder_to_make(item))
            with part_files.open_part(final, executable=item.entry.executable, resumable=True) as file:
                resumed_at = position = file.seek(0, os.SEEK_END)
                for chunk in source.read(item.source, resumed_at):
                    position += file.write(chunk)
                    on_position(position)
                # This try's checksum does not cover the bytes that an earlier try left.
                if resumed_at:
                    file.seek(0)
                    expected = source.checksums([(item.source, position)])[0]
                    if not expected or expected.sha256 != _sha256(file):
                        raise SourceChanged(source.show(item.source))
        return position

    def remove_unchanged(self, items: Sequence[CopyItem]) -> list[CopyItem]:
        """Links that were copied as their files are checked first, while those files are all still there."""
        remover, kept, versions = file_versions.Remover(), [], {}
        for item in items:
            path = self.root.joinpath(*item.source)
            versions[item] = "" if item.entry.is_dir else item.entry.version
            if item.entry.kind == "file" and path.is_symlink():
                with contextlib.suppress(OSError):
                    if file_versions.of(path.stat()) == item.entry.version:
                        versions[item] = file_versions.of(path.lstat())
        for item in items:
            with self._translate_errors(item.source):
                if not remover.remove(self.root.joinpath(*item.source), versions[item]):
                    kept.append(item)
        return kept

    def _make_folder(self, steps: Steps | None) -> None:
        if steps is None:
            self.root.parent.mkdir(parents=True, exist_ok=True)
            return
        self.root.mkdir(parents=True, exist_ok=True)
        for depth in range(1, len(steps) + 1):
            path = self.root.joinpath(*steps[:depth])
            with contextlib.suppress(FileExistsError):
                path.mkdir()
            status = path.lstat()
            if not stat.S_ISDIR(status.st_mode) or getattr(status, "st_reparse_tag", 0) == _JUNCTION:
                raise Error(f"{path} is a file or a link, where a folder is needed; move it away")

    def _checksum(self, steps: Steps, size: int) -> Checksum | None:
        with contextlib.suppress(Error), self._open_for_reading(steps) as file:
            entry = _entry("", os.fstat(file.fileno()))
            if entry.size == size:
                return Checksum(_sha256(file), entry.executable, self.root.joinpath(*steps).is_symlink())
        return None

    @contextlib.contextmanager
    def _open_for_reading(self, steps: Steps) -> Iterator[BinaryIO]:
        """Open a plain file, and raise SourceChanged after the block if the file was written to during it."""
        path = self.root.joinpath(*steps)
        with self._translate_errors(steps), open(path, "rb", opener=_open_nonblocking) as file:
            if not stat.S_ISREG((before := file_versions.before_reading(file.fileno())).st_mode):
                raise Error(f"{path} is not a plain file")
            yield file
            if file_versions.was_written(before, os.fstat(file.fileno())):
                raise SourceChanged(str(path))

    @contextlib.contextmanager
    def _translate_errors(self, steps: Steps) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Error(f"{self.show(steps)}: {error.strerror or error}") from None


def _folder_to_make(item: CopyItem) -> Steps | None:
    """Return the folder that an item needs, or None for a file that is itself the root."""
    if item.entry.is_dir:
        return item.target
    return item.target[:-1] if item.target else None


def _is_invalid_on_windows(name: str) -> bool:
    has_bad_letter = any(letter in '\\:*?"<>|' or letter < " " for letter in name)
    return has_bad_letter or name.endswith((".", " ")) or PureWindowsPath(name).is_reserved()


def _open_nonblocking(path: str, flags: int) -> int:
    return os.open(path, flags | _BINARY)


def _sha256(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    while chunk := file.read(2**18):
        digest.update(chunk)
    return digest.hexdigest()


def _entry(name: str, status: os.stat_result) -> Entry:
    if not stat.S_ISREG(status.st_mode):
        return Entry(name, "folder" if stat.S_ISDIR(status.st_mode) else "special")
    executable = bool(status.st_mode & stat.S_IXUSR)
    return Entry(
        name, "file", status.st_size, int(status.st_mtime), executable, version=file_versions.of(status)
    )
