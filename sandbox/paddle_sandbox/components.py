"""The programs that make up a sandbox: each one's command line and readiness check."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from paddle_sandbox.clusters import Cluster
from paddle_sandbox.processes import python_command


@dataclass(frozen=True)
class Component:
    name: str
    command: Callable[[Cluster], list[str]]
    ready: Callable[[Cluster], bool]
    # The names of the ports that the component listens on. `status` shows the first.
    ports: tuple[str, ...] = ()


def _http_check(port: str, path: str) -> Callable[[Cluster], bool]:
    return lambda cluster: cluster.call(port, path).status == 200


def _log_check(component: str, pattern: str) -> Callable[[Cluster], bool]:
    """Returns a readiness check that looks for a line in the component's log.

    Each start begins a new log, so a match always comes from the current run.
    """

    def ready(cluster: Cluster) -> bool:
        with suppress(FileNotFoundError), cluster.folder.log(component).open(errors="replace") as log:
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
        # Even a single member holds an election before it serves, which takes up to 2 s by default.
        "--heartbeat-interval=20",
        "--election-timeout=100",
    ]
    # Without client certificates on both ports, every user of this machine could control the cluster.
    for side in ("", "peer-"):
        command += [
            f"--{side}cert-file={secret('etcd.crt')}",
            f"--{side}key-file={secret('etcd.key')}",
            f"--{side}trusted-ca-file={secret('etcd-ca.crt')}",
            f"--{side}client-cert-auth",
        ]
    return command


def _serving_options(cluster: Cluster, name: str) -> list[str]:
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
        *_serving_options(cluster, "kube-apiserver"),
        "--advertise-address=127.0.0.1",
        # The endpoint reconciler refuses to publish a loopback address.
        "--endpoint-reconciler-type=none",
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
        # WatchList needs progress notifications, which this etcd lacks. With it on, a watch that names no
        # resourceVersion would fail.
        "--feature-gates=WatchList=false",
        # Without this, an open watch delays the API server's exit by a minute.
        "--shutdown-watch-termination-grace-period=1s",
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
        # The default folder is under /usr/libexec, and kube-controller-manager would try to create it.
        f"--flex-volume-plugin-dir={cluster.folder.root / 'cache' / 'volume-plugins'}",
        # At the default of 20 requests a second, the first listing of every resource takes seconds.
        "--kube-api-qps=200",
        "--kube-api-burst=400",
        # Streamed lists need a newer etcd, and each attempt at one logs an error.
        "--feature-gates=WatchListClient=false",
    ]


def _controller_manager_ready(cluster: Cluster) -> bool:
    # Until the quota controller runs, a new tenant's quota has no status and the API server refuses its jobs.
    return _log_check("kube-controller-manager", cluster.version.quota_ready_pattern)(cluster)


def _scheduler(cluster: Cluster) -> list[str]:
    return [
        str(cluster.programs / "kube-scheduler"),
        *_serving_options(cluster, "kube-scheduler"),
        f"--kubeconfig={cluster.folder.secret('kube-scheduler.kubeconfig')}",
        "--leader-elect=false",
    ]


def _scheduler_ready(cluster: Cluster) -> bool:
    return _http_check("kube-scheduler", cluster.version.scheduler_ready_path)(cluster)


def _controller(cluster: Cluster) -> list[str]:
    kubeconfig = cluster.folder.secret("paddle-controller.kubeconfig")
    return [
        *python_command("paddle_controller"),
        f"--kubeconfig={kubeconfig}",
        f"--storage-dir={cluster.folder.storage}",
        f"--volume=hostpath://{quote(str(cluster.folder.storage))}",
        # A sandbox has one controller. With a fixed identity, it retakes its lease at once after a crash.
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
        *(["--simulated-nodes"] if cluster.state.nodes.count else []),
    ]


def _nodes(cluster: Cluster) -> list[str]:
    return [
        *python_command("paddle_sandbox.nodes"),
        str(cluster.folder.state),
        str(cluster.programs / "bwrap"),
    ]


ETCD = Component("etcd", _etcd, _http_check("etcd", "/health"), ("etcd", "etcd-peer"))
API_SERVER = Component(
    "kube-apiserver", _api_server, _http_check("kube-apiserver", "/readyz"), ("kube-apiserver",)
)
CONTROLLER_MANAGER = Component("kube-controller-manager", _controller_manager, _controller_manager_ready)
SCHEDULER = Component("kube-scheduler", _scheduler, _scheduler_ready, ("kube-scheduler",))
CONTROLLER = Component("controller", _controller, _log_check("controller", r'(^|\s)ready$|"message":"ready"'))
NODES = Component("nodes", _nodes, _log_check("nodes", r"INFO ready$"), ("nodes",))
PROXY = Component("proxy", _proxy, _http_check("proxy", "/readyz"), ("proxy",))
