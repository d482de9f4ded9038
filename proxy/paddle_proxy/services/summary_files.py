"""Reads the summaries that the controller keeps on the shared volume."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from paddle_proxy.base.refusals import Refusal

T = TypeVar("T")


def read(path: Path, decode: Callable[[bytes], T], subject: str) -> T:
    """Read the summary of `subject`, such as "the nodes". This blocks."""
    try:
        return decode(path.read_bytes())
    except FileNotFoundError:
        raise Refusal(
            503, f"there is no summary of {subject} yet; does paddle-controller run, with the same storage?"
        ) from None
    except OSError as error:
        raise Refusal(503, f"the summary of {subject} cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise Refusal(503, f"the summary of {subject} cannot be read: {error}") from None
