"""The rules for paths in storage, and the sizes of requests, which the client and the proxy share."""

import json

MAX_NAME_BYTES = 255
# Percent-encoding can triple a path's length, and three times this still fits a request line.
MAX_PATH_BYTES = 2048
# The depth is limited because a walk holds two file descriptors for each level.
MAX_DEPTH = 64
MAX_BATCH_FILES = 1000
MAX_BATCH_BYTES = 6 * 2**20
MAX_PIECE_BYTES = 256 * 2**20

# The names along a path, without the slashes.
Steps = tuple[str, ...]


def split(path: str) -> Steps:
    """Split a relative path into its names, or raise a ValueError that quotes the path."""
    steps = tuple(step for step in path.split("/") if step not in ("", "."))
    if reason := fault(steps):
        raise ValueError(f"{show(path)}: {reason}")
    return steps


def fault(steps: Steps) -> str | None:
    """Say why this path is not allowed in storage, or return None if it is."""
    try:
        encoded = "/".join(steps).encode()
    except UnicodeEncodeError:
        return "the name is not UTF-8; rename it, or put it in an archive"
    if ".." in steps:
        return 'a path in storage cannot hold ".."'
    if "" in steps or "." in steps or b"\0" in encoded or "/" in "".join(steps):
        return "that is not a name for a file"
    if max(map(len, encoded.split(b"/"))) > MAX_NAME_BYTES:
        return f"a name has at most {MAX_NAME_BYTES} bytes"
    if len(steps) > MAX_DEPTH or len(encoded) > MAX_PATH_BYTES:
        return f"a path has at most {MAX_DEPTH} levels and {MAX_PATH_BYTES} bytes"
    return None


def link_destination(link: Steps, target: str) -> Steps | None:
    """Where the symbolic link at `link` leads, or None if it could leave the folder that `link` is in.

    A ".." is accepted only at the start. After a name, its meaning depends on whether that name is a link.
    """
    steps = [step for step in target.split("/") if step not in ("", ".")]
    levels_up = steps.count("..")
    if not target or target.startswith("/") or levels_up >= len(link) or ".." in steps[levels_up:]:
        return None
    destination = (*link[: -1 - levels_up], *steps[levels_up:])
    return None if fault(destination) else destination


def show(path: str) -> str:
    """Quote a path on one line. A long one loses its start, since the end is the more telling part."""
    path = path if len(path) <= 300 else "..." + path[-300:]
    return json.dumps(path, ensure_ascii=not path.isprintable())


def show_size(count: int) -> str:
    """Format a number of bytes, such as `1.5 MiB`."""
    power = min(max(count.bit_length() - 1, 0) // 10, 5)
    return f"{count / 1024**power:.1f} {'KMGTP'[power - 1]}iB" if power else f"{count} B"
