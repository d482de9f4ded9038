"""Starting and stopping parts, and explaining a start that went wrong."""

import subprocess
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from paddle_sandbox import interrupts, processes
from paddle_sandbox.clusters import Cluster
from paddle_sandbox.components import Part
from paddle_sandbox.errors import SandboxError
from paddle_sandbox.folders import Folder
from paddle_sandbox.processes import Process
from paddle_sandbox.states import State

# The slowest part, the API server, takes about 3 s on an idle machine.
READY_SECONDS = 90
LOG_LINES = 10


class Supervisor:
    def __init__(self, folder: Folder, *, tied: bool) -> None:
        self._folder = folder
        self._tied = tied
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, cluster: Cluster, parts: Sequence[Part], arguments: Mapping[str, Sequence[str]]) -> None:
        """Starts the parts side by side and returns when all are ready."""
        waiting = list(parts)
        deadline = time.monotonic() + READY_SECONDS
        try:
            for part in parts:
                self._spawn(cluster.state, part, [*part.command(cluster), *arguments.get(part.name, ())])
            while waiting := [part for part in waiting if not part.ready(cluster)]:
                self._check(parts)
                if time.monotonic() > deadline:
                    message = f"{_names(waiting)} did not become ready in {READY_SECONDS} s"
                    raise SandboxError(message + self._last_lines(waiting))
                time.sleep(0.05)
        except (KeyboardInterrupt, interrupts.Interrupted) as interrupt:
            interrupt.add_note(f"while starting {_names(waiting)}" + self._last_lines(waiting))
            raise

    def stop(self, state: State, names: Sequence[str], grace: float = processes.GRACE_SECONDS) -> None:
        with interrupts.deferred():
            processes.stop([state.processes[name] for name in names if name in state.processes], grace)
            for name in names:
                if state.runs(name):
                    raise SandboxError(f"{name} (pid {state.processes[name].pid}) outlived SIGKILL")
                state.processes.pop(name, None)
                if child := self._children.pop(name, None):
                    child.poll()  # Or it stays a zombie for as long as this process lives.

    @contextmanager
    def explaining(self, doing: str, parts: Sequence[Part]) -> Iterator[None]:
        """Adds what was being done, and the logs of `parts`, to a failure or an interrupt."""
        try:
            yield
        except SandboxError as error:
            raise SandboxError(f"while {doing}: {error}" + self._last_lines(parts)) from None
        except (KeyboardInterrupt, interrupts.Interrupted) as interrupt:
            interrupt.add_note(f"while {doing}" + self._last_lines(parts))
            raise

    def _spawn(self, state: State, part: Part, command: list[str]) -> None:
        log = self._folder.log(part.name)
        if log.exists():
            log.replace(log.with_suffix(".previous.log"))
        # A process that started but was never written down could not be stopped.
        with interrupts.deferred():
            try:
                child = processes.spawn(processes.tied_to_parent(command) if self._tied else command, log)
            except OSError as error:
                raise SandboxError(f"{part.name} failed to start: {error}") from None
            self._children[part.name] = child
            if process := Process.find(child.pid):
                state.processes[part.name] = process
                state.save(self._folder.state)

    def _check(self, parts: Sequence[Part]) -> None:
        for part in parts:
            if (status := self._children[part.name].poll()) is not None:
                how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
                raise SandboxError(f"{part.name} failed to start: it {how}" + self._last_lines([part]))

    def _last_lines(self, parts: Sequence[Part]) -> str:
        text = ""
        for log in (self._folder.log(part.name) for part in parts):
            if log.exists():
                with log.open(errors="replace") as file:
                    lines = deque((line.rstrip() for line in file if line.strip()), LOG_LINES) or ["(empty)"]
                text += f"\nThe last lines of {log}:" + "".join(f"\n    {line[:400]}" for line in lines)
        return text


def _names(parts: Sequence[Part]) -> str:
    return ", ".join(part.name for part in parts)
