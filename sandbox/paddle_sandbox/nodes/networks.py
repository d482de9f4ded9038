"""The pods' network: a namespace for each pod, joined by a bridge in one more. None leads to the host."""

import asyncio
import ipaddress
import itertools
import os
import socket
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from pyroute2 import IPRoute

from paddle_sandbox.nodes import linux_namespaces

T = TypeVar("T")

SUBNET = ipaddress.IPv4Network("10.244.0.0/16")
_CONNECT_SECONDS = 1


class Namespace:
    """A network namespace belongs to a thread. Sockets and processes that the thread makes stay in it."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)

    async def open(self) -> None:
        await self.call(lambda: linux_namespaces.unshare(linux_namespaces.NEW_NETWORK))

    async def call(self, function: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(function))

    def close(self) -> None:
        self._thread.shutdown(wait=False)


@dataclass(frozen=True)
class Link:
    address: str
    namespace: Namespace


class Network:
    def __init__(self) -> None:
        self._hub = Namespace()
        self._bridge = 0
        # In rotation, so that no peer still remembers an address's last owner.
        self._numbers = itertools.cycle(range(2, SUBNET.num_addresses - 1))
        self._taken: set[int] = set()

    async def open(self) -> None:
        await self._hub.open()
        self._bridge = await self._hub.call(_make_bridge)

    @asynccontextmanager
    async def join(self) -> AsyncIterator[Link]:
        """The kernel removes the pair of interfaces together with the namespace."""
        number = next(number for number in self._numbers if number not in self._taken)
        self._taken.add(number)
        link = Link(str(SUBNET[number]), Namespace())
        try:
            await link.namespace.open()
            handle = await link.namespace.call(lambda: os.open("/proc/thread-self/ns/net", os.O_RDONLY))
            try:
                await self._hub.call(lambda: _plug(f"pod{number}", self._bridge, handle))
            finally:
                os.close(handle)
            await link.namespace.call(lambda: _raise("eth0", link.address))
            yield link
        finally:
            link.namespace.close()
            self._taken.discard(number)

    async def accepts(self, address: str, port: int) -> bool:
        """Asks from outside the pod, as a kubelet does."""
        with await self._hub.call(socket.socket) as probe, suppress(OSError):
            probe.setblocking(False)
            async with asyncio.timeout(_CONNECT_SECONDS):
                await asyncio.get_running_loop().sock_connect(probe, (address, port))
            return True
        return False


def _make_bridge() -> int:
    with IPRoute() as routes:
        # Without an address of its own, a bridge borrows one from its ports and changes it as they leave.
        routes.link("add", ifname="pods", kind="bridge", address="02:00:00:00:00:01")
    return _raise("pods", str(SUBNET[1]))


def _plug(name: str, bridge: int, namespace: int) -> None:
    with IPRoute() as routes:
        routes.link("add", ifname=name, kind="veth", peer={"ifname": "eth0", "net_ns_fd": namespace})
        routes.link("set", index=socket.if_nametoindex(name), master=bridge, state="up")


def _raise(name: str, address: str) -> int:
    index = socket.if_nametoindex(name)
    with IPRoute() as routes:
        routes.addr("add", index=index, address=address, prefixlen=SUBNET.prefixlen)
        for each in (socket.if_nametoindex("lo"), index):
            routes.link("set", index=each, state="up")
    return index
