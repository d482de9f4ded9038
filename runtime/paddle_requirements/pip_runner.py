"""Runs pip, shows its output without credentials, and says why it failed."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

from paddle_requirements import INSTALL_SECONDS
from paddle_requirements.fingerprint import InstallError

_USER_INFO = re.compile(r"(?<=://)[^/\s]+@")
_NO_CONNECTION = re.compile(
    "NewConnectionError|ConnectTimeoutError|NameResolutionError|Could not resolve host|Failed to connect to"
)
# pip goes on when one of several indexes is out of reach. Only these failures can be the result of that.
_NOT_FETCHED = re.compile(r"\(from versions: none\)|Max retries exceeded|unable to access")
_CLOSED_NETWORK = (
    "pip could not connect to the package index. A job's network is closed unless the admin opens it: ask"
    " your admin to set PADDLE_PACKAGE_INDEX or PADDLE_EGRESS, or use an image that has the packages"
)
# With any of these, pip would install outside the environment.
_LOCATIONS = ("PIP_PREFIX", "PIP_ROOT", "PIP_TARGET")


def install(python: Path, file: Path, index: str) -> None:
    """Install into the virtual environment of `python`. `index` is the admin's, or empty for pip's own."""
    # With -I, no module in the workspace can stand in for pip's, or count as installed.
    command = [str(python), "-I", "-u", "-m", "pip", "install", f"--requirement={file}"]
    output = []
    with subprocess.Popen(
        command,
        env=_build_environment(index),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as pip:

        def give_up(*_: object) -> None:
            pip.kill()
            raise InstallError(f"pip had not finished after {INSTALL_SECONDS // 60} minutes")

        signal.signal(signal.SIGALRM, give_up)
        signal.alarm(INSTALL_SECONDS)
        for line in pip.stdout or ():
            output.append(redact(line.rstrip(), index))
            print(output[-1], file=sys.stderr, flush=True)
    signal.alarm(0)
    if pip.returncode == -signal.SIGKILL:
        raise InstallError("pip was killed, most likely because the pod ran out of memory")
    if pip.returncode:
        raise InstallError(_explain(output) or f"pip exited with code {pip.returncode}")


def redact(line: str, index: str) -> str:
    """Hide the credentials in any URL, and the index's password or token wherever it stands."""
    url, line = urlsplit(index), _USER_INFO.sub("****@", line)
    if secret := url.password or url.username:
        line = line.replace(secret, "****").replace(unquote(secret), "****")
    return line


def _build_environment(index: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in _LOCATIONS}
    # A closed network drops packets, and each try then takes 15 s.
    variables = {"PIP_RETRIES": "2", **inherited, "PIP_USER": "0", "PIP_PROGRESS_BAR": "off"}
    # pip's own cache would keep a second copy of each package in the home.
    for name in ("NO_CACHE_DIR", "NO_INPUT", "DISABLE_PIP_VERSION_CHECK", "NO_COLOR"):
        variables[f"PIP_{name}"] = "1"
    if index:
        variables["PIP_INDEX_URL"] = index
    if index.startswith("http://"):
        host = urlsplit(index).netloc.rpartition("@")[2]
        variables["PIP_TRUSTED_HOST"] = f"{host} {variables.get('PIP_TRUSTED_HOST', '')}".strip()
    return variables


def _explain(output: list[str]) -> str:
    text = "\n".join(output)
    if _NO_CONNECTION.search(text) and _NOT_FETCHED.search(text):
        return _CLOSED_NETWORK
    errors = [line for line in output if line.lower().startswith("error: ")]
    # After a failed build, the last error is only a code such as "metadata-generation-failed".
    sentences = [line for line in errors if " " in line[len("error: ") :] and "for help visit" not in line]
    return (sentences or errors or [""])[-1][len("error: ") :]
