"""Copies a job's snapshot to its working folder, once the job is admitted and before it gets any pod."""

import asyncio
import errno
from collections.abc import Callable
from dataclasses import dataclass

from paddle_controller.base import disk_calls
from paddle_controller.base.settings import Settings
from paddle_controller.jobs.observed import FolderHold
from paddle_controller.scheduler.model import JobKey
from paddle_core import names, snapshots
from paddle_core.job_status import Reason
from paddle_core.snapshot_store import SnapshotMissingError, SnapshotStore
from paddle_core.training_job import TrainingJob

_COPY_TIMEOUT_SECONDS = 3600
# Copies share the disk, and the threads that logs and homes need too.
_PARALLEL_COPIES = 8
# The job's owner has to mend these, so another try would fail too.
_BAD_PATH_ERRORS = (errno.ENOTDIR, errno.ELOOP, errno.EACCES, errno.EPERM, errno.ENAMETOOLONG)


@dataclass(frozen=True)
class _Copy:
    # The job's UID and the attempt's number. The workspace may change between two attempts.
    attempt: tuple[str, int]
    task: asyncio.Task[FolderHold | None]


class WorkingFolders:
    def __init__(self, settings: Settings, notify: Callable[[JobKey], None]) -> None:
        """`notify` is called with a job's key when its copy has ended."""
        self._settings = settings
        self._notify = notify
        self._copies: dict[JobKey, _Copy] = {}
        self._slots = asyncio.Semaphore(_PARALLEL_COPIES)

    def hold(self, job: TrainingJob) -> FolderHold | None:
        """Say why the job may get no pods yet. A job whose code has ever begun is left as it is."""
        if not _needs_folder(job):
            return None
        copy = self._copies.get((job.namespace, job.name))
        if job.status.current and copy and copy.attempt == (job.uid, job.status.attempt) and copy.task.done():
            return copy.task.result()
        return FolderHold()

    def update(self, key: JobKey, job: TrainingJob | None) -> None:
        """Start the copy for a job that has been admitted, or forget one that no longer matters."""
        copy = self._copies.get(key)
        if copy and not copy.task.done():
            return
        if not (job and _needs_folder(job) and job.status.current and not job.status.current.ending):
            self._copies.pop(key, None)
        elif not copy or copy.attempt != (job.uid, job.status.attempt):
            task = asyncio.create_task(self._copy(job))
            task.add_done_callback(lambda _: self._notify(key))
            self._copies[key] = _Copy((job.uid, job.status.attempt), task)

    def close(self) -> None:
        for copy in self._copies.values():
            copy.task.cancel()

    async def _copy(self, job: TrainingJob) -> FolderHold | None:
        store = SnapshotStore(self._settings.storage_dir, job.namespace)
        home = names.home_path(self._settings.datacenter, job.namespace)
        # A copy that has timed out may still be running, so each attempt has a draft of its own.
        snapshot_id, key = snapshots.snapshot_of(job.manifest), f"{job.uid}/{job.status.attempt}"
        try:
            steps = snapshots.working_folder(job.manifest, home)
            async with self._slots:
                await disk_calls.run(
                    lambda: store.make_working_folder(snapshot_id, steps, key), _COPY_TIMEOUT_SECONDS
                )
        except SnapshotMissingError as error:
            return FolderHold(Reason.SNAPSHOT_MISSING, f"{error}; submit the package again")
        except ValueError as error:
            return FolderHold(Reason.NO_WORKING_FOLDER, str(error))
        except OSError as error:
            is_temporary = error.errno not in _BAD_PATH_ERRORS
            return FolderHold(Reason.NO_WORKING_FOLDER, error.strerror or "the storage failed", is_temporary)
        return None


def _needs_folder(job: TrainingJob) -> bool:
    return not job.status.start_time and bool(snapshots.snapshot_of(job.manifest))
