"""Jobs as the API server would return them, for tests that need no cluster."""

import hashlib
import posixpath

from paddle_core import job_status, snapshots
from paddle_core.training_job import TrainingJob
from tests.support.jobs import job

HOME = "/pfs/dc/home/alice"
SNAPSHOT = {snapshots.ANNOTATION: "0" * 64}


def stored_job(name, folder="", *, phase="Succeeded", ended=1, metadata=None, **spec):
    """`folder` is the workspace, which may be relative to the home."""
    identity = {"namespace": "alice", "uid": hashlib.sha256(name.encode()).hexdigest()}
    manifest = job(name, metadata=identity | (metadata or {}), **spec)
    if folder:
        manifest["spec"]["trainer"]["workspace"] = posixpath.join(HOME, folder)
    status = {"phase": phase, "completionTime": job_status.format_time(ended)}
    return TrainingJob.read(manifest | {"status": status})


def trial(name, value, phase="Succeeded", **fields):
    """A trial of the sweep `lr`, whose parameter `x` has this value."""
    return stored_job(name, phase=phase, sweep={"name": "lr", "parameters": {"x": value}}, **fields)
