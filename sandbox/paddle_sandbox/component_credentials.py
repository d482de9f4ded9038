"""Each component's certificate or ServiceAccount token, and the kubeconfig that holds it."""

import base64
import json
from pathlib import Path

from paddle_core import yaml_writer
from paddle_sandbox import pki
from paddle_sandbox.clusters import Cluster
from paddle_sandbox.folders import Folder, write_private
from paddle_sandbox.pki import Pair, Subject

# etcd has its own CA, because it gives full access to any certificate that its CA signed.
SUBJECTS = {
    "etcd-ca": {
        "etcd": Subject("etcd", server=True, client=True),
        "etcd-client": Subject("kube-apiserver", client=True),
    },
    # The nodes have their own CA for the same reason: they serve every pod's log to any such certificate.
    "nodes-ca": {
        "kubelet": Subject("kubelet", server=True),
        "kubelet-client": Subject("kube-apiserver", client=True),
    },
    "ca": {
        "kube-apiserver": Subject("kube-apiserver", server=True),
        "paddle-proxy": Subject("paddle-proxy", server=True),
        "cluster": Subject("sandbox-admin", "system:masters", client=True),
        # With one identity for all its controllers, it need not request a token for each at every start.
        "kube-controller-manager": Subject("system:kube-controller-manager", "system:masters", client=True),
        "nodes": Subject("sandbox-nodes", "system:masters", client=True),
        "kube-scheduler": Subject("system:kube-scheduler", server=True, client=True),
    },
}

# The ServiceAccounts of k8s/ that the components run as, and their namespaces.
SERVICE_ACCOUNTS = {"paddle-proxy": "paddle-system", "paddle-controller": "paddle-controller"}

# Nothing renews these tokens between one `up` and the next.
TOKEN_SECONDS = 365 * 24 * 3600


def issue_certificates(folder: Folder) -> None:
    """Issues the CAs, certificates and keys that do not exist yet."""
    for authority, subjects in SUBJECTS.items():
        is_new = not folder.secret(f"{authority}.crt").exists()
        if is_new:
            _write_pair(folder, authority, pki.new_authority(f"paddle-sandbox {authority}"))
        for name, subject in subjects.items():
            if is_new or not folder.secret(f"{name}.crt").exists():
                _write_pair(folder, name, pki.issue(_read_pair(folder, authority), subject))
    if not folder.secret("service-accounts.key").exists():
        write_private(folder.secret("service-accounts.key"), pki.new_key())


def write_kubeconfigs(cluster: Cluster) -> None:
    """Writes every kubeconfig that points at the API server, because its port may have changed."""
    folder = cluster.folder
    _write_kubeconfig(
        cluster, folder.kubeconfig("cluster"), _inline_credentials(_read_pair(folder, "cluster"))
    )
    for name in ("kube-controller-manager", "kube-scheduler"):
        _write_kubeconfig(
            cluster, folder.secret(f"{name}.kubeconfig"), _inline_credentials(_read_pair(folder, name))
        )
    # The nodes' kubeconfig names its files, because the Python client copies inline keys to temporary files,
    # which a killed process leaves behind.
    files = {
        "client-certificate": str(folder.secret("nodes.crt")),
        "client-key": str(folder.secret("nodes.key")),
    }
    _write_kubeconfig(cluster, folder.secret("nodes.kubeconfig"), files, inline_ca=False)
    for name in SERVICE_ACCOUNTS:
        user = {"tokenFile": str(folder.secret(f"{name}.token"))}
        _write_kubeconfig(cluster, folder.secret(f"{name}.kubeconfig"), user)


def renew_tokens(cluster: Cluster) -> None:
    for name, namespace in SERVICE_ACCOUNTS.items():
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        reply = cluster.call("kube-apiserver", path, body={"spec": {"expirationSeconds": TOKEN_SECONDS}})
        token = json.loads(reply.expect(201))["status"]["token"]
        write_private(cluster.folder.secret(f"{name}.token"), token)


def _read_pair(folder: Folder, name: str) -> Pair:
    return Pair(folder.secret(f"{name}.crt").read_text(), folder.secret(f"{name}.key").read_text())


def _write_pair(folder: Folder, name: str, pair: Pair) -> None:
    # The certificate is written last, because its presence means that the pair is complete.
    write_private(folder.secret(f"{name}.key"), pair.key)
    write_private(folder.secret(f"{name}.crt"), pair.certificate)


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _inline_credentials(pair: Pair) -> dict[str, str]:
    return {"client-certificate-data": _base64(pair.certificate), "client-key-data": _base64(pair.key)}


def _write_kubeconfig(cluster: Cluster, path: Path, user: dict[str, str], *, inline_ca: bool = True) -> None:
    name = "paddle-sandbox"
    server, ca = {"server": cluster.state.url("kube-apiserver")}, cluster.folder.secret("ca.crt")
    if inline_ca:
        server["certificate-authority-data"] = _base64(ca.read_text())
    else:
        server["certificate-authority"] = str(ca)
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": server}],
        "users": [{"name": path.stem, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": path.stem}}],
        "current-context": name,
    }
    write_private(path, yaml_writer.dump(config))
