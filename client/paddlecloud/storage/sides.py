"""The two sides of a copy, each of which may be this machine or the storage, and what they exchange."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from paddle_core.file_paths import Steps
from paddlecloud.errors import Error

Chunks = Generator[bytes, None, None]
# An Ignore takes a relative path and whether that is a folder, and says whether to leave it out.
Ignore = Callable[[str, bool], bool]
# An OnPosition is told how many bytes of a file are in place so far.
OnPosition = Callable[[int], None]

CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Entry:
    """A file, folder, link or special file. `name` is a relative POSIX path.

    `list_error` says why a folder's contents are not listed. `version` differs after any change to the file.
    `link` is the text of a symbolic link.
    """

    name: str
    kind: str
    size: int = 0
    modified: int = 0
    executable: bool = False
    list_error: str = ""
    version: str = ""
    link: str = ""

    @property
    def is_dir(self) -> bool:
        return self.kind == "folder"

    @property
    def steps(self) -> Steps:
        return tuple(self.name.split("/")) if self.name else ()


@dataclass(frozen=True)
class Checksum:
    sha256: str
    executable: bool
    # If this is True, the path is a symbolic link and the checksum is that of the file that it leads to.
    linked: bool = False


@dataclass(frozen=True)
class CopyItem:
    """One file, folder or link to copy."""

    source: Steps
    target: Steps
    entry: Entry


class TransferError(Error):
    """A transfer went wrong, and another try may succeed."""


class SourceChanged(Error):
    """The source was written to during its copy. Other files can still be copied."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} changed while it was copied; copy it again when nothing writes to it")


def is_ignored(steps: Steps, ignore: Ignore | None) -> bool:
    """Say whether a walk would leave out this path, as a file or as a folder, or any folder above it."""
    if not (ignore and steps):
        return False
    folders = ("/".join(steps[:depth]) for depth in range(1, len(steps) + 1))
    return ignore("/".join(steps), False) or any(ignore(folder, True) for folder in folders)


class Side(Protocol):
    """What a copy needs of its source and of its target."""

    def show(self, steps: Steps) -> str: ...

    def fault(self, steps: Steps) -> str | None:
        """Say why this side cannot have such a path, or return None."""

    def find(self, steps: Steps) -> Entry | None: ...

    def walk(self, steps: Steps, ignore: Ignore | None = None) -> Iterator[Entry]:
        """Yield everything under a folder."""

    def destination(self, steps: Steps, link: str) -> Steps | None:
        """Return where the link at `steps` with this text leads, or None if that is outside this side."""

    def checksums(self, files: Sequence[tuple[Steps, int]]) -> list[Checksum | None]:
        """Return the checksum of each path that is a file of the given size, and None for the others."""

    def read_small(self, files: Sequence[tuple[Steps, int]]) -> list[bytes | Error]: ...

    def read(self, steps: Steps, offset: int = 0, end: int | None = None) -> Chunks:
        """Yield a file's bytes. If it is written to meanwhile, raise SourceChanged by the last chunk."""

    def write_small(self, items: Sequence[tuple[CopyItem, bytes]]) -> None: ...

    def write(self, item: CopyItem, source: "Side", on_position: OnPosition) -> int:
        """Write a large file, resuming from what an earlier try has left. Return the size of the copy."""

    def remove_unchanged(self, items: Sequence[CopyItem]) -> list[CopyItem]:
        """Remove, in order, each source that is still as listed and each empty folder. Return the rest."""
