"""A web server that several sites share, as an Ingress does. It forwards only the requests under one path."""

import asyncio
import contextlib
import re
import ssl
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

import uvloop

from paddle_sandbox.sandboxes import Sandbox


@dataclass
class SharedHost:
    prefix: str
    url: str = ""
    # The proxy's port on loopback.
    backend: int = 0
    # Whether the prefix is taken off before a request is forwarded.
    strips: bool = False
    # The heads of the requests that were for another site.
    strays: list[str] = field(default_factory=list)


@contextlib.contextmanager
def running(sandbox: Sandbox, prefix: str) -> Iterator[SharedHost]:
    host, secret = SharedHost(prefix), sandbox.folder.secret
    front = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    front.load_cert_chain(secret("paddle-proxy.crt"), secret("paddle-proxy.key"))
    back = ssl.create_default_context(cafile=secret("ca.crt"))

    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            method, target, rest = head.split(" ", 2)
            if not f"{target}/".startswith(f"{prefix}/"):
                # A browser may ask any host for this by itself.
                if target != "/favicon.ico":
                    host.strays.append(head)
                writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 5\r\n\r\nother")
                return
            target = (target.removeprefix(prefix) or "/") if host.strips else target
            # Each connection carries one request, so that every request passes the check above.
            rest = re.sub(r"(?i)\r\nconnection:[^\r]*", "", rest).replace(
                "\r\n", "\r\nConnection: close\r\n", 1
            )
            answer, upstream = await asyncio.open_connection("127.0.0.1", host.backend, ssl=back)
            upstream.write(f"{method} {target} {rest}".encode())
            await asyncio.gather(_copy(reader, upstream), _copy(answer, writer))

    # Playwright keeps an event loop running in the test's own thread.
    started, stopping = threading.Event(), threading.Event()

    async def serve() -> None:
        server = await asyncio.start_server(forward, "127.0.0.1", 0, ssl=front)
        with contextlib.closing(server):
            host.url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}{prefix}"
            started.set()
            await asyncio.to_thread(stopping.wait)

    thread = threading.Thread(target=uvloop.run, args=(serve(),))
    thread.start()
    try:
        assert started.wait(60)
        yield host
    finally:
        stopping.set()
        thread.join()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError, RuntimeError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
