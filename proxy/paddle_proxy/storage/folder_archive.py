"""A folder as a stream of tar, which needs no index and so takes the same memory for any folder.

These functions block, so run them on a disk thread.
"""

import contextlib
import os
import stat
import tarfile
from collections.abc import Generator

from paddle_core import file_paths, file_trees
from paddle_core.file_moves import Place
from paddle_core.file_paths import Steps
from paddle_proxy.storage import downloads
from paddle_proxy.storage.areas import Area
from paddle_proxy.storage.disk_threads import heartbeat
from paddle_proxy.storage.downloads import Chunks

MAX_NAMED_OMISSIONS = 1000


def top_name(area: Area, steps: Steps) -> str:
    """Name the one folder that the archive unpacks to."""
    return (*area.top, *steps)[-1]


def archive(area: Area, steps: Steps) -> Chunks:
    """Yield the archive. What cannot go into it is named in a text file beside the folder.

    EOFError means that a file was rewritten while it was read.
    """
    top, omissions, omitted = top_name(area, steps), list[str](), 0
    with (
        area.translate_errors(steps),
        area.folder(steps) as folder,
        contextlib.closing(file_trees.walk(folder)) as walk,
    ):
        for entry in walk:
            heartbeat()
            name = "/".join((top, *entry.steps))
            if reason := (yield from _add_entry(name, entry)):
                omitted += 1
                if omitted <= MAX_NAMED_OMISSIONS:
                    omissions.append(f"{file_paths.show(name)}: {reason}\n")
        status = os.fstat(folder)
    yield _build_header(top, tarfile.DIRTYPE, status.st_mtime, is_executable=True)
    if omitted:
        more = f"and {omitted - len(omissions)} more\n" if omitted > len(omissions) else ""
        text = f"{''.join(omissions)}{more}".encode()
        yield _build_header(f"{top[:50]}.left-out.txt", tarfile.REGTYPE, status.st_mtime, size=len(text))
        yield text + _pad(len(text))
    yield bytes(2 * tarfile.BLOCKSIZE)


def _add_entry(name: str, entry: file_trees.Found) -> Generator[bytes, None, str]:
    """Yield one member, or return why it is left out."""
    mode, modified = entry.status.st_mode, entry.status.st_mtime
    if entry.error:
        return f"the folder cannot be read ({entry.error.strerror})"
    if stat.S_ISDIR(mode):
        yield _build_header(name, tarfile.DIRTYPE, modified, is_executable=True)
        return ""
    if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
        return "it is not a plain file"
    with contextlib.ExitStack() as stack:
        try:
            if stat.S_ISLNK(mode):
                return (yield from _add_link(name, entry))
            descriptor = stack.enter_context(Place(entry.parent, entry.steps[-1]).open())
        except OSError as error:
            return f"it cannot be read ({error.strerror})"
        if not stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
            return "it is not a plain file"
        is_executable = bool(status.st_mode & stat.S_IXUSR)
        yield _build_header(
            name, tarfile.REGTYPE, status.st_mtime, status.st_size, is_executable=is_executable
        )
        yield from downloads.read_consistent_range(descriptor, 0, status.st_size)
        yield _pad(status.st_size)
    return ""


def _add_link(name: str, entry: file_trees.Found) -> Generator[bytes, None, str]:
    target = os.readlink(entry.steps[-1], dir_fd=entry.parent)
    # Once unpacked, such a link would lead into the files of whoever downloaded it.
    if file_paths.link_destination(entry.steps, target) is None:
        return f"it is a symbolic link out of the folder, to {file_paths.show(target)}"
    yield _build_header(name, tarfile.SYMTYPE, entry.status.st_mtime, link=target, is_executable=True)
    return ""


def _build_header(
    name: str, kind: bytes, modified: float, size: int = 0, link: str = "", *, is_executable: bool = False
) -> bytes:
    member = tarfile.TarInfo(name)
    member.type, member.size, member.linkname, member.mtime = kind, size, link, max(int(modified), 0)
    member.mode = 0o755 if is_executable else 0o644
    return member.tobuf(tarfile.PAX_FORMAT, "utf-8")


def _pad(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)
