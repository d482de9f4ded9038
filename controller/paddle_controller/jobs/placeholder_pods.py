"""Builds the placeholder pods that show a waiting job's demand to an autoscaler. No I/O.

The cluster autoscaler and Karpenter add nodes for pods that have no node and whose PodScheduled condition
says Unschedulable, whichever scheduler wrote it. Both first count what would fit on the nodes that exist,
and keep those nodes. So a placeholder names a scheduler that binds nothing, and the controller writes the
condition. It never takes room from a real pod, and nothing is preempted for it.

Placeholders live outside the tenant's namespace, where they would use up the ResourceQuota.
"""

import hashlib
import json
from typing import Any

from paddle_controller.base.pod_settings import PodSettings
from paddle_controller.jobs import pod_placement
from paddle_controller.jobs.pod_state import PSERVER, TRAINER, Member
from paddle_core import names
from paddle_core.job_spec import JobSpec, Role

Object = dict[str, Any]

NAMESPACE = "paddle-placeholders"
# This label names the namespace of the job, and names.PLACEHOLDER_LABEL names the job.
TENANT_LABEL = f"{names.GROUP}/job-namespace"
UNSCHEDULABLE = {
    "type": "PodScheduled",
    "status": "False",
    "reason": "Unschedulable",
    "message": "A TrainingJob waits for nodes. This pod only shows its demand, and never runs.",
}

_SCHEDULER = "paddle-placeholders"


def build(spec: JobSpec, trainers: int, pservers: int, settings: PodSettings) -> dict[str, Object]:
    """Build a placeholder for each pod, by name. A name changes whenever the pod's needs do."""
    labels = {**settings.labels, names.PLACEHOLDER_LABEL: spec.name, TENANT_LABEL: spec.namespace}
    pods = {}
    for role_name, role, count in ((TRAINER, spec.trainer, trainers), (PSERVER, spec.pserver, pservers)):
        pod_spec = _build_spec(spec, role, settings)
        digest = hashlib.sha256(json.dumps([labels, pod_spec], sort_keys=True).encode()).hexdigest()[:8]
        for rank in range(count):
            name = f"{spec.namespace}.{Member(role_name, rank).pod_name(spec.name)}.{digest}"
            metadata = {"name": name, "namespace": NAMESPACE, "labels": labels}
            pods[name] = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec}
    return pods


def _build_spec(spec: JobSpec, role: Role, settings: PodSettings) -> Object:
    container = {
        "name": "placeholder",
        # The image is never pulled. An admission policy that allows the job's pods allows this one too.
        "image": spec.image,
        "command": ["false"],
        "resources": {"requests": role.requests.write(), "limits": role.limits.write()},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    runtime_class = settings.runtime_class_for(role.requests.write())
    # It has no PriorityClass, like the job's own pods, and so is above the cluster autoscaler's cutoff.
    return {
        "schedulerName": _SCHEDULER,
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "nodeSelector": dict(role.placement.selector),
        "tolerations": pod_placement.build_tolerations(role),
        "containers": [container],
        **({"runtimeClassName": runtime_class} if runtime_class else {}),
    }


def is_shown(pod: Object) -> bool:
    """Whether an autoscaler takes this stored placeholder for a pod that needs a node."""
    conditions = pod.get("status", {}).get("conditions", ())
    return any(condition.get("reason") == UNSCHEDULABLE["reason"] for condition in conditions)
