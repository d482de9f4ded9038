"""Opens a WebSocket to a job's pod, through the proxy, and carries Kubernetes' numbered channels over it.

The first byte of each message is its channel. `exec` and `port-forward` give the channels their meanings.
"""

import contextlib
import selectors
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Self, TypeVar
from urllib.parse import urlencode

from paddle_core import __version__, job_pods
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection, translate_network_errors
from paddlecloud.errors import Error, NotFound, Refused, Unreachable
from paddlecloud.jobs import job_log_reader, lifecycle, lookup

EXEC, PORT_FORWARD = "exec", "portforward"
CHUNK_BYTES = 32 * 1024
# The reason of an Error that says that the worker has no running container at the moment.
NOT_RUNNING = "NotRunning"

# Version 5 can end a command's input, and needs Kubernetes 1.30. Nodes forward ports with version 4 only.
_PROTOCOLS = {EXEC: "v5.channel.k8s.io", PORT_FORWARD: "v4.channel.k8s.io"}
_ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
# This is above the proxy's own 30 s, so that the proxy's explanation arrives.
_HANDSHAKE_SECONDS = 45
# Load balancers commonly close a connection that has been silent for 60 s.
_PING_SECONDS = 20

_T = TypeVar("_T")


def require_access(connection: Connection, namespace: str, *subresources: str) -> None:
    """Raise Refused unless the caller may open these tunnels. The proxy's reason has the admin's line."""
    faults = []
    for subresource in subresources:
        asked = {"namespace": namespace, "verb": "create", "resource": "pods", "subresource": subresource}
        status = connection.call("POST", _ACCESS_REVIEWS, {"spec": {"resourceAttributes": asked}})["status"]
        if not status["allowed"]:
            faults.append(f"you may not create pods/{subresource} in {namespace}: {status.get('reason', '')}")
    if faults:
        raise Refused("\n".join(faults), 403, reason="Forbidden")


def read_job_again(connection: Connection, job: TrainingJob) -> TrainingJob:
    state = lookup.find_job(connection, job.namespace, job.name)
    if state is None or state.uid != job.uid:
        raise NotFound(f"the job {job.name} in {job.namespace} was deleted")
    return state


def find_pod(connection: Connection, job: TrainingJob, worker: str | None) -> str:
    """Name the pod of a worker that is running, by default the first trainer."""
    running = {
        pod["metadata"]["name"].removeprefix(f"{job.name}-"): pod["metadata"]["name"]
        for pod in lookup.list_pods(connection, job.namespace, job.name)
        if "running" in job_pods.container_state(pod)
        and any(owner["uid"] == job.uid for owner in pod["metadata"].get("ownerReferences", ()))
    }
    wanted = job_log_reader.parse_worker(job.name, "0" if worker is None else worker)
    if wanted in running:
        return str(running[wanted])
    if running:
        others = ", ".join(sorted(running, key=lambda name: (len(name), name))[:10])
        raise Error(f"{wanted} of {job.name} is not running; these are: {others}", reason=NOT_RUNNING)
    status = read_job_again(connection, job).status
    if status.is_finished:
        name = lifecycle.command_line_name(connection, job)
        raise Error(f"{job.name} has ended ({status.phase}); `paddlectl logs {name}` shows its output")
    why = f": {status.message}" if status.message else ""
    raise Error(f"{job.name} has no running worker ({status.phase}){why}", reason=NOT_RUNNING)


class Tunnel:
    """An open WebSocket. One thread may receive while others send or close it."""

    def __init__(
        self,
        connection: Connection,
        namespace: str,
        pod: str,
        subresource: str,
        query: Sequence[tuple[str, str]],
    ) -> None:
        import websocket

        server, token = connection.settings.server, connection.token
        path = f"{lookup.core_path(namespace, 'pods')}/{pod}/{subresource}"
        self._failures = (OSError, websocket.WebSocketException)
        self._socket, self._websocket = _SharedSocket(connection.dial()), websocket.WebSocket()
        self.closed = self._socket.closed
        self._socket.deadline = time.monotonic() + _HANDSHAKE_SECONDS
        try:
            with translate_network_errors(server):
                self._websocket.connect(  # type: ignore[no-untyped-call]
                    f"wss:{server.partition(':')[2]}{path}?{urlencode(query, errors='surrogateescape')}",
                    socket=self._socket,
                    header={"User-Agent": f"paddlectl/{__version__}"}
                    | ({"Authorization": f"Bearer {token}"} if token else {}),
                    subprotocols=[_PROTOCOLS[subresource]],
                    suppress_origin=True,
                    redirect_limit=0,
                )
        except websocket.WebSocketBadStatusException as refusal:
            pause = (refusal.resp_headers or {}).get("retry-after", "")
            raise connection.read_refusal(refusal.status_code, refusal.resp_body or b"", pause) from None
        except websocket.WebSocketException:
            pass
        if not self._websocket.connected or self._websocket.getstatus() != 101:
            self.close()
            raise Unreachable(f"{server} opened no WebSocket; a load balancer on the way may not pass them")
        self._socket.deadline = None
        threading.Thread(target=self._keep_alive, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    def send(self, channel: int, data: bytes) -> bool:
        """Send a message. The result is False if the tunnel has ended, which the receiver learns too."""
        try:
            self._websocket.send_binary(bytes([channel]) + data)
        except self._failures:
            return False
        return True

    def finish(self) -> None:
        """Ask the node to close the tunnel once it has taken all that was sent."""
        with contextlib.suppress(*self._failures):
            self._websocket.send_close()

    def receive(self) -> Iterator[tuple[int, bytes]]:
        """Yield each message with its channel, until the tunnel is closed or cut."""
        from websocket import ABNF

        with contextlib.suppress(*self._failures):
            while True:
                opcode, message = self._websocket.recv_data()
                if opcode == ABNF.OPCODE_CLOSE:
                    return
                if message[1:]:
                    yield message[0], message[1:]

    def _keep_alive(self) -> None:
        with contextlib.suppress(*self._failures):
            while not self.closed.wait(_PING_SECONDS):
                self._websocket.ping()


class _SharedSocket:
    """A TLS socket on which one thread can wait to read while another writes.

    OpenSSL forbids two calls at once on a connection. So no call blocks, and a thread waits outside the lock.
    """

    def __init__(self, tls: ssl.SSLSocket) -> None:
        tls.setblocking(False)
        self._tls, self._lock = tls, threading.Lock()
        self.closed = threading.Event()
        self.deadline: float | None = None

    def gettimeout(self) -> None:
        return None

    def recv(self, size: int) -> bytes:
        return self._call(lambda: self._tls.recv(size))

    def send(self, data: bytes) -> int:
        return self._call(lambda: self._tls.send(data))

    def close(self) -> None:
        with self._lock, self._tls, contextlib.suppress(OSError):
            self.closed.set()
            self._tls.shutdown(socket.SHUT_RDWR)

    def _call(self, operation: Callable[[], _T]) -> _T:
        while self.deadline is None or time.monotonic() < self.deadline:
            with self._lock:
                if self.closed.is_set():
                    raise ConnectionAbortedError
                try:
                    return operation()
                except (ssl.SSLWantReadError, ssl.SSLWantWriteError) as wish:
                    is_read = isinstance(wish, ssl.SSLWantReadError)
                selector = selectors.DefaultSelector()
                selector.register(self._tls, selectors.EVENT_READ if is_read else selectors.EVENT_WRITE)
            # Another thread may close the socket meanwhile, which need not end this wait.
            with selector:
                selector.select(1)
        raise ConnectionError(0, "the answer did not come in time")
