"""Starts and stops components, and explains a failed start with their logs."""

import subprocess
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from paddle_sandbox import processes
from paddle_sandbox.clusters import Cluster, State
from paddle_sandbox.components import Component
from paddle_sandbox.errors import SandboxError
from paddle_sandbox.folders import Folder
from paddle_sandbox.processes import Process

# The slowest component, the API server, takes about 3 s on an idle machine.
READY_SECONDS = 90
LOG_LINES = 10


class Supervisor:
    def __init__(self, folder: Folder, *, tied: bool) -> None:
        self._folder = folder
        self._tied = tied
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def start(
        self, cluster: Cluster, components: Sequence[Component], arguments: Mapping[str, Sequence[str]]
    ) -> None:
        """Starts the components in parallel, and returns when all are ready."""
        waiting = list(components)
        deadline = time.monotonic() + READY_SECONDS
        try:
            for component in components:
                self._spawn(
                    cluster.state,
                    component,
                    [*component.command(cluster), *arguments.get(component.name, ())],
                )
            while waiting := [component for component in waiting if not component.ready(cluster)]:
                self._raise_if_exited(components)
                if time.monotonic() > deadline:
                    message = f"{_names(waiting)} did not become ready in {READY_SECONDS} s"
                    raise SandboxError(message + self._last_lines(waiting))
                time.sleep(0.05)
        except (KeyboardInterrupt, processes.Interrupted) as interrupt:
            interrupt.add_note(f"while starting {_names(waiting)}" + self._last_lines(waiting))
            raise

    def stop(self, state: State, names: Sequence[str], grace: float = processes.GRACE_SECONDS) -> None:
        with processes.deferred_signals():
            processes.stop([state.processes[name] for name in names if name in state.processes], grace)
            for name in names:
                if state.is_running(name):
                    raise SandboxError(f"{name} (pid {state.processes[name].pid}) outlived SIGKILL")
                state.processes.pop(name, None)
                if child := self._children.pop(name, None):
                    child.poll()  # This reaps the child, which would otherwise stay a zombie.

    @contextmanager
    def explain_failures(self, description: str, components: Sequence[Component]) -> Iterator[None]:
        """Adds the step's description and the components' last log lines to a failure or an interrupt."""
        try:
            yield
        except SandboxError as error:
            raise SandboxError(f"while {description}: {error}" + self._last_lines(components)) from None
        except (KeyboardInterrupt, processes.Interrupted) as interrupt:
            interrupt.add_note(f"while {description}" + self._last_lines(components))
            raise

    def _spawn(self, state: State, component: Component, command: list[str]) -> None:
        log = self._folder.log(component.name)
        if log.exists():
            log.replace(log.with_suffix(".previous.log"))
        # An interrupt between starting the process and recording it would leave it impossible to stop.
        with processes.deferred_signals():
            try:
                child = processes.spawn(processes.tied_to_parent(command) if self._tied else command, log)
            except OSError as error:
                raise SandboxError(f"{component.name} failed to start: {error}") from None
            self._children[component.name] = child
            if process := Process.find(child.pid):
                state.processes[component.name] = process
                state.save(self._folder.state)

    def _raise_if_exited(self, components: Sequence[Component]) -> None:
        for component in components:
            if (status := self._children[component.name].poll()) is not None:
                outcome = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
                raise SandboxError(
                    f"{component.name} failed to start: it {outcome}" + self._last_lines([component])
                )

    def _last_lines(self, components: Sequence[Component]) -> str:
        text = ""
        for log in (self._folder.log(component.name) for component in components):
            if log.exists():
                with log.open(errors="replace") as file:
                    lines = deque((line.rstrip() for line in file if line.strip()), LOG_LINES) or ["(empty)"]
                text += f"\nThe last lines of {log}:" + "".join(f"\n    {line[:400]}" for line in lines)
        return text


def _names(components: Sequence[Component]) -> str:
    return ", ".join(component.name for component in components)
