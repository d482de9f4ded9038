"""Runs in PyTorch's own Python. It imports PyTorch once, and forks the processes of each run that is asked.

A request is a line of JSON, and so is its answer: the exit code of each rank. Rank N prints to `log-N`.
"""

import faulthandler
import json
import os
import runpy
import socket
import sys
from pathlib import Path

import torch._dynamo  # Every optimizer imports it.
import torch.distributed

RUN_SECONDS = 200


def run_rank(request, rank, listener):
    faulthandler.dump_traceback_later(RUN_SECONDS, exit=True)
    os.chdir(request["folder"])
    with Path(f"log-{rank}").open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    address, port = listener.getsockname()
    # As under torchrun, the store is there before the script starts. This one listens only on loopback.
    _store = rank or torch.distributed.TCPStore(
        address, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(request["processes"]), GLOO_SOCKET_IFNAME="lo")
    os.environ.update(MASTER_ADDR=address, MASTER_PORT=str(port), TORCHELASTIC_USE_AGENT_STORE="True")
    sys.path[:1] = request["path"]
    sys.argv = request["arguments"]
    code = 0
    try:
        (runpy.run_path if sys.argv[0].endswith(".py") else runpy.run_module)(
            sys.argv[0], run_name="__main__"
        )
    except SystemExit as stop:
        code = stop.code or 0
    sys.stdout.flush()
    os._exit(code)


for line in sys.stdin:
    request, children = json.loads(line), []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for rank in range(request["processes"]):
            children.append(os.fork() or run_rank(request, rank, listener))
    print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]), flush=True)
