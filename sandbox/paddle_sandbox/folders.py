"""The layout of a sandbox's folder."""

import os
from dataclasses import dataclass
from pathlib import Path

from paddle_sandbox.errors import SandboxError


def default_root() -> Path:
    state_home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return (state_home / "paddlecloud" / "sandbox").resolve()


@dataclass(frozen=True)
class Folder:
    root: Path

    @property
    def lock(self) -> Path:
        """The lock file. It is the first file that a sandbox writes, so it also marks the folder as one."""
        return self.root / ".paddle-sandbox"

    @property
    def state(self) -> Path:
        return self.root / "state.json"

    @property
    def kubectl(self) -> Path:
        return self.root / "bin" / "kubectl"

    @property
    def audit_log(self) -> Path:
        return self.root / "audit.log"

    @property
    def storage(self) -> Path:
        """The shared volume."""
        return self.root / "pfs"

    @property
    def pods(self) -> Path:
        """The nodes keep a folder here for each pod, named by the pod's UID."""
        return self.root / "pods"

    def kubeconfig(self, user: str) -> Path:
        return self.root / f"{user}.kubeconfig"

    def log(self, component: str) -> Path:
        return self.root / "logs" / f"{component}.log"

    def secret(self, name: str) -> Path:
        """Returns the path of a component's key, certificate, token or kubeconfig."""
        return self.root / "secrets" / name

    def claim(self) -> None:
        """Creates the folder, or checks that the existing folder is empty or a sandbox."""
        if self.root.exists():
            if not self.root.is_dir():
                raise SandboxError(f"{self.root} is not a folder. Choose another with --dir.")
            if self.root.stat().st_uid != os.geteuid():
                raise SandboxError(f"{self.root} belongs to another user. Choose another folder with --dir.")
            if any(self.root.iterdir()) and not self.lock.exists():
                raise SandboxError(
                    f"{self.root} is not empty and is not a sandbox. Choose a new or empty folder with --dir."
                )
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.root.chmod(0o700)
        self.lock.touch(0o600)
        for name in ("bin", "logs", "pfs", "secrets"):
            (self.root / name).mkdir(mode=0o700, exist_ok=True)


def write_private(path: Path, text: str) -> None:
    """Atomically writes a file that only its owner can read."""
    temporary = path.with_name(path.name + ".new")
    with open(temporary, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
    temporary.replace(path)
