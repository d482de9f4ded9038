"""Reads how far a job is through its shards, from the file that the job writes in its home."""

from paddle_core import file_paths, shard_progress
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, Refused
from paddlecloud.storage.remote_side import RemoteSide


def describe_progress(connection: Connection, job: TrainingJob) -> str:
    """Describe the progress. The text is empty for a job with no shards, or a home that may not be read."""
    if not (file := shard_progress.progress_file(job)):
        return ""
    content = b""
    try:
        for chunk in RemoteSide(connection, job.namespace).read(file_paths.split(file)):
            content += chunk
            if len(content) > shard_progress.MAX_BYTES:
                break
    except (Error, ValueError) as error:
        is_absent = isinstance(error, Refused) and error.code in (403, 404)
        return "" if is_absent else f"unknown: {error}"
    return describe_file(content, job.uid)


def describe_file(content: bytes, uid: str) -> str:
    try:
        return str(shard_progress.read(content, uid) or "")
    except shard_progress.LaterFormatError:
        return "unknown: progress.json needs a later paddlectl"
    except shard_progress.UnreadableError as error:
        return f"unknown: {error}"
