"""Runs in TensorFlow's own Python. It imports TensorFlow once, and forks the trainers of each run.

A request is a line of JSON, and so is its answer: the exit code of each trainer. Trainer N prints to `log-N`.
"""

import faulthandler
import json
import os
import runpy
import sys
import traceback
from pathlib import Path

import keras  # noqa: F401

RUN_SECONDS = 400


def run_trainer(request, rank):
    faulthandler.dump_traceback_later(RUN_SECONDS, exit=True)
    os.chdir(request["folder"])
    with Path(f"log-{rank}").open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    if len(request["workers"]) > 1:
        config = {"cluster": {"worker": request["workers"]}, "task": {"type": "worker", "index": rank}}
        os.environ["TF_CONFIG"] = json.dumps(config)
    sys.path[:1] = request["path"]
    sys.argv = request["arguments"]
    run = runpy.run_path if sys.argv[0].endswith(".py") else runpy.run_module
    code = 0
    try:
        run(sys.argv[0], run_name="__main__")
    except SystemExit as stop:
        code = stop.code or 0
    except Exception:
        traceback.print_exc()
        code = 1
    sys.stdout.flush()
    if len(request["workers"]) > 1:
        sys.exit(code)  # The trainers leave their cluster together, as they do in a job.
    os._exit(code)


for line in sys.stdin:
    request = json.loads(line)
    children = [os.fork() or run_trainer(request, rank) for rank in range(len(request["workers"]))]
    print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]), flush=True)
