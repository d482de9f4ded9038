"""A tenant's NetworkPolicy. The addresses are only compared; nothing connects to them."""

from ipaddress import ip_address, ip_network

import pytest

from paddle_controller.tenants import tenant_manifests
from paddle_core import limits
from paddle_core.accounts import Account


def blocks(listed, closed=""):
    return tenant_manifests.build_ip_blocks(map(ip_network, listed.split()), map(ip_network, closed.split()))


def is_open(found, address):
    def holds(text):
        return ip_address(address) in ip_network(text)

    ranges = (one["ipBlock"] for one in found)
    return any(holds(one["cidr"]) and not any(map(holds, one.get("except", ()))) for one in ranges)


@pytest.mark.parametrize(
    ("listed", "closed", "opened", "shut"),
    [
        ("0.0.0.0/0", "", "203.0.113.5", "10.0.0.1 172.16.0.1 192.168.0.1 100.64.0.1 169.254.1.1"),
        ("::/0", "", "2001:db8::1", "fe80::1 fd00::1 203.0.113.5"),
        ("10.0.0.0/8", "10.1.0.0/16", "10.2.0.1", "10.1.0.1"),
        ("0.0.0.0/0 10.5.0.0/16", "10.5.0.9/32", "203.0.113.5 10.5.0.8", "10.5.0.9 10.6.0.1"),
        ("169.254.0.0/16 169.254.1.1/32 fe80::/64", "", "", "169.254.1.1 fe80::1"),
        ("10.1.2.0/24", "10.1.0.0/16", "", "10.1.2.3"),
        ("10.1.2.0/24", "10.1.2.0/25 10.1.2.128/25", "", "10.1.2.3 10.1.2.200"),
        ("0.0.0.0/0 ::/0", "2001:db8::7/128 203.0.113.7/32", "2001:db8::8", "2001:db8::7 203.0.113.7"),
    ],
)
def test_listed_ranges_open_less_what_is_closed_private_or_link_local(listed, closed, opened, shut):
    found = blocks(listed, closed)
    assert [one for one in f"{opened} {shut}".split() if is_open(found, one)] == opened.split()
    # The API server refuses an exception that is not strictly inside its range.
    for block in (one["ipBlock"] for one in found):
        for hole in block.get("except", ()):
            assert hole != block["cidr"]
            assert ip_network(hole).subnet_of(ip_network(block["cidr"]))


def test_the_order_in_which_nodes_are_seen_changes_nothing():
    nodes = ["10.0.0.9/32", "10.0.0.2/32", "10.0.0.3/32"]
    assert blocks("10.0.0.0/8", " ".join(nodes)) == blocks("10.0.0.0/8 10.0.0.0/8", " ".join(nodes[::-1]))


@pytest.mark.parametrize(("listed", "rules"), [("", 2), ("169.254.0.0/16", 2), ("203.0.113.0/24", 3)])
def test_no_egress_rule_is_left_empty_which_would_mean_everywhere(listed, rules):
    quota = limits.parse(limits.shipped_text()).default.quota
    policy = tenant_manifests.build_namespace_contents(
        Account("carol", "1", "user", 0), quota, blocks(listed)
    )[0]
    assert [bool(rule["to"]) for rule in policy["spec"]["egress"]] == [True] * rules
