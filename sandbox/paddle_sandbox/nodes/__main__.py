"""`python -m paddle_sandbox.nodes STATE BWRAP`: the sandbox's part "nodes". STATE is its state file."""

import sys
from pathlib import Path

from paddle_sandbox.folders import Folder
from paddle_sandbox.nodes import linux_namespaces

if __name__ == "__main__":
    linux_namespaces.become_init()
    # Only now, as an import may start a thread.
    from paddle_core.kube import server_process
    from paddle_sandbox.nodes import agents

    server_process.run(agents.serve(Folder(Path(sys.argv[1]).parent), Path(sys.argv[2])))
