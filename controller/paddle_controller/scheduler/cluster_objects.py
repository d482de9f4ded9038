"""Reads Kubernetes Nodes and Pods into the scheduler's types."""

import math
from collections.abc import Iterable
from typing import Any

from paddle_controller.scheduler.model import ForeignPendingPod, Node, Resources, Taint
from paddle_core import quantities
from paddle_core.compute_resources import Amounts
from paddle_core.job_spec import Placement, Toleration

Object = dict[str, Any]

# The priority of extras, as set in k8s/priorities.yaml.
EXTRA_PRIORITY = -100


def read_node(node: Object, topology_label: str = "") -> Node | None:
    """Return None for a node that takes no new pods."""
    spec, status = node.get("spec", {}), node.get("status", {})
    conditions = {condition["type"]: condition["status"] for condition in status.get("conditions", ())}
    if conditions.get("Ready") != "True" or spec.get("unschedulable"):
        return None
    allocatable = status.get("allocatable", {})
    labels = node["metadata"].get("labels", {})
    return Node(
        node["metadata"]["name"],
        Resources.of(Amounts.read(allocatable), int(quantities.parse(allocatable.get("pods", 0)))),
        labels,
        tuple(
            Taint(taint["key"], taint.get("value", ""), taint["effect"])
            for taint in spec.get("taints", ())
            if taint["effect"] != "PreferNoSchedule"
        ),
        domain=labels.get(topology_label, ""),
    )


def preemption_threshold(priority_classes: Iterable[Object]) -> float:
    """The priority below which kube-scheduler preempts a pod for a job's minimum.

    Those pods name no PriorityClass, so they get the cluster's default one, or else the priority 0.
    """
    defaults = [entry for entry in priority_classes if entry.get("globalDefault")]
    default = min(defaults, key=lambda entry: entry["value"], default={"value": 0})
    return -math.inf if default.get("preemptionPolicy") == "Never" else int(default["value"])


def assigned_node(pod: Object) -> str:
    """The node that the pod is bound to, or the one on which kube-scheduler is preempting for it."""
    return str(pod["spec"].get("nodeName") or pod.get("status", {}).get("nominatedNodeName", ""))


def is_unschedulable(pod: Object) -> bool:
    """Whether kube-scheduler has found no node for the pod, and is preempting nothing for it."""
    reasons = (condition.get("reason") for condition in pod.get("status", {}).get("conditions", ()))
    return not assigned_node(pod) and "Unschedulable" in reasons


def read_foreign_pod(pod: Object) -> ForeignPendingPod | None:
    """Read another workload's pod if it needs a node and outranks extras; otherwise return None.

    A pod with a required node affinity also gives None, since only kube-scheduler knows its nodes.
    """
    spec = pod["spec"]
    if (
        assigned_node(pod)
        or "deletionTimestamp" in pod["metadata"]
        or spec.get("schedulingGates")
        or spec.get("priority", 0) <= EXTRA_PRIORITY
        or "requiredDuringSchedulingIgnoredDuringExecution"
        in spec.get("affinity", {}).get("nodeAffinity", {})
    ):
        return None
    selector = tuple(sorted(spec.get("nodeSelector", {}).items()))
    placement = Placement(selector, tuple(map(_read_toleration, spec.get("tolerations", ()))))
    return ForeignPendingPod(pod_requests(spec), placement, is_unschedulable(pod))


def _read_toleration(fields: Object) -> Toleration:
    return Toleration(
        fields.get("key", ""),
        fields.get("operator", "Equal"),
        fields.get("value", ""),
        fields.get("effect", ""),
    )


def pod_requests(spec: Object) -> Resources:
    """Add up a pod's requests as kube-scheduler does.

    Sidecars run beside the containers and add to them. Other init containers run one at a time.
    """

    def read_requests(owner: Object) -> Resources:
        return Resources.of(Amounts.read(owner.get("resources", {}).get("requests", {})), pods=0)

    steady = peak = Resources()
    for container in spec.get("initContainers", ()):
        during = steady.plus(read_requests(container))
        peak = peak.at_least(during)
        steady = during if container.get("restartPolicy") == "Always" else steady
    for container in spec["containers"]:
        steady = steady.plus(read_requests(container))
    overhead = Resources.of(Amounts.read(spec.get("overhead", {})))
    return peak.at_least(steady).at_least(read_requests(spec)).plus(overhead)
