"""Checks whether this machine can run pods, by trying what a pod needs in a child process."""

import asyncio
import subprocess
import sys
from pathlib import Path

from paddle_sandbox import clusters
from paddle_sandbox.nodes import linux_namespaces
from paddle_sandbox.processes import python_command


def obstacle(programs: Path) -> str | None:
    """Returns the reason why no pod can run on this machine, or None if pods can run."""
    result = clusters.run([*python_command("paddle_sandbox.nodes.host_check"), str(programs / "bwrap")])
    if result.returncode == 0:
        return None
    detail = (result.stderr.strip().splitlines() or [f"exit status {result.returncode}"])[-1]
    return f"this machine does not allow the unprivileged user namespaces that pods run in ({detail})"


async def _run_trial_pod(bwrap: str) -> int:
    # This import is slow, and only the child process needs it.
    from paddle_sandbox.nodes.networks import Network

    network = Network()
    await network.open()
    command = [bwrap, "--unshare-user", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    async with network.join() as pod_network:
        return await pod_network.namespace.call(lambda: subprocess.call(command))


if __name__ == "__main__":
    linux_namespaces.become_init()
    sys.exit(asyncio.run(_run_trial_pod(sys.argv[1])))
