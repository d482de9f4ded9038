"""Reaches the API server through kubectl, which knows every kind of cluster credential."""

import functools
import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from paddlecloud.config import settings
from paddlecloud.connection import Object
from paddlecloud.errors import Error, Unreachable

# This is the reason of every error in running kubectl.
KUBECTL_FAILED = "KubectlFailed"

_READ_SECONDS = 60
# kubectl sends one request for each object, and paces them.
_WRITE_SECONDS = 1800

kubeconfig_option = click.option(
    "--cluster-kubeconfig",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Cluster credentials. Default: kubectl's own.",
)
context_option = click.option("--context", metavar="NAME", help="The cluster's context in that kubeconfig.")


@dataclass(frozen=True)
class Cluster:
    kubeconfig: Path | None = None
    context: str | None = None

    @functools.cached_property
    def server(self) -> str:
        """The cluster's address. The proxy is refused, since through it a sound cluster would look empty."""
        config = self.json("config", "view", "--minify", "--output=json")
        if settings.is_ours(config["contexts"][0]["context"]):
            raise Error(
                f"the context {config['contexts'][0]['name']} points at the proxy, and this needs cluster"
                " credentials; choose them with --context or --cluster-kubeconfig"
            )
        return str(config["clusters"][0]["cluster"]["server"])

    def json(self, *arguments: str) -> Object:
        """Run kubectl and parse its output. The result is empty if kubectl prints nothing."""
        try:
            found: Object = json.loads(self.run(*arguments) or "{}")
        except ValueError:
            raise Error(f"`kubectl {arguments[0]}` did not print JSON", reason=KUBECTL_FAILED) from None
        return found

    def find(self, kind: str, name: str, namespace: str = "default") -> Object:
        """Return an object, or an empty one if it does not exist."""
        return self.json("get", kind, name, f"--namespace={namespace}", "--ignore-not-found", "--output=json")

    def items(self, kinds: str, *arguments: str) -> list[Object]:
        return list(self.json("get", kinds, *arguments, "--output=json")["items"])

    def write(self, verb: str, objects: Sequence[Object]) -> None:
        """Run `create` or `replace`.

        `apply` is not used, since it copies a Secret's data into an annotation.
        """
        if objects:
            data = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
            self.run(verb, "--validate=false", "--filename=-", data=data)

    def run(self, *arguments: str, data: str | None = None) -> str:
        flags = {"kubeconfig": self.kubeconfig, "context": self.context}
        command = ["kubectl", *(f"--{name}={value}" for name, value in flags.items() if value), *arguments]
        seconds = _READ_SECONDS if data is None else _WRITE_SECONDS
        try:
            result = subprocess.run(
                command,
                input=data,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=seconds,
                check=False,
            )
        except OSError as error:
            raise Error(
                f"this command needs kubectl on the PATH: {error.strerror}", reason=KUBECTL_FAILED
            ) from None
        except subprocess.TimeoutExpired:
            raise Unreachable(
                f"`kubectl {arguments[0]}` did not finish in {seconds} s", reason=KUBECTL_FAILED
            ) from None
        if result.returncode:
            lines = result.stderr.strip().splitlines() or [f"it exited with {result.returncode}"]
            raise Error(f"kubectl: {lines[-1][:500]}", reason=KUBECTL_FAILED)
        return result.stdout
