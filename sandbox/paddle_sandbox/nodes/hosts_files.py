"""Each pod's hosts file, which stands in for the cluster's DNS."""

from collections.abc import Mapping

from paddle_core.kube.api import Object
from paddle_core.kube.informer import Key


def hostname(pod: Object) -> str:
    return str(pod["spec"].get("hostname") or pod["metadata"]["name"][:63].rstrip("-."))


def hosts_files(pods: Mapping[str, Object], services: Mapping[Key, Object]) -> dict[str, str]:
    """`pods` and the result are keyed by the pod's address."""
    published = {address: pod for address, pod in pods.items() if _is_published(pod, services)}
    files = {}
    for address, pod in pods.items():
        # As from a kubelet, a pod knows its own full name at once. The short forms take the Service.
        own = _names(pod, pod)[: None if address in published else 1]
        lines = [["127.0.0.1", "localhost"], [address, *own, hostname(pod)]]
        lines += [[other, *_names(peer, pod)] for other, peer in published.items() if other != address]
        files[address] = "".join(" ".join(line) + "\n" for line in lines)
    return files


def _is_published(pod: Object, services: Mapping[Key, Object]) -> bool:
    service = services.get((pod["metadata"]["namespace"], pod["spec"].get("subdomain", "")))
    if not service or service["spec"].get("clusterIP") != "None" or not pod["spec"].get("hostname"):
        return False
    selector = service["spec"].get("selector")
    return bool(selector and selector.items() <= pod["metadata"].get("labels", {}).items())


def _names(pod: Object, asker: Object) -> list[str]:
    if not pod["spec"].get("subdomain"):
        return []
    short, namespace = f"{hostname(pod)}.{pod['spec']['subdomain']}", pod["metadata"]["namespace"]
    names = [f"{short}.{namespace}{suffix}" for suffix in (".svc.cluster.local", ".svc", "")]
    return [*names, short] if namespace == asker["metadata"]["namespace"] else names
