"""`python -m tests.kubelet.linux_namespaces COMMAND...` runs it as root in its own namespaces and cgroups.

It ends when COMMAND does, or when its standard input closes, and so cleans up even if its caller is killed.
"""

import os
import select
import subprocess
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from paddle_sandbox.processes import tied_to_parent
from tests.support.waiting import eventually

REPOSITORY = Path(__file__).parents[2]
CGROUPS = Path("/sys/fs/cgroup")
UNSHARE = (
    "unshare",
    "--net",
    "--mount",
    "--pid",
    "--ipc",
    "--uts",
    "--cgroup",
    "--kill-child",
    "--mount-proc",
)

# A cgroup namespace is rooted where its first process is, so the process moves before it unshares.
_JOIN = 'while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs" || exit; shift; done; shift; exec "$@"'


@contextmanager
def isolated(command: Sequence[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """When the block ends, every process that the command started has ended too."""
    with (
        log.open("wb") as output,
        subprocess.Popen(
            [sys.executable, "-m", "tests.kubelet.linux_namespaces", *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=REPOSITORY,
            start_new_session=True,
        ) as keeper,
    ):
        yield keeper


def parent_cgroups() -> list[Path]:
    """Returns a cgroup for each hierarchy: the caller's own where possible, so that its limits apply."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    if (CGROUPS / "cgroup.controllers").exists():
        # In version 2, a cgroup that holds processes cannot pass controllers on.
        own = CGROUPS / next(path for _, controllers, path in lines if not controllers).lstrip("/")
        above = (one for one in own.parents if one.is_relative_to(CGROUPS))
        return [next((one for one in above if "cpu" in _words(one / "cgroup.subtree_control")), CGROUPS)]
    found = (
        CGROUPS / (controllers.removeprefix("name=") or "unified") / path.lstrip("/")
        for _, controllers, path in lines
    )
    return [one for one in found if one.is_dir()]


def _words(file: Path) -> list[str]:
    return file.read_text().split()


@contextmanager
def _cgroup(folder: Path) -> Iterator[Path]:
    folder.mkdir()
    try:
        for name in ("cpuset.cpus", "cpuset.mems"):  # In version 1, a new cpuset has no CPUs or memory.
            if (folder / "tasks").exists() and (folder / name).exists():
                (folder / name).write_text((folder.parent / name).read_text())
        yield folder
    finally:
        eventually(lambda: _remove(folder))


def _remove(folder: Path) -> bool:
    """The kernel refuses to remove a cgroup while a process is in it."""
    for inner, _, _ in os.walk(folder, topdown=False):
        with suppress(OSError):
            Path(inner).rmdir()
    assert not folder.exists(), f"the cgroup {folder} cannot be removed"
    return True


def _keep(command: Sequence[str]) -> int:
    name = f"paddle-kubelet-{uuid.uuid4().hex[:8]}"
    enter = ["bash", str(Path(__file__).with_name("enter.sh"))]
    with ExitStack() as stack:
        cgroups = [str(stack.enter_context(_cgroup(parent / name))) for parent in parent_cgroups()]
        whole = ["/bin/sh", "-c", _JOIN, "sh", *cgroups, "--", *UNSHARE, *enter, *command]
        child = subprocess.Popen(tied_to_parent(whole), stdin=subprocess.DEVNULL)
        try:
            select.select([sys.stdin, os.pidfd_open(child.pid)], [], [])
        finally:
            child.kill()
        return child.wait()


if __name__ == "__main__":
    sys.exit(_keep(sys.argv[1:]))
