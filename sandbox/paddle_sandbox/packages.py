"""Pinned programs from conda-forge, kept in the user's cache."""

import hashlib
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from paddle_sandbox.errors import SandboxError
from paddle_sandbox.file_locks import locked
from paddle_sandbox.processes import Report, python_command, tied_to_parent


@dataclass(frozen=True)
class PackageSet:
    """conda-forge packages that are installed together, as `name ==version` specs."""

    name: str
    specs: tuple[str, ...]

    @property
    def prefix(self) -> Path:
        # A change of pins gets a new folder, so it never pulls files from under a running sandbox.
        digest = hashlib.sha256("\n".join(sorted(self.specs)).encode()).hexdigest()[:8]
        return cache_dir() / f"{self.name}-{digest}"


CONTROL_PLANE = PackageSet(
    "control-plane",
    ("kubernetes-server ==1.34.3", "kubernetes-client ==1.34.3", "etcd ==3.4.16", "bubblewrap ==0.11.1"),
)

# Written last: a folder without it is what an interrupted fetch left behind.
COMPLETE = ".complete"


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "paddlecloud"


def fetch(packages: PackageSet, report: Report = lambda line: None) -> Path:
    """Returns the folder of the set's programs. Only the first call uses the network."""
    prefix = packages.prefix
    if not (prefix / COMPLETE).exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with locked(prefix.with_name(prefix.name + ".lock"), "another download to finish", report):
            if not (prefix / COMPLETE).exists():
                _install(packages, report)
    return prefix / "bin"


def _install(packages: PackageSet, report: Report) -> None:
    prefix = packages.prefix
    names = ", ".join(spec.replace("==", "") for spec in packages.specs)
    report(f"Fetching {names} from conda-forge into {prefix} (first run only)")
    shutil.rmtree(prefix, ignore_errors=True)
    try:
        failure = _download(packages, report)
        if failure:
            raise SandboxError(
                f"could not fetch {names} from conda-forge:\n    {failure}\n"
                "The first run needs the network. Check your connection (HTTPS_PROXY is honoured) "
                f"and the free space in {prefix.parent}, then try again."
            )
        (prefix / COMPLETE).touch()
    except BaseException:
        shutil.rmtree(prefix, ignore_errors=True)
        raise


def _download(packages: PackageSet, report: Report) -> str | None:
    """Returns why it failed, if it did. It takes a child process, as rattler's threads cannot be stopped."""
    command = [*python_command("paddle_sandbox.conda_download"), str(packages.prefix), *packages.specs]
    with subprocess.Popen(
        tied_to_parent(command),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as child:
        assert child.stdout is not None
        complaints = []
        try:
            for line in child.stdout:
                if line.startswith("progress: "):
                    report("  " + line.removeprefix("progress: ").rstrip())
                else:
                    complaints.append(line.strip())
        except BaseException:
            child.kill()
            child.wait()
            raise
    if child.returncode == 0:
        return None
    return "\n    ".join(complaints[-10:]) or f"the download ended with status {child.returncode}"
