"""Trees of files, a second proxy, and a connection that breaks."""

import contextlib
import dataclasses
import hashlib
import json
import os
import select
import socket
import socketserver
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import urlencode

from paddle_sandbox import components, ports
from paddle_sandbox.processes import environment
from paddle_sandbox.sandboxes import Sandbox
from tests.support.people import Person, Response
from tests.support.waiting import eventually

BYTES = {"Content-Type": "application/octet-stream"}
MIB = 2**20


def home(user: Person) -> Path:
    return user.sandbox.folder.storage / "home" / user.namespace


def drafts(user: Person) -> list[Path]:
    return list((user.sandbox.folder.storage / "uploads" / user.namespace).glob("*"))


def plant(root: Path, files: Mapping[str, bytes | None]) -> Path:
    """None is a folder."""
    for name, data in files.items():
        (root / name if data is None else (root / name).parent).mkdir(parents=True, exist_ok=True)
        if data is not None:
            (root / name).write_bytes(data)
    return root


def contents(root: Path) -> dict[str, bytes]:
    return {
        path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()
    }


def route(user: Person, tail: str = "", **query: object) -> str:
    return f"/paddle/v1/namespaces/{user.namespace}/files{tail}?{urlencode(query)}"


def put(user: Person, path: str, data: bytes, **fields: object) -> Response:
    listed = [{"path": path, "size": len(data), "sha256": hashlib.sha256(data).hexdigest(), **fields}]
    return user.request("POST", route(user, "/batch"), json.dumps(listed).encode() + b"\n" + data, BYTES)


def via(user: Person, port: int) -> Person:
    server, kubeconfig = f"https://127.0.0.1:{port}", user.kubeconfig.with_suffix(f".{port}")
    kubeconfig.write_text(user.kubeconfig.read_text().replace(user.server, server))
    return dataclasses.replace(user, server=server, kubeconfig=kubeconfig)


@contextlib.contextmanager
def replica(
    sandbox: Sandbox, *arguments: str, prefix: Sequence[str] = (), env: Mapping[str, str] | None = None
) -> Iterator[int]:
    """Another proxy for the same cluster. Gives its port."""
    port = ports.choose(None, ())
    command = [
        *prefix,
        *components.PROXY.command(sandbox.cluster),
        f"--port={port}",
        f"--audit-log={os.devnull}",
        *arguments,
    ]
    with subprocess.Popen(command, env={**environment(), **(env or {})}) as process:
        try:
            anyone = via(Person.of(sandbox, "alice"), port)

            def ready() -> bool:
                with contextlib.suppress(OSError):
                    return anyone.request("GET", "/readyz").status == 200
                return False

            eventually(ready, 30)
            yield port
        finally:
            process.terminate()
            process.wait(10)


class Relay(socketserver.ThreadingTCPServer):
    """Passes bytes to the port `first`. After `budget` of them it cuts once, and from then on uses `then`."""

    def __init__(self, first: int, then: int, budget: int) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.port, self.passed, self.cut = self.server_address[1], 0, False
        self._first, self._then, self._budget = first, then, budget
        self._closing = False
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self.shutdown()
        self.server_close()

    def finish_request(self, near: socket.socket, _: object) -> None:
        address = ("127.0.0.1", self._then if self.cut else self._first)
        with socket.create_connection(address) as far, contextlib.suppress(OSError):
            while not self._closing:
                if not (ready := select.select([near, far], [], [], 0.05)[0]):
                    continue
                if not (data := ready[0].recv(2**16)):
                    return
                (far if ready[0] is near else near).sendall(data)
                self.passed += len(data)
                if self.passed > self._budget and not self.cut:
                    self.cut = True
                    return
