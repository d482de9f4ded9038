"""Starts processes, finds and stops them from a later command, and handles signals and file locks."""

import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

# A callback that shows the user one line of progress.
Report = Callable[[str], None]

# Every component stops in about a second. Killing a stuck one loses no data, because etcd syncs each write.
GRACE_SECONDS = 5.0


@dataclass(frozen=True)
class Process:
    """A process's identity. It includes the boot ID and the start time, because pids are reused."""

    pid: int
    started: str

    @classmethod
    def find(cls, pid: int) -> "Process | None":
        try:
            # The second field is the program's name in brackets, which may contain spaces and brackets.
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
        except (FileNotFoundError, ProcessLookupError):
            return None
        state, threads, ticks = fields[0], int(fields[17]), fields[19]
        # The main thread shows as a zombie while other threads still hold the ports and file locks.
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
    # -P keeps a file in the working directory from shadowing a module.
    return [sys.executable, "-P", "-m", module]


def tied_to_parent(command: Sequence[str]) -> list[str]:
    """Wraps `command` so that it dies with the thread that starts it, even after a SIGKILL."""
    wrapper = Path(__file__).with_name("die_with_parent.py")
    return [sys.executable, "-I", "-S", str(wrapper), str(os.getpid()), *command]


def environment() -> dict[str, str]:
    """Returns the user's environment, without variables that could point a program at another cluster."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("ETCD_", "KUBE", "PADDLE_")) and not name.lower().endswith("_proxy")
    } | {"KUBERC": "off"}


def spawn(command: Sequence[str], log: Path) -> subprocess.Popen[bytes]:
    """Starts `command` in its own session, so that the terminal's Ctrl-C and hang-up do not reach it."""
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
    """Sends SIGTERM, then SIGKILL after `grace` seconds, and returns when all the processes have gone."""
    running = list(processes)
    for number, seconds in ((signal.SIGTERM, grace), (signal.SIGKILL, GRACE_SECONDS)):
        for process in running:
            process.send(number)
        deadline = time.monotonic() + seconds
        while (running := [process for process in running if process.alive]) and time.monotonic() < deadline:
            time.sleep(0.01)


SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupted(BaseException):
    """Raised for Ctrl-C, SIGTERM or a closed terminal."""

    def __init__(self, number: int) -> None:
        self.number = number


def raise_on_signals() -> None:
    def interrupt(number: int, frame: FrameType | None) -> None:
        # A second Ctrl-C must not interrupt the clean-up.
        for ignored in SIGNALS:
            signal.signal(ignored, lambda number, frame: None)
        raise Interrupted(number)

    for number in SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP, and that must hold.
            signal.signal(number, interrupt)


@contextmanager
def deferred_signals() -> Iterator[None]:
    """Delays Ctrl-C, SIGTERM and SIGHUP until the block ends.

    It swaps the handlers instead of setting a signal mask, because child processes would inherit a mask.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    handlers = {number: signal.signal(number, lambda got, frame: caught.append(got)) for number in SIGNALS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])


@contextmanager
def locked(path: Path, waiting_for: str, report: Report) -> Iterator[None]:
    """Holds a lock between processes. It cannot go stale, because the kernel drops it if its holder dies."""
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            report(f"Waiting for {waiting_for}")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
