"""Real trainer processes that share one queue, with no cluster."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

from tests.support.waiting import eventually

RUNTIME = Path(__file__).parents[2] / "runtime"
PRELUDE = """
import json, os, signal, sys, time
import paddle_shards
from paddle_shards import Queue, last_checkpoint
paddle_shards.queue_store.LEASE_SECONDS = float(os.environ["LEASE"])
def note(*what):
    with open("notes", "a") as file:
        file.write(json.dumps(what) + "\\n")
def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)
"""


class Trainers:
    def __init__(self, folder: Path) -> None:
        self.folder, self.store = folder, folder / "checkpoints" / "shards"
        self.started: list[subprocess.Popen[str]] = []

    def start(self, script, attempt=1, job="job", lease=600, python=sys.executable, **env):
        """Each is a process group, as in a pod. No lease runs out unless a test shortens it."""
        env |= {"PYTHONPATH": str(RUNTIME), "LEASE": str(lease)}
        if attempt:
            env |= {"PADDLE_CLOUD_ATTEMPT": str(attempt), "PADDLE_CLOUD_JOB_ID": job}
        process = subprocess.Popen(
            [python, "-S", "-c", PRELUDE + textwrap.dedent(script)],
            cwd=self.folder,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def run(self, script, code=0, **options) -> str:
        return ends(self.start(script, **options), code)

    def notes(self) -> list[list]:
        path = self.folder / "notes"
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def noted(self, *what) -> None:
        eventually(lambda: list(what) in self.notes())

    def progress(self) -> dict:
        return json.loads((self.store / "progress.json").read_text())

    def stop(self) -> None:
        for process in self.started:
            if not process.stdout.closed:
                kill(process)
                process.communicate()


def kill(process, number=signal.SIGKILL) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def ends(process, code=0, timeout=30) -> str:
    output = process.communicate(timeout=timeout)[0]
    assert process.returncode == code, output
    return output
