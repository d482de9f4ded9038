"""Opens the servers' listening sockets, on IPv4, on IPv6 or on both."""

import socket

_BACKLOG = 1024


def bind(host: str, port: int) -> list[socket.socket]:
    """Listen on each address of `host`. The empty host and `::` mean every family that the machine has."""
    host = host.removeprefix("[").removesuffix("]")
    has_ipv6 = socket.has_dualstack_ipv6()
    if host in ("", "::"):
        family = socket.AF_INET6 if has_ipv6 else socket.AF_INET
        return [socket.create_server(("", port), family=family, backlog=_BACKLOG, dualstack_ipv6=has_ipv6)]
    addresses = {(entry[0], entry[4]) for entry in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)}
    return [
        socket.create_server(address, family=family, backlog=_BACKLOG)
        for family, address in addresses
        if family != socket.AF_INET6 or len(addresses) == 1 or has_ipv6
    ]


def describe(host: str, port: int) -> str:
    """Write an address as a URL would, with brackets around an IPv6 host."""
    return f"[{host.strip('[]')}]:{port}" if ":" in host else f"{host}:{port}"
