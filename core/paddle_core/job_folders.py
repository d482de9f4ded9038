"""The folders in storage that a job works in. No I/O."""

import posixpath
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

from paddle_core import job_summary, names
from paddle_core.problems import quote

_SHOWN_JOBS = 5


def checkpoint_folder(job: dict[str, Any], home: str) -> str:
    """As the job's pods see it. Empty if its name is kept in a secret."""
    metadata = job["metadata"]
    moved = [one for one in job["spec"].get("env", ()) if one["name"] == "PADDLE_CLOUD_CHECKPOINT_DIR"]
    if moved:
        return posixpath.normpath(str(moved[-1]["value"])) if moved[-1].get("value") else ""
    return f"{home}/checkpoints/{metadata['name']}-{metadata['uid'][:8]}"


def unmounted(workspace: str, namespace: str, datacenter: str) -> str:
    """Why a job's pods would not have this part of storage; empty if they would, or if it is in the image.

    An empty `namespace` or `datacenter` is one that is not known.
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


def in_use(path: str, jobs: Iterable[dict[str, Any]], datacenter: str) -> str:
    """Says which unfinished jobs would lose their working or checkpoint folder with `path`. Empty for none.

    `path` is spelled as a pod sees it.
    """
    users = []
    for job in jobs:
        status = job_summary.status(job)
        if status["phase"] in names.FINISHED or "spec" not in job:
            continue
        home = names.home_path(datacenter, job["metadata"]["namespace"])
        folders = [job["spec"].get("trainer", {}).get("workspace") or ""]
        folders += [checkpoint_folder(job, home)] if status["attempt"] else []
        if any(PurePosixPath(posixpath.normpath(one)).is_relative_to(path) for one in folders):
            users.append(f"{job['metadata']['name']} ({status['phase']})")
    if not users:
        return ""
    more = f" and {len(users) - _SHOWN_JOBS} more" if len(users) > _SHOWN_JOBS else ""
    return f"the unfinished job{'s' * (len(users) > 1)} {', '.join(users[:_SHOWN_JOBS])}{more}"
