"""Forwards a port on this machine's loopback to a port in a job's pod."""

import contextlib
import math
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Self

from paddle_core.training_job import TrainingJob
from paddlecloud import argument_types
from paddlecloud.connection import Connection
from paddlecloud.errors import Error, NotSignedIn, Refused, Throttled, Unreachable
from paddlecloud.jobs import tunnels
from paddlecloud.jobs.tunnels import Tunnel

LOOPBACK = "127.0.0.1"
# The reason of an Error that says that the node could not reach the port, or lost it.
PORT_CLOSED = "PortClosed"

_DATA, _ERROR = 0, 1
# The protocol cannot say that only one direction has ended. So once a local program has stopped sending,
# its connection stays open until the pod has been silent for this long.
_LINGER_SECONDS = 5
_JOB_CHECK_SECONDS = 2


def check_port(port: int, name: str, lowest: int = 1) -> None:
    if not lowest <= port <= 65535:
        raise Error(f"{name} must be from {lowest} to 65535")


def listen(port: int) -> socket.socket:
    """Take a port on loopback, or with 0 any that is free."""
    check_port(port, "the local port", 0)
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise Error(f"cannot listen on {LOOPBACK}:{port}: {cause}; choose another local port") from None


def listen_near(port: int) -> socket.socket:
    """Take this port on loopback if it is free, and another if it is not."""
    try:
        return listen(port)
    except Error:
        return listen(0)


def connect(connection: Connection, job: TrainingJob, worker: str | None, port: int) -> Tunnel:
    """Open one connection to the pod's port. The node makes it from inside the pod, to its loopback."""
    pod = tunnels.find_pod(connection, job, worker)
    return Tunnel(connection, job.namespace, pod, tunnels.PORT_FORWARD, [("ports", str(port))])


def receive(tunnel: Tunnel) -> Iterator[bytes]:
    """Yield what the pod sends, and raise Error if its node reports a fault."""
    # Each channel starts with the port's number, in two bytes.
    started = set()
    for channel, message in tunnel.receive():
        data = message if channel in started else message[2:]
        started.add(channel)
        if data and channel == _ERROR:
            text = data.decode(errors="replace")
            raise Error("nothing listens there" if "connection refused" in text else text, reason=PORT_CLOSED)
        if data:
            yield data


def send(tunnel: Tunnel, data: bytes) -> bool:
    return tunnel.send(_DATA, data)


@argument_types.checked
class PortForward:
    """A port on 127.0.0.1 that leads to a port in a job. It serves in the background until it is closed."""

    def __init__(
        self, connection: Connection, job: TrainingJob, worker: str | None, port: int, listener: socket.socket
    ) -> None:
        self._connection, self._job, self._worker, self._remote_port = connection, job, worker, port
        self._listener, self._port = listener, int(listener.getsockname()[1])
        self._tunnels: set[Tunnel] = set()
        self._closed = threading.Event()
        self._refusal: Error | None = None
        # Closing a socket does not end another thread's `accept` on every system.
        listener.settimeout(1)
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def port(self) -> int:
        """The port on this machine."""
        return self._port

    def close(self) -> None:
        """Stop listening, and cut the open connections. The job keeps running."""
        self._closed.set()
        with self._listener, contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        for tunnel in self._tunnels.copy():
            tunnel.close()

    def wait(self) -> None:
        """Serve until the job ends or `close` is called. Raise if the job is deleted or the right is lost."""
        with self:
            wait_for_first([self])

    def _accept(self) -> None:
        while not self._closed.is_set():
            try:
                local, _ = self._listener.accept()
            except TimeoutError:
                continue
            except OSError:
                self._closed.wait(0.1)
                continue
            threading.Thread(target=self._serve, args=(local,), daemon=True).start()

    def _serve(self, local: socket.socket) -> None:
        with local:
            try:
                with connect(self._connection, self._job, self._worker, self._remote_port) as tunnel:
                    self._tunnels.add(tunnel)
                    try:
                        if not self._closed.is_set():
                            _relay(local, tunnel)
                    finally:
                        self._tunnels.discard(tunnel)
            except Error as error:
                if isinstance(error, NotSignedIn) or (isinstance(error, Refused) and error.code == 403):
                    self._refusal = error
                    self.close()
                elif not self._closed.is_set():
                    place = f"port {self._remote_port} of {self._job.name}"
                    self._connection.reporter.warn(f"a connection to {place} failed: {error.message}")


def wait_for_first(forwards: Sequence[PortForward]) -> None:
    """Wait until the job of these forwards ends, or one of them is closed or refused."""
    first = forwards[0]
    while not (first._closed.wait(_JOB_CHECK_SECONDS) or any(other._closed.is_set() for other in forwards)):
        # A laptop that wakes up, or a proxy that restarts, is no reason to stop.
        with contextlib.suppress(Unreachable, Throttled):
            if tunnels.read_job_again(first._connection, first._job).status.is_finished:
                return
    for forward in forwards:
        if forward._refusal:
            raise forward._refusal


def _relay(local: socket.socket, tunnel: Tunnel) -> None:
    # This is infinite while the local program has yet to take what the pod sent.
    silent_since = 0.0

    def send_all() -> None:
        with contextlib.suppress(OSError):
            while (data := local.recv(tunnels.CHUNK_BYTES)) and send(tunnel, data):
                pass
        ended = time.monotonic()
        while time.monotonic() - max(ended, silent_since) < _LINGER_SECONDS:
            if tunnel.closed.wait(0.5):
                return
        tunnel.finish()

    threading.Thread(target=send_all, daemon=True).start()
    try:
        with contextlib.suppress(OSError):
            local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for data in receive(tunnel):
                silent_since = math.inf
                local.sendall(data)
                silent_since = time.monotonic()
    finally:
        with contextlib.suppress(OSError):
            local.shutdown(socket.SHUT_RDWR)
