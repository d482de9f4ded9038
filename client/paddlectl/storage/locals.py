"""This machine's files, under one path that the user named.

That path may be a link. Below it no link is written through, so a download stays inside it.
"""

import contextlib
import hashlib
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from paddle_core import file_paths
from paddle_core.file_paths import Steps
from paddlectl.errors import Failure
from paddlectl.storage.entries import CHUNK, Changed, Chunks, Entry, Item, Spoiled, Sum
from paddlectl.storage.sides import Ignore, Reached, Side

_BINARY = getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
# IO_REPARSE_TAG_MOUNT_POINT, which `stat` defines only on Windows.
_JUNCTION = 0xA0000003


class Local:
    def __init__(self, root: Path) -> None:
        self.root = root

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
        """A link to a file counts as that file. Any other link is not followed."""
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
                if child.is_symlink() and entry.kind != "file":
                    yield Entry(name, "link")
                elif entry.is_dir:
                    pending.append(name)
                else:
                    yield entry

    def sums(self, files: Sequence[tuple[Steps, int]]) -> list[Sum | None]:
        return [self._sum(steps, size) for steps, size in files]

    def read_small(self, files: Sequence[tuple[Steps, int]]) -> list[bytes | Failure]:
        found: list[bytes | Failure] = []
        for steps, size in files:
            try:
                with self._reading(steps) as file:
                    data = file.read(size + 1)
                found.append(data if len(data) <= size else Spoiled(f"{self.show(steps)} grew meanwhile"))
            except Failure as failure:
                found.append(failure)
        return found

    def read(self, steps: Steps, offset: int = 0, end: int | None = None) -> Chunks:
        with self._reading(steps) as file:
            end = os.fstat(file.fileno()).st_size if end is None else end
            file.seek(offset)
            while offset < end:
                if not (chunk := file.read(min(CHUNK, end - offset))):
                    raise Changed(f"{self.show(steps)} shrank while it was copied; copy it again")
                offset += len(chunk)
                yield chunk

    def write_small(self, items: Sequence[tuple[Item, bytes]]) -> None:
        made: set[Steps | None] = set()
        for item, data in items:
            with self._explaining(item.target):
                if (folder := _folder_for(item)) not in made:
                    self._make_folder(folder)
                    made.add(folder)
                if not item.entry.is_dir:
                    with self._draft(item, resumable=False) as file:
                        file.write(data)

    def write(self, item: Item, source: Side, reached: Reached) -> None:
        size = item.entry.size
        with self._explaining(item.target):
            self._make_folder(_folder_for(item))
            with self._draft(item, resumable=True) as file:
                kept = at = file.seek(0, os.SEEK_END)
                if kept > size:
                    kept = at = file.seek(file.truncate(0))
                for chunk in source.read(item.source, kept, size):
                    at += file.write(chunk)
                    reached(at)
                # The checksum of this try says nothing of what an earlier one left.
                if kept:
                    file.seek(0)
                    whole = source.sums([(item.source, size)])[0]
                    if not whole or whole.sha256 != _sha256(file):
                        raise Spoiled(f"{source.show(item.source)} changed since the download began")

    def remove(self, steps: Steps, *, recursive: bool) -> None:
        with self._explaining(steps):
            path = self.root.joinpath(*steps)
            if recursive and path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()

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

    @contextlib.contextmanager
    def _draft(self, item: Item, *, resumable: bool) -> Iterator[BinaryIO]:
        """Takes the file's name only if the block ends well. A resumable one outlives a cut or Ctrl-C."""
        final = self.root.joinpath(*item.target)
        with contextlib.suppress(FileNotFoundError):
            # A rename would replace a device such as /dev/null.
            if not stat.S_ISREG(mode := final.lstat().st_mode) and not stat.S_ISLNK(mode):
                raise Failure(f"{final} is a folder or a special file, which a file cannot replace")
        draft = final.with_name(f".{hashlib.sha256(os.fsencode(final.name)).hexdigest()[:16]}.paddle-part")
        if not resumable or draft.is_symlink():
            draft.unlink(missing_ok=True)
        flags = os.O_RDWR | os.O_CREAT | _BINARY | getattr(os, "O_NOFOLLOW", 0)
        try:
            with os.fdopen(os.open(draft, flags, 0o777 if item.entry.executable else 0o666), "r+b") as file:
                yield file
            draft.replace(final)
        except BaseException as error:
            if not resumable or isinstance(error, Spoiled | OSError):
                draft.unlink(missing_ok=True)
            raise

    def _sum(self, steps: Steps, size: int) -> Sum | None:
        with contextlib.suppress(Failure), self._reading(steps) as file:
            entry = _entry("", os.fstat(file.fileno()))
            if entry.size == size:
                return Sum(_sha256(file), entry.executable)
        return None

    @contextlib.contextmanager
    def _reading(self, steps: Steps) -> Iterator[BinaryIO]:
        path = self.root.joinpath(*steps)
        with self._explaining(steps), open(path, "rb", opener=_open_at_once) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise Failure(f"{path} is not a plain file")
            yield file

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
    return Entry(name, "file", status.st_size, int(status.st_mtime), bool(status.st_mode & stat.S_IXUSR))
