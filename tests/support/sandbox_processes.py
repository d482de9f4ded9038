"""Runs `paddle-sandbox`, and finds its processes and sockets in /proc instead of trusting its state file."""

import ipaddress
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from paddle_sandbox.processes import python_command, tied_to_parent

SANDBOX = python_command("paddle_sandbox")


def paddle_sandbox(*args: str | Path, **env: str) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(
        tied_to_parent([*SANDBOX, *map(str, args)]),
        capture_output=True,
        text=True,
        env={**os.environ, **env},
        timeout=180,
        check=False,
    )
    assert not any(line.startswith("Traceback") for line in result.stderr.splitlines()), result.stderr
    return result


@contextmanager
def stopped_afterwards(root: Path) -> Iterator[None]:
    """Stops a sandbox that `up` detached. It runs `down` when a pipe closes, so even if pytest is killed."""
    script = 'read -r _; exec "$@" down --dir "$ROOT"'
    with subprocess.Popen(
        ["sh", "-c", script, "sh", *SANDBOX],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        env={**os.environ, "ROOT": str(root)},
        start_new_session=True,
    ):
        yield


def processes_in(folder: Path) -> dict[int, str]:
    """Returns, by pid, the command lines that name a file under `folder`."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            command = (entry / "cmdline").read_bytes().replace(b"\0", b" ").decode(errors="replace")
            if f"{folder}/" in command:
                found[int(entry.name)] = command
    return found


def listening(pid: int) -> set[tuple[str, int]]:
    """Returns the address and port of each TCP socket that the process listens on."""
    owned = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            owned.add(str(descriptor.readlink()))
    found = set()
    for table in Path(f"/proc/{pid}/net").glob("tcp*"):
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            if fields[3] == "0A" and f"socket:[{fields[9]}]" in owned:
                address, port = fields[1].split(":")
                words = [int(address[start : start + 8], 16) for start in range(0, len(address), 8)]
                packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
                found.add((str(ipaddress.ip_address(packed)), int(port, 16)))
    return found
