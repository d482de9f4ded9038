"""Guesses from a job's code whether it has a use for parameter servers."""

import enum
import re
from collections.abc import Iterable

from paddle_core.file_paths import Steps
from paddlecloud.storage import copier
from paddlecloud.storage.sides import CopyItem, Entry, Side

# Code that can act as a parameter server has to learn its role or its port, or ask a framework to.
_ROLE = re.compile(
    rb"pserver|parameter.?server|TRAINING_ROLE|PADDLE_CLOUD_ROLE|PADDLE_PORT|PADDLE_INIT|TF_CONFIG|TFConfig"
    rb"|(?:is|init|run)_server|paddle\.v2",
    re.IGNORECASE,
)
# Our own names, such as PADDLE_CLOUD_RANK and paddle_shards, say nothing of the framework.
_FRAMEWORK = re.compile(rb"paddle(?!_?cloud|_shards|_job\b|ctl|ignore)|fleetrun|tensorflow", re.IGNORECASE)
_CODE = (".py", ".sh")
# A package with more code than this is not searched.
_MAX_FILES = 2000
_MAX_BYTES = 16 * 2**20


class Mention(enum.IntEnum):
    NOTHING = 0
    # The code mentions Paddle or TensorFlow, whose own code in the image may play the role.
    FRAMEWORK = 1
    # The code mentions the role itself, or could not all be read.
    ROLE = 2


def search_text(text: bytes) -> Mention:
    if _ROLE.search(text):
        return Mention.ROLE
    return Mention.FRAMEWORK if _FRAMEWORK.search(text) else Mention.NOTHING


def search_code(side: Side, top: Steps, entries: Iterable[Entry]) -> Mention:
    """Search the code among `entries`, which are what the folder `top` holds."""
    code = [
        CopyItem((*top, *entry.steps), (), entry)
        for entry in entries
        if entry.kind == "file" and entry.name.endswith(_CODE)
    ]
    if len(code) > _MAX_FILES or sum(item.entry.size for item in code) > _MAX_BYTES:
        return Mention.ROLE
    texts = (
        text
        for batch in copier.batches(code)
        for text in side.read_small([(item.source, item.entry.size) for item in batch])
    )
    return max(
        (search_text(text) if isinstance(text, bytes) else Mention.ROLE for text in texts),
        default=Mention.NOTHING,
    )
