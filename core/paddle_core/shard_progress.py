"""Reads how far a job is through its shards. The job writes the file, so only numbers are taken from it."""

import json
import re
from dataclasses import dataclass

from paddle_core import job_folders, names
from paddle_core.training_job import TrainingJob

MAX_BYTES = 4096
_FORMAT = 1
_MAX_NUMBER = 10**15
_UNREADABLE = "progress.json is not as paddle_shards writes it"


class UnreadableError(Exception):
    """The file cannot be used. The message quotes nothing from it."""


class LaterFormatError(UnreadableError):
    """A later release wrote the file."""


@dataclass(frozen=True)
class Progress:
    """Counts of shards. `done` covers all passes, and `held` are those that trainers are working on."""

    passes: int
    shards: int
    done: int
    held: int
    failing: int

    def __str__(self) -> str:
        passes, shards, done = self.passes, self.shards, self.done
        if done >= passes * shards:
            return f"all {passes:,} passes done, of {shards:,} each" if passes > 1 else f"all {shards:,} done"
        text = f"pass {done // shards + 1:,} of {passes:,}: {done % shards:,} of {shards:,} done"
        text += f", {self.held:,} in hand"
        return text + (f", {self.failing:,} to retry after a failure" if self.failing else "")


def progress_file(job: TrainingJob) -> str:
    """The path of progress.json relative to the home; empty if the job keeps its checkpoints elsewhere."""
    path = job_folders.checkpoint_folder(job, names.home_path("any", job.namespace))
    in_home = re.fullmatch(rf"/pfs/[^/]+/home/{re.escape(job.namespace)}/(.+)", path)
    return f"{in_home[1]}/shards/progress.json" if in_home else ""


def read(content: bytes, uid: str) -> Progress | None:
    """Parse progress.json. Return None if it was written by another job than the number with this UID."""
    if len(content) > MAX_BYTES:
        raise UnreadableError(_UNREADABLE)
    try:
        fields = json.loads(content)
        if type(fields["format"]) is int and fields["format"] > _FORMAT:
            raise LaterFormatError("progress.json was written by a later release")
        if fields["job"] != uid:
            return None
        numbers = [fields[key] for key in ("passes", "shards", "done", "held", "failing")]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise UnreadableError(_UNREADABLE) from None
    if not all(type(number) is int and 0 <= number < _MAX_NUMBER for number in numbers) or 0 in numbers[:2]:
        raise UnreadableError(_UNREADABLE)
    return Progress(*numbers)
