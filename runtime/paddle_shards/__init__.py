"""Hands out shards of data to any number of trainers. See docs/elastic.md in PaddleCloud.

This package runs in users' images, so it must need only Python 3.8's standard library.
The queue is one JSON document on the shared storage. Its size depends on the number of trainers, and not on
the number of shards. All-reduce jobs use sampler.py instead.
"""

from __future__ import annotations

import bisect
import contextlib
import errno
import hashlib
import itertools
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from secrets import randbelow, token_hex
from typing import Any, Callable, Dict, Iterable, Iterator, Mapping, NamedTuple

from paddle_shards.sampler import ElasticSampler, MicroBatch, accumulate, check_integer, find_process_group

__all__ = ["ElasticSampler", "MicroBatch", "Queue", "Shard", "accumulate", "last_checkpoint"]

_FORMAT = 1
_MAX_SHARDS, _MAX_FAILURES = 1_000_000, 3
# A trainer counts as dead once another has checked this many times, over this long, and seen no heartbeat.
_MISSED_HEARTBEATS, _LEASE_SECONDS = 6, 30.0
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
_TRAINER_DIED = "its trainer's death"
_SIGTERM_EXIT_CODE = 128 + signal.SIGTERM
# The queue's JSON document. `next` is the first shard of this pass that has not been handed out, and
# `returned` lists the shards to hand out again. `leases` maps each trainer's ID to its shard and the
# document's version when it took that shard. `run` is the job's ID and attempt.
_State = Dict[str, Any]


class Shard(NamedTuple):
    """Records `start` to `stop - 1` of a file, or the whole file if `stop` is None. Passes count from 0."""

    path: str
    start: int
    stop: int | None
    pass_number: int


def last_checkpoint() -> Path | None:
    """Returns the folder of the last complete checkpoint, or None. A restarted queue continues from it."""
    store = _Store(_shards_folder(), _current_run())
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
        self._store, self._trainer_id = _Store(_shards_folder(), _current_run()), token_hex(6)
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
        saved: _State = {"name": f"checkpoint-{state['version']}-{token_hex(6)}"}
        saved.update({"data": self._plan["data"], "pass": state["pass"], "next": state["next"]})
        saved["returned"] = sorted([*state["returned"], *(lease[0] for lease in state["leases"].values())])
        folder, removable = store.folder / saved["name"], {saved["name"]}
        folder.mkdir()

        def commit(state: _State) -> None:
            removable.update(entry["name"] for entry in state["checkpoints"])
            # The previous checkpoint is kept too, because a joining trainer may be reading it.
            kept = {entry["name"]: entry for entry in [*state["checkpoints"], saved]}
            state["checkpoints"] = [kept[name] for name in sorted(kept, key=_version)[-2:]]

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
            path.name for path in store.folder.glob("checkpoint-*") if _version(path.name) < state["begun"]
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

    def _join(self, state: _State) -> None:
        self._store.begin_attempt(state)
        if any(saved["data"] != self._plan["data"] for saved in state["checkpoints"]):
            raise ValueError(f"the checkpoint is of other data; to start afresh, remove {self._store.folder}")
        if state["plan"] not in (None, self._plan):
            raise ValueError("every trainer must give Queue the same data, in the same order, and passes")
        state["plan"] = self._plan

    def _finish_shard(self, state: _State) -> None:
        if self._lease and not self._stopping and state["leases"].get(self._trainer_id) == self._lease:
            state["failures"].pop(str(state["leases"].pop(self._trainer_id)[0]), None)
        if state["next"] == self._plan["shards"] and not state["leases"] and not state["returned"]:
            state.update({"pass": state["pass"] + 1, "next": 0})

    def _take_next_shard(self, state: _State) -> None:
        self._finish_shard(state)
        if self._stopping or state["fatal"] or state["pass"] >= self._plan["passes"]:
            return
        if self._trainer_id not in state["leases"] and (
            state["returned"] or state["next"] < state["plan"]["shards"]
        ):
            if not state["returned"]:
                state.update(returned=[state["next"]], next=state["next"] + 1)
            state["leases"][self._trainer_id] = [state["returned"].pop(0), state["version"]]

    def _exit_if_shard_failed(self, state: _State, error: Exception | None = None) -> None:
        if state["fatal"]:
            if error:
                sys.excepthook(type(error), error, error.__traceback__)
            shard, failure = self._shard_at(state["fatal"][0], 0), state["fatal"][1]
            name = repr(shard.path[-200:]) + (f"[{shard.start}:{shard.stop}]" if shard.stop else "")
            sys.exit(f"{_GIVING_UP_PREFIX}shard {name} failed {_MAX_FAILURES} times, last with {failure}")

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
            _LEASE_SECONDS,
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


class _Store:
    """Stores the queue's document, and updates it by compare-and-swap.

    The file `N-TOKEN.head` names the current document. An update renames that file, so only one of two racing
    updates succeeds. No name is used twice, so a trainer that wakes after a delay cannot undo later changes.
    NFS may report failure for a rename that succeeded, so every change must be safe to apply twice.
    """

    def __init__(self, folder: Path, run: list[Any]) -> None:
        self.folder, self.documents, self.run = folder, folder / "queue", run

    def create(self) -> None:
        (self.folder / "beats").mkdir(parents=True, exist_ok=True)
        if not self.documents.exists():
            temporary = self.folder / f"draft-{token_hex(6)}"
            temporary.mkdir()
            first = {"format": _FORMAT, "version": 0, "run": [None, 0], "checkpoints": []}
            _write_json(temporary / "0-0.json", first)
            (temporary / "0-0.head").touch()
            with contextlib.suppress(OSError):  # The rename fails if another trainer created the queue.
                temporary.rename(self.documents)
            shutil.rmtree(temporary, ignore_errors=True)

    def begin_attempt(self, state: _State) -> None:
        """If this is the first process of a new attempt, resets the queue to the last checkpoint."""
        if state["run"][0] != self.run[0]:
            state.update(leases={}, returned=[], failures={}, fatal=None)
        elif state["run"][1] >= self.run[1]:
            return
        for owner in list(state["leases"]):
            _release_lease(state, owner, _TRAINER_DIED)
        saved: _State = [{"pass": 0, "next": 0, "returned": []}, *state["checkpoints"]][-1]
        state.update({"pass": saved["pass"], "next": saved["next"], "returned": list(saved["returned"])})
        state.update(run=self.run, plan=None, begun=state["version"])

    def release(self, owner: str, failure: str, lease: object = None) -> _State:
        return self.change(lambda state: _release_lease(state, owner, failure, lease))

    def change(self, edit: Callable[[_State], None], joining: bool = False) -> _State:
        """Applies `edit` to the current document, retrying after a race, and returns the new document."""
        for tries in itertools.count():
            state, text, head, names = self.load()
            if joining or state["run"] == self.run:
                edit(state)
            if state["run"] != self.run:
                sys.exit(f"[paddlecloud] a later attempt or another job has taken over {self.folder}")
            if json.dumps(state) == text:
                return state
            state["version"] += 1
            name = f"{state['version']}-{token_hex(6)}"
            with _ignore_missing():
                _write_json(self.documents / f"{name}.json", state)
                (self.documents / f"{head}.head").rename(self.documents / f"{name}.head")
                for old in names:
                    if old.endswith(".json") and _version(old) < state["version"]:
                        with _ignore_missing():
                            (self.documents / old).unlink()
                return state
            time.sleep(randbelow(10 << min(tries, 7)) / 1000)
        raise AssertionError

    def load(self) -> tuple[_State, str, str, list[str]]:
        """Returns the current document, its text, its name, and the names of all files in its folder."""
        head, misses = "", 0
        # A listing taken during a rename may show both head files or neither, and NFS may show an old one.
        while misses < _LEASE_SECONDS * 30:
            names, last = os.listdir(self.documents), head  # noqa: PTH208
            head = max((name[:-5] for name in names if name.endswith(".head")), key=_version, default="")
            with _ignore_missing(), contextlib.suppress(ValueError, LookupError, TypeError):
                text = (self.documents / f"{head}.json").read_text()
                state = json.loads(text)
                if state["format"] != _FORMAT:
                    raise RuntimeError(f"{self.folder} has format {state['format']}, of a later release")
                return state, text, head, names
            misses = misses + 1 if head == last else 0
            time.sleep(0.1 if misses else randbelow(10) / 1000)
        raise RuntimeError(f"{self.documents} is damaged; to start afresh, remove {self.folder}")

    def write_progress(self) -> None:
        """Writes progress.json for `paddlectl describe`.

        A remote client cannot read the document itself, because the next one replaces it too soon.
        """
        state, temporary = self.change(lambda state: None), self.folder / f"draft-{token_hex(6)}"
        leased = len(state["leases"])
        done = state["pass"] * state["plan"]["shards"] + state["next"] - len(state["returned"]) - leased
        counts = {"done": done, "held": leased, "failing": len(state["failures"])}
        _write_json(temporary, {"format": _FORMAT, "job": self.run[0], **state["plan"], **counts})
        temporary.replace(self.folder / "progress.json")


def _release_lease(state: _State, owner: str, failure: str, lease: object = None) -> None:
    """Returns the owner's shard to the front of the queue. A non-empty `failure` counts against the shard."""
    if owner in state["leases"] and lease in (None, state["leases"][owner]):
        index = state["leases"].pop(owner)[0]
        state["returned"].insert(0, index)
        if failure:
            count = state["failures"][str(index)] = state["failures"].get(str(index), 0) + 1
            if count >= _MAX_FAILURES and not state["fatal"]:
                state["fatal"] = [index, " ".join(failure.split())[:200]]


def _run_heartbeat(
    folder: str, run: list[Any], trainer_id: str, timeout: int, lease_seconds: float, trainer_pid: int
) -> None:
    """Writes a trainer's heartbeat, enforces its timeout, and releases the leases of dead trainers.

    This runs in a separate process, because a framework's native code can block a thread or a signal handler.
    """
    store, (signalled, wake) = _Store(Path(folder), run), os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    os.write(1, b".")
    failure, own_lease, leased_at, beats = _TRAINER_DIED, None, 0.0, store.folder / "beats"
    seen: dict[str, tuple[object, int]] = {}
    while os.getppid() == trainer_pid:
        try:
            (beats / trainer_id).write_text(token_hex(6))
            leases = store.change(lambda state: None)["leases"]
            if leases.get(trainer_id) != own_lease:
                own_lease, leased_at = leases.get(trainer_id), time.monotonic()
            elif own_lease and time.monotonic() - leased_at > timeout:
                store.release(trainer_id, failure and f"a stall of over {timeout} s", own_lease)
                print(f"[paddlecloud] one shard has taken over {timeout} s: killed", file=sys.stderr)
                os.kill(trainer_pid, signal.SIGKILL)
                break
            # A dead trainer's lease soon becomes one of the oldest, so a busy trainer checks only those.
            others = sorted(set(leases) - {trainer_id}, key=lambda owner: leases[owner][1])[
                : 4 if own_lease else None
            ]
            previous, seen = seen, {}
            for owner in others:
                observation = [leases[owner], ""]
                with _ignore_missing():
                    observation[1] = (beats / owner).read_text()
                last, unchanged_checks = previous.get(owner, (None, 0))
                seen[owner] = observation, unchanged_checks + 1 if observation == last else 0
                if seen[owner][1] >= _MISSED_HEARTBEATS:
                    store.release(owner, _TRAINER_DIED, leases[owner])
            store.write_progress()
        except OSError as error:
            print(f"[paddlecloud] cannot keep the shard's lease just now: {error}", file=sys.stderr)
        ready = select.select([0, signalled], [], [], min(lease_seconds, timeout) / _MISSED_HEARTBEATS)[0]
        if signalled in ready and signal.SIGTERM in os.read(signalled, 64):
            failure = ""
            store.release(trainer_id, failure)
        if 0 in ready:
            break
    store.release(trainer_id, failure)
    store.write_progress()
    (beats / trainer_id).unlink(missing_ok=True)


@contextlib.contextmanager
def _ignore_missing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ESTALE):
            raise


def _shards_folder() -> Path:
    return Path(os.environ.get("PADDLE_CLOUD_CHECKPOINT_DIR") or "checkpoints").absolute() / "shards"


def _current_run() -> list[Any]:
    """Returns the job's ID and attempt. Outside a job, each run of the script is a new job of one trainer."""
    attempt = os.environ.get("PADDLE_CLOUD_ATTEMPT")
    return [os.environ.get("PADDLE_CLOUD_JOB_ID", ""), int(attempt)] if attempt else [token_hex(6), 1]


def _version(name: str) -> int:
    return next((int(part) for part in name.split("-") if part.isdigit()), 0)


def _write_json(path: Path, value: object) -> None:
    with path.open("w") as file:
        file.write(json.dumps(value))
        file.flush()
        os.fsync(file)  # Otherwise a node's crash could leave the head file naming an empty document.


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
