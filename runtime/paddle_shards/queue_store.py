"""The queue's one JSON document on the shared storage, and how trainers change it without a lock.

Its size depends on the number of trainers, and not on the number of shards.
"""

from __future__ import annotations

import contextlib
import errno
import itertools
import json
import os
import shutil
import sys
import time
from pathlib import Path
from secrets import randbelow, token_hex
from typing import Any, Callable, Dict, Iterator

_FORMAT = 1
MAX_FAILURES = 3
# A trainer counts as dead once another has seen no heartbeat from it for this long.
LEASE_SECONDS = 30.0
TRAINER_DIED = "its trainer's death"
# The queue's JSON document. `next` is the first shard of this pass that has not been handed out, and
# `returned` lists the shards to hand out again. `leases` maps each trainer's ID to its shard and the
# document's version when it took that shard. `run` is the job's ID and attempt.
State = Dict[str, Any]


class QueueStore:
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

    def begin_attempt(self, state: State) -> None:
        """If this is the first process of a new attempt, resets the queue to the last checkpoint."""
        if state["run"][0] != self.run[0]:
            state.update(leases={}, returned=[], failures={}, fatal=None)
        elif state["run"][1] >= self.run[1]:
            return
        for owner in list(state["leases"]):
            _release_lease(state, owner, TRAINER_DIED)
        saved: State = [{"pass": 0, "next": 0, "returned": []}, *state["checkpoints"]][-1]
        state.update({"pass": saved["pass"], "next": saved["next"], "returned": list(saved["returned"])})
        state.update(run=self.run, plan=None, begun=state["version"])

    def release(self, owner: str, failure: str, lease: object = None) -> State:
        return self.change(lambda state: _release_lease(state, owner, failure, lease))

    def change(self, edit: Callable[[State], None], joining: bool = False) -> State:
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
            with ignore_missing():
                _write_json(self.documents / f"{name}.json", state)
                (self.documents / f"{head}.head").rename(self.documents / f"{name}.head")
                for old in names:
                    if old.endswith(".json") and parse_version(old) < state["version"]:
                        with ignore_missing():
                            (self.documents / old).unlink()
                return state
            time.sleep(randbelow(10 << min(tries, 7)) / 1000)
        raise AssertionError

    def load(self) -> tuple[State, str, str, list[str]]:
        """Returns the current document, its text, its name, and the names of all files in its folder."""
        head, misses = "", 0
        # A listing taken during a rename may show both head files or neither, and NFS may show an old one.
        while misses < LEASE_SECONDS * 30:
            names, last = os.listdir(self.documents), head  # noqa: PTH208
            head = max((name[:-5] for name in names if name.endswith(".head")), key=parse_version, default="")
            with ignore_missing(), contextlib.suppress(ValueError, LookupError, TypeError):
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


def _release_lease(state: State, owner: str, failure: str, lease: object = None) -> None:
    """Returns the owner's shard to the front of the queue. A non-empty `failure` counts against the shard."""
    if owner in state["leases"] and lease in (None, state["leases"][owner]):
        index = state["leases"].pop(owner)[0]
        state["returned"].insert(0, index)
        if failure:
            count = state["failures"][str(index)] = state["failures"].get(str(index), 0) + 1
            if count >= MAX_FAILURES and not state["fatal"]:
                state["fatal"] = [index, " ".join(failure.split())[:200]]


@contextlib.contextmanager
def ignore_missing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ESTALE):
            raise


def parse_version(name: str) -> int:
    return next((int(part) for part in name.split("-") if part.isdigit()), 0)


def _write_json(path: Path, value: object) -> None:
    with path.open("w") as file:
        file.write(json.dumps(value))
        file.flush()
        os.fsync(file)  # Otherwise a node's crash could leave the head file naming an empty document.
