"""Choosing loopback ports."""

import random
import socket
from collections.abc import Collection
from pathlib import Path

from paddle_sandbox.errors import SandboxError

# Above the well-known services and Kubernetes' own defaults (10248 to 10259).
LOWEST = 11000


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        # The servers set this too: connections that linger from the last run do not hold the port.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def choose(previous: int | None, taken: Collection[int]) -> int:
    """The previous port if it is still free, or else a random one.

    It lies outside the ephemeral range, where any outgoing connection could take it before its server binds.
    """
    if previous is not None and is_free(previous):
        return previous
    low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    # Some machines make every port ephemeral. Any free one has to do there.
    candidates = [port for port in range(LOWEST, 65536) if not low <= port <= high] or [*range(LOWEST, 65536)]
    # Not the shared generator: two test runs may seed that alike.
    first = random.SystemRandom().randrange(len(candidates))
    for port in candidates[first:] + candidates[:first]:
        if port not in taken and is_free(port):
            return port
    raise SandboxError("found no free port on 127.0.0.1. Check that the loopback interface is up.")
