"""What a copy needs of each end. Either may be this machine or the storage."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from paddle_core.file_paths import Steps
from paddlectl.errors import Failure
from paddlectl.storage.entries import Chunks, Entry, Item, Sum

Ignore = Callable[[str, bool], bool]
# Told how many bytes of the file are in place so far.
Reached = Callable[[int], None]


def is_ignored(steps: Steps, ignore: Ignore | None) -> bool:
    """Whether a walk would leave this path out, as a file or as a folder, or any folder above it."""
    if not (ignore and steps):
        return False
    folders = ("/".join(steps[:depth]) for depth in range(1, len(steps) + 1))
    return ignore("/".join(steps), False) or any(ignore(folder, True) for folder in folders)


class Side(Protocol):
    def show(self, steps: Steps) -> str: ...

    def fault(self, steps: Steps) -> str | None:
        """Why this side cannot have such a path."""

    def find(self, steps: Steps) -> Entry | None: ...

    def walk(self, steps: Steps, ignore: Ignore | None = None) -> Iterator[Entry]:
        """All that is under a folder."""

    def destination(self, steps: Steps, link: str) -> Steps | None:
        """Where the link at `steps`, with this text, leads; None if that is outside this side."""

    def sums(self, files: Sequence[tuple[Steps, int]]) -> list[Sum | None]:
        """For each path that is a file of that size, its checksum."""

    def read_small(self, files: Sequence[tuple[Steps, int]]) -> list[bytes | Failure]: ...

    def read(self, steps: Steps, offset: int = 0, end: int | None = None) -> Chunks:
        """Raises Changed, at the latest after the last chunk, if the file was written to meanwhile."""

    def write_small(self, items: Sequence[tuple[Item, bytes]]) -> None: ...

    def write(self, item: Item, source: "Side", reached: Reached) -> int:
        """Goes on from whatever an earlier try has left. Returns the size of the copy."""

    def remove_unchanged(self, items: Sequence[Item]) -> list[Item]:
        """Removes, in order, each source that is as listed, and each empty folder. Returns the rest."""
