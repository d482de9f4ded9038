"""Installs pinned frameworks from PyPI into cached venvs, which pods can use as their Python."""

import hashlib
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from paddle_sandbox.errors import SandboxError
from paddle_sandbox.packages import COMPLETE, cache_dir
from paddle_sandbox.processes import Report, locked, tied_to_parent


@dataclass(frozen=True)
class Framework:
    name: str
    requirements: tuple[str, ...]

    @property
    def prefix(self) -> Path:
        # A venv links to the Python that created it, so each Python needs its own venv.
        identity = "\n".join([sys.base_prefix, sys.version, *sorted(self.requirements)])
        return cache_dir() / f"{self.name}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"


# Parameter-server mode does not run on 3.1.0 or 3.3.1. On 3.0.0 it needs protobuf below 7 and setuptools.
PADDLE = Framework("paddle", ("paddlepaddle==3.0.0", "protobuf<7", "setuptools"))


def fetch(framework: Framework, report: Report) -> Path:
    """Returns the venv's Python. Only the first call uses the network."""
    prefix = framework.prefix
    python = prefix / "bin" / "python"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with locked(prefix.with_name(prefix.name + ".lock"), "another download to finish", report):
        if not (prefix / COMPLETE).exists():
            report(f"Installing {', '.join(framework.requirements)} into {prefix} (first run only)")
            try:
                _run_module(framework, sys.executable, "venv", "--clear", str(prefix))
                _run_module(framework, str(python), "pip", "install", "--quiet", *framework.requirements)
                (prefix / COMPLETE).touch()
            except BaseException:
                shutil.rmtree(prefix, ignore_errors=True)
                raise
    return python


def _run_module(framework: Framework, python: str, module: str, *arguments: str) -> None:
    # Without -I, pip would count packages on the user's PYTHONPATH as installed, but pods do not see those.
    result = subprocess.run(
        tied_to_parent([python, "-I", "-m", module, *arguments]),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        last_lines = "\n    ".join(result.stdout.strip().splitlines()[-10:])
        raise SandboxError(
            f"could not install {', '.join(framework.requirements)}:\n    {last_lines}\n"
            f"Check your connection, the free space in {framework.prefix.parent}, and that there is a build "
            f"for Python {sys.version_info.major}.{sys.version_info.minor}. Then try again."
        )
