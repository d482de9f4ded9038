"""Ways for one user to overload the proxy: sending requests without pause, or never reading responses."""

import contextlib
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from paddle_sandbox.processes import tied_to_parent
from tests.support.apis import jobs_path, opened
from tests.support.people import Person


def listing(person: Person) -> bytes:
    head = f"GET {jobs_path(person.namespace)} HTTP/1.1\r\nHost: localhost\r\n"
    return f"{head}Authorization: Bearer {person.token}\r\n\r\n".encode()


@contextlib.contextmanager
def flood(person: Person, connections: int) -> Iterator[None]:
    """Lists jobs on each connection and ignores Retry-After. A child does it, so as not to skew timings."""
    script, ca = Path(__file__).with_name("flooder.py"), person.sandbox.folder.secret("ca.crt")
    command = [sys.executable, str(script), str(urlsplit(person.server).port), str(ca), str(connections)]
    with subprocess.Popen(tied_to_parent(command), stdin=subprocess.PIPE) as process:
        try:
            assert process.stdin
            process.stdin.write(listing(person))
            process.stdin.close()
            yield
            assert process.poll() is None, "the flood ended early"
        finally:
            process.kill()


@contextlib.contextmanager
def unread_watches(person: Person, count: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(opened(person, f"{jobs_path(person.namespace)}?watch=true"))
        yield


@contextlib.contextmanager
def pipelined(person: Person, at_most_bytes: int) -> Iterator[int]:
    """Sends requests without reading responses until the proxy stops reading. Yields the bytes sent."""
    address, block, sent = urlsplit(person.server), listing(person) * 500, 0
    plain = socket.create_connection((address.hostname, address.port))
    with person.tls().wrap_socket(plain, server_hostname=address.hostname) as connection:
        connection.settimeout(2)
        with contextlib.suppress(TimeoutError):
            while sent < at_most_bytes:
                connection.sendall(block)
                sent += len(block)
        yield sent
