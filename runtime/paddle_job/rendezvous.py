"""The torchrun plugin of a job with `resizePolicy: Elastic`. It applies the job's rules to PyTorch's c10d
rendezvous, which finds the members and gives out the ranks.

Left alone, torchrun fixes the job's bounds at its start, spends one count of restarts on crashes and lost
peers alike, misses a peer that falls silent, and exits with 0 even if a peer never finishes. With the plugin:

- A group starts only with trainer 0, which hosts the store, and with at least the job's present minimum.
- A failure while a member was leaving or joining costs nothing. Any other ends the pod that failed first.
- torchrun exits with 0 only once every member of one group has finished.

The only public way out of a c10d rendezvous is to close it for all. So each group meets at a rendezvous of
its own, in the one store, and closing it sends the members and those who wait on to the next.

This runs in torchrun's own process, which loads it while it is still importing PyTorch.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import socket
import sys
import time
from pathlib import Path
from typing import Any, Callable, NoReturn

from paddle_job.heartbeats import Heartbeats
from paddle_job.rendezvous_protocol import BACKEND, UNFINISHED_CODE, UNFINISHED_RECORD, JobState

_RELEASE_FILE = Path("/run/paddle/peers")
_POLL_SECONDS = 0.1
# How long a trainer waits for the controller to count a crash, or to act on the loss of trainer 0.
_CRASH_SECONDS = 30
_LOST_HOST_SECONDS = 600
_MAX_NODES = 100_000
_SETTINGS = {
    # Members poll once a second, so a shorter last call would often leave one out.
    "last_call_timeout": 2,
    # c10d forgets a waiting trainer after 10 s without a heartbeat. An older PyTorch always takes 15 s.
    "keep_alive_interval": 2,
    "keep_alive_max_attempt": 5,
    # A member may wait long for another to install its packages or save a checkpoint.
    "join_timeout": 24 * 3600,
}
# Why a group ended. Any other cause is the rank of the member whose process failed first.
_RESIZE = "resize"


def register() -> Callable[[Any], Rendezvous]:
    """The entry point in the group `torchrun.handlers`."""
    return Rendezvous


class _Group:
    """The members that met at one rendezvous. They agree on the group's fate through its own store."""

    def __init__(self, c10d: Any) -> None:
        self._c10d = c10d
        self.info = c10d.next_rendezvous()
        self._store = self.info.store
        self.retries = _read_job_state().retries
        self.heartbeats = Heartbeats(self._store, self.info.rank, self.info.world_size)

    def decide(self, question: str, answer: str) -> str:
        """Propose an answer, and return the first that any member has proposed."""
        return str(self._store.compare_set(f"paddle/{question}", "", answer).decode())

    def is_decided(self, question: str) -> bool:
        return bool(self._store.check([f"paddle/{question}"]))

    def count(self, name: str, increment: int = 0) -> int:
        return int(self._store.add(f"paddle/{name}", increment))

    def has_lost_member(self) -> bool:
        # Only a member that the others have left behind can find the rendezvous closed.
        return self.heartbeats.has_lost_member() or bool(self._c10d.is_closed())

    def has_ended(self) -> bool:
        """End the group if it has lost a member or can grow. Return whether any member has ended it."""
        waiting = self._c10d.num_nodes_waiting()
        can_grow = (
            waiting
            and self.info.world_size + waiting >= _read_job_state().minimum
            and not self.count("finished")
        )
        if can_grow or self.has_lost_member():
            self.decide("end", _RESIZE)
        return self.is_decided("end")

    def wait_to_start(self, *, is_host: bool) -> bool:
        """Return True once trainer 0 finds the group large enough, or False if the group ends first."""
        self.count("ready", 1)
        while not self.is_decided("start") and not self.has_ended():
            # torchrun fails if a member does not ask for its ranks, so each must have shown that it is alive.
            if is_host and self.count("ready") == self.info.world_size >= _read_job_state().minimum:
                return self.decide("start", "yes") == "yes"
            time.sleep(_POLL_SECONDS)
        return self.decide("start", "no") == "yes"

    def find_crashed_rank(self) -> int | None:
        """Report that this member's processes have stopped, and learn whose crash ended the group, if any.

        Processes also fail when a peer goes away. So a failure is a crash only if every member reports back.
        """
        cause = self.decide("end", str(self.info.rank))
        if cause == _RESIZE:
            return None
        self.count("stopped", 1)
        while self.count("stopped") < self.info.world_size and not self.has_lost_member():
            time.sleep(_POLL_SECONDS)
        is_whole = self.count("stopped") == self.info.world_size
        return int(cause) if self.decide("crash", "yes" if is_whole else "no") == "yes" else None

    def disband(self) -> None:
        """Wait until no member is still stopping its processes, so that all reach the next group together."""
        self.heartbeats.step_out()
        while not self.heartbeats.are_all_out():
            time.sleep(_POLL_SECONDS)
        self.heartbeats.stop()


class _AgentStore:
    """The store that torchrun gets. torchrun calls `wait` only in its exit barrier, which this replaces."""

    def __init__(self, store: Any, wait_for_all: Callable[[], None]) -> None:
        self._store, self._wait_for_all = store, wait_for_all

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def wait(self, *_: object) -> None:
        self._wait_for_all()


class Rendezvous:
    """Has the methods of PyTorch's `RendezvousHandler`, and passes on to c10d's those that it leaves out."""

    def __init__(self, parameters: Any) -> None:
        from torch.distributed import DistError
        from torch.distributed.elastic import rendezvous
        from torch.distributed.elastic.rendezvous import c10d_rendezvous_backend

        if "TORCH_CPP_LOG_LEVEL" not in os.environ:
            # torchrun_hook.py has set this, and the processes of `torchrun --run-path` would inherit it.
            os.unsetenv("TORCH_CPP_LOG_LEVEL")
        self._store_errors = (DistError, rendezvous.RendezvousConnectionError)
        self._is_host = os.environ["PADDLE_CLOUD_RANK"] == "0"
        self._group: _Group | None = None
        self._c10d: Any = None
        self._rendezvous_number = 0
        if not self._is_host:
            _wait_for_host(parameters.endpoint)
        # The job's bounds can change while it runs, so c10d gets none.
        settings = {**_SETTINGS, **parameters.config, "is_host": self._is_host}
        self._parameters = rendezvous.RendezvousParameters(
            "c10d", parameters.endpoint, parameters.run_id, 1, _MAX_NODES, parameters.local_addr, **settings
        )
        try:
            _, self._store = c10d_rendezvous_backend.create_backend(self._parameters)
            self._find_open_rendezvous()
        except self._store_errors:
            self._wait_for_controller()
            raise
        # torchrun does not call `shutdown` after SIGTERM.
        atexit.register(self.shutdown)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._c10d, name)

    def get_backend(self) -> str:
        return BACKEND

    def next_rendezvous(self) -> Any:
        """torchrun calls this at its start, and each time that it has stopped its processes."""
        from torch.distributed.elastic.multiprocessing import SignalException
        from torch.distributed.elastic.rendezvous import RendezvousInfo

        try:
            group = self._regroup()
        except SignalException as stop:
            # No process is running, and torchrun's traceback would bury the reason why this pod is stopped.
            sys.exit(128 + int(stop.sigval))
        info = group.info
        _log(f"starting as trainer {info.rank} in a group of {info.world_size}")
        store = _AgentStore(info.store, lambda: self._wait_for_all(group))
        return RendezvousInfo(store, info.rank, info.world_size, info.bootstrap_store_info)

    def num_nodes_waiting(self) -> int:
        """torchrun polls this while its processes run, and stops them to regroup if it is above 0."""
        assert self._group
        try:
            return int(self._group.has_ended())
        except self._store_errors:
            return 1

    def shutdown(self) -> bool:
        """Leave the group. c10d's own `shutdown` would close the rendezvous while the others still use it."""
        atexit.unregister(self.shutdown)
        if self._group:
            with contextlib.suppress(*self._store_errors):
                self._group.heartbeats.leave()
        return True

    def _regroup(self) -> _Group:
        try:
            if self._group:
                self._handle_crash(self._group)
                self._move_on()
            return self._join()
        except self._store_errors:
            self._wait_for_controller()
            raise

    def _find_open_rendezvous(self) -> None:
        from torch.distributed import PrefixStore
        from torch.distributed.elastic.rendezvous.c10d_rendezvous_backend import C10dRendezvousBackend
        from torch.distributed.elastic.rendezvous.dynamic_rendezvous import create_handler

        while True:
            store = PrefixStore(f"paddle/{self._rendezvous_number}", self._store)
            backend = C10dRendezvousBackend(store, self._parameters.run_id)
            self._c10d = create_handler(store, backend, self._parameters)
            if not self._c10d.is_closed():
                return
            self._rendezvous_number += 1

    def _move_on(self) -> None:
        """Close the present rendezvous, once its group has disbanded, and go to the next."""
        if self._group:
            self._group.disband()
            self._group = None
        self._c10d.shutdown()
        self._find_open_rendezvous()

    def _join(self) -> _Group:
        from torch.distributed import DistStoreError
        from torch.distributed.elastic.rendezvous import RendezvousClosedError

        while True:
            # c10d times out if a group's first member dies just as the group is complete.
            with contextlib.suppress(DistStoreError, RendezvousClosedError):
                self._group = _Group(self._c10d)
                if self._group.wait_to_start(is_host=self._is_host):
                    return self._group
            self._move_on()

    def _handle_crash(self, group: _Group) -> None:
        rank = group.find_crashed_rank()
        if rank == group.info.rank:
            # Nothing is printed, so that the log ends with the user's error.
            sys.exit(1)
        if rank is None:
            _log("regrouping, because a trainer has left or joined")
            return
        _log("regrouping, because another trainer has crashed")
        # No group starts without trainer 0, so the script runs again only if the job has a retry for it.
        deadline = time.monotonic() + _CRASH_SECONDS
        while self._is_host and _read_job_state().retries == group.retries and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def _wait_for_all(self, group: _Group) -> None:
        """Return once every member has finished. torchrun cannot regroup from here, so otherwise exit."""
        try:
            group.count("finished", 1)
            while True:
                # A member that has seen the last one finish leaves, so the count is read second.
                has_ended = group.has_ended()
                if group.count("finished") == group.info.world_size:
                    break
                if has_ended:
                    group.find_crashed_rank()
                    _exit_unfinished()
                time.sleep(_POLL_SECONDS)
            # The store ends with trainer 0, so it leaves last.
            group.count("leaving", 1)
            deadline = time.monotonic() + 5
            while self._is_host and group.count("leaving") < group.info.world_size:
                if time.monotonic() > deadline:
                    break
                time.sleep(_POLL_SECONDS)
        except self._store_errors:
            self._wait_for_controller()
            _exit_unfinished()

    def _wait_for_controller(self) -> None:
        """Trainer 0 is out of reach. Either the training is over, or the controller will stop this pod."""
        if self._is_host:
            return
        if self._group:
            self._group.heartbeats.stop()
        if self._c10d:
            # c10d would otherwise warn of each heartbeat that it cannot send.
            self._c10d.shutdown()
        _log("waiting, because trainer 0 is out of reach")
        deadline = time.monotonic() + _LOST_HOST_SECONDS
        while time.monotonic() < deadline:
            _exit_if_finished()
            time.sleep(_POLL_SECONDS)


def _read_job_state() -> JobState:
    return JobState.parse(_RELEASE_FILE.read_text().splitlines()[2])


def _wait_for_host(endpoint: str) -> None:
    """c10d would give up after a minute, and trainer 0 may take longer to install its packages."""
    host, _, port = endpoint.rpartition(":")
    while True:
        _exit_if_finished()
        with contextlib.suppress(OSError), socket.create_connection((host, int(port)), timeout=5):
            return
        time.sleep(_POLL_SECONDS)


def _exit_if_finished() -> None:
    if _read_job_state().finished:
        _log("the other trainers have finished the training")
        sys.exit(0)


def _exit_unfinished() -> NoReturn:
    print(UNFINISHED_RECORD, file=sys.stderr)
    sys.exit(UNFINISHED_CODE)


def _log(message: str) -> None:
    print(f"[paddlecloud] {message}", file=sys.stderr)
