"""Telling the user how a job is doing, until it ends."""

import contextlib
import math
import shlex
import threading
from collections.abc import Iterator, Sequence

import click

from paddle_core import summaries
from paddlectl import errors, printing
from paddlectl.connecting import Object
from paddlectl.jobs import handles, watching
from paddlectl.jobs.handles import Handle

# A sound parameter server needs a moment too.
_LISTENING_SECONDS = 5
_NO_PSERVER_ROLE = (
    "The trainers wait for that. If your code has no parameter-server role,"
    " kill this job and submit it with `-s 0`."
)


class Narrator:
    def __init__(self) -> None:
        self._last: object = None
        self._advice: threading.Timer | None = None

    def tell(self, job: Object) -> None:
        status = summaries.status(job)
        if status.get("current", {}).get("ending", {}).get("phase") == "Succeeded":
            return  # The next state says the same.
        if status["message"] and (said := (status["phase"], status["message"])) != self._last:
            self._last = said
            name, phase, message = map(printing.plain, (job["metadata"]["name"], *said))
            click.echo(f"{click.style(name, bold=True)}  {printing.tinted(phase)}  {message}", err=True)
            if self._advice:
                self._advice.cancel()
            if phase == "Pending" and "is not listening on port" in message:
                self._advice = threading.Timer(_LISTENING_SECONDS, printing.note, [_NO_PSERVER_ROLE])
                self._advice.daemon = True
                self._advice.start()


def wait(handle: Handle, job: Object, deadline: float = math.inf) -> Object:
    """The job's last state."""
    narrator = Narrator()
    for state in watching.life(handle, job, deadline):
        narrator.tell(job := state)
        if handles.is_finished(job):
            break
    return job


def conclude(handle: Handle, job: Object, *, logs_shown: bool = False) -> int:
    """Says what to do next, and returns the exit code for the job's last state."""
    status = summaries.status(job)
    if status["phase"] == "Succeeded":
        if folder := handles.workspace(job):
            printing.note(f"To copy its working folder here: paddlectl cp -r {shlex.quote(folder)} .")
        return 0
    if status["phase"] != "Failed":
        if not handles.is_finished(job):
            printing.note(f"{handle.name} was deleted.")
        return errors.JOB_KILLED
    if "a pserver must listen" in status["message"]:
        printing.note("If your code uses no parameter servers, submit it with `-s 0`.")
    if status["attempt"] and not logs_shown:
        printing.note(f"`paddlectl logs {handle.typed}` shows its output.")
    return errors.JOB_FAILED


@contextlib.contextmanager
def leaving(watched: Sequence[Handle]) -> Iterator[None]:
    """Whatever ends the watching, the user learns that it did not end the job."""
    try:
        yield
    except (KeyboardInterrupt, errors.Unreachable, errors.NotSignedIn):
        click.echo(err=True)
        for handle in watched:
            printing.note(f"Stopped watching; {handle.name} keeps running.")
            printing.note(f"  paddlectl logs -f {handle.typed}   # to watch it again")
            printing.note(f"  paddlectl kill {handle.typed}      # to stop it")
        raise


def wait_for_all(jobs: Sequence[tuple[Handle, Object]], deadline: float = math.inf) -> int:
    """The exit code of the first job that did not succeed."""
    code = 0
    for index, (handle, job) in enumerate(jobs):
        with leaving([one for one, state in jobs[index:] if not handles.is_finished(state)]):
            try:
                outcome = conclude(handle, wait(handle, job, deadline))
            except errors.TimedOut:
                # The wait for an earlier job may have used the time in which this one ended.
                if not handles.is_finished(latest := handle.get()):
                    raise errors.TimedOut(f"the time is up, and {handle.name} has not ended") from None
                outcome = conclude(handle, wait(handle, latest))
        code = code or outcome
    return code
