"""Whether this machine can run pods, found by trying what a pod needs in a child process."""

import asyncio
import subprocess
import sys
from pathlib import Path

from paddle_sandbox import clusters
from paddle_sandbox.nodes import linux_namespaces
from paddle_sandbox.processes import python_command


def obstacle(programs: Path) -> str | None:
    """Why no pod can run here, if none can."""
    result = clusters.run([*python_command("paddle_sandbox.nodes.host_check"), str(programs / "bwrap")])
    if result.returncode == 0:
        return None
    detail = (result.stderr.strip().splitlines() or [f"exit status {result.returncode}"])[-1]
    return f"this machine does not allow the unprivileged user namespaces that pods run in ({detail})"


async def _try(bwrap: str) -> int:
    from paddle_sandbox.nodes.networks import Network  # Slow to import, and only the child needs it.

    network = Network()
    await network.open()
    command = [bwrap, "--unshare-user", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    async with network.join() as link:
        return await link.namespace.call(lambda: subprocess.call(command))


if __name__ == "__main__":
    linux_namespaces.become_init()
    sys.exit(asyncio.run(_try(sys.argv[1])))
