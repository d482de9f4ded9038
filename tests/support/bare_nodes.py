"""Nodes with no kubelet behind them. kube-scheduler binds pods to them, and the pods never start."""

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping, Sequence

from tests.support.apis import MERGE
from tests.support.node_sandboxes import NodeSandbox


@contextlib.contextmanager
def bare_node(
    farm: NodeSandbox,
    name: str,
    room: Mapping[str, str],
    labels: Mapping[str, str],
    taints: Sequence[str] = (),
) -> Iterator[None]:
    """The node and its pods are deleted when the block ends."""
    cluster, path = farm.cluster, f"/api/v1/nodes/{name}"
    node = {
        "metadata": {"name": name, "labels": labels},
        "status": {"capacity": {"pods": "20", **room}, "conditions": [{"type": "Ready", "status": "True"}]},
    }
    assert cluster.request("POST", "/api/v1/nodes", node).status == 201
    stopped = threading.Event()

    def beat() -> None:
        """A silent node would become unreachable while a slow test still needs it."""
        while not stopped.wait(5):
            now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
            ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": now}
            cluster.request("PATCH", f"{path}/status", {"status": {"conditions": [ready]}}, MERGE)

    heart = threading.Thread(target=beat)
    heart.start()
    try:
        # This also removes the not-ready taint that the API server gives a new node.
        patch = {"spec": {"taints": [{"key": key, "effect": "NoSchedule"} for key in taints]}}
        assert cluster.request("PATCH", path, patch, MERGE).status == 200
        yield
    finally:
        stopped.set()
        heart.join()
        cluster.request("DELETE", path)
        for pod in cluster.request("GET", f"/api/v1/pods?fieldSelector=spec.nodeName%3D{name}").json["items"]:
            place = "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])
            cluster.request("DELETE", f"{place}?gracePeriodSeconds=0")
