"""What a move needs beyond a copy: proof that its ends are different files, and a careful removal."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from paddle_core import file_paths
from paddle_core.file_paths import Steps
from paddlectl.errors import Failure
from paddlectl.storage.entries import Item
from paddlectl.storage.local_side import Local
from paddlectl.storage.places import Location
from paddlectl.storage.remote_side import Remote
from paddlectl.storage.sides import Side


class MountProbe:
    """Finds out whether a path on this machine is part of storage, as it is where the volume is mounted.

    Inode numbers and times do not tell that on every network file system. A new file that both see does.
    """

    def __init__(self) -> None:
        self._found: dict[tuple[Path, str | None, Steps], Steps | None] = {}

    def require_apart(self, source: Location, target: Location, *, is_dir: bool) -> None:
        local, stored = (source, target) if isinstance(source.side, Local) else (target, source)
        if not (isinstance(local.side, Local) and isinstance(stored.side, Remote)):
            return
        path = Path(os.path.realpath(local.side.root.joinpath(*local.steps)))
        folder = next(one for one in (path, *path.parents) if os.path.isdir(one))  # noqa: PTH112
        near = stored.steps if is_dir else stored.steps[:-1]
        if (key := (folder, stored.side.namespace, near)) not in self._found:
            self._found[key] = _locate(folder, stored.side, near)
        if (above := self._found[key]) is None:
            return
        steps = (*above, *path.relative_to(folder).parts)
        if all(one.casefold() == other.casefold() for one, other in zip(steps, stored.steps, strict=False)):
            raise Failure(
                f"{local} is {stored.side.show(steps)} on a mounted volume,"
                f" so {source} would go onto or into itself; nothing was moved"
            )


def _locate(folder: Path, remote: Remote, near: Steps) -> Steps | None:
    """The path of `folder` in storage, if that is `near`, above it or below it."""
    above = [near[:depth] for depth in range(len(near) + 1)]
    below = [(*near, *folder.parts[depth:]) for depth in range(1, len(folder.parts))]
    try:
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".", suffix=".paddle-probe") as marker:
            # The proxy may run as another user.
            Path(marker.name).chmod(0o644)
            paths = [(*steps, Path(marker.name).name) for steps in (*above, *below)]
            paths = [steps for steps in paths if not remote.fault(steps)]
            seen = remote.sums([(steps, 0) for steps in paths])
    except OSError as error:
        raise Failure(f"cannot write in {folder}: {error.strerror}; nothing was moved") from None
    return next((steps[:-1] for steps, found in zip(paths, seen, strict=True) if found), None)


def remove_copied(side: Side, items: Sequence[Item]) -> list[str]:
    """Removes the sources that are still as they were listed. Returns a sentence for each that is not."""
    if isinstance(side, Local) and items and not items[0].source and side.root.is_symlink():
        # As in Unix, a link to a folder goes, and the folder stays.
        side.root.unlink()
        return []
    kept = side.remove_unchanged(sorted(items, key=lambda item: -len(item.source)))
    explained = {item.source[:depth] for item in kept for depth in range(len(item.source))}
    return [
        f"{file_paths.show(side.show(item.source))} {'got new files' if item.entry.is_dir else 'changed'}"
        " during the move"
        for item in kept
        if item.source not in explained
    ]
