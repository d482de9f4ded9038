"""Where a job's kept logs are in its owner's home: logs/NAME-UID8/attempt-N/ROLE-RANK.log. No I/O."""

import re
from collections.abc import Iterable

from paddle_core.training_job import TrainingJob

ROOT = "logs"
SUFFIX = ".log"
# The folder, in a job's own, of what it logs with paddle_job.
METRICS = "metrics"
# The start of the UID tells a job from an earlier one of the same name.
_UID_LENGTH = 8


def folder(name: str, uid: str) -> str:
    return f"{ROOT}/{name}-{uid[:_UID_LENGTH]}"


def job_folder(job: TrainingJob) -> str:
    return folder(job.name, job.uid)


def metrics_folder(name: str, uid: str) -> str:
    return f"{folder(name, uid)}/{METRICS}"


def belongs_to(path: str, uid: str) -> bool:
    """Whether the job folder at `path` is that of the job with this UID."""
    return path.endswith(uid[:_UID_LENGTH])


def folders_named(name: str, entries: Iterable[str]) -> list[str]:
    """The folders of all jobs that have had this name, given the entries of ROOT."""
    pattern = re.compile(rf"{re.escape(name)}-[0-9a-f]{{{_UID_LENGTH}}}")
    return [f"{ROOT}/{entry}" for entry in entries if pattern.fullmatch(entry)]


def attempt_folder(job_path: str, attempt: int) -> str:
    return f"{job_path}/attempt-{attempt}"


def attempts(entries: Iterable[str]) -> list[int]:
    """The attempts that have logs, in order, given the entries of a job's folder."""
    found = (re.fullmatch(r"attempt-([0-9]{1,9})", entry) for entry in entries)
    return sorted(int(match[1]) for match in found if match)


def file_name(worker: object, replaced: int = 0) -> str:
    """Name a worker's log. The latest pod gets the plain name, and earlier ones are numbered from 1."""
    return f"{worker}.{replaced}{SUFFIX}" if replaced else f"{worker}{SUFFIX}"


def in_order(workers: Iterable[str]) -> list[str]:
    """Trainers come before parameter servers, and each role is sorted by rank."""
    return sorted(workers, key=lambda worker: (worker.startswith("pserver"), len(worker), worker))
