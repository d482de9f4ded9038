"""A dual-stack, IPv6-first cluster in a private network: the real API server, and our two servers."""

import ipaddress
import json
import socket
import urllib.request
from contextlib import closing

import pytest
import yaml

from paddle_core import kubeconfigs, manifests, names
from paddle_sandbox import packages
from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.sandboxes import Sandbox
from tests.support import private_networks, replicas
from tests.support.jobs import job
from tests.support.people import Person
from tests.support.waiting import eventually

pytestmark = [pytest.mark.heavy, pytest.mark.cluster]

METRICS_PORTS = {"proxy": 9090, "controller": 9091}
ARGUMENTS = {
    "kube-apiserver": ["--service-cluster-ip-range=fd00:10:96::/112,10.96.0.0/16", "--bind-address=::"],
    "proxy": ["--host=::", "--metrics-host=::", "--metrics-port=9090", "--trusted-proxy=::1"],
    "controller": [
        "--metrics-host=::", "--metrics-port=9091", "--egress=0.0.0.0/0", "--egress=::/0",
        "--egress=fd00::/8", "--dns=169.254.20.10", "--dns=fd00:10:96::a",
        "--dns-namespace=openshift-dns", "--dns-port=5353",
    ],
}  # fmt: skip
NODE = {
    "apiVersion": "v1",
    "kind": "Node",
    "metadata": {"name": "both", "labels": {"kubernetes.io/os": "linux"}},
    "status": {
        "addresses": [{"type": "InternalIP", "address": one} for one in ("fd00:1::7", "203.0.113.7")],
        "allocatable": {"cpu": "8", "memory": "16Gi", "pods": "10"},
        "conditions": [{"type": "Ready", "status": "True"}],
    },
}


@pytest.fixture(scope="module")
def dual(tmp_path_factory):
    sandbox = Sandbox(
        tmp_path_factory.mktemp("dual"),
        nodes=NodeSettings(count=0),
        # The node has no kubelet, and must stay ready.
        arguments=ARGUMENTS | {"kube-controller-manager": ["--controllers=*,-node-lifecycle-controller"]},
    )
    # A first run downloads the programs, which it cannot do from inside.
    packages.fetch(packages.CONTROL_PLANE)
    with private_networks.entered(), sandbox:
        cluster = Person.of(sandbox, "cluster")
        cluster.kubectl("create", "-f-", input=NODE)
        cluster.kubectl("patch", "node", "both", "--type=merge", "-p", '{"spec": {"taints": null}}')
        yield sandbox


def read(sandbox, path):
    return Person.of(sandbox, "cluster").request("GET", path).json


def test_the_proxys_service_gets_an_address_of_each_family(dual):
    cluster = Person.of(dual, "cluster")
    objects = yaml.load_all(cluster.kubectl("kustomize", manifests.shipped_folder()).stdout, yaml.CSafeLoader)
    (service,) = (item for item in objects if item["kind"] == "Service")
    created = json.loads(cluster.kubectl("create", "-ojson", "-f-", input=service).stdout)
    assert [ipaddress.ip_address(one).version for one in created["spec"]["clusterIPs"]] == [6, 4]


def test_a_jobs_pods_get_names_in_each_family(dual):
    assert (
        Person.of(dual, "alice")
        .request(
            "POST", names.jobs_path("alice"), job("both", trainer={"min-instance": 2, "max-instance": 2})
        )
        .status
        == 201
    )

    def check():
        service = read(dual, "/api/v1/namespaces/alice/services/both")
        assert "spec" in service, read(dual, names.jobs_path("alice", "both")).get("status")
        return service["spec"]

    service = eventually(check, 60)
    assert (service["clusterIP"], service["ipFamilies"]) == ("None", ["IPv6", "IPv4"])


def test_the_api_server_keeps_a_tenants_policy_with_both_families(dual):
    def check():
        path = "/apis/networking.k8s.io/v1/namespaces/alice/networkpolicies/paddle"
        _, pods, *addresses, outside = read(dual, path)["spec"]["egress"]
        assert list(pods["to"][0]["namespaceSelector"]["matchLabels"].values()) == ["openshift-dns"]
        assert [rule["to"][0]["ipBlock"]["cidr"] for rule in addresses] == [
            "169.254.20.10/32",
            "fd00:10:96::a/128",
        ]
        closed = {peer["ipBlock"]["cidr"]: set(peer["ipBlock"]["except"]) for peer in outside["to"]}
        assert closed["0.0.0.0/0"] >= {"169.254.0.0/16", "203.0.113.7/32"}
        assert closed["::/0"] >= {"fe80::/10", "fc00::/7"}
        assert closed["fd00::/8"] >= {"fd00:ec2::/32", "fd20:ce::254/128", "fd00:1::7/128"}
        return True

    eventually(check, 60)


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
@pytest.mark.parametrize("server", METRICS_PORTS)
def test_probes_are_answered_in_each_family(dual, server, host):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{host}:{METRICS_PORTS[server]}/livez", timeout=60) as answer:
        assert answer.read() == b"ok"


def test_a_server_reaches_the_api_server_at_an_ipv6_address(dual, tmp_path):
    config = yaml.safe_load(dual.folder.secret("paddle-proxy.kubeconfig").read_text())
    cluster = config["clusters"][0]["cluster"]
    cluster |= {"server": cluster["server"].replace("127.0.0.1", "[::1]"), "tls-server-name": "localhost"}
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    with replicas.replica(dual, tmp_path, f"--kubeconfig={tmp_path / 'kubeconfig'}") as replica:
        assert (
            replica.seen_by(Person.of(dual, "alice")).request("GET", names.jobs_path("alice")).status == 200
        )


def at(sandbox, host, folder):
    """Alice, with a server URL that has this host. The sandbox's certificate names only localhost."""
    alice, ca = Person.of(sandbox, "alice"), sandbox.folder.secret("ca.crt").read_text()
    config = kubeconfigs.build(alice.server.replace("127.0.0.1", host), ca, "alice", alice.token)
    config["clusters"][0]["cluster"]["tls-server-name"] = "localhost"
    (folder / "kubeconfig").write_text(yaml.safe_dump(config))
    return Person.of(sandbox, "alice", folder / "kubeconfig")


def audited_source(sandbox, text):
    lines = eventually(
        lambda: [one for one in sandbox.folder.audit_log.read_text().splitlines() if text in one]
    )
    return json.loads(lines[0])["source"]


@pytest.mark.parametrize(("host", "source"), [("127.0.0.1", "127.0.0.1"), ("[::1]", "::1")])
def test_clients_reach_the_proxy_in_each_family_and_are_audited_by_their_own_address(
    dual, tmp_path, host, source
):
    alice, name = at(dual, host, tmp_path), f"missing-{ipaddress.ip_address(source).version}"
    assert "NotFound" in alice.kubectl("get", "trainingjob", name, check=False).stderr
    assert audited_source(dual, name) == source
    assert alice.server in alice.paddlectl("whoami").stdout


@pytest.mark.parametrize(("peer", "source"), [("::1", "2001:db8::9"), ("127.0.0.1", "127.0.0.1")])
def test_only_the_trusted_proxys_family_is_believed(dual, peer, source):
    alice, path = Person.of(dual, "alice"), f"/from-{ipaddress.ip_address(peer).version}"
    with closing(connection := alice.connect()):
        plain = socket.create_connection((peer, connection.port), 60)
        connection.sock = alice.tls().wrap_socket(plain, server_hostname="localhost")
        connection.request("GET", path, headers={"X-Forwarded-For": "[2001:db8::9]:50000"})
        connection.getresponse().read()
    assert audited_source(dual, path) == source
