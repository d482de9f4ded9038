"""The address ranges that stay closed to jobs, and what is left open of a range that --egress gives."""

import ipaddress
from collections.abc import Iterable, Sequence

import click

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


def _networks(*texts: str) -> tuple[Network, ...]:
    return tuple(map(ipaddress.ip_network, texts))


# Clouds serve a node's own credentials at these addresses.
METADATA = _networks(
    "169.254.169.0/24",  # most clouds
    "169.254.170.0/24",  # the credentials of containers on AWS
    "100.100.100.200/32",  # Alibaba Cloud
    "168.63.129.16/32",  # Azure
    "fd00:ec2::/32",  # AWS, with EKS Pod Identity
    "fd20:ce::254/128",  # Google Cloud
    "fd00:c1::a9fe:a9fe/128",  # Oracle Cloud
    "fd00:a9fe:a9fe::1/128",  # Linode
    "fd00:42::42/128",  # Scaleway
)
_LINK_LOCAL = _networks("169.254.0.0/16", "fe80::/10")
_LOOPBACK = _networks("127.0.0.0/8", "::1/128")
# Clusters and their storage use these. A wider range leaves them out, so that 0.0.0.0/0 means the internet.
_PRIVATE = _networks(
    "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7", "64:ff9b:1::/48"
)
# A NAT64 gateway forwards an address in this range to the IPv4 address in its last 32 bits (RFC 6052).
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
_IPV4_MAPPED = _networks("::ffff:0:0/96")


def read(text: str) -> Network:
    """Parse a range that a NetworkPolicy can hold, or raise ValueError."""
    try:
        network = ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise ValueError(f"{text} is not a range such as 10.20.0.0/16 or 2001:db8::/32") from None
    if "%" in text or find_enclosing(network, _IPV4_MAPPED):
        raise ValueError(f"{text} cannot go in a NetworkPolicy; write it as plain IPv4 or IPv6, with no zone")
    if ipaddress.ip_interface(text).ip != network.network_address:
        raise ValueError(f"{text} is not the start of a range; did you mean {network}?")
    return network


def find_enclosing(inner: Network, ranges: Iterable[Network]) -> Network | None:
    """Return the first of the ranges that holds all of `inner`."""
    return next((outer for outer in ranges if _is_within(inner, outer)), None)


def find_exceptions(network: Network, closed: Iterable[Network]) -> list[Network]:
    """List the parts of an allowed range that stay closed. If all of it does, that is `[network]`."""
    closed = _with_nat64([*_LINK_LOCAL, *METADATA, *closed])
    if find_enclosing(network, closed):
        return [network]
    excluded = {*closed, *_with_nat64(_PRIVATE)}
    inside = {other for other in excluded if other != network and _is_within(other, network)}
    return list(ipaddress.collapse_addresses(inside))  # type: ignore[type-var]


def check_egress(allowed: Iterable[Network], excepted: Sequence[Network], storage: Sequence[Network]) -> None:
    """Refuse a range of which no address would be opened, and name the cause."""
    for network in allowed:
        if cause := _explain_closed(network, excepted, storage):
            raise click.BadParameter(f"{network} cannot be opened: {cause}", param_hint="--egress")


def _explain_closed(network: Network, excepted: Sequence[Network], storage: Sequence[Network]) -> str:
    use_dns = "for a DNS server there, use --dns (PADDLE_DNS), which opens only its DNS port"
    if find_enclosing(network, _LOOPBACK):
        return "it is each pod's own loopback; give the address at which other machines reach that server"
    if find_enclosing(network, _with_nat64(METADATA)):
        return f"clouds serve a node's credentials there; {use_dns}"
    if find_enclosing(network, _with_nat64(_LINK_LOCAL)):
        return f"link-local addresses stay closed, because clouds serve a node's credentials there; {use_dns}"
    if find_enclosing(network, _with_nat64(storage)):
        return "it is the server of --volume (PADDLE_VOLUME), with every tenant's files, or of a --dataset"
    if find_exceptions(network, [*excepted, *storage]) == [network]:
        return (
            "all of it is closed by --egress-except (PADDLE_EGRESS_EXCEPT); narrow that, or drop this range"
        )
    return ""


def _with_nat64(ranges: Sequence[Network]) -> list[Network]:
    """Add each IPv4 range's second spelling, by which the pods of an IPv6 cluster could reach it."""
    start = int(_NAT64.network_address)
    translated = [
        ipaddress.IPv6Network((start + int(one.network_address), _NAT64.prefixlen + one.prefixlen))
        for one in ranges
        if one.version == 4
    ]
    return [*ranges, *translated]


def _is_within(inner: Network, outer: Network) -> bool:
    return inner.version == outer.version and inner.subnet_of(outer)  # type: ignore[arg-type]
