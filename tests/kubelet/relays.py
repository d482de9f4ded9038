"""Stands in for kube-proxy: each connection to an address goes on to one that is chosen at that moment."""

import itertools
import select
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tests.support.people import Person

Address = tuple[str, int]


@contextmanager
def relay(address: Address, choose: Callable[[], Address]) -> Iterator[None]:
    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError), socket.create_connection(choose(), 5) as far:
                other = {self.request: far, far: self.request}
                while data := (end := select.select(list(other), [], [])[0][0]).recv(2**16):
                    other[end].sendall(data)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 128

    with Server(address, Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def endpoints(cluster: Person, namespace: str, service: str) -> Callable[[], Address]:
    """Chooses each of the Service's ready pods in turn, as Kubernetes lists them."""
    path = f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
    turns = itertools.count()

    def choose() -> Address:
        slices = cluster.request("GET", f"{path}?labelSelector=kubernetes.io/service-name={service}").json
        ready = sorted(
            (endpoint["addresses"][0], one["ports"][0]["port"])
            for one in slices["items"]
            for endpoint in one["endpoints"] or ()
            if endpoint["conditions"]["ready"]
        )
        if not ready:
            raise ConnectionRefusedError
        return ready[next(turns) % len(ready)]

    return choose
