"""A cache of the cluster's nodes, and of what other workloads' pods request from them."""

import contextlib
import ipaddress
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from paddle_controller.base.settings import Network
from paddle_controller.scheduler import cluster_objects
from paddle_controller.scheduler.model import ForeignPendingPod, Node, Resources
from paddle_core import names
from paddle_core.kube.api import Api, Object
from paddle_core.kube.informer import Informer, Key, key_of


class _ForeignPod(NamedTuple):
    node: str
    priority: int
    requests: Resources


class NodeInformer:
    def __init__(self, api: Api, topology_label: str = "") -> None:
        # These are called when the resources that are left for jobs have changed.
        self.listeners: list[Callable[[], None]] = []
        # These are called when a node's addresses have changed.
        self.address_listeners: list[Callable[[], None]] = []
        self.addresses: dict[str, set[Network]] = {}
        # Other workloads' pods that wait for a node.
        self.pending_pods: dict[Key, ForeignPendingPod] = {}
        # What other workloads' pods request. In a tenant's namespace, that counts against the quota.
        self.requests_by_namespace: defaultdict[str, Resources] = defaultdict(Resources)
        # For each node, what those pods request at each priority.
        self._requests_by_node: defaultdict[str, dict[int, Resources]] = defaultdict(dict)
        self._foreign_pods: dict[Key, _ForeignPod] = {}
        self._topology_label = topology_label
        self._priority_classes = Informer(api, "/apis/scheduling.k8s.io/v1/priorityclasses", self._notify)
        self._ready_nodes: dict[str, Node] = {}
        self.informers = [
            Informer(api, "/api/v1/nodes", self._on_node_change),
            self._priority_classes,
            Informer(
                api,
                "/api/v1/pods",
                self._on_pod_change,
                labelSelector=f"!{names.JOB_LABEL},!{names.PLACEHOLDER_LABEL}",
                fieldSelector="status.phase!=Succeeded,status.phase!=Failed",
            ),
        ]

    def nodes(self) -> list[Node]:
        """The nodes that take new pods, each with the capacity that other workloads leave."""
        threshold = cluster_objects.preemption_threshold(self._priority_classes.objects.values())
        nodes = []
        for name, node in sorted(self._ready_nodes.items()):
            capacity, preemptible = node.capacity, None
            for priority, requests in self._requests_by_node.get(name, {}).items():
                if priority < threshold:
                    preemptible = requests.plus(preemptible or Resources())
                else:
                    capacity = capacity.plus(requests, -1)
            nodes.append(replace(node, capacity=capacity, preemptible=preemptible))
        return nodes

    def allocatable(self, name: str) -> Resources:
        """All that one of those nodes offers."""
        return self._ready_nodes[name].capacity

    def _notify(self, *_: object) -> None:
        for listener in self.listeners:
            listener()

    def _on_node_change(self, old: Object | None, new: Object | None) -> None:
        _, name = key_of(new or old or {})
        old_node, old_addresses = self._ready_nodes.pop(name, None), self.addresses.pop(name, None)
        if new:
            self.addresses[name] = set(read_addresses(new))
            if node := cluster_objects.read_node(new, self._topology_label):
                self._ready_nodes[name] = node
            # A node's status is large, and all that matters in it has been read.
            new["status"] = {}
        if old_node != self._ready_nodes.get(name):
            self._notify()
        if old_addresses != self.addresses.get(name):
            for listener in self.address_listeners:
                listener()

    def _on_pod_change(self, old: Object | None, new: Object | None) -> None:
        namespace, _ = key = key_of(new or old or {})
        before, was_pending = self._foreign_pods.pop(key, None), self.pending_pods.pop(key, None)
        if new:
            self._foreign_pods[key] = _ForeignPod(
                cluster_objects.assigned_node(new),
                new["spec"].get("priority", 0),
                cluster_objects.pod_requests(new["spec"]),
            )
            if pending := cluster_objects.read_foreign_pod(new):
                self.pending_pods[key] = pending
            # A cluster may have a great many pods, and the informer needs only their versions.
            new["metadata"] = {
                field: new["metadata"][field] for field in ("namespace", "name", "resourceVersion")
            }
            new["spec"] = new["status"] = {}
        after = self._foreign_pods.get(key)
        if before == after and was_pending == self.pending_pods.get(key):
            return
        for pod, sign in ((before, -1), (after, 1)):
            if pod:
                on_node = self._requests_by_node[pod.node]
                on_node[pod.priority] = on_node.get(pod.priority, Resources()).plus(pod.requests, sign)
                if not on_node[pod.priority].pods:
                    del on_node[pod.priority]
                in_namespace = self.requests_by_namespace[namespace]
                self.requests_by_namespace[namespace] = in_namespace.plus(pod.requests, sign)
        self._notify()


def read_addresses(node: Object) -> Iterator[Network]:
    """Yield the node's IP addresses, and skip its host names."""
    for entry in node.get("status", {}).get("addresses", ()):
        with contextlib.suppress(ValueError):
            yield ipaddress.ip_network(entry["address"])
