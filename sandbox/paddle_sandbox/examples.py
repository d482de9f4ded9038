"""The shipped examples. Each is a folder, and its job has the folder's name."""

import time
from importlib import resources
from pathlib import Path

from paddle_core import homes
from paddle_sandbox.clusters import Cluster
from paddle_sandbox.errors import SandboxError

# The controller makes a home within a second of its account.
_HOME_SECONDS = 30


def manifest(name: str) -> str:
    return (resources.files("paddle_examples") / name / "job.yaml").read_text()


def upload(cluster: Cluster, person: str, name: str) -> Path:
    """Puts the example in the person's home, and returns where that copy is on this machine."""
    home = cluster.folder.storage / homes.HOMES / person
    deadline = time.monotonic() + _HOME_SECONDS
    while not home.is_dir():
        if time.monotonic() > deadline:
            raise SandboxError(f"the controller has not made {home} in {_HOME_SECONDS} s")
        time.sleep(0.05)
    with homes.folder(home, [name], create=True) as folder:
        for file in (resources.files("paddle_examples") / name).iterdir():
            if file.is_file():
                homes.write(folder, file.name, file.read_bytes())
    return home / name
