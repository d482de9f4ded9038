"""The cache of installed requirements, which all of a namespace's pods share. It has a folder for each key:

lock            held by the pod that installs; the storage releases it if that pod dies
build-XXXX/     one try, which never moves, because its scripts hold its path
  venv/         a virtual environment that sees the image's packages, so that pip adds only what is missing
  bin/          for PATH: the scripts of the added packages, and wrappers of the image's launchers
  site/         for PYTHONPATH: `site_hook.py`, which shows the added packages to the image's own Python
ready           a link to the try that succeeded, made last, so that no pod sees half an install
"""

from __future__ import annotations

import contextlib
import fcntl
import importlib.util
import os
import pkgutil
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from paddle_requirements import fingerprint, pip_runner
from paddle_requirements.fingerprint import InstallError

# A line such as `PYTHONPATH=src python train.py` would lose the packages, so these commands put them back.
_LAUNCHERS = ("python", "python3", "torchrun", "accelerate", "deepspeed")
_WRAPPER = """#!/bin/sh
[ "${{PYTHONPATH%%:*}}" = {site} ] || export PYTHONPATH={site}"${{PYTHONPATH:+:$PYTHONPATH}}"
exec {program} "$@"
"""


def log(message: str) -> None:
    print(f"[paddlecloud] {message}", file=sys.stderr, flush=True)


def ensure(entry: Path, file: Path, index: str) -> Path:
    """Return the finished install in the folder `entry`, after making it or waiting for it if need be."""
    ready = entry / "ready"
    if not ready.is_dir():
        entry.mkdir(parents=True, exist_ok=True)
        with (entry / "lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                log(f"waiting for another pod to install {file}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            # An NFS client remembers that a name was missing, until it opens the folder again.
            if ready.name not in {path.name for path in entry.iterdir()} or not ready.is_dir():
                log(f"installing {file}")
                _install(ready, file, index)
    log(f"the packages of {file} are in {entry}")
    return entry / os.readlink(ready)


def _install(ready: Path, file: Path, index: str) -> None:
    # Whatever is here was left by a pod that died, or by a removal that was cut short.
    ready.unlink(missing_ok=True)
    for abandoned in ready.parent.glob("build-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    build = Path(tempfile.mkdtemp(prefix="build-", dir=ready.parent))
    try:
        build.chmod(0o755)
        _fill(build, file, index)
    except BaseException:
        shutil.rmtree(build, ignore_errors=True)
        raise
    with contextlib.suppress(FileExistsError):
        ready.symlink_to(build.name)


def _fill(build: Path, file: Path, index: str) -> None:
    venv = build / "venv"
    _create_venv(venv)
    (packages,) = venv.glob("lib/*/site-packages")
    # --system-site-packages would miss the packages of an image whose Python is in a virtual environment.
    line = "import site, sys; {0!a} in sys.path or site.addsitedir({0!a})\n"
    folders = map(str, fingerprint.image_site_folders())
    (packages / "image.pth").write_text("".join(map(line.format, folders)))
    own_scripts = set((venv / "bin").iterdir())
    pip_runner.install(venv / "bin" / "python", file, index)
    # A pod that had lost its lock, as a node that was cut off does, may have had its try removed.
    if not (venv / "pyvenv.cfg").exists():
        raise InstallError(f"{build} was removed while pip wrote to it")
    for folder in ("bin", "site"):
        (build / folder).mkdir()
    for script in set((venv / "bin").iterdir()) - own_scripts:
        (build / "bin" / script.name).symlink_to(f"../venv/bin/{script.name}")
    for name in _LAUNCHERS:
        if (program := shutil.which(name)) and not (wrapper := build / "bin" / name).exists():
            site = shlex.quote(str(build / "site"))
            wrapper.write_text(_WRAPPER.format(site=site, program=shlex.quote(program)), "utf-8")
            wrapper.chmod(0o755)
    (build / "site" / "python").write_text(f"{packages}\n{sys.prefix}\n{sys.version}", "utf-8")
    (build / "site" / "sitecustomize.py").write_bytes(pkgutil.get_data(__name__, "site_hook.py") or b"")


def _create_venv(folder: Path) -> None:
    # An image with no pip may still have the copy that comes with Python.
    options = ["--without-pip"] if importlib.util.find_spec("pip") else []
    command = [sys.executable, "-I", "-m", "venv", *options, str(folder)]
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        lacking = "venv" if options else "pip"
        raise InstallError(f"no environment could be made in {folder}; {sys.executable} may lack {lacking}")
