"""Chooses free ports on the loopback interface."""

import random
import socket
from collections.abc import Collection
from pathlib import Path

from paddle_sandbox.errors import SandboxError

# This is above the well-known services and Kubernetes' own defaults (10248 to 10259).
LOWEST = 11000


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        # The servers set this option too, so connections that linger from the last run do not block the port.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def choose(previous: int | None, taken: Collection[int]) -> int:
    """Returns the previous port if it is still free, or else a random free port that is not in `taken`.

    A new port is outside the ephemeral range, so an outgoing connection cannot take it before its server
    binds it.
    """
    if previous is not None and is_free(previous):
        return previous
    low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    # Some machines make every port ephemeral. There, any free port is a candidate.
    candidates = [port for port in range(LOWEST, 65536) if not low <= port <= high] or [*range(LOWEST, 65536)]
    # The module's shared generator is avoided, because two test runs may give it the same seed.
    first = random.SystemRandom().randrange(len(candidates))
    for port in candidates[first:] + candidates[:first]:
        if port not in taken and is_free(port):
            return port
    raise SandboxError("found no free port on 127.0.0.1. Check that the loopback interface is up.")
