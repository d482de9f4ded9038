"""Downloads pinned programs from conda-forge into the user's cache."""

import hashlib
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from paddle_sandbox import kubernetes_versions
from paddle_sandbox.errors import SandboxError
from paddle_sandbox.processes import Report, locked, python_command, tied_to_parent


@dataclass(frozen=True)
class PackageSet:
    """conda-forge packages that are installed together, as `name ==version` specs."""

    name: str
    specs: tuple[str, ...]

    @property
    def prefix(self) -> Path:
        # New pins get a new folder, so that the files of a running sandbox are never replaced.
        digest = hashlib.sha256("\n".join(sorted(self.specs)).encode()).hexdigest()[:8]
        return cache_dir() / f"{self.name}-{digest}"


def control_plane(kubernetes: str) -> PackageSet:
    """Returns the programs of a sandbox that runs this minor version of Kubernetes."""
    version = kubernetes_versions.VERSIONS[kubernetes]
    own = (f"kubernetes-server =={version.server}", f"kubernetes-client =={version.kubectl}")
    return PackageSet("control-plane", (*own, "etcd ==3.4.16", "bubblewrap ==0.11.1"))


CONTROL_PLANE = control_plane(kubernetes_versions.DEFAULT)

# This file is written last, so a folder without it was left by an interrupted download.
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
    """Downloads the packages, and returns the reason if that fails.

    The download runs in a child process, because rattler's threads cannot be stopped.
    """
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
        error_lines = []
        try:
            for line in child.stdout:
                if line.startswith("progress: "):
                    report("  " + line.removeprefix("progress: ").rstrip())
                else:
                    error_lines.append(line.strip())
        except BaseException:
            child.kill()
            child.wait()
            raise
    if child.returncode == 0:
        return None
    return "\n    ".join(error_lines[-10:]) or f"the download ended with status {child.returncode}"
