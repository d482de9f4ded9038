"""Registers the Node objects and renews their leases."""

import asyncio
import logging
from datetime import UTC, datetime

from paddle_core import __version__
from paddle_core.kube.api import APPLY_PATCH, MERGE_PATCH, Api, ApiError, Object, UnreachableError
from paddle_sandbox.nodes import pod_status
from paddle_sandbox.nodes.pod_spec import HOST_IP
from paddle_sandbox.nodes.settings import LABEL, NodeSettings

logger = logging.getLogger(__name__)

# These are a kubelet's defaults.
_RENEW_SECONDS, _LEASE_SECONDS = 10, 40
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
_UNREADY = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


async def register(api: Api, settings: NodeSettings, port: int) -> None:
    """Registers the nodes, and returns when kube-scheduler can use all of them."""
    for name in settings.names:
        await _register_node(api, name, settings, port)
        while not await _untaint(api, name):
            await asyncio.sleep(0.05)


async def keep_alive(api: Api, settings: NodeSettings, port: int) -> None:
    while True:
        await asyncio.sleep(_RENEW_SECONDS)
        try:
            for name in settings.names:
                # If this machine was suspended, the cluster has marked the node as unreachable.
                node = await api.find(f"/api/v1/nodes/{name}")
                if node and _is_ready(node):
                    await _renew_lease(api, node)
                else:
                    await _register_node(api, name, settings, port)
        except (ApiError, UnreachableError) as error:
            logger.warning("renewing the leases: %s", error)


def _is_ready(node: Object) -> bool:
    conditions = node["status"].get("conditions", [])
    return any((entry["type"], entry["status"]) == ("Ready", "True") for entry in conditions)


async def _register_node(api: Api, name: str, settings: NodeSettings, port: int) -> None:
    path = f"/api/v1/nodes/{name}"
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    metadata = {"name": name, "labels": labels | {LABEL: "true"}}
    await _apply(api, path, {"apiVersion": "v1", "kind": "Node", "metadata": metadata})
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), pod_status.now())
    status = {
        "capacity": settings.capacity,
        "allocatable": settings.capacity,
        "addresses": [{"type": "InternalIP", "address": HOST_IP}, {"type": "Hostname", "address": name}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady", **times}],
        "nodeInfo": {"kubeletVersion": f"sandbox-{__version__}", "operatingSystem": "linux"},
    }
    await _renew_lease(
        api, await api.call("PATCH", f"{path}/status", {"status": status}, content_type=MERGE_PATCH)
    )


async def _untaint(api: Api, name: str) -> bool:
    """Removes the not-ready taints, which kube-controller-manager would remove up to 5 s later.

    Returns False if the node changed meanwhile.
    """
    node = await api.call("GET", f"/api/v1/nodes/{name}")
    taints = [taint for taint in node["spec"].get("taints", []) if taint["key"] not in _UNREADY]
    patch = {"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": taints}}
    return bool(await api.unless(409, "PATCH", f"/api/v1/nodes/{name}", patch, content_type=MERGE_PATCH))


async def _renew_lease(api: Api, node: Object) -> None:
    name = node["metadata"]["name"]
    owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"]}
    lease = {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name, "ownerReferences": [owner]},
        "spec": {
            "holderIdentity": name,
            "leaseDurationSeconds": _LEASE_SECONDS,
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        },
    }
    await _apply(api, f"{_LEASES}/{name}", lease)


async def _apply(api: Api, path: str, body: Object) -> None:
    query = {"fieldManager": "paddle-sandbox", "force": "true"}
    await api.call("PATCH", path, body, query=query, content_type=APPLY_PATCH)
