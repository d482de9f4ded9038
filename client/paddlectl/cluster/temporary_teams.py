"""The teams that `doctor --job` adds for its jobs, and removes again however it ends."""

import contextlib
import re
import secrets
import signal
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType

from paddle_core.accounts import Account
from paddlecloud.admin import Admin
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, NotSignedIn, Refused
from paddlecloud.jobs import lifecycle, lookup
from paddlecloud.storage.remote_side import RemoteSide

MOST_RUN_SECONDS = 7200
REMOVAL_SECONDS = 180

_NAME = re.compile(r"doctor-[0-9a-f]{12}")
# An interrupted request to add a team may still be on its way for this long.
_ARRIVAL_SECONDS = 5
_POLL_SECONDS = 0.5
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class TemporaryTeams:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._admin = connection, Admin(connection)
        self._names: list[str] = []
        self._is_adding = False
        # This says why each team that is still there could not be removed.
        self.left: dict[str, str] = {}

    def add(self) -> str:
        """Add a team with a name that nobody else would choose, and wait for its namespace."""
        name = f"doctor-{secrets.token_hex(6)}"
        self._names.append(name)
        self._is_adding = True
        try:
            self._admin.add_team(name)
        except Refused as refusal:
            self._is_adding = False
            # After a timeout the team exists. After a 4xx, a team of this name would be someone else's.
            if refusal.code < 500:
                self._names.remove(name)
            raise
        self._is_adding = False
        return name

    def remove_all(self) -> None:
        if not self._names:
            return
        began = time.monotonic()
        if self._is_adding:
            _retry(lambda: self._exists(self._names[-1]), began + _ARRIVAL_SECONDS)
        # Each stage goes through all the teams, so that their pods and namespaces go at the same time.
        for name in self._names:
            with contextlib.suppress(Error):
                self._delete_jobs(name)
        for name in self._names:
            # A team whose home cannot be emptied must still go. Its home is then archived.
            with contextlib.suppress(Error):
                self._empty_home(name, began + REMOVAL_SECONDS / 2)
        self.left = dict.fromkeys(self._names, "its namespace is still being deleted")
        _retry(self._remove_teams, began + REMOVAL_SECONDS)

    def _exists(self, name: str) -> bool:
        return any(team.name == name for team in self._admin.teams())

    def _delete_jobs(self, name: str) -> None:
        for job in lookup.list_jobs(self._connection, name):
            lifecycle.delete(self._connection, job)

    def _empty_home(self, name: str, deadline: float) -> None:
        # The controller writes a job's logs to the home until the job is gone.
        while lookup.list_jobs(self._connection, name) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        home = RemoteSide(self._connection, name)
        for entry in home.children(()):
            home.remove(entry.steps, recursive=True)

    def _remove_teams(self) -> bool:
        try:
            teams = [team for team in self._admin.teams() if team.name in self._names]
            self.left = {team.name: "its namespace is still being deleted" for team in teams}
            for team in teams:
                if team.state != "removing":
                    self._admin.remove_team(team, wait=False)
        except Error as error:
            self.left = dict.fromkeys(self.left, error.message)
            # An outage may pass, but a lack of rights will not.
            return isinstance(error, NotSignedIn) or (isinstance(error, Refused) and error.code == 403)
        return not teams


def is_abandoned(account: Account, now: float) -> bool:
    """Recognize one of these teams that is older than any run of the doctor."""
    is_old = now - account.created > MOST_RUN_SECONDS + REMOVAL_SECONDS
    return (
        is_old
        and account.kind == "team"
        and account.state != "removing"
        and bool(_NAME.fullmatch(account.name))
    )


@contextlib.contextmanager
def removed_at_exit(teams: TemporaryTeams, on_signal: Callable[[], None]) -> Iterator[None]:
    """Remove the teams when the block ends, also by Ctrl-C, SIGTERM or a closed terminal.

    The first such signal ends the block. No signal stops the removal, and KeyboardInterrupt follows it.
    """
    is_removing = is_interrupted = False

    def interrupt(_number: int, _frame: FrameType | None) -> None:
        nonlocal is_removing, is_interrupted
        is_interrupted, was_removing, is_removing = True, is_removing, True
        # The terminal may be gone, or the program may have been writing to it.
        with contextlib.suppress(OSError, RuntimeError):
            on_signal()
        if not was_removing:
            raise KeyboardInterrupt

    with contextlib.ExitStack() as handlers:
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) is not signal.SIG_IGN:
                handlers.callback(signal.signal, number, signal.signal(number, interrupt))
        try:
            yield
        finally:
            is_removing = True
            teams.remove_all()
    if is_interrupted:
        raise KeyboardInterrupt


def _retry(is_done: Callable[[], bool], deadline: float) -> None:
    """Call `is_done` until it says so or the deadline passes. An error counts as not done."""
    while True:
        with contextlib.suppress(Error):
            if is_done():
                return
        if time.monotonic() > deadline:
            return
        time.sleep(_POLL_SECONDS)
