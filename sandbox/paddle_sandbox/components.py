"""The programs that make up a sandbox: how each is run, and how it shows that it is ready."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from paddle_sandbox.clusters import Cluster
from paddle_sandbox.processes import python_command


@dataclass(frozen=True)
class Part:
    name: str
    command: Callable[[Cluster], list[str]]
    ready: Callable[[Cluster], bool]
    # Names of the ports that it listens on. The first is the one to show.
    ports: tuple[str, ...] = ()


def _answers(port: str, path: str) -> Callable[[Cluster], bool]:
    return lambda cluster: cluster.call(port, path).status == 200


def _logs(part: str, pattern: str) -> Callable[[Cluster], bool]:
    """For a part that listens on no port. Each start begins a new log, so a match is from this run."""

    def ready(cluster: Cluster) -> bool:
        with suppress(FileNotFoundError), cluster.folder.log(part).open(errors="replace") as log:
            return any(re.search(pattern, line) for line in log)
        return False

    return ready


def _etcd(cluster: Cluster) -> list[str]:
    secret, url = cluster.folder.secret, cluster.state.url
    command = [
        str(cluster.programs / "etcd"),
        "--name=sandbox",
        "--logger=zap",
        f"--data-dir={cluster.folder.root / 'etcd'}",
        f"--listen-client-urls={url('etcd')}",
        f"--advertise-client-urls={url('etcd')}",
        f"--listen-peer-urls={url('etcd-peer')}",
        f"--initial-advertise-peer-urls={url('etcd-peer')}",
        f"--initial-cluster=sandbox={url('etcd-peer')}",
        # A lone member waits out an election before it serves: up to 2 s by default.
        "--heartbeat-interval=20",
        "--election-timeout=100",
    ]
    # Without client certificates on both ports, every user of this machine would own the cluster.
    for side in ("", "peer-"):
        command += [
            f"--{side}cert-file={secret('etcd.crt')}",
            f"--{side}key-file={secret('etcd.key')}",
            f"--{side}trusted-ca-file={secret('etcd-ca.crt')}",
            f"--{side}client-cert-auth",
        ]
    return command


def _serving(cluster: Cluster, name: str) -> list[str]:
    return [
        "--bind-address=127.0.0.1",
        f"--secure-port={cluster.state.ports[name]}",
        f"--tls-cert-file={cluster.folder.secret(f'{name}.crt')}",
        f"--tls-private-key-file={cluster.folder.secret(f'{name}.key')}",
    ]


def _api_server(cluster: Cluster) -> list[str]:
    secret = cluster.folder.secret
    return [
        str(cluster.programs / "kube-apiserver"),
        *_serving(cluster, "kube-apiserver"),
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",  # It refuses to publish a loopback address.
        "--authorization-mode=RBAC",
        f"--client-ca-file={secret('ca.crt')}",
        f"--etcd-servers={cluster.state.url('etcd')}",
        f"--etcd-cafile={secret('etcd-ca.crt')}",
        f"--etcd-certfile={secret('etcd-client.crt')}",
        f"--etcd-keyfile={secret('etcd-client.key')}",
        f"--kubelet-certificate-authority={secret('nodes-ca.crt')}",
        f"--kubelet-client-certificate={secret('kubelet-client.crt')}",
        f"--kubelet-client-key={secret('kubelet-client.key')}",
        "--kubelet-preferred-address-types=InternalIP",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={secret('service-accounts.key')}",
        f"--service-account-signing-key-file={secret('service-accounts.key')}",
        "--service-cluster-ip-range=10.96.0.0/16",
        # It needs progress reports, which this etcd cannot give. A watch that names no version would fail.
        "--feature-gates=WatchList=false",
        "--shutdown-watch-termination-grace-period=1s",  # Or an open watch delays its exit by a minute.
    ]


def _controller_manager(cluster: Cluster) -> list[str]:
    secret = cluster.folder.secret
    return [
        str(cluster.programs / "kube-controller-manager"),
        f"--kubeconfig={secret('kube-controller-manager.kubeconfig')}",
        "--secure-port=0",
        "--leader-elect=false",
        f"--root-ca-file={secret('ca.crt')}",
        f"--service-account-private-key-file={secret('service-accounts.key')}",
        # The default is under /usr/libexec, which it would try to create.
        f"--flex-volume-plugin-dir={cluster.folder.root / 'cache' / 'volume-plugins'}",
        # At the default 20 a second, its first listing of every resource takes seconds.
        "--kube-api-qps=200",
        "--kube-api-burst=400",
        # Streamed lists need a newer etcd, and each attempt at one logs an error.
        "--feature-gates=WatchListClient=false",
    ]


def _scheduler(cluster: Cluster) -> list[str]:
    return [
        str(cluster.programs / "kube-scheduler"),
        *_serving(cluster, "kube-scheduler"),
        f"--kubeconfig={cluster.folder.secret('kube-scheduler.kubeconfig')}",
        "--leader-elect=false",
    ]


def _controller(cluster: Cluster) -> list[str]:
    kubeconfig = cluster.folder.secret("paddle-controller.kubeconfig")
    return [
        *python_command("paddle_controller"),
        f"--kubeconfig={kubeconfig}",
        f"--storage-dir={cluster.folder.storage}",
        f"--volume=hostpath://{quote(str(cluster.folder.storage))}",
        # There is only ever one, so after a crash it need not wait out its own lease.
        "--identity=sandbox",
    ]


def _proxy(cluster: Cluster) -> list[str]:
    secret = cluster.folder.secret
    return [
        *python_command("paddle_proxy"),
        "serve",
        f"--kubeconfig={secret('paddle-proxy.kubeconfig')}",
        f"--storage-dir={cluster.folder.storage}",
        "--host=127.0.0.1",
        f"--port={cluster.state.ports['proxy']}",
        f"--tls-cert={secret('paddle-proxy.crt')}",
        f"--tls-key={secret('paddle-proxy.key')}",
        f"--public-ca-file={secret('ca.crt')}",
        f"--audit-log={cluster.folder.audit_log}",
    ]


def _nodes(cluster: Cluster) -> list[str]:
    return [
        *python_command("paddle_sandbox.nodes"),
        str(cluster.folder.state),
        str(cluster.programs / "bwrap"),
    ]


ETCD = Part("etcd", _etcd, _answers("etcd", "/health"), ("etcd", "etcd-peer"))
API_SERVER = Part("kube-apiserver", _api_server, _answers("kube-apiserver", "/readyz"), ("kube-apiserver",))
CONTROLLER_MANAGER = Part(
    "kube-controller-manager",
    _controller_manager,
    # Until the quota controller runs, a new tenant's quota has no status and the API server refuses its jobs.
    _logs("kube-controller-manager", '"Caches are synced" controller="resource quota"'),
)
SCHEDULER = Part("kube-scheduler", _scheduler, _answers("kube-scheduler", "/readyz"), ("kube-scheduler",))
CONTROLLER = Part("controller", _controller, _logs("controller", r'(^|\s)ready$|"message":"ready"'))
NODES = Part("nodes", _nodes, _logs("nodes", r"INFO ready$"), ("nodes",))
PROXY = Part("proxy", _proxy, _answers("proxy", "/readyz"), ("proxy",))
