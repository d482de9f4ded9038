"""Makes a job's output safe for a terminal. Of all the terminal's controls, only colour gets through."""

import math
import re
import time
from collections.abc import Iterable, Iterator

LINE_BYTES = 2**20
BAR_SECONDS = 3

_SEQUENCE = re.compile(
    r"(?P<colour>\x1b\[[0-9;:]{0,64}m)"
    r"|\x1b\[[0-?]*[ -/]*[@-~]"
    r"|\x1b[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)"
    r"|\x08"
    # These are the other controls, and the marks that reorder or break a line.
    r"|(?P<other>[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069])"
)
# A carriage return at the very end does not count, since it may be half of a CRLF.
_REDRAWN = re.compile(rb"\r.")
_RESET = "\x1b[0m"


class PartialLine(bytes):
    """What a progress bar has drawn so far. Its line comes again once it has ended."""


def split_lines(chunks: Iterable[bytes], *, progress_bars: bool = False) -> Iterator[bytes]:
    """Split a stream into lines. One longer than LINE_BYTES comes in pieces, so no log can fill the memory.

    With `progress_bars`, a line that redraws itself also comes as a `PartialLine` every few seconds.
    """
    pending, last_shown = b"", -math.inf
    for chunk in chunks:
        *whole, pending = (pending + chunk).split(b"\n")
        yield from whole
        if len(pending) > LINE_BYTES:
            yield pending
            pending = b""
        elif progress_bars and _REDRAWN.search(pending) and time.monotonic() - last_shown > BAR_SECONDS:
            last_shown = time.monotonic()
            yield PartialLine(pending)
    if pending:
        yield pending


def sanitize(line: bytes) -> str:
    """Decode a line, and remove or escape its controls.

    A progress bar redraws itself after a carriage return, so only its last state is kept.
    """
    if (decoded := line.decode(errors="replace")).isprintable():
        return decoded
    drawn = [_SEQUENCE.sub(_replace, part) for part in decoded.split("\r")]
    text = next((part for part in reversed(drawn) if _SEQUENCE.sub("", part).strip()), drawn[0])
    return text + _RESET if "\x1b" in text else text


def _replace(match: re.Match[str]) -> str:
    if match["other"]:
        return ascii(match["other"])[1:-1]
    return match["colour"] or ""
