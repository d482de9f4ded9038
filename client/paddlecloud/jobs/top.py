"""Reads what a job's workers use, from the files that they write in the home."""

from paddle_core import pod_samples, worker_use
from paddle_core.training_job import TrainingJob
from paddle_core.worker_use import WorkerUse
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, NotFound, Refused
from paddlecloud.jobs import lookup
from paddlecloud.storage.remote_side import RemoteSide


def describe_peaks(connection: Connection, job: TrainingJob) -> tuple[str, str]:
    """Describe the trainers' and the pservers' peaks. Both are empty for a home that may not be read."""
    try:
        uses = read_use(connection, job)
    except Error as error:
        return "" if isinstance(error, Refused) and error.code == 403 else f"unknown: {error}", ""
    return worker_use.describe_peaks(uses, "trainer"), worker_use.describe_peaks(uses, "pserver")


def read_use(connection: Connection, job: TrainingJob) -> list[WorkerUse]:
    """A worker whose command has not begun has no figures, and is left out."""
    if not job.status.attempt:
        return []
    home, folder = RemoteSide(connection, job.namespace), pod_samples.folder(job.name, job.uid).split("/")
    try:
        children = home.children(tuple(folder))
    except NotFound:
        return []
    files = {
        file.name: file for file in children if file.kind == "file" and file.size <= pod_samples.MAX_BYTES
    }
    if not (workers := pod_samples.select_workers(files)):
        return []
    contents = home.read_small([((*folder, worker), files[worker].size) for worker in workers])
    samples = {
        worker: (sample, files[worker].modified)
        for worker, content in zip(workers, contents, strict=True)
        if isinstance(content, bytes) and (sample := pod_samples.parse(content))
    }
    pods = lookup.list_pods(connection, job.namespace, job.name) if job.status.current else []
    return worker_use.combine(job, samples, pods)
