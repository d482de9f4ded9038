"""A tenant's NetworkPolicy, from the flags. The addresses are only compared; nothing connects to them."""

from ipaddress import ip_address, ip_network

import pytest
from click.testing import CliRunner

from paddle_controller import cli
from paddle_controller.tenants import network_policy

METADATA = [
    "169.254.169.254", "169.254.170.2", "169.254.170.23", "100.100.100.200", "168.63.129.16", "fd00:ec2::254",
    "fd00:ec2::23", "fd20:ce::254", "fd00:c1::a9fe:a9fe", "fd00:a9fe:a9fe::1", "fd00:42::42",
    "fe80::a9fe:a9fe", "64:ff9b::169.254.169.254", "64:ff9b::168.63.129.16",
]  # fmt: skip


@pytest.fixture
def start(monkeypatch, tmp_path):
    """Runs the command line up to where it would connect. Returns its result and the policy."""

    def run(flags="", **environment):
        specs = []

        def manage(credentials, identity, settings, monitor):
            ip_blocks = network_policy.build_ip_blocks(settings.egress, settings.egress_except)
            specs.append(network_policy.build_spec(settings.dns, ip_blocks))

        monkeypatch.setattr(cli.manager, "run", manage)
        monkeypatch.setattr(cli.server_process, "run", lambda *_: None)
        arguments = [f"--storage-dir={tmp_path}", "--volume=nfs://192.0.2.10/x", *flags.split()]
        result = CliRunner().invoke(cli.main, arguments, env=environment, catch_exceptions=False)
        return result, specs[0] if specs else None

    return run


def blocks(listed, closed=""):
    return network_policy.build_ip_blocks(map(ip_network, listed.split()), map(ip_network, closed.split()))


def is_open(peers, address):
    def holds(text):
        return ip_address(address) in ip_network(text)

    ranges = (peer["ipBlock"] for peer in peers if "ipBlock" in peer)
    return any(holds(one["cidr"]) and not any(map(holds, one.get("except", ()))) for one in ranges)


def ports_of(rule):
    return {(one["protocol"], one["port"]) for one in rule["ports"]} if "ports" in rule else {"all"}


def open_ports(spec, address):
    return {port for rule in spec["egress"] if is_open(rule["to"], address) for port in ports_of(rule)}


def both(*ports):
    return {(protocol, port) for port in ports for protocol in ("UDP", "TCP")}


@pytest.mark.parametrize(
    ("listed", "closed", "opened", "shut"),
    [
        ("0.0.0.0/0", "", "203.0.113.5", "10.0.0.1 172.16.0.1 192.168.0.1 100.64.0.1 169.254.1.1"),
        ("::/0", "", "2001:db8::1", "fe80::1 fd00::1 203.0.113.5"),
        ("::/0", "203.0.113.7/32", "64:ff9b::203.0.113.5", "64:ff9b::203.0.113.7 64:ff9b::10.0.0.1"),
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


@pytest.mark.parametrize(("flags", "rules"), [("", 2), ("--egress=203.0.113.0/24", 3)])
def test_no_egress_rule_is_left_empty_which_would_mean_everywhere(start, flags, rules):
    _, spec = start(flags)
    assert [bool(rule["to"]) for rule in spec["egress"]] == [True] * rules


def test_metadata_addresses_stay_closed_inside_the_widest_ranges(start):
    _, spec = start(PADDLE_EGRESS="0.0.0.0/0 ::/0 100.64.0.0/10 fc00::/7 fd00::/8 64:ff9b::/96")
    assert open_ports(spec, "fd12::1") == open_ports(spec, "100.100.100.201") == {"all"}
    assert [address for address in METADATA if open_ports(spec, address)] == []


def test_a_dns_address_opens_only_its_dns_port(start):
    _, spec = start(PADDLE_DNS="169.254.20.10 10.96.0.10:1053 fd00:10::a [fd00:10::b]:5353 169.254.169.254")
    assert open_ports(spec, "169.254.20.10") == open_ports(spec, "fd00:10::a") == both(53)
    assert open_ports(spec, "10.96.0.10") == both(1053)
    assert open_ports(spec, "fd00:10::b") == both(5353)
    # Google's Cloud DNS answers at the metadata address.
    assert open_ports(spec, "169.254.169.254") == both(53)
    assert open_ports(spec, "169.254.20.11") == set()


@pytest.mark.parametrize(
    ("flags", "namespace", "ports"),
    [
        ("", "kube-system", [53]),
        ("--dns=169.254.20.10", "kube-system", [53]),
        ("--dns-namespace=openshift-dns --dns-port=5353", "openshift-dns", [53, 5353]),
    ],
)
def test_the_dns_pods_namespace_is_open_on_their_port(start, flags, namespace, ports):
    _, spec = start(flags)
    (rule,) = (rule for rule in spec["egress"] if "namespaceSelector" in rule["to"][0])
    assert rule["to"] == [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}]
    assert ports_of(rule) == both(*ports)


@pytest.mark.parametrize(
    ("flags", "cause", "advice"),
    [
        ("--egress=169.254.20.10/32", "link-local", "use --dns"),
        ("--egress=fe80::/64", "link-local", "use --dns"),
        ("--egress=169.254.169.254", "credentials", "use --dns"),
        ("--egress=fd00:ec2::23", "credentials", "use --dns"),
        ("--egress=64:ff9b::168.63.129.16", "credentials", "use --dns"),
        ("--egress=127.0.0.1", "loopback", "give the address"),
        ("--egress=192.0.2.10", "every tenant's files", "--volume"),
        ("--egress=10.1.2.0/24 --egress-except=10.1.0.0/16", "all of it", "--egress-except"),
        ("--egress=10.0.0.0/31 --egress-except=10.0.0.0 --egress-except=10.0.0.1", "all of it", "narrow"),
        ("--egress=::ffff:10.0.0.0/104", "cannot go in a NetworkPolicy", "plain IPv4"),
        ("--egress-except=2001:db8::%eth0/64", "cannot go in a NetworkPolicy", "no zone"),
        ("--egress=10.1.2.3/16", "not the start of a range", "10.1.0.0/16"),
        ("--egress=example.org", "not a range", "such as"),
        ("--dns=169.254.169.254:80", "metadata", "port 53"),
        ("--dns=[fd00:ec2::254]:80", "metadata", "port 53"),
        ("--dns=169.254.0.0/16", "one IP address", "such as"),
        ("--dns=10.96.0.10:0", "one IP address", "such as"),
        ("--dns=dns.example.org", "one IP address", "such as"),
        ("--dns=127.0.0.53", "own address", "resolv.conf"),
        ("--dns-namespace=openshift-dns:5353", "one namespace", "--dns-port"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused_at_the_start(start, flags, cause, advice):
    result, spec = start(flags)
    assert (result.exit_code, spec) == (2, None)
    assert cause in result.output
    assert advice in result.output
