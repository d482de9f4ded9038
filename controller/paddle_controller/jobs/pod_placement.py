"""The fields of a job's pod that tell kube-scheduler where it may run, and where it should. No I/O."""

import dataclasses
from typing import Any

from paddle_controller.scheduler.model import Resources
from paddle_core import device_taints
from paddle_core.job_spec import Role

Object = dict[str, Any]

# Kubernetes takes 50 s to call a node unreachable, and by default leaves its pods there for 300 s more.
_NODE_FAULT_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_NODE_FAULT_SECONDS = 10
# kube-scheduler spreads the pods of a Service over nodes and zones, unless they have a constraint of their
# own. This one selects no pods, so it has no other effect.
_NO_SPREADING = {"topologyKey": "kubernetes.io/hostname", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}


def build_tolerations(role: Role) -> list[Object]:
    """Build the job's own tolerations, those of the pod's devices, and a short one for each node fault.

    A job that the admin lets tolerate a node fault keeps its own toleration of it.
    """
    own = device_taints.tolerate(role.placement, Resources.of(role.requests).devices).tolerations
    brief = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": _NODE_FAULT_SECONDS}
    keys = [key for key in _NODE_FAULT_TAINTS if all(toleration.key != key for toleration in own)]
    return [*map(dataclasses.asdict, own), *({"key": key, **brief} for key in keys)]


def prefer_node(node: str) -> Object:
    """Build the fields that steer a pod to its planned node.

    A preferred node scores 200, and the rules that spread load give at most 150. The node is not required,
    because kube-scheduler knows of limits that we do not, such as those on volumes.
    """
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    preferences = [{"weight": 100, "preference": term}]
    return {
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferences}},
        "topologySpreadConstraints": [_NO_SPREADING],
    }
