"""Builds the NetworkPolicy that says where a tenant's pods may connect. No I/O."""

from collections.abc import Iterable, Sequence
from typing import Any

from paddle_controller.base import address_ranges
from paddle_controller.base.address_ranges import Network
from paddle_controller.base.dns_settings import DNS_PORT, DnsSettings

Object = dict[str, Any]


def build_spec(dns: DnsSettings, ip_blocks: Sequence[Object]) -> Object:
    # Every port is open within the namespace, since the frameworks open more ports than they are given.
    same_namespace: list[Object] = [{"podSelector": {}}]
    # A rule with an empty `to` would allow every address.
    outside = [{"to": list(ip_blocks)}] if ip_blocks else []
    return {
        "podSelector": {},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"from": same_namespace}],
        "egress": [{"to": same_namespace}, *_build_dns_rules(dns), *outside],
    }


def _build_dns_rules(dns: DnsSettings) -> list[Object]:
    namespace = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": dns.namespace}}}
    # Some network plugins see the port of the DNS Service, and others that of its pods.
    rules = [{"to": [namespace], "ports": _build_ports(DNS_PORT, dns.port)}]
    return rules + [
        {"to": [{"ipBlock": {"cidr": str(server.address)}}], "ports": _build_ports(server.port)}
        for server in dns.servers
    ]


def _build_ports(*ports: int) -> list[Object]:
    return [
        {"protocol": protocol, "port": port} for port in dict.fromkeys(ports) for protocol in ("UDP", "TCP")
    ]


def build_ip_blocks(allowed: Iterable[Network], closed: Iterable[Network]) -> list[Object]:
    """Build a NetworkPolicy's peers from the ranges that the admin allows, without those that are closed."""
    closed = list(closed)
    blocks = []
    for network in dict.fromkeys(allowed):
        exceptions = address_ranges.find_exceptions(network, closed)
        if exceptions != [network]:
            holes = {"except": list(map(str, exceptions))} if exceptions else {}
            blocks.append({"ipBlock": {"cidr": str(network), **holes}})
    return blocks
