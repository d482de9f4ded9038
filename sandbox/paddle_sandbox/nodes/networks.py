"""The pods' network and their hosts files.

Each pod has a network namespace, connected to a bridge in a separate namespace. No route leads to the host.
"""

import asyncio
import ipaddress
import itertools
import os
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from pyroute2 import IPRoute

from paddle_core.kube.api import Object
from paddle_core.kube.informer import Key
from paddle_sandbox.nodes import linux_namespaces

T = TypeVar("T")

SUBNET = ipaddress.IPv4Network("10.244.0.0/16")
_CONNECT_SECONDS = 1


class NetworkNamespace:
    """A network namespace with a thread inside it. Sockets and processes made through `call` stay in it."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)

    async def open(self) -> None:
        await self.call(lambda: linux_namespaces.unshare(linux_namespaces.NEW_NETWORK))

    async def call(self, function: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(function))

    def close(self) -> None:
        self._thread.shutdown(wait=False)


@dataclass(frozen=True)
class PodNetwork:
    address: str
    namespace: NetworkNamespace


class Network:
    def __init__(self) -> None:
        self._bridge_namespace = NetworkNamespace()
        self._bridge = 0
        # Addresses are used in rotation, so that no peer still has an address's last owner in its ARP cache.
        self._numbers = itertools.cycle(range(2, SUBNET.num_addresses - 1))
        self._taken: set[int] = set()

    async def open(self) -> None:
        await self._bridge_namespace.open()
        self._bridge = await self._bridge_namespace.call(_make_bridge)

    @asynccontextmanager
    async def join(self) -> AsyncIterator[PodNetwork]:
        """Connects a new namespace to the bridge. The kernel removes the veth pair with the namespace."""
        number = next(number for number in self._numbers if number not in self._taken)
        self._taken.add(number)
        pod_network = PodNetwork(str(SUBNET[number]), NetworkNamespace())
        try:
            await pod_network.namespace.open()
            handle = await pod_network.namespace.call(
                lambda: os.open("/proc/thread-self/ns/net", os.O_RDONLY)
            )
            try:
                await self._bridge_namespace.call(
                    lambda: _add_veth_pair(f"pod{number}", self._bridge, handle)
                )
            finally:
                os.close(handle)
            await pod_network.namespace.call(lambda: _bring_up("eth0", pod_network.address))
            yield pod_network
        finally:
            pod_network.namespace.close()
            self._taken.discard(number)

    async def accepts(self, address: str, port: int) -> bool:
        """Says whether the pod accepts a TCP connection from outside, as a kubelet's probe would ask."""
        with await self._bridge_namespace.call(socket.socket) as probe, suppress(OSError):
            probe.setblocking(False)
            async with asyncio.timeout(_CONNECT_SECONDS):
                await asyncio.get_running_loop().sock_connect(probe, (address, port))
            return True
        return False


def _make_bridge() -> int:
    with IPRoute() as routes:
        # A bridge with no MAC address of its own takes one from a port, and changes it when that port goes.
        routes.link("add", ifname="pods", kind="bridge", address="02:00:00:00:00:01")
    return _bring_up("pods", str(SUBNET[1]))


def _add_veth_pair(name: str, bridge: int, namespace: int) -> None:
    with IPRoute() as routes:
        routes.link("add", ifname=name, kind="veth", peer={"ifname": "eth0", "net_ns_fd": namespace})
        routes.link("set", index=socket.if_nametoindex(name), master=bridge, state="up")


def _bring_up(name: str, address: str) -> int:
    index = socket.if_nametoindex(name)
    with IPRoute() as routes:
        routes.addr("add", index=index, address=address, prefixlen=SUBNET.prefixlen)
        for interface in (socket.if_nametoindex("lo"), index):
            routes.link("set", index=interface, state="up")
    return index


def pod_hostname(pod: Object) -> str:
    return str(pod["spec"].get("hostname") or pod["metadata"]["name"][:63].rstrip("-."))


def hosts_files(pods: Mapping[str, Object], services: Mapping[Key, Object]) -> dict[str, str]:
    """Returns each pod's hosts file, which replaces the cluster's DNS. Both mappings are keyed by pod IP."""
    published = {address: pod for address, pod in pods.items() if _is_published(pod, services)}
    files = {}
    for address, pod in pods.items():
        # As under a kubelet, a pod's own full name resolves at once. Its shorter names need the Service.
        own_names = _dns_names(pod, pod)[: None if address in published else 1]
        lines = [["127.0.0.1", "localhost"], [address, *own_names, pod_hostname(pod)]]
        lines += [[other, *_dns_names(peer, pod)] for other, peer in published.items() if other != address]
        files[address] = "".join(" ".join(line) + "\n" for line in lines)
    return files


def _is_published(pod: Object, services: Mapping[Key, Object]) -> bool:
    service = services.get((pod["metadata"]["namespace"], pod["spec"].get("subdomain", "")))
    if not service or service["spec"].get("clusterIP") != "None" or not pod["spec"].get("hostname"):
        return False
    selector = service["spec"].get("selector")
    return bool(selector and selector.items() <= pod["metadata"].get("labels", {}).items())


def _dns_names(pod: Object, client: Object) -> list[str]:
    if not pod["spec"].get("subdomain"):
        return []
    short, namespace = f"{pod_hostname(pod)}.{pod['spec']['subdomain']}", pod["metadata"]["namespace"]
    names = [f"{short}.{namespace}{suffix}" for suffix in (".svc.cluster.local", ".svc", "")]
    return [*names, short] if namespace == client["metadata"]["namespace"] else names
