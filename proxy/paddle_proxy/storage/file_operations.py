"""Making, moving and removing files and folders. These block, so run them on a disk thread."""

import contextlib
import errno
import os
import secrets
import stat
from collections.abc import Sequence

from paddle_core import file_moves, file_trees, file_versions
from paddle_core.file_moves import Place
from paddle_core.file_paths import Steps
from paddle_proxy.storage.areas import Area
from paddle_proxy.storage.disk_threads import heartbeat


def make_folder(area: Area, steps: Steps) -> bool:
    """Make a folder and its parents. Return False if it already existed."""
    with area.translate_errors(steps):
        with contextlib.suppress(FileNotFoundError), area.folder(steps):
            return False
        with area.folder(steps, create=True):
            return True


def move(area: Area, source: Steps, target: Steps) -> None:
    """Move as rename(2) does: a file replaces a file, and a folder replaces only an empty folder."""
    _refuse_top_folder(area, source)
    _refuse_top_folder(area, target)
    if target[: len(source)] == source:
        raise area.refusal(409, source, "it cannot be moved onto or into itself")
    with area.translate_errors(source):
        area.status(source)
    with (
        area.translate_errors(target),
        area.folder(source[:-1]) as old,
        area.folder(target[:-1], create=True) as new,
    ):
        places = Place(old, source[-1]), Place(new, target[-1])
        try:
            places[0].rename(places[1])
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            if not _move_by_copying(*places):
                text = "it was copied, and what changed meanwhile was also kept here"
                raise area.refusal(409, source, text) from None


def rename(area: Area, source: Steps, name: str) -> None:
    """Give an entry another name in its folder, unless something has that name.

    NFS and CephFS have no RENAME_NOREPLACE, so the name is first taken with an empty file or folder.
    """
    _refuse_top_folder(area, source)
    with area.translate_errors(source):
        is_folder = stat.S_ISDIR(area.status(source).st_mode)
    with area.translate_errors((*source[:-1], name)), area.folder(source[:-1]) as parent:
        if is_folder:
            os.mkdir(name, dir_fd=parent)
        else:
            os.close(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_CLOEXEC, 0o600, dir_fd=parent))
        try:
            Place(parent, source[-1]).rename(Place(parent, name))
        except OSError:
            (os.rmdir if is_folder else os.unlink)(name, dir_fd=parent)
            raise


def _move_by_copying(source: Place, target: Place) -> bool:
    """Move between two quotas of the file system. The target appears whole, before anything is removed."""
    _check_replaceable(source, target)
    draft = Place(target.parent, f".{secrets.token_hex(8)}.part")
    try:
        file_moves.copy(source, draft, heartbeat)
        draft.rename(target)
    finally:
        file_moves.discard(draft)
    return file_moves.remove_copied(source, target, heartbeat)


def _check_replaceable(source: Place, target: Place) -> None:
    """Fail before a long copy as the rename after it would."""
    old, new = source.status(), target.status()
    if not (old and new):
        return
    if stat.S_ISDIR(old.st_mode):
        with target.open_folder() as folder:
            if file_moves.list_names(folder):
                raise OSError(errno.ENOTEMPTY, "")
    elif stat.S_ISDIR(new.st_mode):
        raise OSError(errno.EISDIR, "")


def remove(area: Area, steps: Steps, recursive: bool) -> None:
    """Remove a file or a folder. A symbolic link is removed itself, and never its target."""
    _refuse_top_folder(area, steps)
    with area.translate_errors(steps), area.folder(steps[:-1]) as parent:
        if not stat.S_ISDIR(os.stat(steps[-1], dir_fd=parent, follow_symlinks=False).st_mode):
            os.unlink(steps[-1], dir_fd=parent)
            return
        if not recursive:
            raise area.refusal(409, steps, "it is a folder; add -r to remove it and all that it holds")
        with area.folder(steps) as folder, contextlib.closing(file_trees.walk(folder)) as walk:
            for entry in walk:
                heartbeat()
                with area.translate_errors((*steps, *entry.steps)), contextlib.suppress(FileNotFoundError):
                    _remove_entry(entry)
        os.rmdir(steps[-1], dir_fd=parent)


def remove_unchanged(area: Area, versions: Sequence[tuple[Steps, str]]) -> list[Steps]:
    """Remove each file that still has its version, and each empty folder. Return the other paths."""
    remover, kept = file_versions.Remover(), []
    for steps, version in versions:
        heartbeat()
        _refuse_top_folder(area, steps)
        with (
            area.translate_errors(steps),
            contextlib.suppress(FileNotFoundError),
            area.folder(steps[:-1]) as parent,
        ):
            if not remover.remove(steps[-1], version, parent):
                kept.append(steps)
    return kept


def _remove_entry(entry: file_trees.Found) -> None:
    try:
        (os.rmdir if stat.S_ISDIR(entry.status.st_mode) else os.unlink)(entry.steps[-1], dir_fd=entry.parent)
    except OSError as error:
        raise entry.error or error from None


def _refuse_top_folder(area: Area, steps: Steps) -> None:
    if not steps:
        raise area.refusal(409, steps, "the top folder itself cannot be moved, replaced or removed")
