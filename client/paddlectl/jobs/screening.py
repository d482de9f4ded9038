"""A job's output made safe for a terminal: of all its controls, only colour gets through. No I/O."""

import re
from collections.abc import Iterable, Iterator

LINE_BYTES = 2**20

_SEQUENCE = re.compile(
    r"(?P<colour>\x1b\[[0-9;:]{0,64}m)"
    r"|\x1b\[[0-?]*[ -/]*[@-~]"
    r"|\x1b[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)"
    r"|\x08"
    # Other controls, and the marks that reorder or break a line.
    r"|(?P<other>[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069])"
)
_RESET = "\x1b[0m"


def lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A line longer than LINE_BYTES comes in pieces, so that no log can fill the memory."""
    pending = b""
    for chunk in chunks:
        *whole, pending = (pending + chunk).split(b"\n")
        yield from whole
        if len(pending) > LINE_BYTES:
            yield pending
            pending = b""
    if pending:
        yield pending


def screen(line: bytes) -> str:
    """A progress bar redraws itself after a carriage return, so only its last state is kept."""
    drawn = [_SEQUENCE.sub(_replace, part) for part in line.decode(errors="replace").split("\r")]
    text = next((part for part in reversed(drawn) if _SEQUENCE.sub("", part).strip()), drawn[0])
    return text + _RESET if "\x1b" in text else text


def _replace(found: re.Match[str]) -> str:
    if found["other"]:
        return ascii(found["other"])[1:-1]
    return found["colour"] or ""
