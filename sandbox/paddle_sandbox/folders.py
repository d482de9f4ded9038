"""What a sandbox keeps where in its folder."""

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
        """The first file that a sandbox writes, so it also marks the folder as one."""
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
        """The nodes' own files: a folder for each pod, named by its UID."""
        return self.root / "pods"

    def kubeconfig(self, person: str) -> Path:
        return self.root / f"{person}.kubeconfig"

    def log(self, part: str) -> Path:
        return self.root / "logs" / f"{part}.log"

    def secret(self, name: str) -> Path:
        """A key, certificate, token or kubeconfig of one of the parts."""
        return self.root / "secrets" / name

    def claim(self) -> None:
        """Makes the folder, or checks that it is a sandbox already."""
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
    """Writes a file that only its owner can read. A reader sees the old text or the new, never a part."""
    draft = path.with_name(path.name + ".new")
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
    draft.replace(path)
