"""Downloads what a job wrote: the files of its working folder that are not its code, and its checkpoints."""

import itertools
import os
import posixpath
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from paddle_core import file_paths, formatting, job_folders, names, snapshots, zoo_commands
from paddle_core.file_paths import Steps
from paddle_core.snapshots import Snapshot
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection, route
from paddlecloud.errors import Error, NotFound
from paddlecloud.jobs import lookup
from paddlecloud.storage import copier
from paddlecloud.storage.copier import CopyReport
from paddlecloud.storage.local_side import LocalSide
from paddlecloud.storage.remote_side import RemoteSide
from paddlecloud.storage.sides import CopyItem, Entry

_CHECKPOINTS = "checkpoints"
_NAMES_SHOWN = 5
# The model zoo keeps its indexes of the data in this part of the checkpoint folder.
_ZOO_STATE = ".paddle_zoo"


class _Folder(NamedTuple):
    steps: Steps
    entry: Entry


def download(
    connection: Connection, job: TrainingJob, target: Path, *, checkpoints: bool, force: bool
) -> CopyReport:
    """Copy the job's output into `target`. Only with `force` is a file there replaced by another."""
    if not job.status.attempt:
        raise Error(f"{job.name} has not started, so it has written nothing")
    home, local, report = RemoteSide(connection, job.namespace), LocalSide(target), CopyReport()
    items = _plan_working_folder(home, job, local, report)
    if checkpoints and _saves_checkpoints(job) and (folder := _find_checkpoints(home, job)):
        taken = {item.target[0].casefold() for item in items}
        choices = itertools.chain([_CHECKPOINTS], (f"{_CHECKPOINTS}-{n}" for n in itertools.count(2)))
        name = next(name for name in choices if name not in taken)
        planned = copier.plan(home, *folder, local, (name,), report, lambda path, _: _is_zoo_state(path))
        if len(planned) > 1:
            items += planned
    if not force:
        _refuse_to_replace(home, local, items)
    copier.run(home, local, items, report, connection.reporter, f"Downloading {job.name}")
    for sentence in report.left_out:
        connection.reporter.warn(sentence)
    if report.failed:
        raise Error("\n  ".join(["Not everything was downloaded:", *report.failed]))
    if not job.status.is_finished:
        connection.reporter.warn(f"{job.name} has not ended, so it may write more")
    return report


def _saves_checkpoints(job: TrainingJob) -> bool:
    """`evaluate` and `predict` keep only their progress there, with a second copy of the predictions."""
    command = zoo_commands.command_of(job)
    return command is None or command.mode == zoo_commands.TRAIN


def _is_zoo_state(path: str) -> bool:
    return _ZOO_STATE in path.split("/")


def _find_folder(home: RemoteSide, path: str) -> _Folder | None:
    """Find a folder that is spelled as a pod sees it, if it lies below the top of the home."""
    top = home.mount_path(("",))
    found = home.resolve(tuple(path.removeprefix(top).split("/"))) if path.startswith(top) else None
    return _Folder(*found) if found and found[0] and found[1].is_dir else None


def _workspace(home: RemoteSide, job: TrainingJob) -> str:
    return posixpath.normpath(lookup.workspace(job) or home.mount_path(()))


def _plan_working_folder(
    home: RemoteSide, job: TrainingJob, local: LocalSide, report: CopyReport
) -> list[CopyItem]:
    workspace, reporter = _workspace(home, job), home.connection.reporter
    if not (folder := _find_folder(home, workspace)):
        if workspace.startswith(home.mount_path(("",))):
            reporter.warn(f"the working folder of {job.name}, {workspace}, does not exist")
        else:
            reporter.warn(
                f"{job.name} has no working folder of its own; `paddlectl cp` fetches what it wrote"
            )
        return []
    # Python writes __pycache__ beside the code that it runs.
    items = copier.plan(home, *folder, local, (), report, lambda path, _: "__pycache__" in path.split("/"))[
        1:
    ]
    if snapshot := _read_snapshot(home.connection, job):
        return _drop_code(home, items, snapshot)
    reporter.warn(
        f"{job.name} has no snapshot, so every file that has changed since it began counts as its output"
    )
    began = job.status.start_time or job.created
    return [item for item in items if item.entry.kind == "file" and item.entry.modified >= began]


def _read_snapshot(connection: Connection, job: TrainingJob) -> Snapshot | None:
    if not (snapshot_id := snapshots.snapshot_of(job.manifest)):
        return None
    try:
        with connection.open("GET", route("namespaces", job.namespace, "snapshots", snapshot_id)) as reply:
            return Snapshot.read(reply.read())
    except NotFound:
        return None
    except ValueError as error:
        raise Error(f"cannot read the snapshot of {job.name}: {error}") from None


def _drop_code(home: RemoteSide, items: Sequence[CopyItem], snapshot: Snapshot) -> list[CopyItem]:
    """Leave out what is still as the snapshot has it."""
    code = {entry.steps: entry for entry in snapshot.entries}
    unchanged, same_size = set(), []
    for item in items:
        if (entry := code.get(item.target)) is None:
            continue
        if item.entry.kind == "file":
            same_size += [item] if entry.sha256 and entry.size == item.entry.size else []
        elif (item.entry.is_dir and entry.is_folder) or (entry.link and entry.link == item.entry.link):
            unchanged.add(item)
    for item, sha256 in _read_checksums(home, same_size).items():
        if sha256 == code[item.target].sha256:
            unchanged.add(item)
    return [item for item in items if item not in unchanged]


def _read_checksums(home: RemoteSide, files: Sequence[CopyItem]) -> dict[CopyItem, str]:
    """A file that is changing, or cannot be read, has none."""
    found: dict[CopyItem, str] = {}
    for batch in copier.batches(files, with_contents=False):
        checksums = home.checksums([(item.source, item.entry.size) for item in batch])
        found |= {item: checksum.sha256 for item, checksum in zip(batch, checksums, strict=True) if checksum}
    return found


def _find_checkpoints(home: RemoteSide, job: TrainingJob) -> _Folder | None:
    """Find the checkpoint folder, unless it is part of the working folder or the job saved nothing."""
    home_path = names.home_path(home.connection.me["datacenter"], job.namespace)
    workspace, written = _workspace(home, job), job_folders.checkpoint_folder(job, home_path)
    path = PurePosixPath(posixpath.normpath(posixpath.join(workspace, written)))
    if written and workspace != home_path and path.is_relative_to(workspace):
        return None
    if not written or not path.is_relative_to(home_path) or PurePosixPath(workspace).is_relative_to(path):
        home.connection.reporter.warn(
            f"the checkpoints of {job.name} are left out, because {job_folders.CHECKPOINT_VARIABLE}"
            " does not plainly name a folder for them in the home"
        )
        return None
    return _find_folder(home, str(path))


def _refuse_to_replace(home: RemoteSide, local: LocalSide, items: Sequence[CopyItem]) -> None:
    present = [item for item in items if not item.entry.is_dir and os.path.lexists(local.show(item.target))]
    stored = _read_checksums(home, [item for item in present if item.entry.kind == "file"])

    def is_same(item: CopyItem) -> bool:
        if (path := Path(local.show(item.target))).is_symlink():
            return path.readlink() == Path(item.entry.link)
        (checksum,) = local.checksums([(item.target, item.entry.size)])
        return bool(checksum and checksum.sha256 == stored.get(item))

    if different := [file_paths.show("/".join(item.target)) for item in present if not is_same(item)]:
        count = formatting.format_count(len(different), "file")
        raise Error(
            f"nothing was downloaded, because it would replace {count}"
            f" in {local.root} with other contents: {', '.join(different[:_NAMES_SHOWN])}"
            f"{', ...' * (len(different) > _NAMES_SHOWN)}; name another folder, or give --force"
        )
