"""The settings of containerd, the pod network, the kubelet and CoreDNS. No I/O."""

import ipaddress
from pathlib import Path

from paddle_sandbox.folders import Folder

NODE = "real-node"
BRIDGE = "cni0"
# The bridge's address: the node, the pods' gateway and their DNS server.
ADDRESS = "10.244.0.1"
SUBNET = "10.244.0.0/24"
# The first of the sandbox's Service addresses.
API_SERVICE = "10.96.0.1"
SOCKET = "/run/containerd/containerd.sock"
CNI_PROGRAMS = Path("/usr/lib/cni")
PAUSE = "localhost/pause:1"


def network(gateway: str) -> dict[str, object]:
    subnet = ipaddress.ip_network(f"{gateway}/24", strict=False)
    bridge = {
        "type": "bridge",
        "bridge": BRIDGE,
        "isDefaultGateway": True,
        "ipam": {"type": "host-local", "subnet": str(subnet), "gateway": gateway},
    }
    return {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}


def containerd(network_folder: Path) -> str:
    return f"""
version = 2
# The first of these plugins would write to /opt.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
# Loading a profile would change the host's kernel.
disable_apparmor = true
containerd.snapshotter = "native"
cni.bin_dir = "{CNI_PROGRAMS}"
cni.conf_dir = "{network_folder}"
"""


def kubelet(folder: Folder) -> dict[str, object]:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{SOCKET}",
        "tlsCertFile": str(folder.secret("kubelet.crt")),
        "tlsPrivateKeyFile": str(folder.secret("kubelet.key")),
        # That CA has signed only one client certificate, the API server's.
        "authentication": {"x509": {"clientCAFile": str(folder.secret("nodes-ca.crt"))}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDNS": [ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "evictionHard": {"memory.available": "0%", "nodefs.available": "0%", "imagefs.available": "0%"},
        # An image that the kubelet garbage-collected could not be pulled again.
        "imageGCHighThresholdPercent": 100,
        # This lets the kubelet run where it may not raise its own limits.
        "featureGates": {"KubeletInUserNamespace": True},
    }


def coredns(kubeconfig: Path) -> str:
    """CoreDNS has kubeadm's cache of 30 s, because pods must cope with it. It forwards no query."""
    return f"""
. {{
    bind {ADDRESS}
    errors
    ready 127.0.0.1:8181
    kubernetes cluster.local in-addr.arpa {{
        kubeconfig {kubeconfig} paddle-sandbox
        ttl 30
    }}
    cache 30
}}
"""
