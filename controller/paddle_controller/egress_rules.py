"""Where a tenant's pods may connect, outside their own namespace. No I/O."""

import contextlib
import ipaddress
from collections.abc import Iterable, Iterator
from ipaddress import IPv4Network, IPv6Network

from paddle_core.kube.api import Object

Network = IPv4Network | IPv6Network

# Link-local ranges, and the addresses outside them at which clouds serve a node's own credentials.
_NEVER = ("169.254.0.0/16", "fe80::/10", "100.100.100.200/32", "168.63.129.16/32", "fd00:ec2::254/128")
# Clusters and their storage live here. A wider range leaves these out, so 0.0.0.0/0 means the internet.
_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")


def ip_blocks(listed: Iterable[Network], closed: Iterable[Network]) -> list[Object]:
    """The admin's ranges as a NetworkPolicy writes them, less whatever is closed."""
    never = {*map(ipaddress.ip_network, _NEVER), *closed}
    blocks = []
    for network in dict.fromkeys(listed):
        if any(_within(network, other) for other in never):
            continue
        inner = {other for other in (*never, *map(ipaddress.ip_network, _PRIVATE)) if _within(other, network)}
        inner.discard(network)
        holes = [str(hole) for hole in ipaddress.collapse_addresses(inner)]  # type: ignore[type-var]
        if str(network) not in holes:
            blocks.append({"ipBlock": {"cidr": str(network)} | ({"except": holes} if holes else {})})
    return blocks


def addresses_of(node: Object) -> Iterator[Network]:
    for entry in node.get("status", {}).get("addresses", ()):
        with contextlib.suppress(ValueError):  # A host name.
            yield ipaddress.ip_network(entry["address"])


def _within(inner: Network, outer: Network) -> bool:
    return inner.version == outer.version and inner.subnet_of(outer)  # type: ignore[arg-type]
