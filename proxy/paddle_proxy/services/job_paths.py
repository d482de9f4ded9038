"""Looks for a new job's working folder and requirements file, so that a slip shows before the job queues."""

import posixpath
from collections.abc import AsyncIterator, Sequence

from paddle_core import job_folders, names, snapshots
from paddle_core.manifests import Item
from paddle_core.problems import Problem, quote
from paddle_core.snapshots import Snapshot
from paddle_proxy.base.calls import Call
from paddle_proxy.services import files
from paddle_proxy.services import snapshots as snapshot_service
from paddle_proxy.services.context import Context


async def find_fault(context: Context, item: Item, call: Call, path: str, *, is_file: bool = False) -> str:
    # The caller may have no right to list a home that the job mounts, so only its pods can look there.
    if job_folders.is_in_other_mounted_home(path, item.value["spec"].get("mounts"), call.namespace):
        return ""
    return await files.workspace_fault(context, call.namespace, path, is_file=is_file)


async def find_missing_requirements(
    context: Context, planned: Sequence[tuple[Item, Call]]
) -> AsyncIterator[Problem]:
    """The jobs must be valid. One whose code has not been uploaded yet is passed over."""
    # The trials of a sweep share their snapshot.
    known: dict[tuple[str, str], Snapshot | None] = {}
    for item, call in planned:
        if not (file := item.value["spec"].get("requirements")):
            continue
        home = names.home_path(context.settings.datacenter, call.namespace)
        folder = item.value["spec"]["trainer"].get("workspace") or home
        is_in_folder = not posixpath.normpath(file).startswith(("/", "../"))
        if is_in_folder and (snapshot_id := snapshots.snapshot_of(item.value)):
            if (key := (call.namespace, snapshot_id)) not in known:
                known[key] = await snapshot_service.find_snapshot(context, *key)
            snapshot = known[key]
            is_missing = snapshot and not _may_hold(snapshot, file)
            fault = f"the job's code has no file {quote(file)}" if is_missing else ""
        elif is_in_folder and await find_fault(context, item, call, folder):
            continue
        else:
            fault = await find_fault(context, item, call, posixpath.join(folder, file), is_file=True)
        if fault:
            yield item.locate(Problem(("spec", "requirements"), fault))


def _may_hold(snapshot: Snapshot, file: str) -> bool:
    """A path that goes through a link is not followed, and counts as there."""
    steps = tuple(posixpath.normpath(file).split("/"))
    return any(
        entry.steps == (steps[: len(entry.steps)] if entry.link else steps)
        for entry in snapshot.entries
        if not entry.is_folder
    )
