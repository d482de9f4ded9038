"""Reports a failure with its cause and the user's own lines, and without the runner's frames."""

from __future__ import annotations

import os
import traceback
from pathlib import Path

# The controller does not retry a job if a pod's log ends with this record.
GIVING_UP_PREFIX = "[paddlecloud] giving up: model zoo: "
_MAX_CAUSE = 500
_MAX_FRAMES = 20


class ZooError(Exception):
    """A fault in the flags, the model definition or the data, which no retry would mend."""


class RetryableError(Exception):
    """A fault that needs no traceback, and that another attempt may get past."""


def summarize(error: BaseException) -> str:
    """Returns an exception's type and message as one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())


def format_failure(error: BaseException, model_zoo: Path, *, every_frame: bool = False) -> str:
    """Returns what to print for `error`. It ends with the cause."""
    is_ours = isinstance(error, (ZooError, RetryableError))
    source = error.__cause__ if is_ours else error
    if every_frame:
        frames = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    else:
        frames = _format_user_frames(source, model_zoo) if source else ""
    if not is_ours:
        return frames or f"For a traceback, use --log_level DEBUG.\n{summarize(error)}\n"
    cause = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(error))
    if len(cause) > _MAX_CAUSE:
        cause = f"{cause[: _MAX_CAUSE // 2]} ... {cause[5 - _MAX_CAUSE // 2 :]}"
    is_final = isinstance(error, ZooError) and "PADDLE_CLOUD_ATTEMPT" in os.environ
    return f"{frames}{GIVING_UP_PREFIX if is_final else 'Error: '}{cause}\n"


def _format_user_frames(error: BaseException, model_zoo: Path) -> str:
    """Returns a traceback of the frames in the model zoo, or nothing if there are none."""
    # A framework may have raised its own error from the user's.
    raised = [error, *filter(None, [error.__cause__])]
    stack = [frame for each in raised for frame in traceback.extract_tb(each.__traceback__)]
    frames = [frame for frame in stack if _is_users(frame.filename, model_zoo)][-_MAX_FRAMES:]
    # These two name the user's lines in their message: the second is from a function that TensorFlow traced.
    if not frames and not isinstance(error, SyntaxError) and "in user code:" not in str(error):
        return ""
    heading = ["Traceback (most recent call last):\n"] if frames else []
    ending = traceback.format_exception_only(type(error), error)
    return "".join(heading + traceback.format_list(frames) + ending)


def _is_users(filename: str, model_zoo: Path) -> bool:
    path = Path(filename)
    if model_zoo not in path.parents or Path(__file__).parent in path.parents:
        return False
    # A zoo that is the working folder may also hold a virtual environment.
    return "site-packages" not in path.relative_to(model_zoo).parts
