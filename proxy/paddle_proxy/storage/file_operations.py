"""Making, moving and removing. Blocking: run these on a disk thread."""

import contextlib
import os
import stat
from collections.abc import Sequence

from paddle_core import file_trees, file_versions
from paddle_core.file_paths import Steps
from paddle_proxy.storage.areas import Area
from paddle_proxy.storage.disk_threads import heartbeat


def make_folder(area: Area, steps: Steps) -> bool:
    """False if the folder was there already."""
    with area.translate_errors(steps):
        with contextlib.suppress(FileNotFoundError), area.folder(steps):
            return False
        with area.folder(steps, create=True):
            return True


def move(area: Area, source: Steps, target: Steps) -> None:
    """As rename(2): a file replaces a file, and a folder replaces only an empty folder."""
    _keep_top(area, source)
    _keep_top(area, target)
    if target[: len(source)] == source:
        raise area.refusal(409, source, "it cannot be moved onto or into itself")
    with area.translate_errors(source):
        area.status(source)
    with (
        area.translate_errors(target),
        area.folder(source[:-1]) as old,
        area.folder(target[:-1], create=True) as new,
    ):
        os.rename(source[-1], target[-1], src_dir_fd=old, dst_dir_fd=new)


def remove(area: Area, steps: Steps, recursive: bool) -> None:
    """A link is removed, never what it points at."""
    _keep_top(area, steps)
    with area.translate_errors(steps), area.folder(steps[:-1]) as parent:
        if not stat.S_ISDIR(os.stat(steps[-1], dir_fd=parent, follow_symlinks=False).st_mode):
            os.unlink(steps[-1], dir_fd=parent)
            return
        if not recursive:
            raise area.refusal(409, steps, "it is a folder; add -r to remove it and all that it holds")
        with area.folder(steps) as folder, contextlib.closing(file_trees.walk(folder)) as everything:
            for found in everything:
                heartbeat()
                with area.translate_errors((*steps, *found.steps)), contextlib.suppress(FileNotFoundError):
                    _remove_one(found)
        os.rmdir(steps[-1], dir_fd=parent)


def remove_unchanged(area: Area, versions: Sequence[tuple[Steps, str]]) -> list[Steps]:
    """Removes each path that still has its version, and each folder that is empty. Returns the others."""
    remover, kept = file_versions.Remover(), []
    for steps, version in versions:
        heartbeat()
        _keep_top(area, steps)
        with (
            area.translate_errors(steps),
            contextlib.suppress(FileNotFoundError),
            area.folder(steps[:-1]) as parent,
        ):
            if not remover.remove(steps[-1], version, parent):
                kept.append(steps)
    return kept


def _remove_one(found: file_trees.Found) -> None:
    try:
        (os.rmdir if stat.S_ISDIR(found.status.st_mode) else os.unlink)(found.steps[-1], dir_fd=found.parent)
    except OSError as error:
        raise found.error or error from None


def _keep_top(area: Area, steps: Steps) -> None:
    if not steps:
        raise area.refusal(409, steps, "the top folder itself cannot be moved, replaced or removed")
