"""The line on a job's shards in `describe`."""

from paddle_core import shard_progress
from paddlectl.errors import Failure, Refused
from paddlectl.http_client import Object
from paddlectl.jobs.handles import Handle
from paddlectl.storage import home_files


def describe(handle: Handle, job: Object) -> str:
    """Empty for a job that has no shards, and for someone who may not read its home."""
    if not (file := shard_progress.file(job)):
        return ""
    content = b""
    try:
        for chunk in home_files.read(handle.connection, handle.namespace, file):
            content += chunk
            if len(content) > shard_progress.MAX_BYTES:
                break
    except Failure as failure:
        absent = isinstance(failure, Refused) and failure.code in (403, 404)
        return "" if absent else f"unknown: {failure.message}"
    return sentence(content, job["metadata"]["uid"])


def sentence(content: bytes, uid: str) -> str:
    try:
        return str(shard_progress.read(content, uid) or "")
    except shard_progress.LaterFormatError:
        return "unknown: progress.json needs a later paddlectl"
    except shard_progress.UnreadableError as error:
        return f"unknown: {error}"
