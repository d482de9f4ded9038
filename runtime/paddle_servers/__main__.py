"""`python3 -m paddle_servers notebook` and `python3 -m paddle_servers tensorboard FOLDER`."""

import argparse
import importlib.util
import os
import sys

from paddle_servers import notebook

# paddlectl knows this code, which is also a shell's for a missing program.
_NOT_INSTALLED = 127


def main() -> None:
    parser = argparse.ArgumentParser(prog="paddle_servers")
    kinds = parser.add_subparsers(dest="kind", required=True)
    kinds.add_parser("notebook").add_argument("--idle-seconds", type=int, default=3600)
    kinds.add_parser("tensorboard").add_argument("folder")
    arguments = parser.parse_args()
    if arguments.kind == "notebook":
        _require("jupyterlab")
        notebook.serve(arguments.idle_seconds)
    else:
        _require("tensorboard")
        options = [f"--logdir={arguments.folder}", "--host=127.0.0.1", "--port=6006"]
        os.execv(sys.executable, [sys.executable, "-m", "tensorboard.main", *options])


def _require(package: str) -> None:
    found = importlib.util.find_spec(package)
    # A mere folder of that name in the home is found too, as a namespace package with no origin.
    if not (found and found.origin):
        print(f"[paddlecloud] {package} is not installed for {sys.executable}", file=sys.stderr)
        sys.exit(_NOT_INSTALLED)


main()
