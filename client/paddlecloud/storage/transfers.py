"""Plans and runs copies and moves as `cp` and `mv` do: which source goes where, and what is refused."""

import contextlib
import dataclasses
import os
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from paddle_core import file_paths
from paddle_core.file_paths import Steps
from paddlecloud.errors import Error
from paddlecloud.progress import Hint, Progress, Reporter
from paddlecloud.storage import copier, locations
from paddlecloud.storage.copier import CopyReport
from paddlecloud.storage.local_side import LocalSide
from paddlecloud.storage.locations import Location, Resolver
from paddlecloud.storage.remote_side import RemoteSide
from paddlecloud.storage.sides import CopyItem, Entry, Side


@dataclass(frozen=True)
class Transfer:
    """One source that the user named, what it is, and where it goes."""

    source: Location
    entry: Entry
    target: Location


def plan_copy(
    resolver: Resolver, sources: Sequence[str], target: str, *, recursive: bool, exact: bool
) -> list[Transfer]:
    """Find where each source goes. With `exact`, the target is the copy even if it is a folder."""
    transfers = _plan(resolver, sources, target, exact, follow=True)
    for transfer in transfers:
        if transfer.entry.is_dir and not recursive:
            raise Error(f"{transfer.source} is a folder", reason=Hint.FOLDER_NOT_COPIED)
    return transfers


def copy(transfers: Sequence[Transfer], reporter: Reporter) -> CopyReport:
    report = CopyReport()
    _copy(transfers, report, reporter)
    return report


def plan_move(resolver: Resolver, sources: Sequence[str], target: str, *, exact: bool) -> list[Transfer]:
    """Find where each source goes, and refuse a move whose two ends are the same file."""
    if not any(map(locations.is_remote, (*sources, target))):
        raise Error("no path is in storage; write those as pfs:PATH")
    transfers, probe = _plan(resolver, sources, target, exact, follow=False), _MountProbe()
    for transfer in transfers:
        source, end = transfer.source, transfer.target
        if not source.name:
            raise Error(f"{source} itself cannot be moved; name what is in it, as with /*")
        if transfer.entry.kind == "link" and _in_same_home(source, end) and _leads_to(source, end):
            raise Error(f"{source} is a link to {end}, and would replace it; nothing was moved")
        probe.require_apart(source, end, is_dir=transfer.entry.is_dir)
    return transfers


def move(transfers: Sequence[Transfer], reporter: Reporter) -> None:
    """Rename within a home. Elsewhere, copy everything and then remove the sources that have not changed."""
    to_copy = []
    for transfer in transfers:
        source, target = transfer.source, transfer.target
        if isinstance(source.side, RemoteSide) and _in_same_home(source, target):
            source.side.move(source.steps, target.steps)
            reporter.send(Progress("file", f"{source} -> {target}"))
        else:
            to_copy.append(transfer)
    if not to_copy:
        return
    report = CopyReport()
    copied = _copy(to_copy, report, reporter)
    sources = to_copy[0].source if len(to_copy) == 1 else "every source"
    report.raise_if_partial(f"Not everything was copied, so {sources} was kept")
    if kept := [sentence for side, items in copied for sentence in remove_copied(side, items)]:
        raise Error(
            "\n  ".join(["Not everything was moved. These were kept, with all they hold now:", *kept])
        )


def _plan(
    resolver: Resolver, sources: Sequence[str], target: str, exact: bool, *, follow: bool
) -> list[Transfer]:
    if not sources:
        raise Error("no source was given")
    if not locations.is_remote(target) and not all(map(locations.is_remote, sources)):
        raise Error("either the sources or the target must be in storage: pfs:PATH, or /pfs/...")
    found = [match for text in sources for match in resolver.sources(text, follow=follow)]
    (first, first_entry), several = found[0], len(found) > 1
    end = resolver.target(target)
    existing, has_slash = end.side.find(end.steps), target.endswith(("/", os.sep))
    if several and exact:
        raise Error(f"{end} can be the copy of only one source, and these are {len(found)}")
    if existing and not existing.is_dir and (has_slash or several or first_entry.is_dir):
        raise Error(f"{end} is not a folder")
    if several and not (existing or has_slash):
        raise Error(f'{end} is not a folder; end it with "/" to have it made')
    # A folder is merged into a target of the same name, so that `cp -r data pfs:data` can be run again.
    same_name = not several and first_entry.is_dir and first.name == end.name and not has_slash
    into = not exact and not same_name and (has_slash or bool(existing and existing.is_dir))
    transfers = [
        Transfer(source, entry, _inside(end, source.name) if into else end) for source, entry in found
    ]
    for name, count in Counter(source.name for source, _ in found).items():
        if name and count > 1:
            raise Error(f"{count} sources are called {file_paths.show(name)}, and would replace each other")
    for transfer in transfers:
        source = transfer.source
        if (
            _in_same_home(source, transfer.target)
            and transfer.target.steps[: len(source.steps)] == source.steps
        ):
            raise Error(f"{source} cannot go onto or into itself")
    return transfers


def _inside(folder: Location, name: str) -> Location:
    return dataclasses.replace(folder, steps=(*folder.steps, name)) if name else folder


def _in_same_home(first: Location, second: Location) -> bool:
    """Say whether both are in one home, or both are in the public folder."""
    return (
        isinstance(first.side, RemoteSide)
        and isinstance(second.side, RemoteSide)
        and first.side.namespace == second.side.namespace
    )


def _leads_to(link: Location, other: Location) -> bool:
    with contextlib.suppress(Error):
        return (
            isinstance(link.side, RemoteSide) and (link.side.resolve(link.steps) or (None,))[0] == other.steps
        )
    return False


def _copy(
    transfers: Sequence[Transfer], report: CopyReport, reporter: Reporter
) -> list[tuple[Side, list[CopyItem]]]:
    """Copy, and return the items by side. Sources on one side share batches, so a glob costs few requests."""
    target = transfers[0].target.side
    work: dict[object, tuple[Side, list[CopyItem]]] = {}
    for transfer in transfers:
        side, steps, entry = transfer.source.side, transfer.source.steps, transfer.entry
        if isinstance(side, LocalSide) and not entry.is_dir:
            side, steps = LocalSide(side.root.parent), (side.root.name,)
        items = work.setdefault((side.show(()), bool(steps)), (side, []))[1]
        beside = _siblings(transfers, transfer.source) if entry.kind == "link" else []
        items += copier.plan(side, steps, entry, target, transfer.target.steps, report, beside=beside)
    _require_distinct_targets(list(work.values()), target)
    label = transfers[0].source.name if len(transfers) == 1 else "Copying"
    for side, items in work.values():
        copier.run(side, target, items, report, reporter, label)
    return list(work.values())


def _siblings(transfers: Sequence[Transfer], source: Location) -> list[Steps]:
    """List the other sources in this one's folder in storage. They stay beside it in the copy."""
    others = (transfer.source for transfer in transfers if transfer.source != source)
    return [
        other.steps
        for other in others
        if other.name and _in_same_home(source, other) and other.steps[:-1] == source.steps[:-1]
    ]


def _require_distinct_targets(work: Sequence[tuple[Side, list[CopyItem]]], target: Side) -> None:
    """Refuse two sources for one name, unless both are folders, which merge."""
    # On macOS and Windows, names that differ only in case are usually one file.
    ignores_case = isinstance(target, LocalSide) and sys.platform in ("darwin", "win32")
    by_target: dict[Steps, tuple[Side, CopyItem]] = {}
    for side, items in work:
        for item in items:
            key = tuple(map(str.casefold, item.target)) if ignores_case else item.target
            first_side, first = by_target.setdefault(key, (side, item))
            if first is not item and not (first.entry.is_dir and item.entry.is_dir):
                raise Error(
                    f"{first_side.show(first.source)} and {side.show(item.source)} would replace each other"
                    f" at {target.show(item.target)}; nothing was copied"
                )


class _MountProbe:
    """Finds out whether a path on this machine is part of storage, as it is where the volume is mounted.

    Inode numbers and times do not tell that on every network file system. A new file that both see does.
    """

    def __init__(self) -> None:
        self._found: dict[tuple[Path, str | None, Steps], Steps | None] = {}

    def require_apart(self, source: Location, target: Location, *, is_dir: bool) -> None:
        local, stored = (source, target) if isinstance(source.side, LocalSide) else (target, source)
        if not (isinstance(local.side, LocalSide) and isinstance(stored.side, RemoteSide)):
            return
        path = Path(os.path.realpath(local.side.root.joinpath(*local.steps)))
        folder = next(step for step in (path, *path.parents) if os.path.isdir(step))  # noqa: PTH112
        near = stored.steps if is_dir else stored.steps[:-1]
        if (key := (folder, stored.side.namespace, near)) not in self._found:
            self._found[key] = _locate(folder, stored.side, near)
        if (above := self._found[key]) is None:
            return
        steps = (*above, *path.relative_to(folder).parts)
        if all(step.casefold() == other.casefold() for step, other in zip(steps, stored.steps, strict=False)):
            raise Error(
                f"{local} is {stored.side.show(steps)} on a mounted volume,"
                f" so {source} would go onto or into itself; nothing was moved"
            )


def _locate(folder: Path, remote: RemoteSide, near: Steps) -> Steps | None:
    """Return the path of a local folder in storage, if that path is `near`, above it or below it."""
    import tempfile

    above = [near[:depth] for depth in range(len(near) + 1)]
    below = [(*near, *folder.parts[depth:]) for depth in range(1, len(folder.parts))]
    try:
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".", suffix=".paddle-probe") as marker:
            # The proxy may run as another user.
            Path(marker.name).chmod(0o644)
            paths = [(*steps, Path(marker.name).name) for steps in (*above, *below)]
            paths = [steps for steps in paths if not remote.fault(steps)]
            seen = remote.checksums([(steps, 0) for steps in paths])
    except OSError as error:
        raise Error(f"cannot write in {folder}: {error.strerror}; nothing was moved") from None
    return next((steps[:-1] for steps, found in zip(paths, seen, strict=True) if found), None)


def remove_copied(side: Side, items: Sequence[CopyItem]) -> list[str]:
    """Remove the sources that are still as they were listed. Return a sentence for each that is not."""
    if isinstance(side, LocalSide) and items and not items[0].source and side.root.is_symlink():
        # As in Unix, a link to a folder goes, and the folder stays.
        side.root.unlink()
        return []
    kept = side.remove_unchanged(sorted(items, key=lambda item: -len(item.source)))
    parents_of_kept = {item.source[:depth] for item in kept for depth in range(len(item.source))}
    return [
        f"{file_paths.show(side.show(item.source))} {'got new files' if item.entry.is_dir else 'changed'}"
        " during the move"
        for item in kept
        if item.source not in parents_of_kept
    ]
