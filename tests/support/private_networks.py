"""A network namespace with no way out, in which a test may use any address and port."""

import contextlib
import ctypes
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

_CLONE_NEWNET = 0x40000000


@contextlib.contextmanager
def entered(*addresses: str) -> Iterator[None]:
    """Moves this thread, and so all that it starts, to a new network whose loopback has these addresses too.

    The shared sandbox is out of reach meanwhile.
    """
    if not (ip := shutil.which("ip")):
        pytest.skip("ip is not on PATH; on Debian, run `apt-get install iproute2`")
    # Python has os.unshare and os.setns only from 3.12 on.
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open("rb") as outside:
        if libc.unshare(_CLONE_NEWNET) != 0:
            pytest.skip(f"a network namespace needs root: {os.strerror(ctypes.get_errno())}")
        try:
            subprocess.run([ip, "link", "set", "lo", "up"], check=True)
            for address in addresses:
                at_once = ["nodad"] if ":" in address else []
                subprocess.run([ip, "address", "add", address, "dev", "lo", *at_once], check=True)
            yield
        finally:
            assert libc.setns(outside.fileno(), _CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
