"""Follows the Dockerfile with no Docker: each RUN really runs, in its stage's folder, under bubblewrap.

Two things stand in: this machine's Python with busybox for the base image, and local wheels for the index.
"""

import configparser
import hashlib
import json
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import util
from pathlib import Path

from paddle_sandbox import clusters, packages
from paddle_sandbox.errors import SandboxError
from paddle_sandbox.processes import locked
from tests.kubelet import images
from tests.kubelet.linux_namespaces import REPOSITORY

BASE = "python:3.11-slim"
# What a manylinux wheel may expect of the system, beyond what Python itself loads.
_LIBRARIES = (
    "libgcc_s.so.1",
    "libstdc++.so.6",
    "libdl.so.2",
    "libpthread.so.0",
    "librt.so.1",
    "libutil.so.1",
)


@dataclass
class Stage:
    root: Path
    env: dict[str, str] = field(default_factory=lambda: {"PATH": "/usr/local/bin:/usr/bin:/bin"})
    # These have the names that an image's config uses.
    settings: dict[str, object] = field(default_factory=lambda: {"WorkingDir": "/"})

    def at(self, path: str) -> Path:
        return self.root / Path(str(self.settings["WorkingDir"]), path).relative_to("/")


def instructions() -> Iterator[tuple[str, str]]:
    lines = [
        line for line in (REPOSITORY / "Dockerfile").read_text().splitlines() if not line.startswith("#")
    ]
    for line in filter(None, "\n".join(lines).replace("\\\n", "").splitlines()):
        word, _, rest = line.partition(" ")
        yield word, rest


def copy_context(target: Path) -> None:
    """Supports only our form of .dockerignore: exclude all, include top-level names, exclude patterns."""
    lines = (REPOSITORY / ".dockerignore").read_text().splitlines()
    first, *rest = (line for line in lines if line and not line.startswith("#"))
    names = [line[1:] for line in rest if re.fullmatch(r"![\w.-]+", line)]
    patterns = [line[3:] for line in rest[len(names) :] if re.fullmatch(r"\*\*/[^/]+", line)]
    assert first == "*" and len(names) + len(patterns) == len(rest), "cannot follow .dockerignore"
    target.mkdir(parents=True, exist_ok=True)
    for name in names:
        if (REPOSITORY / name).is_dir():
            shutil.copytree(REPOSITORY / name, target / name, ignore=shutil.ignore_patterns(*patterns))
        else:
            shutil.copy(REPOSITORY / name, target)


def fetch_wheels() -> Path:
    """Only the first call after a change of requirements needs a network."""
    config = configparser.ConfigParser()
    config.read(REPOSITORY / "setup.cfg")
    wanted = ["setuptools", *config["options"]["install_requires"].strip().splitlines()]
    digest = hashlib.sha256(repr((sys.version_info[:2], wanted)).encode()).hexdigest()[:8]
    folder = packages.cache_dir() / f"wheels-{digest}"
    with locked(folder.with_suffix(".lock"), "another download to finish", print):
        if not (folder / packages.COMPLETE).exists():
            command = [sys.executable, "-m", "pip", "wheel", "--quiet", f"--wheel-dir={folder}", *wanted]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode:
                raise SandboxError(f"cannot fetch the image's wheels:\n{done.stderr}")
            (folder / packages.COMPLETE).touch()
    return folder


def add_base(root: Path) -> Path:
    """Stands in for BASE."""
    images.add_busybox(root)
    (root / "etc").mkdir()
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")
    local, python = root / "usr/local", Path(sys.executable).resolve()
    library = local / "lib" / f"python{sysconfig.get_python_version()}"
    unused = (
        "site-packages",
        "test",
        "config-*",
        "idlelib",
        "tkinter",
        "_tkinter*",
        "*.opt-?.pyc",
        "EXTERNALLY-*",
    )
    shutil.copytree(sysconfig.get_path("stdlib"), library, ignore=shutil.ignore_patterns(*unused))
    shutil.copytree(Path(util.find_spec("pip").origin).parent, local / "share/pip")
    (local / "bin").mkdir()
    shutil.copy(python, local / "bin/python")
    (local / "bin/pip").write_text('#!/bin/sh\nexec /usr/local/bin/python /usr/local/share/pip "$@"\n')
    (local / "bin/pip").chmod(0o755)

    listing = clusters.run(
        [shutil.which("ldd"), str(python), *map(str, library.glob("lib-dynload/*.so"))]
    ).stdout
    needed = {Path(one) for one in re.findall(r"=> (/\S+)", listing)}
    system = next(one.parent for one in needed if one.name == "libc.so.6")
    (root / "usr/lib").mkdir()
    for file in needed | {system / name for name in _LIBRARIES}:
        shutil.copy(file, root / "usr/lib")
    loader = Path(re.search(r"^\s+(/\S+/ld-linux\S+)", listing, re.MULTILINE)[1])
    (root / loader.parent.relative_to("/")).mkdir(exist_ok=True)
    shutil.copy(loader, root / loader.relative_to("/"))
    return root


def build(folder: Path, bwrap: Path) -> Stage:
    """Returns the last stage."""
    stages: dict[str, Stage] = {}
    for word, rest in instructions():
        match word, rest.split():
            case "FROM", [image, *alias] if image == BASE:
                name = alias[-1] if alias else "last"
                stage = stages[name] = Stage(add_base(folder / name))
            case "WORKDIR", [path]:
                stage.at(path).mkdir(parents=True, exist_ok=True)
                stage.settings["WorkingDir"] = path
            case "COPY", [".", target]:
                copy_context(stage.at(target))
            case "COPY", [origin, source, target] if origin.startswith("--from="):
                earlier = stages[origin.removeprefix("--from=")]
                shutil.copytree(earlier.at(source), stage.at(target), symlinks=True)
            case "RUN", _ if "User" not in stage.settings:
                _run(stage, rest, bwrap)
            case "ENV", _:
                expanded = re.sub(r"\$(\w+)", lambda name, env=stage.env: env[name[1]], rest)
                stage.env |= dict(pair.split("=", 1) for pair in shlex.split(expanded))
            case "USER", [user]:
                stage.settings["User"] = user
            case "CMD", _:
                stage.settings["Cmd"] = json.loads(rest)
            case _:
                raise AssertionError(f"cannot follow the Dockerfile's `{word} {rest}`")
    return stage


def _run(stage: Stage, line: str, bwrap: Path) -> None:
    mounts = ["--bind", stage.root, "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/run"]
    mounts += ["--ro-bind", fetch_wheels(), "/run/wheels", "--chdir", stage.settings["WorkingDir"]]
    done = subprocess.run(
        [bwrap, "--die-with-parent", *mounts, "/bin/sh", "-c", line],
        env=stage.env | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/run/wheels"},
        capture_output=True,
        text=True,
        umask=0o022,
        check=False,
    )
    assert done.returncode == 0, f"RUN {line}\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
