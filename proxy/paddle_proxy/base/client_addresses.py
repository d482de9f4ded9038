"""Where a request comes from, when an Ingress or a load balancer may stand in between."""

import functools
import ipaddress
from collections.abc import Sequence

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_MAX_HOPS = 16


@functools.lru_cache(maxsize=4096)
def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        # A zone is free text, and means nothing on another machine.
        address = ipaddress.ip_address(text.partition("%")[0])
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def plain(peer: str) -> str:
    """A socket that serves both families reports 192.0.2.1 as ::ffff:192.0.2.1. Return the usual spelling."""
    return peer.removeprefix("::ffff:") if "." in peer else peer


def is_trusted(peer: str, trusted: Sequence[Network]) -> bool:
    address = _address(peer)
    return address is not None and any(address in network for network in trusted)


def client(peer: str, forwarded_for: Sequence[str], trusted: Sequence[Network]) -> str:
    """Each proxy appends its own peer, so all to the left of the first stranger may be made up."""
    for hop in reversed(",".join(forwarded_for).rsplit(",", _MAX_HOPS)[-_MAX_HOPS:]):
        if not is_trusted(peer, trusted) or (address := _address(_without_port(hop.strip()[:64]))) is None:
            break
        peer = str(address)
    return peer


def _without_port(hop: str) -> str:
    if hop.startswith("["):
        return hop[1:].partition("]")[0]
    return hop.partition(":")[0] if hop.count(":") == 1 else hop


def block(source: str) -> str:
    """What a limit counts by. One IPv6 machine can choose among the addresses of a whole /64."""
    if ":" not in source or (address := _address(source)) is None:
        return source
    return str(address if address.version == 4 else ipaddress.IPv6Address(int(address) >> 64 << 64))
