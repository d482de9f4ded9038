"""What bubblewrap is told, so that a pod's command finds itself as it would in a container."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from paddle_core.kube.api import Object
from paddle_sandbox.nodes import hosts_files
from paddle_sandbox.nodes.container_env import expand
from paddle_sandbox.nodes.images import Image
from paddle_sandbox.nodes.start_errors import StartError
from paddle_sandbox.nodes.volumes import publish

_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
    *("--as-pid-1", "--new-session", "--die-with-parent", "--cap-drop", "ALL"),
    *("--proc", "/proc", "--dev", "/dev"),
)
_HOME = "/run/home"


@dataclass(frozen=True)
class PodFolder:
    root: Path

    @property
    def scratch(self) -> Path:
        """All that only a running pod needs."""
        return self.root / "scratch"

    @property
    def volumes(self) -> Path:
        return self.scratch / "volumes"

    @property
    def etc(self) -> Path:
        return self.scratch / "etc"

    @property
    def message(self) -> Path:
        return self.scratch / "message"

    @property
    def log(self) -> Path:
        """Made just before the command starts, so it also says that the command must not start again."""
        return self.root / "log"


@dataclass(frozen=True)
class Launch:
    options: list[str]
    command: list[str]


def prepare(
    pod: Object, folder: PodFolder, image: Image, mounts: list[str], variables: Mapping[str, str]
) -> Launch:
    container, hostname = pod["spec"]["containers"][0], hosts_files.hostname(pod)
    security = pod["spec"].get("securityContext", {}) | container.get("securityContext", {})
    user, group = security.get("runAsUser", 0), security.get("runAsGroup", 0)
    if security.get("runAsNonRoot") and user == 0:
        raise StartError("the container has runAsNonRoot and would run as root; set runAsUser")
    name = "user" if user else "root"
    files = {
        "passwd": f"{name}:x:{user}:{group}::{_HOME}:/bin/sh\n",
        "group": f"{name}:x:{group}:\n",
        "hostname": f"{hostname}\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    }
    for file, text in files.items():
        publish(folder.etc / file, text.encode())
    (folder.scratch / "tmp").mkdir(exist_ok=True)
    folder.message.touch()

    options = [*_ISOLATION, "--uid", str(user), "--gid", str(group), "--hostname", hostname]
    options += ["--bind", str(folder.scratch / "tmp"), "/tmp", "--dir", "/var/tmp", *image.mounts]
    # Links into a mounted folder, as a mounted file would not follow its replacement.
    options += ["--ro-bind", str(folder.etc), "/run/etc", "--dir", _HOME]
    for file in (*files, "hosts"):
        options += ["--symlink", f"/run/etc/{file}", f"/etc/{file}"]
    directory = container.get("workingDir") or "/"
    options += [*mounts, "--bind", str(folder.message), container["terminationMessagePath"]]
    options += ["--dir", directory, "--chdir", directory]
    if security.get("readOnlyRootFilesystem"):
        options += ["--remount-ro", "/"]
    for variable, value in {"PATH": image.path, "HOME": _HOME, "HOSTNAME": hostname, **variables}.items():
        options += ["--setenv", variable, value]
    command = [expand(word, variables) for word in (*container["command"], *container.get("args", []))]
    if any("\0" in word for word in (*options, *command)):
        raise StartError("a variable, a path or the command holds a NUL byte")
    return Launch(options, command)
