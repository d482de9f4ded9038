"""Tells the members of a torchrun group which of them are gone. c10d knows, but has no public call for it."""

from __future__ import annotations

import contextlib
import threading
from typing import Any

_BEAT_SECONDS = 1.0
# A member counts another's missed beats by its own, so a pause of its own makes nobody look silent.
_MAX_MISSED_BEATS = 10
_LOST_KEY = "paddle/lost"


class Heartbeats:
    """One member's heartbeat in its group's store, and its watch on those of the others.

    They run in a thread, because torchrun's own may wait long for its processes to stop.
    """

    def __init__(self, store: Any, rank: int, size: int) -> None:
        self._store, self._rank = store, rank
        self._beat_keys = [f"paddle/beats/{each}" for each in range(size)]
        self._out_keys = [f"paddle/out/{each}" for each in range(size)]
        for key in self._beat_keys:
            store.add(key, 0)  # Reading a key that is missing would block.
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._beat_and_watch, daemon=True)
        self._thread.start()

    def has_lost_member(self) -> bool:
        """Whether a member has left the job or fallen silent."""
        return bool(self._store.check([_LOST_KEY]))

    def step_out(self) -> None:
        """Say that this member is ready for the next group."""
        self._store.set(self._out_keys[self._rank], "yes")

    def are_all_out(self) -> bool:
        """Whether every member is ready for the next group, or is lost."""
        return bool(self._store.check(self._out_keys))

    def leave(self) -> None:
        """Spare the others the wait for this member's beats to run out."""
        self.stop()
        self._report_lost(self._rank)

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _report_lost(self, rank: int) -> None:
        self._store.multi_set([_LOST_KEY, self._out_keys[rank]], ["yes", "yes"])

    def _beat_and_watch(self) -> None:
        last_change: dict[int, tuple[bytes, int]] = {}
        while not self._stopping.wait(_BEAT_SECONDS):
            # This is how PyTorch says that the store is out of reach, which the main thread acts on.
            with contextlib.suppress(RuntimeError):
                now = self._store.add(self._beat_keys[self._rank], 1)
                for rank, beats in enumerate(self._store.multi_get(self._beat_keys)):
                    if rank not in last_change or last_change[rank][0] != beats:
                        last_change[rank] = beats, now
                    elif now - last_change[rank][1] >= _MAX_MISSED_BEATS:
                        self._report_lost(rank)
