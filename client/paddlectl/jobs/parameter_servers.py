"""Whether a job that asks for no number of parameter servers has a use for them."""

import enum
import re
from collections.abc import Iterable

from paddle_core.file_paths import Steps
from paddlectl.storage import copier
from paddlectl.storage.entries import Entry, Item
from paddlectl.storage.sides import Side

# Code that can act as a parameter server has to learn its role or its port, or ask a framework to.
_ROLE = re.compile(
    rb"pserver|parameter.?server|TRAINING_ROLE|PADDLE_CLOUD_ROLE|PADDLE_PORT|PADDLE_INIT|TF_CONFIG|TFConfig"
    rb"|(?:is|init|run)_server|paddle\.v2",
    re.IGNORECASE,
)
# Our own names, such as PADDLE_CLOUD_RANK and paddle_shards, say nothing of the framework.
_FRAMEWORK = re.compile(rb"paddle(?!_?cloud|_shards|ctl|ignore)|fleetrun|tensorflow", re.IGNORECASE)
_CODE = (".py", ".sh")
# Of a package with more code than this, nothing is concluded.
_MAX_FILES = 2000
_MAX_BYTES = 16 * 2**20


class Mention(enum.IntEnum):
    NOTHING = 0
    # Paddle or TensorFlow, whose code in the image may play the role.
    FRAMEWORK = 1
    # The role itself, or the code could not all be read.
    ROLE = 2


def in_text(text: bytes) -> Mention:
    return (
        Mention.ROLE
        if _ROLE.search(text)
        else Mention.FRAMEWORK
        if _FRAMEWORK.search(text)
        else Mention.NOTHING
    )


def in_code(side: Side, top: Steps, entries: Iterable[Entry]) -> Mention:
    """`entries` are what the folder `top` holds."""
    code = [
        Item((*top, *one.steps), (), one)
        for one in entries
        if one.kind == "file" and one.name.endswith(_CODE)
    ]
    if len(code) > _MAX_FILES or sum(item.entry.size for item in code) > _MAX_BYTES:
        return Mention.ROLE
    texts = (
        text
        for batch in copier.batches(code)
        for text in side.read_small([(item.source, item.entry.size) for item in batch])
    )
    return max(
        (in_text(text) if isinstance(text, bytes) else Mention.ROLE for text in texts),
        default=Mention.NOTHING,
    )
