"""Someone with a kubeconfig, and the clients that they use."""

import base64
import http.client
import json
import shlex
import ssl
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from paddle_core import kubeconfigs
from paddle_sandbox.folders import write_private
from paddle_sandbox.processes import environment, python_command
from paddle_sandbox.sandboxes import Sandbox
from tests.support.streams import Stream, streaming

TIMEOUT = 60

Result = subprocess.CompletedProcess[str]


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
        return _run(self._kubectl(args), input, check, env)

    def paddlectl(
        self, *args: str | Path, input: Any = None, check: bool = True, env: Mapping[str, str] | None = None
    ) -> Result:
        command = [*python_command("paddlectl"), "--kubeconfig", str(self.kubeconfig), *map(str, args)]
        return _run(command, input, check, env)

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


def _run(command: list[str], input: Any, check: bool, env: Mapping[str, str] | None) -> Result:
    text = "" if input is None else input if isinstance(input, str) else json.dumps(input)
    result = subprocess.run(
        command,
        input=text,
        capture_output=True,
        text=True,
        env={**environment(), **(env or {})},
        timeout=TIMEOUT,
        check=False,
    )
    if check and result.returncode != 0:
        raise AssertionError(f"`{shlex.join(command)}` failed:\n{result.stdout}{result.stderr}")
    return result
