"""What the two ends of a copy tell each other."""

from collections.abc import Generator
from dataclasses import dataclass

from paddle_core.file_paths import Steps
from paddlectl.errors import Failure

Chunks = Generator[bytes, None, None]

CHUNK = 2**20


@dataclass(frozen=True)
class Entry:
    """`name` is a relative POSIX path. `closed` says why a folder's contents are not listed.

    `version` differs after any change to the file. `link` is the text of a symbolic link.
    """

    name: str
    kind: str
    size: int = 0
    modified: int = 0
    executable: bool = False
    closed: str = ""
    version: str = ""
    link: str = ""

    @property
    def is_dir(self) -> bool:
        return self.kind == "folder"

    @property
    def steps(self) -> Steps:
        return tuple(self.name.split("/")) if self.name else ()


@dataclass(frozen=True)
class Usage:
    """In bytes. The public folder has no quota, and `allowed` is then 0."""

    used: int
    allowed: int


@dataclass(frozen=True)
class Sum:
    sha256: str
    executable: bool
    # The path is a symbolic link, and this is the checksum of the file that it leads to.
    linked: bool = False


@dataclass(frozen=True)
class Item:
    """One file, folder or link to copy."""

    source: Steps
    target: Steps
    entry: Entry


class TransferError(Failure):
    """A transfer went wrong in a way that another try may not."""


class Changed(Failure):
    """The source was written to during its copy. Other files can still be copied."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} changed while it was copied; copy it again when nothing writes to it")
