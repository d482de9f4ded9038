"""Copies a folder within a home, so that a job can run again without touching its first results.

Copying blocks, so run it on a disk thread.
"""

import contextlib
import os
import shutil
import stat

from paddle_core import file_trees, file_versions, homes
from paddle_core.file_paths import Steps
from paddle_proxy.storage import downloads, file_uploads, partial_uploads
from paddle_proxy.storage.areas import Area
from paddle_proxy.storage.disk_threads import heartbeat
from paddle_proxy.storage.quota_meter import QuotaMeter


def copy_folder(meter: QuotaMeter, area: Area, source: Steps, target: Steps) -> None:
    """Copy `source` to the new folder `target`, leaving out special files. A failure removes `target`."""
    if target[: len(source)] == source:
        raise area.refusal(409, source, "it cannot be copied onto or into itself")
    with area.translate_errors(source), area.folder(source) as folder:
        size = file_trees.measure(folder, heartbeat)
    with (
        area.translate_errors(target),
        partial_uploads.folder(area) as uploads,
        file_uploads.scratch(uploads, size) as (claim, _),
    ):
        meter.admit(area, uploads, claim, size, size)
        with area.folder(target[:-1], create=True) as parent:
            os.mkdir(target[-1], 0o755, dir_fd=parent)
            try:
                with area.folder(target) as created:
                    homes.inherit_owner(created, parent)
                _copy_contents(area, source, target)
            except BaseException:
                shutil.rmtree(target[-1], ignore_errors=True, dir_fd=parent)
                raise
        meter.add(area, size)


def _copy_contents(area: Area, source: Steps, target: Steps) -> None:
    old, new = ("/".join((area.shown, *steps, "")) for steps in (source, target))
    with area.folder(source) as folder, contextlib.closing(file_trees.walk(folder)) as walk:
        for entry in walk:
            heartbeat()
            steps, mode, name = (*source, *entry.steps), entry.status.st_mode, entry.steps[-1]
            inside = entry.steps if stat.S_ISDIR(mode) else entry.steps[:-1]
            with area.translate_errors(steps), area.folder((*target, *inside), create=True) as parent:
                if entry.error:
                    raise entry.error
                if stat.S_ISLNK(mode):
                    # A link into the old folder would let the new run write there.
                    link = os.readlink(name, dir_fd=entry.parent)
                    os.symlink(
                        new + link[len(old) :] if f"{link}/".startswith(old) else link, name, dir_fd=parent
                    )
                elif stat.S_ISREG(mode):
                    _copy_file(area, steps, parent)


def _copy_file(area: Area, steps: Steps, parent: int) -> None:
    with area.file(steps) as source:
        before = file_versions.before_reading(source)
        flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_CLOEXEC, 0o644 | before.st_mode & 0o111
        with (
            os.fdopen(os.open(steps[-1], flags, mode, dir_fd=parent), "wb") as copy,
            contextlib.suppress(EOFError),
        ):
            homes.inherit_owner(copy.fileno(), parent)
            copy.writelines(downloads.read_range(source, 0, before.st_size))
        if file_versions.was_written(before, os.fstat(source)):
            raise area.refusal(
                409, steps, "it changed while it was copied; try again when nothing writes to it"
            )
