"""Telling the user how a job is doing, until it ends."""

import contextlib
import math
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence

import click

from paddle_core import job_summary
from paddlectl import errors, terminal
from paddlectl.http_client import Object
from paddlectl.jobs import handles, watches
from paddlectl.jobs.handles import Handle


class StatusPrinter:
    def __init__(self) -> None:
        self._last: object = None

    def tell(self, job: Object) -> None:
        status = job_summary.status(job)
        if status.get("current", {}).get("ending", {}).get("phase") == "Succeeded":
            return  # The next state says the same.
        if status["message"] and (said := (status["phase"], status["message"])) != self._last:
            self._last = said
            name, phase, message = map(terminal.plain, (job["metadata"]["name"], *said))
            click.echo(f"{click.style(name, bold=True)}  {terminal.tinted(phase)}  {message}", err=True)


def conclude(handle: Handle, job: Object, *, logs_shown: bool = False) -> int:
    """Says what to do next, and returns the exit code for the job's last state."""
    status = job_summary.status(job)
    if status["phase"] == "Succeeded":
        if folder := handles.workspace(job):
            terminal.note(f"To copy its working folder here: paddlectl cp -r {shlex.quote(folder)} .")
        return 0
    if status["phase"] != "Failed":
        if not handles.is_finished(job):
            terminal.note(
                f"{handle.name} is gone, and was not seen to end. It was deleted, or its time to live passed."
            )
        return errors.JOB_KILLED
    if status["attempt"] and not logs_shown:
        terminal.note(f"`paddlectl logs {handle.typed}` shows its output.")
    return errors.JOB_FAILED


@contextlib.contextmanager
def leaving(watched: Callable[[], Iterable[Handle]]) -> Iterator[None]:
    """Whatever ends the watching, the user learns that it did not end the job."""
    try:
        yield
    except errors.NotSignedIn:
        # The account may have been removed, and its jobs with it.
        for handle in watched():
            terminal.note(f"Stopped watching {handle.name}. Sign in again to see what has become of it.")
        raise
    except (KeyboardInterrupt, errors.Unreachable):
        click.echo(err=True)
        for handle in watched():
            terminal.note(f"Stopped watching; {handle.name} keeps running.")
            terminal.note(f"  paddlectl logs -f {handle.typed}   # to watch it again")
            terminal.note(f"  paddlectl kill {handle.typed}      # to stop it")
        raise


def wait_for_all(jobs: Sequence[tuple[Handle, Object]], deadline: float = math.inf) -> int:
    """The exit code of the first job that did not succeed.

    All are watched at once, since a job with a time to live may be gone soon after it ends.
    """
    waiting = {job["metadata"]["uid"]: (handle, StatusPrinter()) for handle, job in jobs}
    codes = dict.fromkeys(waiting, 0)

    def see(job: Object, exists: bool = True) -> None:
        if (uid := job["metadata"]["uid"]) in waiting:
            waiting[uid][1].tell(job)
            if handles.is_finished(job) or not exists:
                codes[uid] = conclude(waiting.pop(uid)[0], job)

    for _, job in jobs:
        see(job)
    unfinished = [job for _, job in jobs if job["metadata"]["uid"] in waiting]
    try:
        with leaving(lambda: [handle for handle, _ in waiting.values()]):
            for exists, job in watches.lives(jobs[0][0].connection, unfinished, deadline) if waiting else ():
                see(job, exists)
                if not waiting:
                    break
    except errors.TimedOut:
        late = [handle.name for handle, _ in waiting.values()]
        raise errors.TimedOut(
            f"the time is up, and {', '.join(late)} {'have' if late[1:] else 'has'} not ended"
        ) from None
    return next(filter(None, codes.values()), 0)
