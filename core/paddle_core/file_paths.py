"""What the client and the proxy must agree on about stored files: names, and the sizes of requests."""

import json

MAX_NAME_BYTES = 255
# Three times this, as a query spells it at worst, still fits a request line.
MAX_PATH_BYTES = 2048
# A walk holds two descriptors for each level.
MAX_DEPTH = 64
MAX_BATCH_FILES = 1000
MAX_BATCH_BYTES = 6 * 2**20
MAX_PIECE_BYTES = 256 * 2**20

Steps = tuple[str, ...]


def split(path: str) -> Steps:
    """The names along a relative path. Raises ValueError with a sentence that names it."""
    steps = tuple(step for step in path.split("/") if step not in ("", "."))
    if reason := fault(steps):
        raise ValueError(f"{show(path)}: {reason}")
    return steps


def fault(steps: Steps) -> str | None:
    try:
        encoded = [step.encode() for step in steps]
    except UnicodeEncodeError:
        return "the name is not UTF-8; rename it, or put it in an archive"
    if ".." in steps:
        return 'a path in storage cannot hold ".."'
    if any(step in (b"", b".") or b"\0" in step or b"/" in step for step in encoded):
        return "that is not a name for a file"
    if any(len(step) > MAX_NAME_BYTES for step in encoded):
        return f"a name has at most {MAX_NAME_BYTES} bytes"
    if len(steps) > MAX_DEPTH or len(b"/".join(encoded)) > MAX_PATH_BYTES:
        return f"a path has at most {MAX_DEPTH} levels and {MAX_PATH_BYTES} bytes"
    return None


def link_destination(link: Steps, target: str) -> Steps | None:
    """Where the symbolic link at `link` leads, or None if it could leave the folder that `link` is in.

    Only a leading ".." is accepted. After a name it depends on whether that name is a link too.
    """
    steps = [step for step in target.split("/") if step not in ("", ".")]
    up = steps.count("..")
    if not target or target.startswith("/") or up >= len(link) or ".." in steps[up:]:
        return None
    destination = (*link[: -1 - up], *steps[up:])
    return None if fault(destination) else destination


def show(path: str) -> str:
    """Quoted, on one line, and cut at the front, since the end says most."""
    path = path if len(path) <= 300 else "..." + path[-300:]
    return json.dumps(path, ensure_ascii=not path.isprintable())


def show_size(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 5)
    return f"{count / 1024**power:.1f} {'KMGTP'[power - 1]}iB" if power else f"{count} B"
