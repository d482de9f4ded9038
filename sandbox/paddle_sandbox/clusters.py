"""One sandbox's recorded state, and the ways to call its servers and run clients against them."""

import http.client
import json
import shlex
import ssl
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path

from paddle_sandbox import kubernetes_versions
from paddle_sandbox.errors import SandboxError
from paddle_sandbox.folders import Folder, write_private
from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.processes import Process, environment, python_command, tied_to_parent

FORMAT = 1


@dataclass
class State:
    """What one command records for the next in state.json. The cluster's own state is in etcd."""

    ports: dict[str, int] = field(default_factory=dict)
    processes: dict[str, Process] = field(default_factory=dict)
    # The ID of each account that the sandbox created. It creates each only once, so a removed one stays away.
    accounts: dict[str, str] = field(default_factory=dict)
    nodes: NodeSettings = field(default_factory=NodeSettings)
    # Why the last `up` could not start the nodes that were asked for.
    nodes_obstacle: str | None = None
    kubernetes: str = kubernetes_versions.DEFAULT

    @classmethod
    def load(cls, path: Path) -> "State":
        try:
            stored = json.loads(path.read_text())
            if stored["format"] != FORMAT:
                raise SandboxError(
                    f"{path} has format {stored['format']}, and this version reads format {FORMAT}. "
                    "Use the version of PaddleCloud that wrote it, or choose another folder with --dir."
                )
            # A file without this key was written by a release that ran only 1.34.
            kubernetes = stored.get("kubernetes", "1.34")
            if kubernetes not in kubernetes_versions.VERSIONS:
                raise SandboxError(
                    f"{path} names Kubernetes {kubernetes}, which this version cannot run. "
                    "Use the version of PaddleCloud that wrote it, or choose another folder with --dir."
                )
            nodes = stored.get("nodes", {})
            python = nodes.pop("python", None)
            return cls(
                ports={name: int(port) for name, port in stored["ports"].items()},
                processes={name: Process(**fields) for name, fields in stored["processes"].items()},
                accounts=dict(stored["accounts"]),
                nodes=NodeSettings(**nodes, python=Path(python) if python else None),
                nodes_obstacle=stored.get("nodes_obstacle"),
                kubernetes=kubernetes,
            )
        except FileNotFoundError:
            return cls()
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise SandboxError(
                f"{path} is damaged ({error}). Stop any process that names {path.parent} in its "
                "command line, then delete the file. The cluster's data is kept."
            ) from None

    def save(self, path: Path) -> None:
        write_private(path, json.dumps({"format": FORMAT, **asdict(self)}, indent=2, default=str) + "\n")

    @property
    def has_nodes(self) -> bool:
        return self.nodes.count > 0 and not self.nodes_obstacle

    def is_running(self, component: str) -> bool:
        return component in self.processes and self.processes[component].alive

    def url(self, port: str) -> str:
        return f"https://127.0.0.1:{self.ports[port]}"


# These allow for a loaded machine. A request normally takes milliseconds, and a command about a second.
REQUEST_SECONDS = 5
COMMAND_SECONDS = 90

# The client certificate for each port that requires one, and the CA of each port that does not use `ca`.
_CLIENTS = {"etcd": "etcd-client", "kube-apiserver": "cluster"}
_AUTHORITIES = {"etcd": "etcd-ca"}


@dataclass(frozen=True)
class Reply:
    url: str
    status: int  # This is 0 when nothing answered, and the text then says why.
    text: str

    def expect(self, status: int) -> str:
        if self.status != status:
            raise SandboxError(f"{self.url} answered {self.status or 'nothing'}: {self.text}")
        return self.text


@dataclass(frozen=True)
class Cluster:
    folder: Folder
    state: State
    programs: Path

    @property
    def version(self) -> kubernetes_versions.KubernetesVersion:
        return kubernetes_versions.VERSIONS[self.state.kubernetes]

    def call(
        self,
        port: str,
        path: str,
        *,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = REQUEST_SECONDS,
    ) -> Reply:
        """Sends a GET, or a POST of `body` as JSON, to the port with that name."""
        url = self.state.url(port) + path
        headers = dict(headers or {})
        method, data = "GET", None
        if body is not None:
            method, data = "POST", json.dumps(body)
            headers["Content-Type"] = "application/json"
        connection = http.client.HTTPSConnection(
            "127.0.0.1", self.state.ports[port], context=self._tls(port), timeout=timeout
        )
        try:
            with closing(connection):
                connection.request(method, path, data, headers)
                response = connection.getresponse()
                return Reply(url, response.status, response.read().decode(errors="replace"))
        except (OSError, http.client.HTTPException) as error:
            return Reply(url, 0, str(error))

    def kubectl(self, user: str, *arguments: str) -> list[str]:
        """Returns the command line that runs kubectl as that user."""
        return [
            str(self.folder.kubectl),
            f"--kubeconfig={self.folder.kubeconfig(user)}",
            f"--cache-dir={self.folder.root / 'cache' / user}",
            *arguments,
        ]

    def paddlectl(self, user: str, *arguments: str) -> list[str]:
        """Returns the command line that runs paddlectl as that user."""
        return [*python_command("paddlectl"), "--kubeconfig", str(self.folder.kubeconfig(user)), *arguments]

    def _tls(self, port: str) -> ssl.SSLContext:
        secret = self.folder.secret
        context = ssl.create_default_context(cafile=secret(_AUTHORITIES.get(port, "ca") + ".crt"))
        if client := _CLIENTS.get(port):
            context.load_cert_chain(secret(f"{client}.crt"), secret(f"{client}.key"))
        return context


def run(
    command: Sequence[str], cwd: Path | None = None, *, merged: bool = False
) -> subprocess.CompletedProcess[str]:
    """Runs a command. With `merged`, stdout holds both streams in the order that a terminal would show."""
    try:
        return subprocess.run(
            tied_to_parent(command),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if merged else subprocess.PIPE,
            text=True,
            cwd=cwd,
            env=environment(),
            timeout=COMMAND_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise SandboxError(f"`{shlex.join(command)}` did not finish in {COMMAND_SECONDS} s") from None


def output(command: Sequence[str]) -> str:
    """Runs a command that must succeed, and returns its stdout."""
    result = run(command)
    if result.returncode != 0:
        raise SandboxError(f"`{shlex.join(command)}` failed:\n{result.stderr.rstrip()}")
    return result.stdout
