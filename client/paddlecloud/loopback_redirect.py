"""Receives the browser's redirect at the end of a sign-in, on this machine's loopback address (RFC 8252)."""

import contextlib
import hmac
import queue
import socketserver
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

from paddlecloud.errors import Error

_HOST, _PATH = "127.0.0.1", "/callback"
# A browser opens spare connections, and sends nothing on them.
_SILENCE_SECONDS = 10


class Listener(socketserver.ThreadingTCPServer):
    """Takes the first redirect that carries `state`. Any other request is refused, and changes nothing."""

    daemon_threads = True
    # On Windows this option would let two programs listen on one port.
    allow_reuse_address = sys.platform != "win32"

    def __init__(self, port: int, state: str) -> None:
        super().__init__((_HOST, port), _Handler)
        self.state = state
        self.uri = f"http://{_HOST}:{self.server_address[1]}{_PATH}"
        self.redirects: queue.Queue[dict[str, str]] = queue.Queue()

    def wait(self, seconds: float) -> dict[str, str] | None:
        """Return the redirect's query, or None if none came in time."""
        deadline = time.monotonic() + seconds
        while (remaining := deadline - time.monotonic()) > 0:
            # Ctrl-C does not interrupt a wait on Windows, so each is short.
            with contextlib.suppress(queue.Empty):
                return self.redirects.get(timeout=min(remaining, 0.5))
        return None


class _Handler(BaseHTTPRequestHandler):
    server: Listener
    timeout = _SILENCE_SECONDS

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self) -> None:
        path, _, text = self.path.partition("?")
        query = dict(parse_qsl(text))
        if path != _PATH or not hmac.compare_digest(
            query.get("state", "").encode(), self.server.state.encode()
        ):
            self._answer(400, "This is not the sign-in that paddlectl is waiting for.")
            return
        try:
            self._answer(200, "You can close this tab. paddlectl shows the result in your terminal.")
        finally:
            self.server.redirects.put(query)

    def _answer(self, status: int, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Content-Length", str(len(text)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, since a request's line holds the authorization code."""


@contextlib.contextmanager
def listen(ports: Sequence[int], state: str) -> Iterator[Listener]:
    """Listen on the first of these ports that is free. The port 0 is any free one."""
    with _bind(ports, state) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield listener
        finally:
            listener.shutdown()


def _bind(ports: Sequence[int], state: str) -> Listener:
    for port in ports[:-1]:
        with contextlib.suppress(OSError):
            return Listener(port, state)
    try:
        return Listener(ports[-1], state)
    except OSError as error:
        raise Error(f"cannot wait for the browser at {_HOST}:{ports[-1]}: {error.strerror}") from None
