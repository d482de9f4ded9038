"""Whether a sandbox can run here. This module has to load everywhere, so it imports nothing Linux-only."""

import importlib
import platform

from paddle_sandbox.errors import SandboxError


def check() -> None:
    if reason := _obstacle():
        raise SandboxError(
            f"the sandbox cannot run here: {reason}.\n"
            "PaddleCloud itself can: see docs/install.md for using an existing Kubernetes cluster."
        )


def _obstacle() -> str | None:
    system, machine = platform.system(), platform.machine()
    if (system, machine) != ("Linux", "x86_64"):
        return f"its Kubernetes servers are built for Linux on x86_64 only, and this is {system} on {machine}"
    if platform.libc_ver()[0] != "glibc":
        return "its programs need a Linux with glibc"
    for module in ("fcntl", "rattler"):
        try:
            importlib.import_module(module)
        except ImportError as error:
            return f"Python cannot import {module} ({error})"
    return None
