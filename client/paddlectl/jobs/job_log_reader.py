"""A whole job's output: every chosen rank, through every attempt."""

import contextlib
import functools
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import click

from paddle_core import job_logs, job_summary
from paddlectl import terminal
from paddlectl.errors import Refused, Unreachable
from paddlectl.http_client import Object
from paddlectl.jobs import handles, job_wait, log_filter, watches
from paddlectl.jobs.pod_log_reader import Archive, Tail

_COLOURS = ("cyan", "magenta", "green", "yellow", "blue")
# A pod on a node that has gone silent never ends its stream.
_SILENCE_SECONDS = 15
_QUEUED_LINES = 256


@dataclass(frozen=True)
class Choice:
    """`member` is such as trainer-0, or empty for all. `last` is how many earlier lines each gives."""

    member: str = ""
    last: int | None = None

    def among(self, members: list[str]) -> list[str]:
        return [one for one in members if self.member in ("", one)]

    def echo(self, member: str, line: bytes) -> None:
        click.echo(("" if self.member else _prefix(member)) + log_filter.screen(line))


@functools.cache
def _prefix(member: str) -> str:
    role, _, rank = member.partition("-")
    colour = _COLOURS[int(rank) % len(_COLOURS)]
    return click.style(f"[{member}]", fg=colour, dim=role == "pserver" or None) + " "


def show(archive: Archive, attempt: int, members: list[str], choice: Choice) -> None:
    """One rank after another, so that a traceback stays in one piece."""
    for member in choice.among(members):
        for line in Tail(archive, attempt, member, choice.last).read():
            choice.echo(member, line)


def warn_of_missing(job: Object, attempt: int, members: list[str], choice: Choice) -> None:
    if missing := choice.among(job_logs.missing(job, attempt, members)):
        terminal.warn(job_logs.describe_missing(missing))


class Follower:
    """Threads read, and the caller's thread alone prints, so Ctrl-C and a closed pipe reach it."""

    def __init__(self, archive: Archive, job: Object, choice: Choice) -> None:
        self._archive, self._job, self._choice = archive, job, choice
        # What to print next, or None at the end.
        self._tasks: queue.Queue[Callable[[], None] | None] = queue.Queue(_QUEUED_LINES)
        self._printed = time.monotonic()
        self._first = max(1, job_summary.status(job)["attempt"])
        self._attempt, self._over = self._first, threading.Event()
        self._readers: dict[str, threading.Thread] = {}

    def run(self) -> Object:
        """The job's last state."""
        self._spawn(self._direct)
        while True:
            # Windows does not interrupt a wait that has no time limit.
            with contextlib.suppress(queue.Empty):
                if (task := self._tasks.get(timeout=0.5)) is None:
                    return self._job
                task()
                self._printed = time.monotonic()

    def _spawn(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self._tasks.put(functools.partial(_throw, error))

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _direct(self) -> None:
        printer = job_wait.StatusPrinter()
        for job in watches.life(self._archive.handle, self._job):
            self._job, status = job, job_summary.status(job)
            while self._attempt < status["attempt"]:
                self._finish_attempt()
                self._attempt, self._over, self._readers = self._attempt + 1, threading.Event(), {}
            if current := status.get("current"):
                # Trainers print nothing until they are told to begin.
                trainers = current.get("trainers", 0) if "startTime" in current else 0
                self._start([f"pserver-{rank}" for rank in range(current.get("pservers", 0))])
                self._start([f"trainer-{rank}" for rank in range(trainers)])
            elif status["attempt"]:
                self._finish_attempt()
            self._tasks.put(functools.partial(printer.tell, job))
            if handles.is_finished(job):
                break
        self._finish_attempt()
        self._tasks.put(None)

    def _start(self, members: list[str]) -> None:
        last = self._choice.last if self._attempt == self._first else None
        for member in self._choice.among(members):
            if member not in self._readers:
                tail = Tail(self._archive, self._attempt, member, last)
                self._readers[member] = self._spawn(functools.partial(self._read, member, tail, self._over))

    def _read(self, member: str, tail: Tail, over: threading.Event) -> None:
        try:
            for line in tail.follow(over):
                self._tasks.put(functools.partial(self._choice.echo, member, line))
        except Refused as refusal:
            # The job's outcome is still worth waiting for.
            self._tasks.put(functools.partial(terminal.warn, f"the log of {member}: {refusal.message}"))

    def _finish_attempt(self) -> None:
        """Also reads the pods that came and went before we looked."""
        if self._over.is_set():
            return
        self._over.set()
        backoff = watches.Backoff()
        while True:
            try:
                self._start(members := self._archive.members(self._attempt))
                break
            except (Unreachable, Refused) as error:
                backoff.endure(error)
        began = time.monotonic()
        for member, reader in self._readers.items():
            while reader.is_alive():
                if self._tasks.empty() and time.monotonic() - max(began, self._printed) > _SILENCE_SECONDS:
                    self._tasks.put(functools.partial(terminal.warn, f"the log of {member} may be cut short"))
                    break
                reader.join(0.5)
        self._tasks.put(functools.partial(warn_of_missing, self._job, self._attempt, members, self._choice))


def _throw(error: Exception) -> None:
    raise error


def follow(archive: Archive, job: Object, choice: Choice) -> int:
    """The exit code for the job's outcome."""
    with job_wait.leaving(lambda: [] if handles.is_finished(job) else [archive.handle]):
        return job_wait.conclude(archive.handle, Follower(archive, job, choice).run(), logs_shown=True)
