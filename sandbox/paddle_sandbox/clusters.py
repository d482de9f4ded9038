"""One sandbox's files, ports and programs, and the ways to talk to it."""

import http.client
import json
import shlex
import ssl
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from paddle_sandbox.errors import SandboxError
from paddle_sandbox.folders import Folder
from paddle_sandbox.processes import environment, python_command, tied_to_parent
from paddle_sandbox.states import State

# Generous for a loaded machine: a request takes milliseconds and a command about a second.
REQUEST_SECONDS = 5
COMMAND_SECONDS = 90

# The client certificate to show on each port that wants one, and the authority behind that port.
_CLIENTS = {"etcd": "etcd-client", "kube-apiserver": "cluster"}
_AUTHORITIES = {"etcd": "etcd-ca"}


@dataclass(frozen=True)
class Reply:
    url: str
    status: int  # 0 when nothing answered; the text then says why.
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

    def call(
        self, port: str, path: str, *, body: object = None, headers: Mapping[str, str] | None = None
    ) -> Reply:
        """A GET, or a POST of `body` as JSON, to the port of that name."""
        url = self.state.url(port) + path
        headers = dict(headers or {})
        method, data = "GET", None
        if body is not None:
            method, data = "POST", json.dumps(body)
            headers["Content-Type"] = "application/json"
        connection = http.client.HTTPSConnection(
            "127.0.0.1", self.state.ports[port], context=self._tls(port), timeout=REQUEST_SECONDS
        )
        try:
            with closing(connection):
                connection.request(method, path, data, headers)
                response = connection.getresponse()
                return Reply(url, response.status, response.read().decode(errors="replace"))
        except (OSError, http.client.HTTPException) as error:
            return Reply(url, 0, str(error))

    def kubectl(self, person: str, *arguments: str) -> list[str]:
        return [
            str(self.folder.kubectl),
            f"--kubeconfig={self.folder.kubeconfig(person)}",
            f"--cache-dir={self.folder.root / 'cache' / person}",
            *arguments,
        ]

    def paddlectl(self, person: str, *arguments: str) -> list[str]:
        return [*python_command("paddlectl"), "--kubeconfig", str(self.folder.kubeconfig(person)), *arguments]

    def _tls(self, port: str) -> ssl.SSLContext:
        secret = self.folder.secret
        context = ssl.create_default_context(cafile=secret(_AUTHORITIES.get(port, "ca") + ".crt"))
        if client := _CLIENTS.get(port):
            context.load_cert_chain(secret(f"{client}.crt"), secret(f"{client}.key"))
        return context


def run(
    command: Sequence[str], cwd: Path | None = None, *, merged: bool = False
) -> subprocess.CompletedProcess[str]:
    """With `merged`, stdout holds both streams in their order, as a terminal shows them."""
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
    """What a command that must succeed prints."""
    result = run(command)
    if result.returncode != 0:
        raise SandboxError(f"`{shlex.join(command)}` failed:\n{result.stderr.rstrip()}")
    return result.stdout
