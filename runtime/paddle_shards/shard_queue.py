"""The queue that trainers take shards from, and its checkpoints. All-reduce jobs use sampler.py instead."""

from __future__ import annotations

import bisect
import contextlib
import hashlib
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from secrets import token_hex
from typing import Any, Iterable, Iterator, Mapping, NamedTuple

from paddle_shards import queue_store
from paddle_shards.queue_store import QueueStore, State, parse_version
from paddle_shards.sampler import check_integer, find_process_group

_MAX_SHARDS = 1_000_000
# In a pod this module is inside a zip file, so the heartbeat's process imports it and cannot run it by path.
_HEARTBEAT = (
    "import sys; sys.path[:] = [*filter(None, sys.path), sys.argv[1]]; "
    "import json, paddle_shards; paddle_shards._run_heartbeat(*json.loads(sys.argv[2]))"
)
# The controller does not retry a job if a pod's last line starts with this prefix.
_GIVING_UP_PREFIX = "[paddlecloud] giving up: "
_ALL_REDUCE_WARNING = (
    "[paddlecloud] a Queue gives ranks different numbers of shards, so a job that all-reduces its gradients "
    "will hang; for such a job, use paddle_shards.ElasticSampler"
)
_SIGTERM_EXIT_CODE = 128 + signal.SIGTERM


class Shard(NamedTuple):
    """Records `start` to `stop - 1` of a file, or the whole file if `stop` is None. Passes count from 0."""

    path: str
    start: int
    stop: int | None
    pass_number: int


def last_checkpoint() -> Path | None:
    """Returns the folder of the last complete checkpoint, or None. A restarted queue continues from it."""
    store = QueueStore(_shards_folder(), _current_run())
    if not store.documents.exists():
        return None
    # Beginning the attempt locks out survivors of the previous one, which could otherwise save a newer
    # checkpoint after this one has been loaded.
    state = (
        store.change(store.begin_attempt, joining=True)
        if os.getenv("PADDLE_CLOUD_ATTEMPT")
        else store.load()[0]
    )
    return store.folder / state["checkpoints"][-1]["name"] if state["checkpoints"] else None


class Queue:
    """`with Queue(files, passes=5) as queue: for shard in queue: ...`

    `data` is either paths, each of which is one shard, or a mapping from each path to its number of records.
    A mapping is cut into shards of `records` records. A trainer that holds one shard for `timeout` seconds
    counts as stalled, and is killed.
    """

    def __init__(
        self, data: Iterable[Any], *, passes: int = 1, records: int | None = None, timeout: int = 3600
    ) -> None:
        if isinstance(data, (str, bytes)) or isinstance(data, Mapping) != (records is not None):
            raise TypeError("give a list of paths, or a mapping of paths to record counts with records=N")
        self._paths = [os.fsdecode(path) for path in data]
        self._records = 0 if records is None else check_integer("records", records, 1)
        counts = data.values() if isinstance(data, Mapping) else [1] * len(self._paths)
        self._counts = [check_integer("a record count", count, 0) for count in counts]
        self._first_shards = [
            0,
            *itertools.accumulate(-(-count // (self._records or 1)) for count in self._counts),
        ]
        if not 0 < self._first_shards[-1] <= _MAX_SHARDS:
            raise ValueError(
                f"the data has {self._first_shards[-1]:,} shards, and must have 1 to {_MAX_SHARDS:,}"
            )
        digest = hashlib.sha256(json.dumps([self._paths, self._counts, self._records]).encode()).hexdigest()
        self._plan = {
            "data": digest,
            "shards": self._first_shards[-1],
            "passes": check_integer("passes", passes, 1),
        }
        self._timeout, self._pid, self._stopping = check_integer("timeout", timeout, 1), 0, False
        self._lease: list[int] | None = None
        if (group := find_process_group()) and group[0] > 1:
            print(_ALL_REDUCE_WARNING, file=sys.stderr)

    def __enter__(self) -> Queue:
        self._store, self._trainer_id = QueueStore(_shards_folder(), _current_run()), token_hex(6)
        self._store.create()
        self._store.change(self._join, joining=True)
        self._start_heartbeat()
        self._pid, self._previous_handler = os.getpid(), signal.getsignal(signal.SIGTERM) or signal.SIG_DFL
        with contextlib.suppress(ValueError):  # Only the main thread may set a signal handler.
            signal.signal(signal.SIGTERM, self._on_sigterm)
        return self

    def __iter__(self) -> Iterator[Shard]:
        pause = 0.01
        while True:
            self._check_entered()
            if self._heartbeat.poll() is not None:
                self._start_heartbeat()
            state = self._store.change(self._take_next_shard)
            self._lease = state["leases"].get(self._trainer_id)
            if self._stopping:
                sys.exit(_SIGTERM_EXIT_CODE)  # Ending the loop would tell the script that all data is done.
            self._exit_if_shard_failed(state)
            if self._lease:
                pause = 0.01
                yield self._shard_at(self._lease[0], state["pass"])
            elif state["pass"] >= self._plan["passes"]:
                return
            else:
                time.sleep(pause)
                pause = min(pause * 2, 0.5)

    @contextlib.contextmanager
    def checkpoint(self) -> Iterator[Path]:
        """Yields an empty folder to save in. The checkpoint covers finished shards and the current one."""
        self._check_entered()
        store = self._store
        state = store.change(self._finish_shard)
        saved: State = {"name": f"checkpoint-{state['version']}-{token_hex(6)}"}
        saved.update({"data": self._plan["data"], "pass": state["pass"], "next": state["next"]})
        saved["returned"] = sorted([*state["returned"], *(lease[0] for lease in state["leases"].values())])
        folder, removable = store.folder / saved["name"], {saved["name"]}
        folder.mkdir()

        def commit(state: State) -> None:
            removable.update(entry["name"] for entry in state["checkpoints"])
            # The previous checkpoint is kept too, because a joining trainer may be reading it.
            kept = {entry["name"]: entry for entry in [*state["checkpoints"], saved]}
            state["checkpoints"] = [kept[name] for name in sorted(kept, key=parse_version)[-2:]]

        try:
            yield folder
            for path in filter(Path.is_file, folder.rglob("*")):
                with path.open("rb") as file:
                    os.fsync(file)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        state = store.change(commit)
        removable.update(
            path.name
            for path in store.folder.glob("checkpoint-*")
            if parse_version(path.name) < state["begun"]
        )
        for name in removable - {entry["name"] for entry in state["checkpoints"]}:
            shutil.rmtree(store.folder / name, ignore_errors=True)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if os.getpid() != self._pid:
            return
        clean_exit = error is None or self._stopping or isinstance(error, KeyboardInterrupt)
        clean_exit = clean_exit or (
            isinstance(error, SystemExit) and error.code in (None, 0, _SIGTERM_EXIT_CODE)
        )
        failure = "" if clean_exit else f"{type(error).__name__}: {error}"
        try:
            state = self._store.release(self._trainer_id, failure)
        finally:
            self._pid = 0
            # Closing the pipe would not stop the process, because a forked child may hold it open.
            self._heartbeat.communicate(b".")
            if signal.getsignal(signal.SIGTERM) == self._on_sigterm:
                signal.signal(signal.SIGTERM, self._previous_handler)
        if failure and isinstance(error, Exception):
            self._exit_if_shard_failed(state, error)

    def _check_entered(self) -> None:
        if os.getpid() != self._pid:
            raise RuntimeError("use a Queue inside `with`, in the process that entered it")

    def _shard_at(self, index: int, pass_number: int) -> Shard:
        file = bisect.bisect_right(self._first_shards, index) - 1
        start = (index - self._first_shards[file]) * self._records
        stop = min(start + self._records, self._counts[file]) if self._records else None
        return Shard(self._paths[file], start, stop, pass_number)

    def _join(self, state: State) -> None:
        self._store.begin_attempt(state)
        if any(saved["data"] != self._plan["data"] for saved in state["checkpoints"]):
            raise ValueError(f"the checkpoint is of other data; to start afresh, remove {self._store.folder}")
        if state["plan"] not in (None, self._plan):
            raise ValueError("every trainer must give Queue the same data, in the same order, and passes")
        state["plan"] = self._plan

    def _finish_shard(self, state: State) -> None:
        if self._lease and not self._stopping and state["leases"].get(self._trainer_id) == self._lease:
            state["failures"].pop(str(state["leases"].pop(self._trainer_id)[0]), None)
        if state["next"] == self._plan["shards"] and not state["leases"] and not state["returned"]:
            state.update({"pass": state["pass"] + 1, "next": 0})

    def _take_next_shard(self, state: State) -> None:
        self._finish_shard(state)
        if self._stopping or state["fatal"] or state["pass"] >= self._plan["passes"]:
            return
        if self._trainer_id not in state["leases"] and (
            state["returned"] or state["next"] < state["plan"]["shards"]
        ):
            if not state["returned"]:
                state.update(returned=[state["next"]], next=state["next"] + 1)
            state["leases"][self._trainer_id] = [state["returned"].pop(0), state["version"]]

    def _exit_if_shard_failed(self, state: State, error: Exception | None = None) -> None:
        if state["fatal"]:
            if error:
                sys.excepthook(type(error), error, error.__traceback__)
            shard, failure = self._shard_at(state["fatal"][0], 0), state["fatal"][1]
            name = repr(shard.path[-200:]) + (f"[{shard.start}:{shard.stop}]" if shard.stop else "")
            times = queue_store.MAX_FAILURES
            sys.exit(f"{_GIVING_UP_PREFIX}shard {name} failed {times} times, last with {failure}")

    def _on_sigterm(self, number: int, frame: Any) -> None:
        if os.getpid() == self._pid:
            self._stopping = True
            self._heartbeat.send_signal(number)
        if callable(self._previous_handler):
            self._previous_handler(number, frame)
        elif self._previous_handler == signal.SIG_DFL:
            sys.exit(_SIGTERM_EXIT_CODE)

    def _start_heartbeat(self) -> None:
        arguments = [
            str(self._store.folder),
            self._store.run,
            self._trainer_id,
            self._timeout,
            queue_store.LEASE_SECONDS,
        ]
        library = Path(__file__).parents[1]
        command = [
            sys.executable,
            "-S",
            "-c",
            _HEARTBEAT,
            str(library),
            json.dumps([*arguments, os.getpid()]),
        ]
        self._heartbeat = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not (self._heartbeat.stdout and self._heartbeat.stdout.read(1)):
            raise RuntimeError(f"{sys.executable} could not run {__file__}, which sends the heartbeats")


def _shards_folder() -> Path:
    return Path(os.environ.get("PADDLE_CLOUD_CHECKPOINT_DIR") or "checkpoints").absolute() / "shards"


def _current_run() -> list[Any]:
    """Returns the job's ID and attempt. Outside a job, each run of the script is a new job of one trainer."""
    attempt = os.environ.get("PADDLE_CLOUD_ATTEMPT")
    return [os.environ.get("PADDLE_CLOUD_JOB_ID", ""), int(attempt)] if attempt else [token_hex(6), 1]


def _before_fork() -> None:
    """Blocks SIGTERM until a forked child, such as a data loader's worker, has dropped the queue's handler.

    Python loses a signal that arrives during a fork if it has a handler for that signal.
    """
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _after_fork(in_child: bool = False) -> None:
    queue = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    if in_child and isinstance(queue, Queue):
        signal.signal(signal.SIGTERM, queue._previous_handler)
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


_forking = threading.local()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=lambda: _after_fork(True)
    )
