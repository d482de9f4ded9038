"""Runs a pod's command under bubblewrap, signals it, and measures its memory."""

import asyncio
import json
import os
import re
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from paddle_core.kube.api import Object
from paddle_sandbox.nodes import networks
from paddle_sandbox.nodes.images import Image
from paddle_sandbox.nodes.logs import ContainerLog
from paddle_sandbox.nodes.networks import NetworkNamespace
from paddle_sandbox.nodes.pod_spec import StartError, expand
from paddle_sandbox.nodes.volumes import write_atomically

_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
    *("--as-pid-1", "--new-session", "--die-with-parent", "--cap-drop", "ALL"),
    *("--proc", "/proc", "--dev", "/dev"),
)
_HOME = "/run/home"


@dataclass(frozen=True)
class PodFolder:
    root: Path

    @property
    def scratch(self) -> Path:
        """The folder for everything that is needed only while the pod runs."""
        return self.root / "scratch"

    @property
    def volumes(self) -> Path:
        return self.scratch / "volumes"

    @property
    def etc(self) -> Path:
        return self.scratch / "etc"

    @property
    def message(self) -> Path:
        return self.scratch / "message"

    @property
    def log(self) -> Path:
        """The log file. It is created just before the command starts, so it also prevents a second start."""
        return self.root / "log"


@dataclass(frozen=True)
class BubblewrapCommand:
    options: list[str]
    command: list[str]


def prepare_command(
    pod: Object, folder: PodFolder, image: Image, mounts: list[str], variables: Mapping[str, str]
) -> BubblewrapCommand:
    """Writes the pod's /etc files, and builds the options that make bubblewrap look like a container."""
    container, hostname = pod["spec"]["containers"][0], networks.pod_hostname(pod)
    security = pod["spec"].get("securityContext", {}) | container.get("securityContext", {})
    user, group = security.get("runAsUser", 0), security.get("runAsGroup", 0)
    if security.get("runAsNonRoot") and user == 0:
        raise StartError("the container has runAsNonRoot and would run as root; set runAsUser")
    name = "user" if user else "root"
    files = {
        "passwd": f"{name}:x:{user}:{group}::{_HOME}:/bin/sh\n",
        "group": f"{name}:x:{group}:\n",
        "hostname": f"{hostname}\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    }
    for file, text in files.items():
        write_atomically(folder.etc / file, text.encode())
    (folder.scratch / "tmp").mkdir(exist_ok=True)
    folder.message.touch()

    options = [*_ISOLATION, "--uid", str(user), "--gid", str(group), "--hostname", hostname]
    options += ["--bind", str(folder.scratch / "tmp"), "/tmp", "--dir", "/var/tmp", *image.mounts]
    # The files in /etc are links into a mounted folder, because a bind mount of a single file keeps showing
    # the old file after it is replaced.
    options += ["--ro-bind", str(folder.etc), "/run/etc", "--dir", _HOME]
    for file in (*files, "hosts"):
        options += ["--symlink", f"/run/etc/{file}", f"/etc/{file}"]
    directory = container.get("workingDir") or "/"
    options += [*mounts, "--bind", str(folder.message), container["terminationMessagePath"]]
    options += ["--dir", directory, "--chdir", directory]
    if security.get("readOnlyRootFilesystem"):
        options += ["--remount-ro", "/"]
    for variable, value in {"PATH": image.path, "HOME": _HOME, "HOSTNAME": hostname, **variables}.items():
        options += ["--setenv", variable, value]
    command = [expand(word, variables) for word in (*container["command"], *container.get("args", []))]
    if any("\0" in word for word in (*options, *command)):
        raise StartError("a variable, a path or the command holds a NUL byte")
    return BubblewrapCommand(options, command)


_POLL_SECONDS = 0.01


class Container:
    def __init__(self, bwrap: Path, log: ContainerLog) -> None:
        self._bwrap = bwrap
        self._log = log
        self._pid: int | None = None
        # This task returns the exit code, or None if the command never ran.
        self.ended: asyncio.Task[int | None]

    async def start(self, launch: BubblewrapCommand, namespace: NetworkNamespace) -> bool:
        """Returns True once bubblewrap has executed the command, or False if it has already exited."""
        read_end, write_end = os.pipe()
        status_pipe = _pipe_reader(os.fdopen(read_end, "rb"))
        try:
            child = await namespace.call(lambda: self._spawn(launch, write_end))
        finally:
            os.close(write_end)
        if first := await status_pipe.readline():
            self._pid = json.loads(first)["child-pid"]
        self.ended = asyncio.create_task(self._finish(child, status_pipe))
        while not self.ended.done():
            with suppress(OSError):
                if not Path(f"/proc/{self._pid}/exe").samefile(self._bwrap):
                    return True
            await asyncio.wait([self.ended], timeout=_POLL_SECONDS)
        return False

    def send(self, number: signal.Signals) -> None:
        """Signals the container's PID 1. When that process ends, the kernel kills the others."""
        if self._pid and not self.ended.done():
            with suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def exceeds_memory(self, limit: int) -> bool:
        """Says whether the container's anonymous and shared memory is over the limit.

        `status` is cheap to read but counts shared pages repeatedly, so `smaps_rollup` confirms an excess.
        """
        members = []
        namespace = _pid_namespace(Path(f"/proc/{self._pid}"))
        if namespace:
            members = [entry for entry in Path("/proc").glob("[0-9]*") if _pid_namespace(entry) == namespace]
        return all(
            sum(_anonymous_bytes(entry / file) for entry in members) > limit
            for file in ("status", "smaps_rollup")
        )

    def _spawn(self, launch: BubblewrapCommand, status_pipe: int) -> subprocess.Popen[bytes]:
        # The options are passed in a file, because they hold secrets and any user can read a command line.
        with os.fdopen(os.memfd_create("options"), "w+b") as options:
            options.write(b"".join(os.fsencode(word) + b"\0" for word in launch.options))
            options.seek(0)
            files = ["--args", str(options.fileno()), "--json-status-fd", str(status_pipe)]
            return subprocess.Popen(
                [self._bwrap, *files, "--", *launch.command],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=(options.fileno(), status_pipe),
                env={},
                umask=0o022,
            )

    async def _finish(self, child: subprocess.Popen[bytes], status_pipe: asyncio.StreamReader) -> int | None:
        assert child.stdout is not None
        await self._log.record(_pipe_reader(child.stdout))
        last = await status_pipe.read()
        while child.poll() is None:
            await asyncio.sleep(_POLL_SECONDS)
        if child.returncode < 0:
            return 128 - child.returncode
        return child.returncode if b"exit-code" in last else None


def _pipe_reader(pipe: IO[bytes]) -> asyncio.StreamReader:
    """Reads a pipe asynchronously.

    uvloop's own pipe reader closes the descriptor twice, and by the second time another thread may own it.
    """
    loop, reader, descriptor = asyncio.get_running_loop(), asyncio.StreamReader(), pipe.fileno()

    def read_available() -> None:
        with suppress(BlockingIOError):
            if data := os.read(descriptor, 2**16):
                reader.feed_data(data)
            else:
                loop.remove_reader(descriptor)
                pipe.close()
                reader.feed_eof()

    os.set_blocking(descriptor, False)
    loop.add_reader(descriptor, read_available)
    return reader


def _pid_namespace(process: Path) -> Path | None:
    with suppress(OSError):
        return (process / "ns" / "pid").readlink()
    return None


def _anonymous_bytes(file: Path) -> int:
    with suppress(OSError):
        sizes = re.findall(rb"^(?:Rss|Pss_)(?:Anon|Shmem):\s+(\d+) kB", file.read_bytes(), re.MULTILINE)
        return 1024 * sum(map(int, sizes))
    return 0
