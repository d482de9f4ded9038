"""`python -m paddle_sandbox.nodes STATE BWRAP` runs the nodes. STATE is the sandbox's state file."""

import sys
from pathlib import Path

from paddle_sandbox.folders import Folder
from paddle_sandbox.nodes import linux_namespaces

if __name__ == "__main__":
    linux_namespaces.become_init()
    # These imports come after the fork, because an import may start a thread.
    from paddle_core.kube import server_process
    from paddle_sandbox.nodes import node_agent

    server_process.run(node_agent.serve(Folder(Path(sys.argv[1]).parent), Path(sys.argv[2])))
