"""Follows the cluster's nodes, and what pods other than ours take from them."""

from collections import defaultdict
from collections.abc import Callable

from paddle_controller import egress_rules
from paddle_controller.egress_rules import Network
from paddle_controller.scheduler.model import ForeignPendingPod, Node, Resources, Taint
from paddle_core import names, quantities
from paddle_core.compute_resources import Amounts
from paddle_core.job_spec import Placement, Toleration
from paddle_core.kube.api import Api, Object
from paddle_core.kube.informer import Informer, Key, key_of

# The value in k8s/priorities.yaml.
EXTRA_PRIORITY = -100


class NodeInformer:
    def __init__(self, api: Api) -> None:
        # Told when the room for jobs has changed, and when a node's addresses have.
        self.listeners: list[Callable[[], None]] = []
        self.address_listeners: list[Callable[[], None]] = []
        self.addresses: dict[str, set[Network]] = {}
        # What others' pods take in each namespace. They count against a tenant's quota too.
        self.by_namespace: defaultdict[str, Resources] = defaultdict(Resources)
        self._by_node: defaultdict[str, Resources] = defaultdict(Resources)
        self._others: dict[Key, tuple[str, Resources]] = {}
        self.foreign_pods: dict[Key, ForeignPendingPod] = {}
        self._ready: dict[str, Node] = {}
        alive = "status.phase!=Succeeded,status.phase!=Failed"
        self.informers = [
            Informer(api, "/api/v1/nodes", self._node_changed),
            Informer(
                api,
                "/api/v1/pods",
                self._pod_changed,
                labelSelector=f"!{names.JOB_LABEL}",
                fieldSelector=alive,
            ),
        ]

    def nodes(self) -> list[Node]:
        return [
            Node(name, node.capacity.plus(self._by_node[name], -1), node.labels, node.taints)
            for name, node in sorted(self._ready.items())
        ]

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        name = key_of(new or old or {})[1]
        before = self._ready.pop(name, None), self.addresses.pop(name, None)
        if new:
            self.addresses[name] = set(egress_rules.addresses_of(new))
            if node := read_node(new):
                self._ready[name] = node
            new["status"] = {}
        for listener in self.listeners if before[0] != self._ready.get(name) else ():
            listener()
        for listener in self.address_listeners if before[1] != self.addresses.get(name) else ():
            listener()

    def _pod_changed(self, old: Object | None, new: Object | None) -> None:
        key = key_of(new or old or {})
        before, waited = self._others.pop(key, None), self.foreign_pods.pop(key, None)
        if new:
            self._others[key] = node_of(new), requests_of(new["spec"])
            if foreign_pod := read_foreign_pod(new):
                self.foreign_pods[key] = foreign_pod
            # A cluster may have a great many pods, and the informer needs only their versions.
            new["metadata"] = {
                field: new["metadata"][field] for field in ("namespace", "name", "resourceVersion")
            }
            new["spec"] = new["status"] = {}
        if before == (after := self._others.get(key)) and waited == self.foreign_pods.get(key):
            return
        for entry, sign in ((before, -1), (after, 1)):
            if entry:
                self._by_node[entry[0]] = self._by_node[entry[0]].plus(entry[1], sign)
                self.by_namespace[key[0]] = self.by_namespace[key[0]].plus(entry[1], sign)
        for listener in self.listeners:
            listener()


def read_node(item: Object) -> Node | None:
    """None for a node that takes no new pods."""
    spec, status = item.get("spec", {}), item.get("status", {})
    ready = any(one["type"] == "Ready" and one["status"] == "True" for one in status.get("conditions", ()))
    if not ready or spec.get("unschedulable"):
        return None
    offered = status.get("allocatable", {})
    taints = (Taint(one["key"], one.get("value", ""), one["effect"]) for one in spec.get("taints", ()))
    return Node(
        item["metadata"]["name"],
        Resources.of(Amounts.read(offered), int(quantities.parse(offered.get("pods", 0)))),
        item["metadata"].get("labels", {}),
        tuple(taint for taint in taints if taint.effect != "PreferNoSchedule"),
    )


def node_of(pod: Object) -> str:
    """Where it is, or where kube-scheduler is clearing room for it."""
    return str(pod["spec"].get("nodeName") or pod.get("status", {}).get("nominatedNodeName", ""))


def is_stuck(pod: Object) -> bool:
    conditions = pod.get("status", {}).get("conditions", ())
    return not node_of(pod) and any(one.get("reason") == "Unschedulable" for one in conditions)


def read_foreign_pod(pod: Object) -> ForeignPendingPod | None:
    """None for a pod that extras need not make way for, and for one whose nodes only kube-scheduler knows."""
    spec = pod["spec"]
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    if (
        node_of(pod)
        or "deletionTimestamp" in pod["metadata"]
        or spec.get("schedulingGates")
        or spec.get("priority", 0) <= EXTRA_PRIORITY
        or "requiredDuringSchedulingIgnoredDuringExecution" in affinity
    ):
        return None
    tolerations = (
        Toleration(
            one.get("key", ""), one.get("operator", "Equal"), one.get("value", ""), one.get("effect", "")
        )
        for one in spec.get("tolerations", ())
    )
    placement = Placement(tuple(sorted(spec.get("nodeSelector", {}).items())), tuple(tolerations))
    return ForeignPendingPod(requests_of(spec), placement, is_stuck(pod))


def requests_of(spec: Object) -> Resources:
    """As kube-scheduler counts: sidecars add up with the containers, and other init containers run alone."""

    def asked(part: Object) -> Resources:
        return Resources.of(Amounts.read(part.get("resources", {}).get("requests", {})), pods=0)

    steady = peak = Resources()
    for container in spec.get("initContainers", ()):
        during = steady.plus(asked(container))
        peak = Resources(*map(max, peak, during))
        steady = during if container.get("restartPolicy") == "Always" else steady
    for container in spec["containers"]:
        steady = steady.plus(asked(container))
    return Resources(*map(max, peak, steady, asked(spec))).plus(
        Resources.of(Amounts.read(spec.get("overhead", {})))
    )
