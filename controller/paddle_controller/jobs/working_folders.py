"""Copies a job's snapshot to its working folder, once the job is admitted and before it gets any pod."""

import asyncio
import contextlib
import errno
from collections.abc import Callable
from dataclasses import dataclass

from paddle_controller.base import disk_calls
from paddle_controller.base.settings import Settings
from paddle_controller.jobs.observed import FolderHold
from paddle_controller.scheduler.model import JobKey
from paddle_core import names, snapshots
from paddle_core.file_paths import Steps
from paddle_core.job_status import Reason
from paddle_core.snapshot_store import SnapshotMissingError, SnapshotStore
from paddle_core.training_job import TrainingJob

_COPY_TIMEOUT_SECONDS = 3600
# A worker waits no longer than this to see whether a folder exists. After that, the copy finds out.
_LOOK_SECONDS = 0.1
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
        # The UID, generation and attempt for which each job's folder was found, so that it needs no copy.
        self._found: dict[JobKey, tuple[str, int, int]] = {}
        self._slots = asyncio.Semaphore(_PARALLEL_COPIES)

    async def look_before_admission(self, job: TrainingJob) -> None:
        """Note whether the submit has made the folder, so that the step that admits the job can make pods."""
        key = job.namespace, job.name
        self._found.pop(key, None)
        if not _needs_folder(job):
            return
        store = SnapshotStore(self._settings.storage_dir, job.namespace)
        # The copy meets the same fault, and reports it.
        with contextlib.suppress(ValueError, OSError):
            steps = self._folder_steps(job)
            if await disk_calls.run(lambda: store.has_working_folder(steps), _LOOK_SECONDS):
                self._found[key] = job.uid, job.generation, job.status.attempt + 1

    def hold(self, job: TrainingJob) -> FolderHold | None:
        """Say why the job may get no pods yet. A job whose code has ever begun is left as it is."""
        if not _needs_folder(job) or self._was_found(job):
            return None
        copy = self._copies.get((job.namespace, job.name))
        if job.status.current and copy and copy.attempt == (job.uid, job.status.attempt) and copy.task.done():
            return copy.task.result()
        return FolderHold()

    def update(self, key: JobKey, job: TrainingJob | None) -> None:
        """Start the copy for a job that has been admitted, or forget one that no longer matters."""
        copy = self._copies.get(key)
        if not (job and _is_starting(job)):
            self._found.pop(key, None)
        if copy and not copy.task.done():
            return
        if not (job and _is_starting(job)) or self._was_found(job):
            self._copies.pop(key, None)
        elif not copy or copy.attempt != (job.uid, job.status.attempt):
            task = asyncio.create_task(self._copy(job))
            task.add_done_callback(lambda _: self._notify(key))
            self._copies[key] = _Copy((job.uid, job.status.attempt), task)

    def close(self) -> None:
        for copy in self._copies.values():
            copy.task.cancel()

    def _was_found(self, job: TrainingJob) -> bool:
        """Whether the folder was found for the job's attempt, or for its next one if it has none."""
        attempt = job.status.attempt + (0 if job.status.current else 1)
        return self._found.get((job.namespace, job.name)) == (job.uid, job.generation, attempt)

    def _folder_steps(self, job: TrainingJob) -> Steps:
        home = names.home_path(self._settings.datacenter, job.namespace)
        return snapshots.working_folder(job.manifest, home)

    async def _copy(self, job: TrainingJob) -> FolderHold | None:
        store = SnapshotStore(self._settings.storage_dir, job.namespace)
        # A copy that has timed out may still be running, so each attempt has a draft of its own.
        snapshot_id, key = snapshots.snapshot_of(job.manifest), f"{job.uid}/{job.status.attempt}"
        try:
            steps = self._folder_steps(job)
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


def _is_starting(job: TrainingJob) -> bool:
    """Whether the job needs a folder, and has an attempt that is not ending."""
    return _needs_folder(job) and bool(job.status.current and not job.status.current.ending)


def _needs_folder(job: TrainingJob) -> bool:
    return not job.status.start_time and bool(snapshots.snapshot_of(job.manifest))
