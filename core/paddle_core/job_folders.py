"""The folders in storage that a job works in. No I/O.

These functions read the manifest rather than the spec, so that they also work for an invalid job.
"""

import posixpath
from collections.abc import Iterable
from pathlib import PurePosixPath

from paddle_core import names
from paddle_core.problems import quote
from paddle_core.training_job import TrainingJob

CHECKPOINT_VARIABLE = "PADDLE_CLOUD_CHECKPOINT_DIR"
_SHOWN_JOBS = 5


def default_checkpoint_folder(home: str, name: str, uid: str) -> str:
    return f"{home}/checkpoints/{name}-{uid[:8]}"


def checkpoint_folder(job: TrainingJob, home: str) -> str:
    """The job's checkpoint folder as its pods see it. It is empty if the job takes the path from a secret."""
    for variable in reversed(job.manifest.get("spec", {}).get("env", ())):
        if variable["name"] == CHECKPOINT_VARIABLE:
            return posixpath.normpath(str(variable["value"])) if variable.get("value") else ""
    return default_checkpoint_folder(home, job.name, job.uid)


def package_cache(home: str) -> str:
    """The folder in which the requirements of a namespace's jobs are installed."""
    return f"{home}/.cache/paddlecloud/packages"


def is_in_other_mounted_home(path: str, mounts: object, namespace: str) -> bool:
    """`mounts` is a job's field of that name, which may not have been validated."""
    match PurePosixPath(posixpath.normpath(path)).parts[1:]:
        case ("pfs", _, "home", owner, *_):
            return owner != namespace and isinstance(mounts, list) and owner in mounts
    return False


def unmounted(workspace: str, namespace: str, datacenter: str) -> str:
    """Say why a job's pods would not have `workspace` mounted.

    The result is empty if they would, or if the path is not under /pfs and so is part of the image.
    Pass an empty `namespace` or `datacenter` if it is not known.
    """
    match PurePosixPath(posixpath.normpath(workspace)).parts[1:]:
        case ("pfs", other, *_) if datacenter and other != datacenter:
            return f"is in the datacenter {quote(other)}, and this one is {quote(datacenter)}"
        case ("pfs", _, "home", owner, *_) if namespace and owner != namespace:
            return f"is in the home of {quote(owner)}, and a job in {quote(namespace)} has only its own"
        case ("pfs", _, "home", _, *_) | ("pfs", _, "public", *_):
            return ""
        case ("pfs", *_):
            return "is neither in a home nor in the public folder"
    return ""


def describe_jobs_using(path: str, jobs: Iterable[TrainingJob], datacenter: str) -> str:
    """Name the unfinished jobs whose workspace or checkpoint folder is in `path`; empty if there are none.

    `path` is spelled as a pod sees it.
    """
    users = []
    for job in jobs:
        if job.status.is_finished or "spec" not in job.manifest:
            continue
        folders = [job.manifest["spec"].get("trainer", {}).get("workspace") or ""]
        if job.status.attempt:
            folders.append(checkpoint_folder(job, names.home_path(datacenter, job.namespace)))
        if job.status.current and job.manifest["spec"].get("requirements"):
            folders.append(package_cache(names.home_path(datacenter, job.namespace)))
        if any(PurePosixPath(posixpath.normpath(folder)).is_relative_to(path) for folder in folders):
            users.append(f"{job.name} ({job.status.phase})")
    if not users:
        return ""
    more = f" and {len(users) - _SHOWN_JOBS} more" if len(users) > _SHOWN_JOBS else ""
    return f"the unfinished job{'s' * (len(users) > 1)} {', '.join(users[:_SHOWN_JOBS])}{more}"
