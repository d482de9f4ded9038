"""The process beside each trainer that shows that it is alive, and notices when another is not."""

from __future__ import annotations

import os
import select
import signal
import sys
import time
from pathlib import Path
from secrets import token_hex
from typing import Any

from paddle_shards.queue_store import TRAINER_DIED, QueueStore, ignore_missing

# A trainer counts as dead once another has checked this many times, over one lease, and seen no heartbeat.
_MISSED_HEARTBEATS = 6


def run_heartbeat(
    folder: str, run: list[Any], trainer_id: str, timeout: int, lease_seconds: float, trainer_pid: int
) -> None:
    """Writes a trainer's heartbeat, enforces its timeout, and releases the leases of dead trainers.

    This runs in a separate process, because a framework's native code can block a thread or a signal handler.
    """
    store, (signalled, wake) = QueueStore(Path(folder), run), os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    os.write(1, b".")
    failure, own_lease, leased_at, beats = TRAINER_DIED, None, 0.0, store.folder / "beats"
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
                with ignore_missing():
                    observation[1] = (beats / owner).read_text()
                last, unchanged_checks = previous.get(owner, (None, 0))
                seen[owner] = observation, unchanged_checks + 1 if observation == last else 0
                if seen[owner][1] >= _MISSED_HEARTBEATS:
                    store.release(owner, TRAINER_DIED, leases[owner])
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
