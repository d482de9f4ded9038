"""Where the cluster's DNS answers, which the tenants' NetworkPolicies must leave open. No I/O."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import click

from paddle_controller.base import address_ranges
from paddle_core import names

DNS_PORT = 53


@dataclass(frozen=True)
class DnsServer:
    """A resolver that is not a pod, and that a NetworkPolicy can therefore name only by its address."""

    address: address_ranges.Network
    port: int = DNS_PORT

    @classmethod
    def read(cls, text: str) -> Self:
        """Parse one value of --dns, or raise ValueError."""
        parts = re.fullmatch(r"\[(.+)\](?::([0-9]{1,5}))?", text) or re.fullmatch(
            r"([^:]+):([0-9]{1,5})", text
        )
        host, port = (parts[1], int(parts[2] or DNS_PORT)) if parts else (text, DNS_PORT)
        try:
            address = address_ranges.read(host)
        except ValueError:
            address = None
        if address is None or address.num_addresses != 1 or not 0 < port < 2**16:
            raise ValueError(
                f"{text} must be one IP address, with or without a port,"
                " such as 169.254.20.10 or [fd00:10::a]:53"
            )
        if address.is_loopback or address.is_unspecified:
            raise ValueError(f"{text} is each pod's own address; give the one in a pod's /etc/resolv.conf")
        if port != DNS_PORT and address_ranges.find_enclosing(address, address_ranges.METADATA):
            raise ValueError(f"{host} serves a cloud's metadata, so only its port {DNS_PORT} can be opened")
        return cls(address, port)


@dataclass(frozen=True)
class DnsSettings:
    servers: tuple[DnsServer, ...] = ()
    namespace: str = "kube-system"
    # The port that the pods in that namespace listen on.
    port: int = DNS_PORT


def _check_namespace(_: click.Context, __: click.Parameter, value: str) -> str:
    if not names.is_dns_label(value):
        raise click.BadParameter("must be the name of one namespace; give its port with --dns-port")
    return value


def options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags, which reach `command` as one argument, `dns`."""

    @click.option(
        "--dns",
        type=DnsServer.read,
        metavar="ADDRESS[:PORT]",
        multiple=True,
        help="A DNS server that is not a pod, such as NodeLocal DNSCache's 169.254.20.10. Repeatable.",
    )
    @click.option(
        "--dns-namespace",
        default=DnsSettings.namespace,
        callback=_check_namespace,
        help="The namespace of the cluster's DNS pods. On OpenShift it is openshift-dns.",
    )
    @click.option(
        "--dns-port",
        type=click.IntRange(1, 65535),
        default=DNS_PORT,
        help="The port that those pods listen on. On OpenShift it is 5353.",
    )
    @functools.wraps(command)
    def wrapper(dns: tuple[DnsServer, ...], dns_namespace: str, dns_port: int, **given: Any) -> None:
        command(**given, dns=DnsSettings(tuple(dict.fromkeys(dns)), dns_namespace, dns_port))

    return wrapper
