"""What a copy needs of each end. Either may be this machine or the storage."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from paddle_core.file_paths import Steps
from paddlectl.errors import Failure
from paddlectl.storage.entries import Chunks, Entry, Item, Sum

Ignore = Callable[[str, bool], bool]
# Told how many bytes of the file are in place so far.
Reached = Callable[[int], None]


class Side(Protocol):
    def show(self, steps: Steps) -> str: ...

    def fault(self, steps: Steps) -> str | None:
        """Why this side cannot have such a path."""

    def find(self, steps: Steps) -> Entry | None: ...

    def walk(self, steps: Steps, ignore: Ignore | None = None) -> Iterator[Entry]:
        """All that is under a folder."""

    def sums(self, files: Sequence[tuple[Steps, int]]) -> list[Sum | None]:
        """For each path that is a file of that size, its checksum."""

    def read_small(self, files: Sequence[tuple[Steps, int]]) -> list[bytes | Failure]: ...

    def read(self, steps: Steps, offset: int = 0, end: int | None = None) -> Chunks:
        """Fails if the file is shorter than `end`."""

    def write_small(self, items: Sequence[tuple[Item, bytes]]) -> None: ...

    def write(self, item: Item, source: "Side", reached: Reached) -> None:
        """Goes on from whatever an earlier try has left."""

    def remove(self, steps: Steps, *, recursive: bool) -> None: ...
