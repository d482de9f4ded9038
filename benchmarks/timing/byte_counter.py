"""A TCP relay that counts the bytes that clients send through it, TLS and all."""

import contextlib
import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass
class ByteCounter:
    port: int = 0
    sent: int = 0


@contextlib.contextmanager
def relay_to(port: int) -> Iterator[ByteCounter]:
    """Relay to a port on loopback. The count is complete once the block has ended."""
    counter, lock = ByteCounter(), threading.Lock()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", port)) as server, contextlib.suppress(OSError):
                while True:
                    source = select.select([self.request, server], [], [])[0][0]
                    if not (data := source.recv(2**20)):
                        return
                    if source is server:
                        self.request.sendall(data)
                        continue
                    with lock:
                        counter.sent += len(data)
                    server.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        counter.port = relay.server_address[1]
        threading.Thread(target=relay.serve_forever).start()
        try:
            yield counter
        finally:
            relay.shutdown()
