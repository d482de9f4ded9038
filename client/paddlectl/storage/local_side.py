"""This machine's files, under one path that the user named.

That path may be a link. Below it no link is written through, so a download stays inside it.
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
from paddlectl.errors import Failure
from paddlectl.storage import part_files
from paddlectl.storage.entries import CHUNK, Changed, Chunks, Entry, Item, Sum
from paddlectl.storage.sides import Ignore, Reached, Side, is_ignored

_BINARY = getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
# IO_REPARSE_TAG_MOUNT_POINT, which `stat` defines only on Windows.
_JUNCTION = 0xA0000003


class Local:
    def __init__(self, root: Path, *, file_links: bool = False) -> None:
        """A link to a file counts as that file, unless `file_links` is set and the file is copied too."""
        self.root, self._file_links = root, file_links

    def show(self, steps: Steps) -> str:
        return str(self.root.joinpath(*steps))

    def fault(self, steps: Steps) -> str | None:
        if os.name == "nt" and any(map(unfit_for_windows, steps)):
            return "Windows cannot have a file of that name"
        return file_paths.fault(steps)

    def find(self, steps: Steps) -> Entry | None:
        with self._explaining(steps), contextlib.suppress(FileNotFoundError):
            return _entry("", self.root.joinpath(*steps).stat())
        return None

    def walk(self, steps: Steps, ignore: Ignore | None = None) -> Iterator[Entry]:
        """No link to a folder is followed."""
        pending = [""]
        while pending:
            folder, closed = pending.pop(), ""
            try:
                with os.scandir(self.root.joinpath(*steps, folder)) as listing:
                    children = sorted(listing, key=lambda child: child.name)
            except OSError as error:
                children, closed = [], error.strerror or "it cannot be read"
            if folder or closed:
                yield Entry(folder, "folder", closed=closed)
            for child in children:
                name = f"{folder}/{child.name}" if folder else child.name
                try:
                    entry = _entry(name, child.stat())
                except OSError:
                    entry = Entry(name, "special")
                if ignore and ignore(name, entry.is_dir):
                    continue
                if child.is_symlink():
                    yield self._link((*steps, *name.split("/")), entry, ignore)
                elif entry.is_dir:
                    pending.append(name)
                else:
                    yield entry

    def destination(self, steps: Steps, link: str) -> Steps | None:
        if (written := file_paths.link_destination(steps, link)) is not None:
            return written
        return self._real(steps)

    def _real(self, steps: Steps) -> Steps | None:
        """Where a path ends after all of its links; None if that is outside the root."""
        real, root = (Path(os.path.realpath(path)) for path in (self.root.joinpath(*steps), self.root))
        return real.relative_to(root).parts if real.is_relative_to(root) else None

    def _link(self, steps: Steps, followed: Entry, ignore: Ignore | None) -> Entry:
        path = self.root.joinpath(*steps)
        with self._explaining(steps):
            text, version = os.readlink(path), file_versions.of(path.lstat())  # noqa: PTH115
        if followed.kind == "file" and not self._file_links:
            return followed
        # The next step must be carried, and so must the file at the end of a chain of links.
        ends = (self.destination(steps, text), self._real(steps)) if followed.kind == "file" else ()
        if any(end is None or is_ignored(end, ignore) for end in ends):
            return followed
        return Entry(followed.name, "link", version=version, link=text)

    def sums(self, files: Sequence[tuple[Steps, int]]) -> list[Sum | None]:
        return [self._sum(steps, size) for steps, size in files]

    def read_small(self, files: Sequence[tuple[Steps, int]]) -> list[bytes | Failure]:
        found: list[bytes | Failure] = []
        for steps, size in files:
            try:
                with self._reading(steps) as file:
                    data = file.read(size + 1)
                found.append(data if len(data) <= size else Changed(self.show(steps)))
            except Failure as failure:
                found.append(failure)
        return found

    def read(self, steps: Steps, offset: int = 0, end: int | None = None) -> Chunks:
        with self._reading(steps) as file:
            end = os.fstat(file.fileno()).st_size if end is None else end
            file.seek(offset)
            while offset < end:
                if not (chunk := file.read(min(CHUNK, end - offset))):
                    raise Changed(self.show(steps))
                offset += len(chunk)
                yield chunk

    def write_small(self, items: Sequence[tuple[Item, bytes]]) -> None:
        made: set[Steps | None] = set()
        for item, data in items:
            final = self.root.joinpath(*item.target)
            with self._explaining(item.target):
                if (folder := _folder_for(item)) not in made:
                    self._make_folder(folder)
                    made.add(folder)
                if item.entry.kind == "link":
                    part_files.require_replaceable(final)
                    (part := part_files.private_name(final)).symlink_to(item.entry.link)
                    part.replace(final)
                elif not item.entry.is_dir:
                    with part_files.writing(final, executable=item.entry.executable, resumable=False) as file:
                        file.write(data)

    def write(self, item: Item, source: Side, reached: Reached) -> int:
        """The file is read to its end as it is when opened, since it may have been replaced after listing."""
        final = self.root.joinpath(*item.target)
        with self._explaining(item.target):
            self._make_folder(_folder_for(item))
            with part_files.writing(final, executable=item.entry.executable, resumable=True) as file:
                kept = at = file.seek(0, os.SEEK_END)
                for chunk in source.read(item.source, kept):
                    at += file.write(chunk)
                    reached(at)
                # The checksum of this try says nothing of what an earlier one left.
                if kept:
                    file.seek(0)
                    whole = source.sums([(item.source, at)])[0]
                    if not whole or whole.sha256 != _sha256(file):
                        raise Changed(source.show(item.source))
        return at

    def remove_unchanged(self, items: Sequence[Item]) -> list[Item]:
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
            with self._explaining(item.source):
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
                raise Failure(f"{path} is a file or a link, where a folder is needed; move it away")

    def _sum(self, steps: Steps, size: int) -> Sum | None:
        with contextlib.suppress(Failure), self._reading(steps) as file:
            entry = _entry("", os.fstat(file.fileno()))
            if entry.size == size:
                return Sum(_sha256(file), entry.executable, self.root.joinpath(*steps).is_symlink())
        return None

    @contextlib.contextmanager
    def _reading(self, steps: Steps) -> Iterator[BinaryIO]:
        """Raises Changed at the end of the block if the file was written to during it."""
        path = self.root.joinpath(*steps)
        with self._explaining(steps), open(path, "rb", opener=_open_at_once) as file:
            if not stat.S_ISREG((before := file_versions.before_reading(file.fileno())).st_mode):
                raise Failure(f"{path} is not a plain file")
            yield file
            if file_versions.was_written(before, os.fstat(file.fileno())):
                raise Changed(str(path))

    @contextlib.contextmanager
    def _explaining(self, steps: Steps) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Failure(f"{self.show(steps)}: {error.strerror or error}") from None


def _folder_for(item: Item) -> Steps | None:
    """None for a file that is itself the path that the user named."""
    if item.entry.is_dir:
        return item.target
    return item.target[:-1] if item.target else None


def unfit_for_windows(name: str) -> bool:
    odd = any(letter in '\\:*?"<>|' or letter < " " for letter in name)
    return odd or name.endswith((".", " ")) or PureWindowsPath(name).is_reserved()


def _open_at_once(path: str, flags: int) -> int:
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
