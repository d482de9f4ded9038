"""The folders in a home that were made for one job, as opposed to those that its user chose. No I/O.

Paths here are relative to the home. `home` is the home's path as pods see it.
"""

import posixpath
import re
import secrets

from paddle_core import job_folders, log_layout, names, snapshots
from paddle_core.training_job import TrainingJob

_SUFFIX = f"[{names.SUFFIX_LETTERS}]{{{names.SUFFIX_LENGTH}}}"


def list_all(job: TrainingJob, home: str) -> list[str]:
    """List the job's own working folder, checkpoint folders and kept logs. They need not exist."""
    default_checkpoints = job_folders.default_checkpoint_folder(home, job.name, job.uid)
    folders = [
        own_workspace(job, home),
        relative_to_home(default_checkpoints, home),
        resumed_checkpoints(job, home),
        log_layout.job_folder(job),
    ]
    return [folder for folder in folders if folder]


def relative_to_home(path: str, home: str) -> str:
    """The result is empty for the home itself, and for a path outside it."""
    path = posixpath.normpath(path)
    return path.removeprefix(f"{home}/") if path.startswith(f"{home}/") else ""


def written_workspace(job: TrainingJob) -> str:
    return str(job.manifest.get("spec", {}).get("trainer", {}).get("workspace") or "")


def own_workspace(job: TrainingJob, home: str) -> str:
    """Return the job's working folder if it has the name that a submit gives one, or else an empty text."""
    folder = relative_to_home(written_workspace(job), home)
    prefix = re.escape(job.manifest["metadata"].get("generateName") or f"{job.name}-")
    if snapshots.snapshot_of(job.manifest):
        # The console ends the name with six hexadecimal digits. With no snapshot, those may be a user's date.
        pattern = f"({re.escape(job.name)}-|{prefix})({_SUFFIX}|[0-9a-f]{{6}})"
    else:
        is_generated = re.fullmatch(prefix + _SUFFIX, job.name)
        pattern = re.escape(job.name) + (f"(-{_SUFFIX})?" if is_generated else f"-{_SUFFIX}")
    return folder if re.fullmatch(f"jobs/{pattern}", folder) else ""


def name_resumed_checkpoints(job_name: str) -> str:
    """Name the folder for a rerun's copy of a checkpoint. The default name needs a UID, which comes later."""
    return f"checkpoints/{job_name}-resumed-{secrets.token_hex(4)}"


def resumed_checkpoints(job: TrainingJob, home: str) -> str:
    """Return the job's checkpoint folder if `name_resumed_checkpoints` named it, or else an empty text."""
    folder = relative_to_home(job_folders.checkpoint_folder(job, home), home)
    return folder if re.fullmatch(f"checkpoints/{re.escape(job.name)}-resumed-[0-9a-f]{{8}}", folder) else ""
