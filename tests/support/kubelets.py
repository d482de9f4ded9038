"""A fake kubelet that serves only /containerLogs over TLS, which is all that `kubectl logs` needs."""

import select
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.apis import MERGE
from tests.support.people import Person
from tests.support.waiting import eventually

NODE = "stand-in"


@dataclass
class LoggingPod:
    """A test may append to `lines`, the pod's log. `followers` holds the streams open at the kubelet."""

    name: str
    lines: list[str] = field(default_factory=list)
    followers: set[object] = field(default_factory=set)


def _handler(pod: LoggingPod) -> type[BaseHTTPRequestHandler]:
    class Logs(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            query = dict(parse_qsl(urlsplit(self.path).query))
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            sent = max(len(pod.lines) - int(query.get("tailLines", len(pod.lines))), 0)
            pod.followers.add(self)
            with suppress(OSError):
                while True:
                    for line in pod.lines[sent:]:
                        self.wfile.write(f"{line}\n".encode())
                        sent += 1
                    # The reader sends nothing more, so a readable socket is a closed one.
                    if "follow" not in query or select.select([self.connection], [], [], 0.02)[0]:
                        break
            pod.followers.discard(self)

        def log_message(self, *_: object) -> None:
            pass

    return Logs


@contextmanager
def logging_pod(cluster: Person, namespace: str) -> Iterator[LoggingPod]:
    """Yields a pod that is bound to its own node, on which nothing else can be scheduled."""
    pod = LoggingPod("talker")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(*map(cluster.sandbox.folder.secret, ("kubelet.crt", "kubelet.key")))
    pods = f"/api/v1/namespaces/{namespace}/pods"
    with ThreadingHTTPServer(("127.0.0.1", 0), _handler(pod)) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            _register(cluster, server.server_port)
            # A pod is refused until its namespace has a ServiceAccount and its quota has been counted.
            eventually(lambda: _create(cluster, pods, _manifest(pod.name)))
            running = {"status": {"phase": "Running"}}
            assert cluster.request("PATCH", f"{pods}/{pod.name}/status", running, MERGE).status == 200
            yield pod
        finally:
            cluster.request("DELETE", f"{pods}/{pod.name}?gracePeriodSeconds=0")
            cluster.request("DELETE", f"/api/v1/nodes/{NODE}")
            server.shutdown()


def _create(cluster: Person, path: str, manifest: object) -> bool:
    response = cluster.request("POST", path, manifest)
    assert response.status == 201, response.body
    return True


def _register(cluster: Person, port: int) -> None:
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
    }
    node = {"metadata": {"name": NODE}, "spec": {"unschedulable": True}, "status": status}
    _create(cluster, "/api/v1/nodes", node)


def _manifest(name: str) -> object:
    container = {
        "name": "main",
        "image": "none",
        "resources": {"limits": {"cpu": "100m", "memory": "64Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    return {"metadata": {"name": name}, "spec": {"nodeName": NODE, "containers": [container]}}
