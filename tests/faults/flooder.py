"""`flooder.py PORT CA CONNECTIONS` repeats the request on its input, to loopback, for two minutes."""

import asyncio
import re
import resource
import ssl
import sys


async def repeat(request: bytes, port: int, tls: ssl.SSLContext, opening: asyncio.Semaphore) -> None:
    async with opening:
        reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=tls)
    while True:
        writer.write(request)
        length = re.search(rb"Content-Length: (\d+)", await reader.readuntil(b"\r\n\r\n"))
        assert length
        await reader.readexactly(int(length[1]))


async def main(port: str, ca: str, connections: str) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    request, tls, opening = (
        sys.stdin.buffer.read(),
        ssl.create_default_context(cafile=ca),
        asyncio.Semaphore(50),
    )
    async with asyncio.timeout(120):
        await asyncio.gather(*(repeat(request, int(port), tls, opening) for _ in range(int(connections))))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
