"""Hands out shards of data to however many trainers a job has. PaddleCloud's docs/elastic.md explains it.

This file runs in users' images, so it stands alone, on the standard library of Python 3.8.
The queue is one JSON document on the shared storage, which grows with the trainers and not with the shards.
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

__all__ = ["Queue", "Shard", "last_checkpoint"]

_FORMAT = 1
_MAX_SHARDS, _MAX_FAILURES = 1_000_000, 3
# A trainer is dead once another has looked this many times, over this long, and seen no new heartbeat.
_LOOKS, _LEASE_SECONDS = 6, 30.0
# The controller does not retry a job whose pod ends with such a line.
_GIVING_UP = "[paddlecloud] giving up: "
_DEATH, _TERMINATED = "its trainer's death", 128 + signal.SIGTERM
_State = Dict[str, Any]


class Shard(NamedTuple):
    """Records `start` to `stop - 1` of a file, or all of it if `stop` is None. Passes count from 0."""

    path: str
    start: int
    stop: int | None
    pass_number: int


def last_checkpoint() -> Path | None:
    """The folder that `Queue.checkpoint` last filled, which is where a restart takes up the shards."""
    store = _Store(_folder(), _this_run())
    if not store.documents.exists():
        return None
    # Shutting out the last attempt keeps a survivor of it from saving another after this one is loaded.
    state = store.change(store.begin, joining=True) if os.getenv("PADDLE_CLOUD_ATTEMPT") else store.load()[0]
    return store.folder / state["checkpoints"][-1]["name"] if state["checkpoints"] else None


class Queue:
    """`with Queue(files, passes=5) as queue: for shard in queue: ...`

    `data` is paths, each a shard; or a mapping of paths to numbers of records, cut into ranges of `records`.
    A trainer that holds one shard for `timeout` seconds is taken to be stalled, and is killed.
    """

    def __init__(
        self, data: Iterable[Any], *, passes: int = 1, records: int | None = None, timeout: int = 3600
    ) -> None:
        if isinstance(data, (str, bytes)) or isinstance(data, Mapping) != (records is not None):
            raise TypeError("give a list of paths, or a mapping of paths to record counts with records=N")
        self._paths = [os.fsdecode(path) for path in data]
        self._records = 0 if records is None else _whole("records", records, 1)
        counts = data.values() if isinstance(data, Mapping) else [1] * len(self._paths)
        self._counts = [_whole("a record count", count, 0) for count in counts]
        self._firsts = [0, *itertools.accumulate(-(-count // (self._records or 1)) for count in self._counts)]
        if not 0 < self._firsts[-1] <= _MAX_SHARDS:
            raise ValueError(f"the data has {self._firsts[-1]:,} shards, and must have 1 to {_MAX_SHARDS:,}")
        digest = hashlib.sha256(json.dumps([self._paths, self._counts, self._records]).encode()).hexdigest()
        self._plan = {"data": digest, "shards": self._firsts[-1], "passes": _whole("passes", passes, 1)}
        self._timeout, self._pid, self._stopping = _whole("timeout", timeout, 1), 0, False
        self._lease: list[int] | None = None

    def __enter__(self) -> Queue:
        self._store, self._me = _Store(_folder(), _this_run()), token_hex(6)
        self._store.create()
        self._store.change(self._join, joining=True)
        self._start_keeper()
        self._pid, self._handler = os.getpid(), signal.getsignal(signal.SIGTERM) or signal.SIG_DFL
        with contextlib.suppress(ValueError):  # Only the main thread may.
            signal.signal(signal.SIGTERM, self._terminate)
        return self

    def __iter__(self) -> Iterator[Shard]:
        pause = 0.01
        while True:
            self._check_entered()
            if self._keeper.poll() is not None:
                self._start_keeper()
            state = self._store.change(self._advance)
            self._lease = state["leases"].get(self._me)
            if self._stopping:
                sys.exit(_TERMINATED)  # To end the loop would say that the data is done.
            self._give_up_if_due(state)
            if self._lease:
                pause = 0.01
                yield self._shard(self._lease[0], state["pass"])
            elif state["pass"] >= self._plan["passes"]:
                return
            else:
                time.sleep(pause)
                pause = min(pause * 2, 0.5)

    @contextlib.contextmanager
    def checkpoint(self) -> Iterator[Path]:
        """Gives an empty folder to save in. It covers every shard done before, and the one in hand."""
        self._check_entered()
        store = self._store
        state = store.change(self._finish)
        saved: _State = {"name": f"checkpoint-{state['version']}-{token_hex(6)}"}
        saved.update({"data": self._plan["data"], "pass": state["pass"], "next": state["next"]})
        saved["returned"] = sorted([*state["returned"], *(lease[0] for lease in state["leases"].values())])
        folder, before = store.folder / saved["name"], {saved["name"]}
        folder.mkdir()

        def commit(state: _State) -> None:
            before.update(one["name"] for one in state["checkpoints"])
            # The one before the last stays, since a trainer that is joining may be reading it.
            kept = {one["name"]: one for one in [*state["checkpoints"], saved]}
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
        before.update(p.name for p in store.folder.glob("checkpoint-*") if _version(p.name) < state["begun"])
        for name in before - {one["name"] for one in state["checkpoints"]}:
            shutil.rmtree(store.folder / name, ignore_errors=True)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if os.getpid() != self._pid:
            return
        innocent = error is None or self._stopping or isinstance(error, KeyboardInterrupt)
        innocent = innocent or (isinstance(error, SystemExit) and error.code in (None, 0, _TERMINATED))
        why = "" if innocent else f"{type(error).__name__}: {error}"
        try:
            state = self._store.drop(self._me, why)
        finally:
            self._pid = 0
            self._keeper.communicate(b".")  # A forked child may hold the pipe open, so closing is not enough.
            if signal.getsignal(signal.SIGTERM) == self._terminate:
                signal.signal(signal.SIGTERM, self._handler)
        if why and isinstance(error, Exception):
            self._give_up_if_due(state, error)

    def _check_entered(self) -> None:
        if os.getpid() != self._pid:
            raise RuntimeError("use a Queue inside `with`, in the process that entered it")

    def _shard(self, index: int, pass_number: int) -> Shard:
        file = bisect.bisect_right(self._firsts, index) - 1
        start = (index - self._firsts[file]) * self._records
        stop = min(start + self._records, self._counts[file]) if self._records else None
        return Shard(self._paths[file], start, stop, pass_number)

    def _join(self, state: _State) -> None:
        self._store.begin(state)
        if any(saved["data"] != self._plan["data"] for saved in state["checkpoints"]):
            raise ValueError(f"the checkpoint is of other data; to start afresh, remove {self._store.folder}")
        if state["plan"] not in (None, self._plan):
            raise ValueError("every trainer must give Queue the same data, in the same order, and passes")
        state["plan"] = self._plan

    def _finish(self, state: _State) -> None:
        if self._lease and not self._stopping and state["leases"].get(self._me) == self._lease:
            state["failures"].pop(str(state["leases"].pop(self._me)[0]), None)
        if state["next"] == self._plan["shards"] and not state["leases"] and not state["returned"]:
            state.update({"pass": state["pass"] + 1, "next": 0})

    def _advance(self, state: _State) -> None:
        self._finish(state)
        if self._stopping or state["fatal"] or state["pass"] >= self._plan["passes"]:
            return
        if self._me not in state["leases"] and (state["returned"] or state["next"] < state["plan"]["shards"]):
            if not state["returned"]:
                state.update(returned=[state["next"]], next=state["next"] + 1)
            state["leases"][self._me] = [state["returned"].pop(0), state["version"]]

    def _give_up_if_due(self, state: _State, error: Exception | None = None) -> None:
        if state["fatal"]:
            if error:
                sys.excepthook(type(error), error, error.__traceback__)
            shard, why = self._shard(state["fatal"][0], 0), state["fatal"][1]
            name = repr(shard.path[-200:]) + (f"[{shard.start}:{shard.stop}]" if shard.stop else "")
            sys.exit(f"{_GIVING_UP}shard {name} failed {_MAX_FAILURES} times, last with {why}")

    def _terminate(self, number: int, frame: Any) -> None:
        if os.getpid() == self._pid:
            self._stopping = True
            self._keeper.send_signal(number)
        if callable(self._handler):
            self._handler(number, frame)
        elif self._handler == signal.SIG_DFL:
            sys.exit(_TERMINATED)

    def _start_keeper(self) -> None:
        told = [str(self._store.folder), self._store.run, self._me, self._timeout, _LEASE_SECONDS]
        command = [sys.executable, "-S", __file__, json.dumps([*told, os.getpid()])]
        self._keeper = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not (self._keeper.stdout and self._keeper.stdout.read(1)):
            raise RuntimeError(f"{sys.executable} could not run {__file__}, which keeps the leases")


class _Store:
    """Compare-and-swap by rename: `N-TOKEN.head` names the present document, and only one rename can move it.

    No name is used twice, so a trainer that wakes after any delay cannot undo later changes. NFS may report
    failure for a rename that it made, so each change does no harm when made twice.
    """

    def __init__(self, folder: Path, run: list[Any]) -> None:
        self.folder, self.documents, self.run = folder, folder / "queue", run

    def create(self) -> None:
        (self.folder / "beats").mkdir(parents=True, exist_ok=True)
        if not self.documents.exists():
            draft = self.folder / f"draft-{token_hex(6)}"
            draft.mkdir()
            first = {"format": _FORMAT, "version": 0, "run": [None, 0], "checkpoints": []}
            _write(draft / "0-0.json", first)
            (draft / "0-0.head").touch()
            with contextlib.suppress(OSError):  # It cannot replace a folder that holds something.
                draft.rename(self.documents)
            shutil.rmtree(draft, ignore_errors=True)

    def begin(self, state: _State) -> None:
        """The first process of an attempt takes the queue back to the last checkpoint."""
        if state["run"][0] != self.run[0]:
            state.update(leases={}, returned=[], failures={}, fatal=None)
        elif state["run"][1] >= self.run[1]:
            return
        for owner in list(state["leases"]):
            _drop(state, owner, _DEATH)
        saved: _State = [{"pass": 0, "next": 0, "returned": []}, *state["checkpoints"]][-1]
        state.update({"pass": saved["pass"], "next": saved["next"], "returned": list(saved["returned"])})
        state.update(run=self.run, plan=None, begun=state["version"])

    def drop(self, owner: str, why: str, lease: object = None) -> _State:
        return self.change(lambda state: _drop(state, owner, why, lease))

    def change(self, edit: Callable[[_State], None], joining: bool = False) -> _State:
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
            with _unless_gone():
                _write(self.documents / f"{name}.json", state)
                (self.documents / f"{head}.head").rename(self.documents / f"{name}.head")
                for old in names:
                    if old.endswith(".json") and _version(old) < state["version"]:
                        with _unless_gone():
                            (self.documents / old).unlink()
                return state
            time.sleep(randbelow(10 << min(tries, 7)) / 1000)
        raise AssertionError

    def load(self) -> tuple[_State, str, str, list[str]]:
        head, misses = "", 0
        # A listing made during a rename may show both names or neither, and NFS may show an old one.
        while misses < _LEASE_SECONDS * 30:
            names, last = os.listdir(self.documents), head  # noqa: PTH208
            head = max((name[:-5] for name in names if name.endswith(".head")), key=_version, default="")
            with _unless_gone(), contextlib.suppress(ValueError, LookupError, TypeError):
                text = (self.documents / f"{head}.json").read_text()
                state = json.loads(text)
                if state["format"] != _FORMAT:
                    raise RuntimeError(f"{self.folder} has format {state['format']}, of a later release")
                return state, text, head, names
            misses = misses + 1 if head == last else 0
            time.sleep(0.1 if misses else randbelow(10) / 1000)
        raise RuntimeError(f"{self.documents} is damaged; to start afresh, remove {self.folder}")

    def publish(self) -> None:
        """For `paddlectl describe`, which is too far away to catch a document before the next replaces it."""
        state, draft = self.change(lambda state: None), self.folder / f"draft-{token_hex(6)}"
        held = len(state["leases"])
        done = state["pass"] * state["plan"]["shards"] + state["next"] - len(state["returned"]) - held
        counts = {"done": done, "held": held, "failing": len(state["failures"])}
        _write(draft, {"format": _FORMAT, "job": self.run[0], **state["plan"], **counts})
        draft.replace(self.folder / "progress.json")


def _drop(state: _State, owner: str, why: str, lease: object = None) -> None:
    """Puts the owner's shard back, first in line. It is a failure if there is a `why`."""
    if owner in state["leases"] and lease in (None, state["leases"][owner]):
        index = state["leases"].pop(owner)[0]
        state["returned"].insert(0, index)
        if why:
            count = state["failures"][str(index)] = state["failures"].get(str(index), 0) + 1
            if count >= _MAX_FAILURES and not state["fatal"]:
                state["fatal"] = [index, " ".join(why.split())[:200]]


def _keep(folder: str, run: list[Any], me: str, timeout: int, lease_seconds: float, trainer: int) -> None:
    """A process beside each trainer. A thread or handler would wait while a framework's native code runs."""
    store, (signalled, wake) = _Store(Path(folder), run), os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    os.write(1, b".")
    why, mine, since, beats = _DEATH, None, 0.0, store.folder / "beats"
    seen: dict[str, tuple[object, int]] = {}
    while os.getppid() == trainer:
        try:
            (beats / me).write_text(token_hex(6))
            leases = store.change(lambda state: None)["leases"]
            if leases.get(me) != mine:
                mine, since = leases.get(me), time.monotonic()
            elif mine and time.monotonic() - since > timeout:
                store.drop(me, why and f"a stall of over {timeout} s", mine)
                print(f"[paddlecloud] one shard has taken over {timeout} s: killed", file=sys.stderr)
                os.kill(trainer, signal.SIGKILL)
                break
            # A dead trainer's lease soon is among the oldest, so a busy trainer need watch only those.
            others = sorted(set(leases) - {me}, key=lambda owner: leases[owner][1])[: 4 if mine else None]
            before, seen = seen, {}
            for owner in others:
                sight = [leases[owner], ""]
                with _unless_gone():
                    sight[1] = (beats / owner).read_text()
                last, looks = before.get(owner, (None, 0))
                seen[owner] = sight, looks + 1 if sight == last else 0
                if seen[owner][1] >= _LOOKS:
                    store.drop(owner, _DEATH, leases[owner])
            store.publish()
        except OSError as error:
            print(f"[paddlecloud] cannot keep the shard's lease just now: {error}", file=sys.stderr)
        ready = select.select([0, signalled], [], [], min(lease_seconds, timeout) / _LOOKS)[0]
        if signalled in ready and signal.SIGTERM in os.read(signalled, 64):
            why = ""
            store.drop(me, why)
        if 0 in ready:
            break
    store.drop(me, why)
    store.publish()
    (beats / me).unlink(missing_ok=True)


@contextlib.contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ESTALE):
            raise


def _folder() -> Path:
    return Path(os.environ.get("PADDLE_CLOUD_CHECKPOINT_DIR") or "checkpoints").absolute() / "shards"


def _this_run() -> list[Any]:
    """The job and its attempt. Outside a job, each run of the script is a new job of one trainer."""
    attempt = os.environ.get("PADDLE_CLOUD_ATTEMPT")
    return [os.environ.get("PADDLE_CLOUD_JOB_ID", ""), int(attempt)] if attempt else [token_hex(6), 1]


def _whole(what: str, value: Any, least: int) -> int:
    if not hasattr(value, "__index__") or value < least:
        raise ValueError(f"{what} must be a whole number, at least {least}, not {value!r}")
    return int(value)


def _version(name: str) -> int:
    return next((int(part) for part in name.split("-") if part.isdigit()), 0)


def _write(path: Path, value: object) -> None:
    with path.open("w") as file:
        file.write(json.dumps(value))
        file.flush()
        os.fsync(file)  # Or a node that dies could leave the head naming an empty file.


def _before_fork() -> None:
    """A data loader's worker must not keep our handler: Python forgets a signal that comes at a fork."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _after_fork(in_child: bool = False) -> None:
    queue = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    if in_child and isinstance(queue, Queue):
        signal.signal(signal.SIGTERM, queue._handler)
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


_forking = threading.local()
if __name__ == "__main__":
    _keep(*json.loads(sys.argv[1]))
elif hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=lambda: _after_fork(True)
    )
