"""How far a job is through its shards. The job itself writes the file, so only numbers are taken."""

import json
import posixpath
import re

from paddlectl.connecting import Object
from paddlectl.errors import Failure, Refused
from paddlectl.jobs.handles import Handle
from paddlectl.storage import api

_FORMAT = 1
_MAX_BYTES = 4096
_MAX_NUMBER = 10**15
_UNREADABLE = "unknown: progress.json is not as paddle_shards writes it"


def describe(handle: Handle, job: Object) -> str:
    """Empty for a job that has no shards, and for someone who may not read its home."""
    if not (folder := _folder(job)):
        return ""
    content = b""
    try:
        for chunk in api.read(handle.connection, handle.namespace, f"{folder}/shards/progress.json"):
            content += chunk
            if len(content) > _MAX_BYTES:
                return _UNREADABLE
    except Failure as failure:
        absent = isinstance(failure, Refused) and failure.code in (403, 404)
        return "" if absent else f"unknown: {failure.message}"
    return sentence(content, job["metadata"]["uid"])


def _folder(job: Object) -> str:
    """The job's checkpoint folder, relative to the home; empty if the job has moved it elsewhere."""
    metadata = job["metadata"]
    moved = [one for one in job["spec"].get("env", ()) if one["name"] == "PADDLE_CLOUD_CHECKPOINT_DIR"]
    if not moved:
        return f"checkpoints/{metadata['name']}-{metadata['uid'][:8]}"
    path = posixpath.normpath(moved[-1].get("value", ""))
    inside = re.fullmatch(rf"/pfs/[^/]+/home/{re.escape(metadata['namespace'])}/(.+)", path)
    return inside[1] if inside else ""


def sentence(content: bytes, uid: str) -> str:
    try:
        found = json.loads(content)
        if type(found["format"]) is int and found["format"] > _FORMAT:
            return "unknown: progress.json needs a later paddlectl"
        if found["job"] != uid:
            return ""
        numbers = [found[key] for key in ("passes", "shards", "done", "held", "failing")]
    except (ValueError, LookupError, TypeError, RecursionError):
        return _UNREADABLE
    passes, shards, done, held, failing = numbers
    if not all(type(one) is int and 0 <= one < _MAX_NUMBER for one in numbers) or not passes * shards:
        return _UNREADABLE
    if done >= passes * shards:
        return f"all {passes:,} passes done, of {shards:,} each" if passes > 1 else f"all {shards:,} done"
    text = (
        f"pass {done // shards + 1:,} of {passes:,}: {done % shards:,} of {shards:,} done, {held:,} in hand"
    )
    return text + (f", {failing:,} to retry after a failure" if failing else "")
