"""Someone with a kubeconfig, and the clients that they use."""

import base64
import http.client
import json
import os
import shlex
import ssl
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import yaml
from click.testing import CliRunner

from paddle_core import kubeconfigs
from paddle_sandbox.folders import write_private
from paddle_sandbox.processes import environment, python_command
from paddle_sandbox.sandboxes import Sandbox
from paddlectl import cli
from tests.support.streams import Stream, streaming

TIMEOUT = 60

Result = subprocess.CompletedProcess[str]

_running_in_process = threading.Lock()


@dataclass(frozen=True)
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Person:
    """`dataclasses.replace(person, kubectl_binary=...)` gives the same person another kubectl."""

    name: str
    namespace: str
    token: str | None  # None for the cluster's credentials, which are a certificate.
    kubeconfig: Path
    server: str
    kubectl_binary: Path
    sandbox: Sandbox

    @classmethod
    def of(cls, sandbox: Sandbox, name: str, kubeconfig: Path | None = None) -> "Person":
        """One of the sandbox's own people, or whoever holds `kubeconfig`."""
        kubeconfig = kubeconfig or sandbox.folder.kubeconfig(name)
        config = yaml.safe_load(kubeconfig.read_text())
        return cls(
            name=name,
            namespace=config["contexts"][0]["context"].get("namespace", "default"),
            token=config["users"][0]["user"].get("token"),
            kubeconfig=kubeconfig,
            server=config["clusters"][0]["cluster"]["server"],
            kubectl_binary=sandbox.folder.kubectl,
            sandbox=sandbox,
        )

    @classmethod
    def with_token(cls, sandbox: Sandbox, name: str, token: str, kubeconfig: Path) -> "Person":
        """Writes `kubeconfig` for the token."""
        ca = sandbox.folder.secret("ca.crt").read_text()
        write_private(kubeconfig, kubeconfigs.render(sandbox.cluster.state.url("proxy"), ca, name, token))
        return cls.of(sandbox, name, kubeconfig)

    def kubectl(
        self, *args: str | Path, input: Any = None, check: bool = True, env: Mapping[str, str] | None = None
    ) -> Result:
        """`input` is text, or an object to send as JSON. `env` adds to the environment."""
        return _checked(_spawn(self._kubectl(args), _as_text(input), env or {}), check)

    def paddlectl(
        self, *args: str | Path, input: Any = None, check: bool = True, env: Mapping[str, str] | None = None
    ) -> Result:
        """Takes the same arguments as `kubectl`. See `run_paddlectl` for where it runs."""
        arguments = ["--kubeconfig", str(self.kubeconfig), *map(str, args)]
        return _checked(run_paddlectl(arguments, _as_text(input), env or {}), check)

    def popen_kubectl(self, *args: str | Path) -> AbstractContextManager[Stream]:
        return streaming(self._kubectl(args), environment())

    def request(
        self, method: str, raw_path: str, body: Any = None, headers: Mapping[str, str | None] | None = None
    ) -> Response:
        """Sends the path verbatim. `body` is bytes, text, or an object to send as JSON.

        `headers` replace the default Authorization and Content-Type; a value of None leaves one out.
        """
        merged: dict[str, str | None] = {"authorization": self.token and f"Bearer {self.token}"}
        if body is not None:
            merged["content-type"] = "application/json"
            if not isinstance(body, bytes):
                body = (body if isinstance(body, str) else json.dumps(body)).encode()
        merged |= {name.lower(): value for name, value in (headers or {}).items()}
        sent = {name.title(): value for name, value in merged.items() if value is not None}
        with closing(self.connect()) as connection:
            connection.request(method, raw_path, body, sent)
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())

    def connect(self) -> http.client.HTTPSConnection:
        """A bare connection, for a stream or for several requests in a row. It adds no token."""
        address = urlsplit(self.server).netloc
        return http.client.HTTPSConnection(address, context=self.tls(), timeout=TIMEOUT)

    def tls(self) -> ssl.SSLContext:
        cluster = yaml.safe_load(self.kubeconfig.read_text())["clusters"][0]["cluster"]
        ca = base64.b64decode(cluster["certificate-authority-data"]).decode()
        context = ssl.create_default_context(cadata=ca)
        context.verify_flags |= ssl.VERIFY_X509_STRICT  # The default from Python 3.13 on.
        if self.token is None:
            secret = self.sandbox.folder.secret
            context.load_cert_chain(secret("cluster.crt"), secret("cluster.key"))
        return context

    def _kubectl(self, args: Sequence[str | Path]) -> list[str]:
        # Discovery differs from one person to the next, and its cached form from one kubectl to the next.
        cache = self.kubeconfig.with_suffix(".cache") / self.kubectl_binary.resolve().parent.parent.name
        options = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={cache}"]
        return [str(self.kubectl_binary), *options, *map(str, args)]


def run_paddlectl(arguments: Sequence[str], input: str, env: Mapping[str, str]) -> Result:
    """Run paddlectl in this process, which saves starting Python. `env` adds to the environment.

    A run replaces the standard streams and the environment of the whole process. So a new process is started
    for a call from another thread, for one call inside another, and for a variable that Python itself reads.
    """
    if (
        threading.current_thread() is not threading.main_thread()
        or _running_in_process.locked()
        or any(name.startswith("PYTHON") for name in env)
    ):
        return _spawn([*python_command("paddlectl"), *arguments], input, env)
    variables = dict.fromkeys(os.environ.keys() - environment().keys()) | {"KUBERC": "off", **env}
    # tempfile remembers its folder, and would pass over a TMPDIR in `env`.
    with _running_in_process, mock.patch.object(tempfile, "tempdir", None):
        result = CliRunner(env=variables, catch_exceptions=False).invoke(cli.main, arguments, input)
    return Result(["paddlectl", *arguments], result.exit_code, result.stdout, result.stderr)


def _spawn(command: list[str], input: str, env: Mapping[str, str]) -> Result:
    return subprocess.run(
        command,
        input=input,
        capture_output=True,
        text=True,
        env={**environment(), **env},
        timeout=TIMEOUT,
        check=False,
    )


def _as_text(input: Any) -> str:
    return "" if input is None else input if isinstance(input, str) else json.dumps(input)


def _checked(result: Result, check: bool) -> Result:
    if check and result.returncode != 0:
        raise AssertionError(f"`{shlex.join(result.args)}` failed:\n{result.stdout}{result.stderr}")
    return result
