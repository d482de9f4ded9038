"""The API server, by way of kubectl, which knows every kind of cluster credential."""

import functools
import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from paddlectl import settings
from paddlectl.errors import Failure, Unreachable
from paddlectl.http_client import Object

_READ_SECONDS = 60
# kubectl sends one request an object, and paces them.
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
        """Its address. The proxy answers as a cluster does, and would make a sound one look empty."""
        config = self.json("config", "view", "--minify", "--output=json")
        if settings.is_ours(config["contexts"][0]["context"]):
            raise Failure(
                f"the context {config['contexts'][0]['name']} points at the proxy, and this needs cluster"
                " credentials; choose them with --context or --cluster-kubeconfig"
            )
        return str(config["clusters"][0]["cluster"]["server"])

    def json(self, *arguments: str) -> Object:
        """Empty when kubectl prints nothing."""
        try:
            found: Object = json.loads(self.run(*arguments) or "{}")
        except ValueError:
            raise Failure(f"`kubectl {arguments[0]}` did not print JSON") from None
        return found

    def find(self, kind: str, name: str, namespace: str = "default") -> Object:
        """Empty when there is none."""
        return self.json("get", kind, name, f"--namespace={namespace}", "--ignore-not-found", "--output=json")

    def items(self, kinds: str, *arguments: str) -> list[Object]:
        return list(self.json("get", kinds, *arguments, "--output=json")["items"])

    def write(self, verb: str, objects: Sequence[Object]) -> None:
        """`create` or `replace`. Not `apply`, which would copy each Secret's data into an annotation."""
        if objects:
            data = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
            self.run(verb, "--validate=false", "--filename=-", data=data)

    def run(self, *arguments: str, data: str | None = None) -> str:
        chosen = {"kubeconfig": self.kubeconfig, "context": self.context}
        command = ["kubectl", *(f"--{name}={value}" for name, value in chosen.items() if value), *arguments]
        seconds = _READ_SECONDS if data is None else _WRITE_SECONDS
        try:
            done = subprocess.run(
                command,
                input=data,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=seconds,
                check=False,
            )
        except OSError as error:
            raise Failure(f"this command needs kubectl on the PATH: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise Unreachable(f"`kubectl {arguments[0]}` did not finish in {seconds} s") from None
        if done.returncode:
            said = done.stderr.strip().splitlines() or [f"it exited with {done.returncode}"]
            raise Failure(f"kubectl: {said[-1][:500]}")
        return done.stdout
