"""Extra server processes beside a sandbox's own, and a relay to the API server that can be made to fail."""

import contextlib
import select
import socket
import socketserver
import subprocess
import threading
import urllib.error
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from paddle_sandbox import components, ports
from paddle_sandbox.processes import tied_to_parent
from paddle_sandbox.sandboxes import Sandbox
from tests.support.people import Person
from tests.support.waiting import eventually


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    log: Path
    metrics_port: int
    port: int

    def get(self, path: str) -> tuple[int, str]:
        """Sends a GET to the metrics port. The status is 0 while nothing listens there."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self.metrics_port}{path}", timeout=15) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def metric(self, name: str, **labels: str) -> float:
        """Returns the sum of the metric's samples that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = (sample for family in families for sample in family.samples)
        return sum(
            sample.value
            for sample in samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def seen_by(self, person: Person) -> Person:
        """Points the person's `request` and `connect` at this server. Their kubeconfig is not changed."""
        return replace(person, server=f"https://127.0.0.1:{self.port}")


@contextlib.contextmanager
def server(command: list[str], log: Path, port: int = 0) -> Iterator[Server]:
    """Runs either server with a metrics port, and waits until it is ready."""
    metrics_port = ports.choose(None, [port])
    command = tied_to_parent([*command, f"--metrics-port={metrics_port}"])
    with log.open("wb") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            running = Server(process, log, metrics_port, port)
            eventually(lambda: running.get("/readyz")[0] == 200 or process.poll() is not None, 60)
            assert process.poll() is None, log.read_text()
            yield running
        finally:
            process.kill()


def replica(sandbox: Sandbox, folder: Path, *options: str) -> contextlib.AbstractContextManager[Server]:
    port = ports.choose(None, [])
    command = [
        *components.PROXY.command(sandbox.cluster),
        f"--port={port}",
        f"--audit-log={folder / 'audit.log'}",
    ]
    return server([*command, *options], folder / "proxy.log", port)


class FaultyRelay(socketserver.ThreadingTCPServer):
    """Relays bytes to a port on loopback. A silenced connection stays open and carries nothing."""

    request_queue_size = 128

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self._port = port
        self._generation = 0
        self._silences_new = False
        self._ended = threading.Event()

    def silence(self, *, new_ones_too: bool) -> None:
        self._silences_new = new_ones_too
        self._generation += 1

    def mend(self) -> None:
        """Lets new connections work again. Connections that were silenced stay silent."""
        self._silences_new = False

    def finish_request(self, client: socket.socket, _: object) -> None:
        generation = -1 if self._silences_new else self._generation
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as upstream:
            while not self._ended.is_set():
                for source in select.select([client, upstream], [], [], 0.1)[0]:
                    data = source.recv(65536)
                    if generation != self._generation:
                        self._ended.wait()
                    if not data or generation != self._generation:
                        return
                    (upstream if source is client else client).sendall(data)

    def server_close(self) -> None:
        self._ended.set()
        super().server_close()


@contextlib.contextmanager
def api_server_relay(sandbox: Sandbox, folder: Path) -> Iterator[tuple[FaultyRelay, str]]:
    """Yields a relay to the API server, and the option that makes a proxy use it."""
    port = sandbox.cluster.state.ports["kube-apiserver"]
    with FaultyRelay(port) as relay:
        config = sandbox.folder.secret("paddle-proxy.kubeconfig").read_text()
        (path := folder / "relayed.kubeconfig").write_text(
            config.replace(f":{port}", f":{relay.server_address[1]}")
        )
        threading.Thread(target=relay.serve_forever, args=(0.05,)).start()
        try:
            yield relay, f"--kubeconfig={path}"
        finally:
            relay.shutdown()
