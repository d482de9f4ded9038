"""The versions of Kubernetes that a sandbox can run: the oldest that PaddleCloud supports, and the newest."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KubernetesVersion:
    """The pinned releases of one minor version, and the ways in which its programs differ."""

    server: str
    kubectl: str
    # kube-controller-manager logs a line that matches this once its quota controller runs.
    quota_ready_pattern: str
    scheduler_ready_path: str


VERSIONS = {
    # The manifests need kubectl 1.31.
    "1.30": KubernetesVersion("1.30.3", "1.31.4", "Caches are synced for resource quota", "/healthz"),
    "1.34": KubernetesVersion(
        "1.34.3", "1.34.3", '"Caches are synced" controller="resource quota"', "/readyz"
    ),
}
DEFAULT = "1.34"
