"""Starting processes, and finding and stopping them again from a later command."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# Takes one line of progress for the user.
Report = Callable[[str], None]

# Every part stops within a second or so. One that is stuck is killed: etcd syncs each write, so none is lost.
GRACE_SECONDS = 5.0


@dataclass(frozen=True)
class Process:
    """Pids are reused, so the boot and the start time are part of a process's identity."""

    pid: int
    started: str

    @classmethod
    def find(cls, pid: int) -> "Process | None":
        try:
            # The second field is the program's name, in brackets, and may itself hold spaces and brackets.
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
        except (FileNotFoundError, ProcessLookupError):
            return None
        state, threads, ticks = fields[0], int(fields[17]), fields[19]
        # The main thread shows as a zombie while the others still hold the ports and file locks.
        if state in "ZX" and threads <= 1:
            return None
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return cls(pid, f"{boot}/{ticks}")

    @property
    def alive(self) -> bool:
        return self == Process.find(self.pid)

    def send(self, number: signal.Signals) -> None:
        if self.alive:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


def python_command(module: str) -> list[str]:
    # -P: a file in the working directory must not shadow a module.
    return [sys.executable, "-P", "-m", module]


def tied_to_parent(command: Sequence[str]) -> list[str]:
    """Wraps `command` so that it dies with the thread that starts it, even after a SIGKILL."""
    tether = Path(__file__).with_name("tether.py")
    return [sys.executable, "-I", "-S", str(tether), str(os.getpid()), *command]


def environment() -> dict[str, str]:
    """The user's environment, less what would steer a part or a client away from the sandbox."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("ETCD_", "KUBE", "PADDLE_")) and not name.lower().endswith("_proxy")
    } | {"KUBERC": "off"}


def spawn(command: Sequence[str], log: Path) -> subprocess.Popen[bytes]:
    """Starts `command` in a session of its own, out of reach of the terminal's Ctrl-C and hang-up."""
    with log.open("ab") as output:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd="/",
            env=environment(),
            umask=0o077,
            start_new_session=True,
        )


def stop(processes: Iterable[Process], grace: float = GRACE_SECONDS) -> None:
    """Asks all of them to end, kills those that outlast `grace`, and returns when they are gone."""
    left = list(processes)
    for number, seconds in ((signal.SIGTERM, grace), (signal.SIGKILL, GRACE_SECONDS)):
        for process in left:
            process.send(number)
        deadline = time.monotonic() + seconds
        while (left := [process for process in left if process.alive]) and time.monotonic() < deadline:
            time.sleep(0.01)
