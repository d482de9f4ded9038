"""Reads from git the texts that a file has had, and the commit that a folder is at."""

import io
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from paddlecloud.text_files import MAX_BYTES

MAX_COMMITS = 100
_SECONDS = 20


@dataclass(frozen=True)
class Checkout:
    commit: str
    # Whether the folder has uncommitted changes, or untracked files that git does not ignore.
    is_dirty: bool


def find_checkout(folder: Path) -> Checkout | None:
    """Return None if git tracks nothing in the folder, which may just lie inside another repository."""
    # A repository's own settings must not hide untracked files, nor name a program for git to run.
    status = ["status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=normal", "."]
    options = ["--no-optional-locks", "-c", "core.fsmonitor="]
    output = _run_git(folder, [*options, *status])
    commit = re.search(rb"^# branch\.oid ([0-9a-f]+)$", output, re.MULTILINE)
    if not (commit and _run_git(folder, [*options, "ls-files", "."])):
        return None
    return Checkout(commit[1].decode(), any(not line.startswith(b"#") for line in output.splitlines()))


def list_commits(paths: list[Path]) -> list[str]:
    """List the checked-out commit's newest ancestors that changed these files. The first gives the folder."""
    files = [str(path.relative_to(paths[0].parent)) for path in paths]
    arguments = [
        "rev-list",
        "--full-history",
        "--topo-order",
        f"--max-count={MAX_COMMITS}",
        "HEAD",
        "--",
        *files,
    ]
    return _run_git(paths[0].parent, arguments).decode().split()


def read_file(path: Path, commits: list[str], folder: Path) -> dict[str, bytes]:
    """Return the content of a file under `folder` at each of the commits that has it."""
    name = path.relative_to(folder).as_posix()
    wanted = "".join(f"{commit}:./{name}\n" for commit in commits).encode(errors="surrogateescape")
    output = io.BytesIO(_run_git(folder, ["cat-file", "--batch"], wanted) if commits else b"")
    found = {}
    for commit in commits:
        # An object's header is "ID TYPE SIZE". Otherwise the line ends with "missing".
        if (size := output.readline().rpartition(b" ")[2].strip()).isdigit():
            data = output.read(int(size) + 1)[:-1]
            if len(data) <= MAX_BYTES:
                found[commit] = data
    return found


def _run_git(folder: Path, arguments: list[str], given: bytes = b"") -> bytes:
    """Return git's output, or nothing if there is no git or no repository: a folder needs neither."""
    command = ["git", "--literal-pathspecs", "-C", str(folder), *arguments]
    try:
        return subprocess.run(command, input=given, capture_output=True, check=True, timeout=_SECONDS).stdout
    except (OSError, subprocess.SubprocessError):
        return b""
