"""The real-kubelet cluster with a second node, and kube-proxy on both.

The second node has its own network, mount and UTS namespaces. A veth pair joins the nodes, and each routes
the other's pods over it.
"""

import dataclasses
import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from tests.kubelet import clusters, configs, daemons
from tests.kubelet.nodes import Node

SECOND_NODE = "second-node"
SECOND_ADDRESS = "10.244.1.1"
PODS = "10.244.0.0/16"
SERVICES = "10.96.0.0/16"

_LINK = "nodes0"
# As on a usual cluster, the API server publishes its own address as the endpoint of its Service.
_API_SERVER = (
    "--bind-address=0.0.0.0",
    f"--advertise-address={configs.ADDRESS}",
    "--endpoint-reconciler-type=lease",
)
_SECOND_MACHINE = f"""
    set -e
    for folder in /run /var/lib /var/log; do mount --no-mtab -t tmpfs -o mode=755 tmpfs $folder; done
    mount --make-rshared /
    hostname {SECOND_NODE}
    ip link set lo up
    touch "$0"
    exec sleep inf
"""


@contextmanager
def running(root: Path, kubernetes: str) -> Iterator[tuple[clusters.RealCluster, tuple[Node, Node]]]:
    with ExitStack() as stack:
        real = stack.enter_context(
            clusters.running(root, kubernetes, addresses=[SECOND_ADDRESS], api_server=_API_SERVER)
        )
        first = real.node
        kubeconfig = first.write(
            "remote.kubeconfig", first.kubeconfig.read_text().replace("//127.0.0.1:", f"//{first.address}:")
        )
        made = root / "namespaces-made"
        unshare = ["unshare", "--net", "--mount", "--uts", "sh", "-c", _SECOND_MACHINE, str(made)]
        pid = stack.enter_context(daemons.running(unshare, real.sandbox.folder.log(SECOND_NODE), made.exists))
        second = dataclasses.replace(
            first,
            name=SECOND_NODE,
            address=SECOND_ADDRESS,
            kubeconfig=kubeconfig,
            enter=("nsenter", f"--target={pid}", "--net", "--mount", "--uts"),
        )
        second.add_bridge()
        first.run("ip", "link", "add", _LINK, "type", "veth", "peer", "name", _LINK, "netns", str(pid))
        _route(first, second)
        _route(second, first)
        stack.enter_context(second.running())
        for node in (first, second):
            stack.enter_context(_kube_proxy(node))
        yield real, (first, second)


def _route(node: Node, other: Node) -> None:
    """kube-proxy rewrites a packet for a Service only after it was routed, so those need a route too."""
    node.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
    node.run("ip", "link", "set", _LINK, "up")
    for target in (PODS, SERVICES):
        node.run(
            "ip", "route", "add", target, "via", other.address, "dev", _LINK, "onlink", "src", node.address
        )


def _kube_proxy(node: Node) -> AbstractContextManager[int]:
    config = {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": str(node.kubeconfig)},
        "hostnameOverride": node.name,
        "mode": "nftables",
        "clusterCIDR": PODS,
        "nodePortAddresses": [f"{node.address}/32"],
        # Zero leaves each setting alone. The size of the conntrack table is the whole machine's.
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
        "oomScoreAdj": 0,
        # Kubernetes 1.30 has this mode turned off.
        "featureGates": {"NFTablesProxyMode": True},
    }
    program = node.sandbox.cluster.programs / "kube-proxy"
    return node.daemon(
        [str(program), f"--config={node.write('kube-proxy.json', json.dumps(config))}"],
        lambda: configs.API_SERVICE in node.run("nft", "list", "ruleset"),
    )
